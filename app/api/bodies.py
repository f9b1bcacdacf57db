"""Reads request bodies in bounded memory, whatever length they claim."""

import asyncio
import json
import tempfile
from collections.abc import AsyncIterator
from contextlib import ExitStack, suppress
from typing import IO, Any

from pydantic_core import from_json
from starlette.requests import Request

from app.errors import InvalidArgument, TooLarge, Unavailable
from app.offload import in_thread
from app.settings import Settings

# Parsing JSON is about this many times as quick as the analysis by which `in_thread` measures work.
PARSING_SPEED = 10


async def json_bytes(request: Request, settings: Settings) -> bytearray:
    """Read the body, and return it in UTF-8. Raises TooLarge if it has too many bytes or JSON values to parse."""
    body = bytearray()  # It grows in place, where joining the chunks would hold them twice.
    async for chunk in _bounded_stream(request, settings.max_body_bytes, "QUOTH_MAX_BODY_BYTES"):
        body += chunk
    return await in_thread(len(body) // PARSING_SPEED, lambda: _checked(body, settings))


def _checked(body: bytearray, settings: Settings) -> bytearray:
    if (encoding := json.detect_encoding(body)) != "utf-8":
        body = bytearray(_decoded(body, encoding), "utf-8", "surrogatepass")
    limit = settings.max_body_values
    if _has_more_values(body, limit):
        raise TooLarge(f"The request body holds over {limit} JSON values (QUOTH_MAX_BODY_VALUES).")
    return body


def _decoded(body: bytearray, encoding: str) -> str:
    try:
        return body.decode(encoding, "surrogatepass")
    except UnicodeDecodeError as error:
        raise InvalidArgument(f"body: byte {error.start} is not UTF-8. Encode the JSON as UTF-8.") from None


def _has_more_values(body: bytearray, limit: int) -> bool:
    """Whether the JSON holds over `limit` values, judged without parsing it.

    Parsed, `[{},{},…]` takes 25 times its size, and each validation error in it a kilobyte more.
    """
    if _count_values(body) <= limit:
        return False
    # That count included the punctuation inside strings, so drop escapes, split at quotes, and count again.
    max_quotes = 4 * limit  # A value has at most two quotes around its key, and two around itself.
    parts = body.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"', max_quotes)
    if len(parts) > max_quotes:
        return True
    outside_strings = bytearray().join(parts[::2])
    return _count_values(outside_strings) > limit


def _count_values(body: bytearray) -> int:
    """An upper bound on the nested values, since every one comes after a comma or an opening bracket."""
    return body.count(b",") + body.count(b"[") + body.count(b"{")


def parse_json(body: bytearray) -> Any:
    """Parse with pydantic's parser, or with the json module if that refuses, as it does a lone surrogate.

    The json module comes second because it first decodes the whole body, which with one emoji takes four times its
    size. Quoth accepts lone surrogates, and cleans them.
    """
    with suppress(ValueError):
        return from_json(body, cache_strings=False)
    try:
        return json.loads(_decoded(body, "utf-8"))
    except json.JSONDecodeError as error:
        raise InvalidArgument(f"body: not JSON ({error.msg}: line {error.lineno}, column {error.colno})") from None
    except (RecursionError, ValueError):
        raise InvalidArgument("body: nested too deeply, or holds a number of thousands of digits") from None


async def refuse_body(request: Request) -> None:
    """Raise unless the body is empty, for a route that takes none. An ignored filter could widen an erasure."""
    body = b""
    async for chunk in request.stream():
        body = (body + chunk).strip()
        if body not in (b"", b"{", b"{}", b"null"):  # A lone brace may be the first chunk of `{}`.
            raise InvalidArgument(
                "body: this route takes none, so nothing was done. Any options go in the query string."
            )


async def spooled_body(request: Request, limit: int) -> IO[bytes]:
    """A body of any size, in a file that has no name and so goes when it is closed."""
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise InvalidArgument("body: send the file itself and not a form, as with curl --data-binary @FILE")
    with ExitStack() as stack:
        try:
            spool = stack.enter_context(tempfile.TemporaryFile())
            async for chunk in _bounded_stream(request, limit, "QUOTH_MAX_IMPORT_BYTES"):
                await asyncio.to_thread(spool.write, chunk)
            spool.flush()
        except OSError as error:
            raise Unavailable(f"The upload cannot be kept ({error.strerror}). Free some space in TMPDIR.") from None
        stack.pop_all()  # From here on, the caller closes the file.
    return spool


async def _bounded_stream(request: Request, limit: int, setting: str) -> AsyncIterator[bytes]:
    too_large = TooLarge(f"The request body is over {limit} bytes ({setting}).")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    received = 0
    async for chunk in request.stream():
        received += len(chunk)
        if received > limit:
            raise too_large
        yield chunk
