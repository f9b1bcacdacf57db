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
        self.user_id = user_id
        self.subject = subject
        self.visible = Visibility(user_id).narrowed(Filter(conversation_id=subject or None))

    async def enrol(self) -> None:
        """Start observing the subject, unless it is observed already or the user does not exist."""
        async with self._deriving() as connection:
            await connection.execute(
                """INSERT INTO quoth.observed_streams (user_id, subject, stamp)
                SELECT user_id, $2, $3 FROM quoth.users WHERE user_id = $1 ON CONFLICT DO NOTHING""",
                self.user_id,
                self.subject,
                uuid4(),
            )

    async def load(self, as_of: datetime | None = None) -> Stream | None:
        """The stream, or None if it is not observed. With `as_of`, what was made from later messages is left out."""
        return await self._load(self._db, as_of)

    async def arrivals(self, after_seq: int) -> tuple[list[Arrival], bool]:
        """The next messages' sizes, and whether there may be more."""
        # A retracted message gets its place in a batch too, where it is observed if it is reinstated.
        params, visible = Params(), replace(self.visible, include_retracted=True)
        rows = await self._db.fetch(
            f"""SELECT seq, ts, left(content, {_SAMPLE_CHARS}) AS sample, octet_length(content) AS content_bytes,
                coalesce(octet_length((extra -> 'tool_calls')::text), 0) AS tool_call_bytes
            FROM quoth.messages m WHERE {visible.on_messages(params)} AND seq > {params(after_seq)}
            ORDER BY seq LIMIT {MAX_BATCH_MESSAGES}""",
            *params,
        )
        chars = total_chars(row["sample"] for row in rows)
        arrivals = await in_thread(chars // 4, lambda: [_arrival(row) for row in rows])
        return arrivals, len(rows) == MAX_BATCH_MESSAGES

    async def messages(self, batch: ObservationBatch) -> list[Message]:
        params = Params()
        seqs = f"seq BETWEEN {params(batch.first_seq)} AND {params(batch.last_seq)}"
        sql = f"SELECT {COLUMNS} FROM quoth.messages m WHERE {self.visible.on_messages(params)} AND {seqs}"
        return await load(self._db, await self._db.fetch(f"{sql} ORDER BY ts, seq", *params))

    async def save_plan(self, before: Stream, after: Stream) -> Stream | None:
        """Store the batches that `after` adds, and request their job.

        Returns the stream as it then is. If another process saved a plan meanwhile, that plan stands.
        """
        async with self._deriving() as connection:
            stamp = await connection.fetchval(
                """UPDATE quoth.observed_streams SET stamp = $4, planned_seq = $5, active_seq = $6
                WHERE user_id = $1 AND subject = $2 AND stamp = $3 RETURNING stamp""",
                self.user_id,
                self.subject,
                before.stamp,
                uuid4(),
                after.planned_seq,
                after.active_seq,
            )
            if not stamp:
                return await self._load(connection)
            await self._insert(connection, after.batches[len(before.batches) :])
            await self._queue.request(connection, OBSERVE_JOB, [self.user_id], subject=self.subject)
        self._queue.bell.ring()
        return replace(after, stamp=stamp)

    async def save_observations(self, batch: ObservationBatch) -> None:
        """Store the batch's observations, unless they were invalidated meanwhile or another worker was first."""
        async with self._deriving() as connection:
            await connection.execute(
                """UPDATE quoth.observed_batches SET model = $5, observations = $6
                WHERE user_id = $1 AND subject = $2 AND first_seq = $3 AND stamp = $4 AND observations IS NULL""",
                self.user_id,
                self.subject,
                batch.first_seq,
                batch.stamp,
                batch.model,
                _to_json(batch),
            )

    async def save_reflection(self, reflection: ObservationBatch, run: Sequence[ObservationBatch]) -> None:
        """Store a reflection, unless a batch of `run` was invalidated or covered meanwhile.

        The batches that it covers stay, so that after an erasure only one of them must be observed again.
        """
        async with self._deriving() as connection:
            stream = await self._load(connection)
            if stream and {batch.stamp for batch in run} <= {batch.stamp for batch in stream.batches}:
                await self._insert(connection, [reflection])

    def _deriving(self) -> AbstractAsyncContextManager[Connection]:
        """A transaction for derived data. It needs no epoch, since the stamps tell whether a result is stale."""
        return self._transactions.deriving(self.user_id)

    async def _load(self, connection: Fetcher, as_of: datetime | None = None) -> Stream | None:
        if not (rows := await connection.fetch(_LOAD, self.user_id, self.subject, as_of)):
            return None
        # Every row repeats the stream's own columns. A stream without batches has one row, with nulls for the rest.
        batches = [_batch(row) for row in rows if row["first_seq"]]
        return Stream(rows[0]["stream_stamp"], rows[0]["planned_seq"], rows[0]["active_seq"], batches)

    async def _insert(self, connection: Connection, batches: Sequence[ObservationBatch]) -> None:
        await connection.executemany(
            """INSERT INTO quoth.observed_batches
                (user_id, subject, first_seq, last_seq, last_ts, source_tokens, level, stamp, model, observations)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)""",
            [
                (
                    self.user_id,
                    self.subject,
                    batch.first_seq,
                    batch.last_seq,
                    batch.last_ts,
                    batch.source_tokens,
                    batch.level,
                    batch.stamp,
                    batch.model,
                    _to_json(batch),
                )
                for batch in batches
            ],
        )


async def observed_subjects(
    connection: Connection, user_id: AuthorisedId, among: Sequence[str] | None = None
) -> list[str]:
    rows = await connection.fetch(
        """SELECT subject FROM quoth.observed_streams
        WHERE user_id = $1 AND ($2::text[] IS NULL OR subject = ANY($2)) ORDER BY subject""",
        user_id,
        among,
    )
    return [row["subject"] for row in rows]


async def drop_streams(connection: Connection, user_id: AuthorisedId, subject: str | None) -> int:
    sql = "DELETE FROM quoth.observed_streams WHERE user_id = $1 AND subject = coalesce($2, subject) RETURNING true"
    return len(await connection.fetch(sql, user_id, subject))


async def invalidate_observations(connection: Connection, change: LogChange) -> set[str]:
    """Remove all that was written with a changed message in view, cited or not. Returns the subjects to redo.

    Reflections are deleted. Other batches are emptied, and get new stamps so that a job under way stores nothing.
    """
    params = Params()
    user, seqs = params(change.user_id), params(change.seqs)
    first_seq, last_seq = params(min(change.seqs)), params(max(change.seqs))
    touched = f"""b.user_id = {user} AND b.last_seq >= {first_seq} AND b.first_seq <= {last_seq} AND EXISTS (
        SELECT FROM quoth.messages m WHERE m.user_id = {user} AND m.seq = ANY({seqs}::bigint[])
            AND m.seq BETWEEN b.first_seq AND b.last_seq AND b.subject IN ('', m.conversation_id))"""
    await connection.execute(f"DELETE FROM quoth.observed_batches b WHERE {touched} AND level > 0", *params)
    salt = params(uuid4().hex)
    rows = await connection.fetch(
        f"""UPDATE quoth.observed_batches b SET observations = NULL, model = NULL,
            stamp = md5({salt} || subject || first_seq::text)::uuid
        WHERE {touched} RETURNING subject""",
        *params,
    )
    return {row["subject"] for row in rows}


def _arrival(row: Record) -> Arrival:
    content_tokens = count_tokens(row["sample"]) * row["content_bytes"] // max(1, len(row["sample"].encode()))
    return Arrival(row["seq"], row["ts"], MESSAGE_TOKENS + content_tokens + row["tool_call_bytes"] // 2)


def _to_json(batch: ObservationBatch) -> list[object] | None:
    return None if batch.observations is None else [vars(observation) for observation in batch.observations]


def _batch(row: Record) -> ObservationBatch:
    stored = row["observations"]
    return ObservationBatch(
        first_seq=row["first_seq"],
        last_seq=row["last_seq"],
        last_ts=row["last_ts"],
        source_tokens=row["source_tokens"],
        level=row["level"],
        stamp=row["stamp"],
        model=row["model"],
        observations=None if stored is None else [Observation.from_json(fields) for fields in stored],
    )


# The window puts a reflection just before the batches that it covers, so `covered_to` tells which to leave out.
_LOAD = """
SELECT s.stamp AS stream_stamp, planned_seq, active_seq,
    first_seq, last_seq, last_ts, source_tokens, level, b.stamp, model,
    CASE WHEN $3::timestamptz IS NULL OR last_ts <= $3 THEN observations END AS observations
FROM quoth.observed_streams s LEFT JOIN (
    SELECT *, max(last_seq) OVER (
        ORDER BY first_seq, level DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS covered_to
    FROM quoth.observed_batches
    WHERE user_id = $1 AND subject = $2 AND (level = 0 OR $3::timestamptz IS NULL OR last_ts <= $3)
) b ON coalesce(covered_to, 0) < first_seq
WHERE s.user_id = $1 AND s.subject = $2 ORDER BY first_seq
"""
