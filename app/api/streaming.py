"""Long requests: ending them when the caller leaves, and sending their steps as server-sent events."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, TypeVar

from fastapi import Request
from fastapi.responses import StreamingResponse
from fastapi.sse import format_sse_event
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
    task, disconnect = asyncio.create_task(work), asyncio.create_task(_wait_for_disconnect(request))
    try:
        await asyncio.wait([task, disconnect], return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            raise ClientDisconnect
        return task.result()
    finally:
        task.cancel()
        disconnect.cancel()


async def _wait_for_disconnect(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


async def stream_steps(
    request: Request, start: Callable[[Callable[[BaseModel], None]], Coroutine[Any, Any, Result]]
) -> StreamingResponse:
    """Run `start`, and stream its `step` events, then one `result` or `error`.

    `start` is given the function to call with each step. A failure before the first step is a plain HTTP error.
    """
    steps: asyncio.Queue[BaseModel | None] = asyncio.Queue()
    task = asyncio.create_task(while_connected(request, start(steps.put_nowait)))
    task.add_done_callback(lambda _: steps.put_nowait(None))  # None ends the steps.
    first = await steps.get()
    if first is None:
        task.result()  # Raises if the work failed.
    return StreamingResponse(_events(first, steps, task), media_type=EVENT_STREAM, headers=UNBUFFERED)


async def _events(
    step: BaseModel | None, steps: asyncio.Queue[BaseModel | None], task: asyncio.Task[Result]
) -> AsyncIterator[bytes]:
    try:
        while step is not None:
            yield _event("step", step.model_dump_json())
            while True:
                try:
                    step = await asyncio.wait_for(steps.get(), _KEEP_ALIVE_SECONDS)
                    break
                except TimeoutError:
                    yield format_sse_event(comment="waiting")
        yield _last_event(task)
    finally:
        task.cancel()


def _last_event(task: asyncio.Task[Result]) -> bytes:
    error = task.exception()
    if error is None:
        return _event("result", task.result().model_dump_json())
    if isinstance(error, QuothError):
        return error_event(error)
    if not isinstance(error, ClientDisconnect):
        logger.error("A streamed request failed: %s", describe_bug(error))
    return error_event(QuothError("Internal error. The server's log has it."))


def error_event(error: QuothError) -> bytes:
    return _event("error", dump_json(error_body(error) | {"status": error.status}))


def _event(name: str, data: str) -> bytes:
    return format_sse_event(event=name, data_str=one_line_json(data))
