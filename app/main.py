"""The ASGI application, for `uvicorn app.main:app`."""

import asyncio
import signal
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.application import create_app
from app.errors import SetupError, load_settings
from app.interpreter import tune_allocator, tune_interpreter
from app.process_log import configure_logging
from app.service import Service, open_service

_SETUP_ERROR = f"{SetupError.__module__}.{SetupError.__name__}: "


@asynccontextmanager
async def _open_from_environment() -> AsyncIterator[Service]:
    settings = load_settings()
    configure_logging(settings)
    tune_allocator()
    async with AsyncExitStack() as stack:
        with _interruptible():
            service = await stack.enter_async_context(open_service(settings))
        tune_interpreter()
        yield service


@contextmanager
def _interruptible() -> Iterator[None]:
    """Let SIGINT and SIGTERM cancel the block.

    uvicorn itself acts on a signal only once the start is over, and a first start may download for minutes.
    """
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    # Only the main thread may set signal handlers.
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()

    def cancel_once() -> None:
        if task and not task.cancelling():
            task.cancel()

    def interrupt(*_: object) -> None:
        loop.call_soon_threadsafe(cancel_once)

    previous = {number: signal.signal(number, interrupt) for number in numbers}
    try:
        yield
    except asyncio.CancelledError:
        raise SetupError("Stopped before the start was complete.") from None
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


class _BriefSetupErrors:
    """Cuts Starlette's traceback of a failed start down to the SetupError's message, if that was the cause."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_briefly(message: Message) -> None:
            if message["type"] == "lifespan.startup.failed":
                _, _, cause = message["message"].rpartition(_SETUP_ERROR)
                message["message"] = cause.strip()
            await send(message)

        await self._app(scope, receive, send_briefly if scope["type"] == "lifespan" else send)


app = create_app(_open_from_environment)
app.add_middleware(_BriefSetupErrors)
