"""Locks within this process, one for each key."""

import asyncio
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary


class KeyedLocks:
    def __init__(self) -> None:
        self._locks: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    @asynccontextmanager
    async def taken(self, key: Hashable) -> AsyncIterator[None]:
        """Hold the key's lock, after those who asked earlier. A lock is dropped once nobody holds or awaits it."""
        async with self._locks.setdefault(key, asyncio.Lock()):
            yield
