"""Long requests: ending them when the caller leaves, and sending their steps as server-sent events."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, TypeVar

from fastapi import Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from app.api.errors import error_body
from app.errors import QuothError, describe_bug
from app.text.clean import one_line_json
from app.text.json_text import dump_json

logger = logging.getLogger(__name__)

Result = TypeVar("Result", bound=BaseModel)
Outcome = TypeVar("Outcome")

EVENT_STREAM = "text/event-stream"
UNBUFFERED = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
_KEEP_ALIVE_SECONDS = 10


async def while_connected(request: Request, work: Coroutine[Any, Any, Outcome]) -> Outcome:
    """Run `work`, and cancel it if the caller hangs up. The body must have been read."""
    working, leaving = asyncio.create_task(work), asyncio.create_task(_disconnected(request))
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()


async def _disconnected(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


async def stream_steps(
    request: Request, start: Callable[[Callable[[BaseModel], None]], Coroutine[Any, Any, Result]]
) -> StreamingResponse:
    """`step` events, then one `result` or `error`. A failure before the first step is a plain HTTP error."""
    steps: asyncio.Queue[BaseModel | None] = asyncio.Queue()
    working = asyncio.create_task(while_connected(request, start(steps.put_nowait)))
    working.add_done_callback(lambda _: steps.put_nowait(None))
    if (first := await steps.get()) is None:
        working.result()
    return StreamingResponse(_events(first, steps, working), media_type=EVENT_STREAM, headers=UNBUFFERED)


async def _events(
    step: BaseModel | None, steps: asyncio.Queue[BaseModel | None], working: asyncio.Task[Result]
) -> AsyncIterator[str]:
    try:
        while step is not None:
            yield _event("step", step.model_dump_json())
            while True:
                try:
                    step = await asyncio.wait_for(steps.get(), _KEEP_ALIVE_SECONDS)
                    break
                except TimeoutError:
                    yield ": waiting\n\n"
        yield _last_event(working)
    finally:
        working.cancel()


def _last_event(working: asyncio.Task[Result]) -> str:
    error = working.exception()
    if error is None:
        return _event("result", working.result().model_dump_json())
    if not isinstance(error, QuothError):
        if not isinstance(error, ClientDisconnect):
            logger.error("A streamed request failed: %s", describe_bug(error))
        error = QuothError("Internal error. The server's log has it.")
    return error_event(error)


def error_event(error: QuothError) -> str:
    return _event("error", dump_json(error_body(error) | {"status": error.status}))


def _event(name: str, data: str) -> str:
    return f"event: {name}\ndata: {one_line_json(data)}\n\n"
