"""Tells workers that a job may be waiting: in this process at once, and in others through PostgreSQL's NOTIFY."""

import asyncio
import logging
import secrets
from contextlib import suppress

from app.db.pool import Database
from app.errors import Unavailable

logger = logging.getLogger(__name__)

_CHANNEL = "quoth_jobs"
_PROBE = "probe"
# Rings that follow each other this closely share one notification.
_QUIET_SECONDS = 0.05
_PROBE_PATIENCE_SECONDS, _PROBE_EVERY_SECONDS = 3, 30
_RECONNECT_SECONDS = 2


class JobBell:
    def __init__(self, db: Database) -> None:
        self.rung = asyncio.Event()
        self.hears_others = False
        self._db = db
        self._name = secrets.token_hex(8)
        self._is_unannounced = False
        self._announcing: asyncio.Task[None] | None = None

    def ring(self) -> None:
        """Wake the workers. Call it after the commit, since a NOTIFY in a transaction makes all commits take turns."""
        self.rung.set()
        self._is_unannounced = True
        if not self._announcing or self._announcing.done():
            self._announcing = asyncio.create_task(self._announce())

    async def listen(self) -> None:
        """Pass on the rings of other processes, until cancelled. It holds one connection beside the pool."""
        while True:
            with suppress(Unavailable):
                if not await self._listen_while_heard():
                    logger.info("Notifications do not pass through this connection, so jobs are polled for.")
                    await asyncio.sleep(10 * _PROBE_EVERY_SECONDS)
            await asyncio.sleep(_RECONNECT_SECONDS)

    async def close(self) -> None:
        """Wait briefly for the last announcement, so that a short command's last write is announced too."""
        if self._announcing:
            await asyncio.wait([self._announcing], timeout=1)
            self._announcing.cancel()

    async def _announce(self) -> None:
        while self._is_unannounced:
            self._is_unannounced = False
            with suppress(Unavailable):  # Workers look for jobs now and then in any case.
                await self._notify(self._name)
            await asyncio.sleep(_QUIET_SECONDS)

    async def _listen_while_heard(self) -> bool:
        """Listen until the connection is lost or falls silent, and return whether anything was heard.

        It sends itself probes, since a pooler may accept LISTEN and then deliver nothing.
        """
        probe, echoed = f"{_PROBE} {self._name}", asyncio.Event()

        def on_notification(sender: str) -> None:
            if sender == probe:
                echoed.set()
            elif sender != self._name and not sender.startswith(_PROBE):
                self.rung.set()

        try:
            async with self._db.listening(_CHANNEL, on_notification) as lost:
                while not lost.is_set():
                    echoed.clear()
                    await self._notify(probe)
                    if not await wait_for_event(echoed, _PROBE_PATIENCE_SECONDS):
                        break
                    if not self.hears_others:
                        self.hears_others = True
                        self.rung.set()  # For whatever was announced while nobody listened.
                    await wait_for_event(lost, _PROBE_EVERY_SECONDS)
            return self.hears_others
        finally:
            self.hears_others = False
            self.rung.set()  # The worker must go back to polling.

    async def _notify(self, sender: str) -> None:
        await self._db.fetch("SELECT pg_notify($1, $2)", _CHANNEL, sender)


async def wait_for_event(event: asyncio.Event, seconds: float) -> bool:
    """Wait at most `seconds` for the event, and return whether it is set."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()
