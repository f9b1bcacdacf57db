"""Keeps long work on text off the event loop."""

import asyncio
from collections.abc import Callable, Iterable
from typing import TypeVar

Result = TypeVar("Result")

# A few milliseconds of work. For less, waking a thread costs more than it spares other requests.
_INLINE_CHARS = 16_000


async def in_thread_if_long(texts: Iterable[str], work: Callable[[], Result]) -> Result:
    return work() if sum(map(len, texts)) <= _INLINE_CHARS else await asyncio.to_thread(work)
