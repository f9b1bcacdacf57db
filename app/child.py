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
            seconds, function, arguments = pickle.load(sys.stdin.buffer)
            pickle.dump(_answer(seconds, function, arguments), sys.stdout.buffer)
            sys.stdout.buffer.flush()


def _answer(seconds: float, function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[Exception | None, Any]:
    """Call the function, and return either its error or its result, with None in the other place."""
    try:
        _limit_processor_time(seconds)
        try:
            return None, function(*arguments)
        finally:
            _limit_processor_time(0)
    except Exception as error:  # noqa: BLE001 - the parent raises it
        return error, None


def _limit_processor_time(seconds: float) -> None:
    """Have a signal sent after this much processor time, or with 0 cancel the limit.

    A busy machine would use up a limit on clock time. A signal is used because it also stops a regular expression.
    """
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_PROF, seconds)


def _time_is_up(*_: object) -> None:
    raise TimeoutError


if __name__ == "__main__":
    _serve()
