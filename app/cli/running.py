"""Running a command's coroutine so that a signal ends it in good order, with the embedded server stopped."""

import asyncio
import signal
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from app.process_log import configure_logging
from app.settings import Settings

Result = TypeVar("Result")

_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def on_stop_signal(stop: Callable[[], object]) -> None:
    """Have the running event loop call `stop` whenever a signal asks the process to end."""
    loop = asyncio.get_running_loop()

    def handle(*_: object) -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(stop)

    for number in _STOP_SIGNALS:
        # A signal that is ignored, as SIGHUP is under nohup, stays so. SIGINT is always handled.
        if signal.getsignal(number) != signal.SIG_IGN or number == signal.SIGINT:
            signal.signal(number, handle)


def cancel_once(task: asyncio.Task[Any]) -> None:
    """Cancel the task unless that has been done, so that a second signal does not interrupt the cleaning up."""
    if not task.cancelling():
        task.cancel()


def run_until_stopped(settings: Settings, work: Coroutine[Any, Any, Result], is_service: bool = False) -> Result:
    """Run `work` until it ends or a signal cancels it. After a signal a service exits with 0, and others with 130."""

    async def run() -> Result:
        task = asyncio.current_task()
        assert task
        on_stop_signal(lambda: cancel_once(task))
        return await work

    configure_logging(settings, is_service)
    try:
        return asyncio.run(run())
    except asyncio.CancelledError:
        raise SystemExit(0 if is_service else 130) from None
