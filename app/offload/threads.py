"""Work in threads. Each busy thread slows all requests, since they share one interpreter, so there are few."""

import asyncio
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")

# Sizes are in characters. For work up to _SHORT, waking a thread would cost more than it spares other requests.
_SHORT = 4000
LONG = 100_000
_JSON_SPEED = 20  # JSON is handled this many times as quickly as text is analysed.
_VALUE_CHARS = 200  # Each value in it costs as much as this many characters.

# Long work has its own thread, so that ordinary work never queues behind it.
_ordinary_threads = ThreadPoolExecutor(4, "text")
_long_thread = ThreadPoolExecutor(1, "long-text")


def total_chars(texts: Iterable[str]) -> int:
    return sum(map(len, texts))


def json_effort(value: Any) -> int:
    """The size, for `in_thread`, of checking or writing a JSON value. Measuring stops once it is surely long."""
    chars, waiting = 0, [value]
    while waiting and chars < LONG * _JSON_SPEED:
        if isinstance(node := waiting.pop(), str):
            chars += len(node)
        elif isinstance(node, dict | list):
            chars += _VALUE_CHARS * len(node)
            waiting += node.values() if isinstance(node, dict) else node
    return chars // _JSON_SPEED


async def in_thread(size: int, work: Callable[[], Result]) -> Result:
    """Call `work` in a thread, or at once if it is short. `size` is about how many characters it reads."""
    if size <= _SHORT:
        return work()
    return await asyncio.get_running_loop().run_in_executor(_long_thread if size >= LONG else _ordinary_threads, work)
