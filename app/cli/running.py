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
    loop = asyncio.get_running_loop()
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN or number == signal.SIGINT:  # Honour nohup.
            signal.signal(number, lambda *_: loop.is_closed() or loop.call_soon_threadsafe(stop))


def run_until_stopped(settings: Settings, work: Coroutine[Any, Any, Result], is_service: bool = False) -> Result:
    """A signal is how a service is meant to end, and an interruption of any other command."""

    async def run() -> Result:
        task = asyncio.current_task()
        assert task
        on_stop_signal(lambda: task.cancelling() or task.cancel())  # A second signal must not end the cleaning up.
        return await work

    configure_logging(settings, is_service)
    try:
        return asyncio.run(run())
    except asyncio.CancelledError:
        raise SystemExit(0 if is_service else 130) from None
