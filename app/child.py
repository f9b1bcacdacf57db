"""The program that `app.offload.processes` starts. It answers each pickled call on its input with one on its output."""

import os
import pickle
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_NICENESS = 10


def _serve() -> None:
    if sys.platform != "win32":
        os.nice(_NICENESS)
        signal.signal(signal.SIGPROF, _time_is_up)
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):  # The parent has gone.
        while True:
            pickle.dump(_answer(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.buffer.flush()


def _answer(seconds: float, function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[Exception | None, Any]:
    try:
        _limit_processor_time(seconds)
        try:
            return None, function(*arguments)
        finally:
            _limit_processor_time(0)
    except Exception as error:  # noqa: BLE001 - the parent raises it
        return error, None


def _limit_processor_time(seconds: float) -> None:
    """Not the time on the clock, which a busy machine would use up. A signal also stops a regular expression."""
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_PROF, seconds)


def _time_is_up(*_: object) -> None:
    raise TimeoutError


if __name__ == "__main__":
    _serve()
