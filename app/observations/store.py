"""The SQL of observations."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from datetime import datetime
from uuid import uuid4

from asyncpg import Record

from app.access.authorised import AuthorisedId
from app.db.address import Connection
from app.db.pool import Database, Fetcher, Params
from app.jobs.queue import Queue
from app.log.loading import COLUMNS, load
from app.log.message import Message
from app.log.transactions import LogChange, UserTransactions
from app.log.visibility import Filter, Visibility
from app.observations.observation import Observation
from app.observations.stream import MAX_BATCH_MESSAGES, Arrival, ObservationBatch, Stream
from app.offload import in_thread, total_chars
from app.text.tokens import MESSAGE_TOKENS, count_tokens

OBSERVE_JOB = "observe"

_OWN = "user_id = $1 AND subject = $2"
# The size of a longer message is estimated from this much of it.
_SAMPLE_CHARS = 4000


class StreamStore:
    """One stream: a conversation's, or with an empty `subject` the user's."""

    def __init__(
        self, db: Database, transactions: UserTransactions, queue: Queue, user_id: AuthorisedId, subject: str
    ) -> None:
        self._transactions = transactions
        self._db = db
        self._queue = queue
        self.key = (user_id, subject)
        self.visible = Visibility(user_id).narrowed(Filter(conversation_id=subject or None))

    async def enrol(self) -> None:
        async with self._deriving() as connection:
            await connection.execute(
                """INSERT INTO quoth.observed_streams (user_id, subject, stamp)
                SELECT user_id, $2, $3 FROM quoth.users WHERE user_id = $1 ON CONFLICT DO NOTHING""",
                *self.key,
                uuid4(),
            )

    async def load(self, as_of: datetime | None = None) -> Stream | None:
        """As of a time, whatever was made from a later message is missing."""
        return await self._load(self._db, as_of)

    async def arrivals(self, after_seq: int) -> tuple[list[Arrival], bool]:
        """The next messages' sizes, and whether there may be more."""
        # A retracted message gets its place in a batch too, where it is observed if it is reinstated.
        params, visible = Params(), replace(self.visible, include_retracted=True)
        rows = await self._db.fetch(
            f"""SELECT seq, ts, left(content, {_SAMPLE_CHARS}), octet_length(content),
                coalesce(octet_length((extra -> 'tool_calls')::text), 0)
            FROM quoth.messages m WHERE {visible.on_messages(params)} AND seq > {params(after_seq)}
            ORDER BY seq LIMIT {MAX_BATCH_MESSAGES}""",
            *params,
        )
        arrivals = await in_thread(total_chars(row[2] for row in rows) // 4, lambda: [_arrival(*row) for row in rows])
        return arrivals, len(rows) == MAX_BATCH_MESSAGES

    async def messages(self, batch: ObservationBatch) -> list[Message]:
        params = Params()
        seqs = f"seq BETWEEN {params(batch.first_seq)} AND {params(batch.last_seq)}"
        sql = f"SELECT {COLUMNS} FROM quoth.messages m WHERE {self.visible.on_messages(params)} AND {seqs}"
        return await load(self._db, await self._db.fetch(f"{sql} ORDER BY ts, seq", *params))

    async def save_plan(self, before: Stream, after: Stream) -> Stream | None:
        """The stream as it then is. If another process planned meanwhile, its plan stands."""
        async with self._deriving() as connection:
            stamp = await connection.fetchval(
                f"""UPDATE quoth.observed_streams SET stamp = $4, planned_seq = $5, active_seq = $6
                WHERE {_OWN} AND stamp = $3 RETURNING stamp""",
                *self.key,
                before.stamp,
                uuid4(),
                after.planned_seq,
                after.active_seq,
            )
            if not stamp:
                return await self._load(connection)
            await self._insert(connection, after.batches[len(before.batches) :])
            await self._queue.request(connection, OBSERVE_JOB, [self.key[0]], subject=self.key[1])
        self._queue.bell.ring()
        return replace(after, stamp=stamp)

    async def save_observations(self, batch: ObservationBatch) -> None:
        """It stores nothing if one of the messages was erased meanwhile, or another worker was first."""
        async with self._deriving() as connection:
            await connection.execute(
                f"""UPDATE quoth.observed_batches SET model = $5, observations = $6
                WHERE {_OWN} AND first_seq = $3 AND stamp = $4 AND observations IS NULL""",
                *self.key,
                batch.first_seq,
                batch.stamp,
                batch.model,
                _to_json(batch),
            )

    async def save_reflection(self, reflection: ObservationBatch, run: Sequence[ObservationBatch]) -> None:
        """Likewise. The batches that it covers stay, so that an erasure costs one batch and not all."""
        async with self._deriving() as connection:
            stream = await self._load(connection)
            if stream and {each.stamp for each in run} <= {each.stamp for each in stream.batches}:
                await self._insert(connection, [reflection])

    def _deriving(self) -> AbstractAsyncContextManager[Connection]:
        """It needs no epoch, since the stamps tell whether what a result was made from still stands."""
        return self._transactions.deriving(self.key[0])

    async def _load(self, connection: Fetcher, as_of: datetime | None = None) -> Stream | None:
        if not (rows := await connection.fetch(_LOAD, *self.key, as_of)):
            return None
        return Stream(rows[0][0], rows[0][1], rows[0][2], [_batch(row) for row in rows if row["first_seq"]])

    async def _insert(self, connection: Connection, batches: Sequence[ObservationBatch]) -> None:
        await connection.executemany(
            """INSERT INTO quoth.observed_batches
                (user_id, subject, first_seq, last_seq, last_ts, source_tokens, level, stamp, model, observations)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)""",
            [(*self.key, *(vars(each) | {"observations": _to_json(each)}).values()) for each in batches],
        )


async def subjects(connection: Connection, user_id: AuthorisedId, among: Sequence[str] | None = None) -> list[str]:
    rows = await connection.fetch(
        """SELECT subject FROM quoth.observed_streams
        WHERE user_id = $1 AND ($2::text[] IS NULL OR subject = ANY($2)) ORDER BY subject""",
        user_id,
        among,
    )
    return [row[0] for row in rows]


async def drop_streams(connection: Connection, user_id: AuthorisedId, subject: str | None) -> int:
    sql = "DELETE FROM quoth.observed_streams WHERE user_id = $1 AND subject = coalesce($2, subject) RETURNING true"
    return len(await connection.fetch(sql, user_id, subject))


async def unmake(connection: Connection, change: LogChange) -> set[str]:
    """Remove all that was written with one of these messages in view, cited or not. Returns the subjects to redo."""
    touched = """b.user_id = $1 AND b.last_seq >= $3 AND b.first_seq <= $4 AND EXISTS (
        SELECT FROM quoth.messages m WHERE m.user_id = $1 AND m.seq = ANY($2::bigint[])
            AND m.seq BETWEEN b.first_seq AND b.last_seq AND b.subject IN ('', m.conversation_id))"""
    arguments = (change.user_id, change.seqs, min(change.seqs), max(change.seqs))
    await connection.execute(f"DELETE FROM quoth.observed_batches b WHERE {touched} AND level > 0", *arguments)
    rows = await connection.fetch(
        f"""UPDATE quoth.observed_batches b SET observations = NULL, model = NULL,
            stamp = md5($5 || subject || first_seq::text)::uuid
        WHERE {touched} RETURNING subject""",
        *arguments,
        uuid4().hex,
    )
    return {row[0] for row in rows}


def _arrival(seq: int, ts: datetime, sample: str, size: int, calls_size: int) -> Arrival:
    tokens = count_tokens(sample) * size // max(1, len(sample.encode()))
    return Arrival(seq, ts, MESSAGE_TOKENS + tokens + calls_size // 2)


def _to_json(batch: ObservationBatch) -> list[object] | None:
    return None if batch.observations is None else [vars(each) for each in batch.observations]


def _batch(row: Record) -> ObservationBatch:
    *_, first_seq, last_seq, last_ts, source_tokens, level, stamp, model, stored = row
    observations = None if stored is None else [Observation.from_json(each) for each in stored]
    return ObservationBatch(first_seq, last_seq, last_ts, source_tokens, level, stamp, model, observations)


# In this order a reflection comes just before the batches that it covers.
_LOAD = f"""
SELECT s.stamp, planned_seq, active_seq, first_seq, last_seq, last_ts, source_tokens, level, b.stamp, model,
    CASE WHEN $3::timestamptz IS NULL OR last_ts <= $3 THEN observations END
FROM quoth.observed_streams s LEFT JOIN (
    SELECT *, max(last_seq) OVER (
        ORDER BY first_seq, level DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS covered_to
    FROM quoth.observed_batches WHERE {_OWN} AND (level = 0 OR $3::timestamptz IS NULL OR last_ts <= $3)
) b ON coalesce(covered_to, 0) < first_seq
WHERE s.user_id = $1 AND s.subject = $2 ORDER BY first_seq
"""
