"""The job that covers a long history with segments, one at a time."""

from app.access.authorised import AuthorisedId
from app.db.address import Connection
from app.db.budget import leading
from app.db.pool import Database
from app.jobs.queue import Job, Queue
from app.log.transactions import LogChange, UserTransactions
from app.log.users import user_state
from app.models.embedding import EmbeddingModel, VectorSpace
from app.search.segments import store
from app.search.segments.cache import SegmentCache
from app.search.segments.extraction import extract
from app.search.segments.store import LONG_HISTORY, MOST_UNCOVERED, SEGMENT_JOB, SegmentEntry
from app.settings import MIB

# Building one takes a few tenths of a second, during which the user's other derived data waits.
_SEGMENT_MESSAGES, _SEGMENT_BYTES = 4096, 2 * MIB


class SegmentBuilder:
    def __init__(
        self, db: Database, transactions: UserTransactions, queue: Queue, model: EmbeddingModel, cache: SegmentCache
    ) -> None:
        self._db = db
        self._transactions = transactions
        self._queue = queue
        self._model = model
        self._cache = cache

    async def follow(self, connection: Connection, change: LogChange) -> None:
        """Drop the segments that a change outdates, and request the job if there are any to build.

        With an embedder, an append needs nothing yet: the job is requested once its vectors are made.
        """
        if change.kind in ("erasure", "reanalysis"):
            if stamps := await store.drop_segments(connection, change.user_id, change.seqs):
                self._cache.forget(stamps)
                await self._queue.request(connection, SEGMENT_JOB, [change.user_id])
        elif change.kind == "append" and not self._model.embedder and await self._is_behind(connection, change.user_id):
            await self._queue.request(connection, SEGMENT_JOB, [change.user_id])

    async def request_if_behind(self, user_id: AuthorisedId) -> None:
        if await self._is_behind(self._db, user_id):
            await self._queue.ensure(SEGMENT_JOB, user_id)

    async def run_job(self, job: Job) -> float | None:
        return 0 if await self.build_next(job.user_id) else None

    async def build_next(self, user_id: AuthorisedId) -> bool:
        """Build one segment, and return whether there was one to build.

        The lock keeps its rows from changing between reading and storing.
        """
        space = self._model.space
        async with self._transactions.deriving(user_id) as connection:
            if (user := await user_state(connection, user_id)).messages < LONG_HISTORY:
                return False
            last_seq = await _embedded_through(connection, user_id, space) if space else user.last_seq
            listed = await store.list_segments(connection, user_id, store.model_of(space))
            if seqs := _next_run(listed, last_seq):
                await _build(connection, user_id, seqs, space)
        return bool(seqs)

    async def _is_behind(self, db: Database | Connection, user_id: AuthorisedId) -> bool:
        return bool(await db.fetchval(_IS_BEHIND, user_id, store.model_of(self._model.space)))


def _next_run(listed: list[SegmentEntry], last_seq: int) -> range | None:
    """The first uncovered run that is worth building, with the segment before it if that has room."""
    for run in store.uncovered(listed, last_seq):
        if run[-1] < last_seq or len(run) >= MOST_UNCOVERED:
            with_room = {segment.last_seq + 1: segment.first_seq for segment in listed if not segment.is_full}
            return range(with_room.get(run.start, run.start), run.stop)
    return None


async def _build(connection: Connection, user_id: AuthorisedId, seqs: range, space: VectorSpace | None) -> None:
    """Build and store one segment, from as many of the first of `seqs` as it holds."""
    in_run = await connection.fetch(_MESSAGES, user_id, seqs[0], seqs[-1])
    rows = leading(in_run, lambda row: row["size"], _SEGMENT_BYTES)
    is_full = len(rows) < len(in_run) or len(rows) == _SEGMENT_MESSAGES
    if is_full:
        seqs = range(seqs.start, rows[-1]["seq"] + 1)
    segment = await extract(connection, user_id, rows, space)
    await store.replace_segments(connection, user_id, store.model_of(space), seqs, is_full, segment.pack())


async def _embedded_through(connection: Connection, user_id: AuthorisedId, space: VectorSpace) -> int:
    """The last seq up to which no message is waiting for a vector."""
    models = filter(None, [space.fingerprint, space.tuned_fingerprint])
    return min([int(await connection.fetchval(_EMBEDDED_THROUGH, user_id, model)) for model in models])


_IS_BEHIND = f"""
SELECT message_count >= {LONG_HISTORY} AND last_seq >= {MOST_UNCOVERED} + (
    SELECT coalesce(sum(s.last_seq - s.first_seq + 1), 0) FROM quoth.segments s WHERE user_id = $1 AND model = $2
) FROM quoth.users WHERE user_id = $1
"""
_EMBEDDED_THROUGH = """
SELECT coalesce(
    (SELECT min(seq) - 1 FROM quoth.embedding_gaps WHERE user_id = $1 AND model = $2 AND state = 'pending'),
    (SELECT planned_seq FROM quoth.embedding_progress WHERE user_id = $1 AND model = $2),
    0
)
"""
# Of a message's attachments, only the opening of its tool calls has terms.
_MESSAGES = f"""
SELECT seq, (extract(epoch FROM ts) * 1000000)::bigint AS microseconds, role,
    octet_length(content) + least(coalesce(attached_bytes, 0), 20000) AS size
FROM quoth.messages WHERE user_id = $1 AND seq BETWEEN $2 AND $3 ORDER BY seq LIMIT {_SEGMENT_MESSAGES}
"""
