"""The two clients, and the routes that are not plain JSON."""

from __future__ import annotations

import asyncio
import io
import json
import os
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import IO, Any, Literal

import httpx

from quoth import models
from quoth._flows import Async, Flow, Items, Sync, iteration, operation
from quoth._routes import Routes
from quoth._transport import Call
from quoth.errors import ConnectionFailed, from_body

_DEFAULT_URL = "http://127.0.0.1:8001"
_ACCEPT_EVENTS = {"Accept": "text/event-stream"}
_BLOCK_BYTES = 1024 * 1024


class _Base(Routes):
    def __init__(
        self,
        base_url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float = 120,
        retries: int = 3,
        **http_options: Any,
    ) -> None:
        """The defaults are QUOTH_URL, or this machine, and QUOTH_API_KEY. Other options go to httpx."""
        url = base_url or os.environ.get("QUOTH_URL") or _DEFAULT_URL
        key = api_key or os.environ.get("QUOTH_API_KEY")
        authorization = {"Authorization": f"Bearer {key}"} if key else {}
        headers = {**authorization, **http_options.pop("headers", {})}
        # A proxy from the environment must not see the traffic to this machine.
        http_options.setdefault("trust_env", httpx.URL(url).host not in ("127.0.0.1", "localhost", "::1"))
        http_class = httpx.AsyncClient if isinstance(self, Async) else httpx.Client
        self._http = http_class(base_url=url, headers=headers, timeout=timeout, **http_options)
        self._retries = retries
        self._sleep = asyncio.sleep if isinstance(self, Async) else time.sleep

    @iteration
    def stream_recall(self, /, user_id: str, question: str, **options: Any) -> Items[models.Step | models.RecallResult]:
        """Each step of a recall as it happens, and last its result. It takes the options of `recall`."""
        call = Call(
            "POST",
            "/v1/recall",
            repeatable=True,
            headers={"X-User-Id": user_id, **_ACCEPT_EVENTS},
            body={"question": question, **options},
        )
        events = _EventReader(models.Step, models.RecallResult)
        yield from self._stream(call, events.take)
        events.finish()

    @iteration
    def export_user(self, user_id: str) -> Items[bytes]:
        """The user's whole record, as blocks of JSON Lines to write to a file."""
        call = Call("GET", "/v1/users/{user_id}/export", repeatable=True, ids={"user_id": user_id})
        yield from self._stream(call, lambda block: [block])

    @operation
    def import_file(
        self,
        /,
        user_id: str,
        file: str | os.PathLike[str] | bytes | IO[bytes],
        *,
        dry_run: bool = False,
        date_order: Literal["dmy", "mdy", "ymd"] | None = None,
        timezone: str | None = None,
        encoding: str | None = None,
        conversation_id: str | None = None,
        source_user: str | None = None,
        filename: str | None = None,
        me: str | None = None,
        redact: bool | None = None,
        assistant: str | None = None,
        content_field: str | None = None,
        reply_field: str | None = None,
        speaker_field: str | None = None,
        time_field: str | None = None,
        conversation_field: str | None = None,
        id_field: str | None = None,
    ) -> Flow[models.ImportReport]:
        """Import a file, given as a path, as bytes, or open and able to seek. A repeat adds only what is missing.

        `assistant` and the arguments that end in `_field` say how to read JSON or CSV with other names.
        """
        path = Path(file) if isinstance(file, str | os.PathLike) else None
        query = {
            "dry_run": dry_run,
            "date_order": date_order,
            "timezone": timezone,
            "encoding": encoding,
            "conversation_id": conversation_id,
            "source_user": source_user,
            "filename": filename or (path.name if path else None),
            "me": me,
            "redact": redact,
            "assistant": assistant,
            "content_field": content_field,
            "reply_field": reply_field,
            "speaker_field": speaker_field,
            "time_field": time_field,
            "conversation_field": conversation_field,
            "id_field": id_field,
        }
        given: Any = io.BytesIO(file) if isinstance(file, bytes) else file
        with path.open("rb") if path else nullcontext(given) as data:
            content = partial(_async_blocks if isinstance(self, Async) else _blocks, data)
            # The answer is asked for as events, so that a long import is never silent for longer than the timeout.
            call = Call(
                "POST",
                "/v1/users/{user_id}/import",
                repeatable=True,
                ids={"user_id": user_id},
                query=query,
                headers=_ACCEPT_EVENTS,
                content=content,
            )
            events = _EventReader(None, models.ImportReport)
            # `take_silently` gives nothing to emit, so this yields only steps, which the type checker cannot see.
            yield from self._stream(call, events.take_silently)  # type: ignore[misc]
        report: models.ImportReport = events.finish()
        return report


class Quoth(_Base, Sync):
    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Quoth:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncQuoth(_Base, Async):
    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> AsyncQuoth:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class _EventReader:
    """Reads the server's events: steps, and then one result or error.

    They are parsed by hand. A library would be a third dependency, and would read the response itself, once for sync
    and once for async, where the shared flows need a parser that is handed blocks of bytes.
    """

    def __init__(self, step_model: Any, result_model: Any) -> None:
        self._models = {b"step": step_model, b"result": result_model}
        self._unfinished = b""
        self._result: Any = None

    def take(self, block: bytes) -> list[Any]:
        """Returns the steps and the result that this block completes. An error event is raised."""
        *events, self._unfinished = (self._unfinished + block).split(b"\n\n")
        parsed = []
        for event in events:
            name, _, data = event.removeprefix(b"event: ").partition(b"\ndata: ")
            if name == b"error":
                body = json.loads(data)
                raise from_body(body["status"], body, None)
            if model := self._models.get(name):
                parsed.append(model.model_validate_json(data))
                self._result = parsed[-1] if name == b"result" else None
        return parsed

    def take_silently(self, block: bytes) -> list[Any]:
        """As `take`, for a caller that wants only the result, from `finish`."""
        self.take(block)
        return []

    def finish(self) -> Any:
        if self._result is None:
            raise ConnectionFailed("The answer ended before its result.")
        return self._result


def _blocks(data: IO[bytes]) -> Iterator[bytes]:
    data.seek(0)
    yield from iter(partial(data.read, _BLOCK_BYTES), b"")


async def _async_blocks(data: IO[bytes]) -> AsyncIterator[bytes]:
    data.seek(0)
    while block := await asyncio.to_thread(data.read, _BLOCK_BYTES):
        yield block
