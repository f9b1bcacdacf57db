"""How every route reads its request: bounded JSON, no unknown query keys, and ids from paths and headers."""

import asyncio
import json
import tempfile
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import ExitStack
from typing import IO, Annotated, Any
from urllib.parse import unquote

from fastapi import APIRouter, Depends, Header, Path, Request, Response
from fastapi.routing import APIRoute
from pydantic import AfterValidator

from app.access.grant import Scope, require_scope
from app.api.errors import ERROR_RESPONSES
from app.errors import InvalidArgument, TooLarge, Unauthenticated, Unavailable
from app.log.fields import checked_id
from app.service import Service


class _JsonRequest(Request):
    """Reads the body as JSON whatever its Content-Type says, so that a bare `curl -d` works."""

    async def read(self, limit: int) -> None:
        body = bytearray()
        async for chunk in _bounded(self, limit, "QUOTH_MAX_BODY_BYTES"):
            body += chunk
        self._body = bytes(body)
        if body:
            self._json = _parse(self._body)


async def spooled_body(request: Request, limit: int) -> IO[bytes]:
    """A body of any size, in a file that has no name and so goes when it is closed."""
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise InvalidArgument("body: send the file itself and not a form, as with curl --data-binary @FILE")
    with ExitStack() as stack:
        try:
            spool = stack.enter_context(tempfile.TemporaryFile())
            async for chunk in _bounded(request, limit, "QUOTH_MAX_IMPORT_BYTES"):
                await asyncio.to_thread(spool.write, chunk)
            spool.flush()
        except OSError as error:
            raise Unavailable(f"The upload cannot be kept ({error.strerror}). Free some space in TMPDIR.") from None
        stack.pop_all()
    return spool


async def _bounded(request: Request, limit: int, setting: str) -> AsyncIterator[bytes]:
    too_large = TooLarge(f"The request body is over {limit} bytes ({setting}).")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    async for chunk in request.stream():
        limit -= len(chunk)
        if limit < 0:
            raise too_large
        yield chunk


def _parse(body: bytes) -> Any:
    try:
        return json.loads(body)
    except UnicodeDecodeError as error:
        raise InvalidArgument(f"body: byte {error.start} is not UTF-8. Encode the JSON as UTF-8.") from None
    except json.JSONDecodeError as error:
        raise InvalidArgument(f"body: not JSON ({error.msg}: line {error.lineno}, column {error.colno})") from None
    except (RecursionError, ValueError):
        raise InvalidArgument("body: nested too deeply, or holds a number of thousands of digits") from None


def needs(scope: Scope) -> dict[str, Any]:
    """A route's `openapi_extra`. Without it, GET needs a key that may read, and any other method one that may write."""
    return {"x-scope": scope}


class StrictRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        self.openapi_extra = needs("read" if self.methods in ({"GET"}, {"HEAD"}) else "write") | (
            self.openapi_extra or {}
        )
        scope = self.openapi_extra["x-scope"]
        # A route takes its whole query string as one model.
        models: list[Any] = [each.field_info.annotation for each in self.dependant.query_params]
        known = {key for model in models for key in model.model_fields}

        async def handle_strictly(request: Request) -> Response:
            require_scope(scope)
            _check_query_keys(request, known)
            if self.body_field:
                headers = [(key, value) for key, value in request.scope["headers"] if key != b"content-type"]
                request.scope["headers"] = [*headers, (b"content-type", b"application/json")]
                request = _JsonRequest(request.scope, request.receive)
                await request.read(request.app.state.service.settings.max_body_bytes)
            return await handle(request)

        return handle_strictly


def _check_query_keys(request: Request, known: set[str]) -> None:
    for key in request.query_params:
        if key not in known:
            raise InvalidArgument(f"{key[:100]}: unknown query key. Known: {', '.join(sorted(known)) or 'none'}.")
        if len(request.query_params.getlist(key)) > 1:
            raise InvalidArgument(f"{key}: given more than once")


def make_router(tag: str, prefix: str = "") -> APIRouter:
    return APIRouter(prefix=prefix, tags=[tag], route_class=StrictRoute, responses=ERROR_RESPONSES)


def path_id(field: str, example: str) -> tuple[Any, AfterValidator]:
    return Path(examples=[example]), AfterValidator(lambda value: checked_id(unquote(value), field))


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def user_from_header(value: str | None) -> str:
    if not value:
        raise Unauthenticated("The X-User-Id header is needed, to say whose memory this is.")
    try:
        # The server has read the header's bytes as Latin-1.
        return checked_id(unquote(value.encode("latin-1").decode(), errors="strict"), "user_id")
    except UnicodeDecodeError:
        raise InvalidArgument("X-User-Id: is not UTF-8") from None


async def _header_user(
    x_user_id: Annotated[str | None, Header(description="Required. UTF-8, percent-encoded.", examples=["ada"])] = None,
) -> str:
    return user_from_header(x_user_id)


Core = Annotated[Service, Depends(_service)]
HeaderUser = Annotated[str, Depends(_header_user)]
PathUser = Annotated[str, *path_id("user_id", "ada")]
PathMessage = Annotated[str, *path_id("message_id", "m1")]
PathConversation = Annotated[str, *path_id("conversation_id", "dinner")]
