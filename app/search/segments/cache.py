"""The segments that this process has in memory."""

from collections.abc import Iterable, Sequence
from uuid import UUID

from cachetools import TTLCache

from app.access.authorised import AuthorisedId
from app.db.pool import Database
from app.keyed_locks import KeyedLocks
from app.search.segments.segment import Segment
from app.search.segments.store import SegmentEntry

_KEPT_SECONDS = 3600


class SegmentCache:
    """A stored segment never changes under its stamp, so nothing here can be out of date."""

    def __init__(self, db: Database, most_bytes: int) -> None:
        self._db = db
        self._segments: TTLCache[UUID, Segment] = TTLCache(
            most_bytes, _KEPT_SECONDS, getsizeof=lambda segment: segment.size
        )
        self._loading = KeyedLocks()

    async def load(self, user_id: AuthorisedId, listed: Sequence[SegmentEntry]) -> dict[SegmentEntry, Segment]:
        """The listed segments, from memory or from the database. One that was dropped meanwhile is left out."""
        async with self._loading.taken(user_id):  # Requests that come together share one read.
            # Those in memory are taken first. In a history larger than the cache, reading the others evicts them.
            known = {entry: self._segments.get(entry.stamp) for entry in listed}
            loaded = {entry: segment or await self._read(user_id, entry) for entry, segment in known.items()}
        return {entry: segment for entry, segment in loaded.items() if segment}

    def forget(self, stamps: Iterable[UUID]) -> None:
        for stamp in stamps:
            self._segments.pop(stamp, None)

    async def _read(self, user_id: AuthorisedId, entry: SegmentEntry) -> Segment | None:
        sql = "SELECT arrays FROM quoth.segments WHERE user_id = $1 AND first_seq = $2 AND stamp = $3"
        if not (packed := await self._db.fetchval(sql, user_id, entry.first_seq, entry.stamp)):
            return None
        if (segment := Segment.unpack(packed)).size <= self._segments.maxsize:
            self._segments[entry.stamp] = segment
        return segment
