"""Which messages still need vectors, for one user and model, and storing the vectors as they come.

A write records nothing here. Whatever lies past `planned_seq` is pending, so a new model starts with
the whole history pending and needs no other trigger. Planning turns those messages into rows of
`embedding_gaps`, which can then be taken newest first and can fail one by one.

The tuned model counts as a model of its own, whose vectors go to `sentences`.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from uuid import UUID

from pgvector import HalfVector

from app.db.address import Connection
from app.db.pool import BULK_SECONDS, Database
from app.log.message import Message, by_seq
from app.log.users import hold_user
from app.models.embedder import Vector
from app.models.tuning import Reading
from app.search.schemas import Coverage
from app.search.sentences import pack_kinds
from app.text.chunking import Span

# A failure can be the endpoint's bad moment, so a message is tried again. The keys are its failures so far.
_RETRY_SECONDS = {0: 60, 1: 240, 2: 960}
_TABLES = ("embedding_gaps", "embedding_progress", "vectors", "sentences")
_GAPS = "quoth.embedding_gaps WHERE user_id = $1 AND model = $2"


@dataclass
class Outcome:
    message: Message
    vectors: list[tuple[Span, Vector]] = field(default_factory=list)
    truncated: bool = False
    error: str | None = None
    readings: list[tuple[Span, Reading]] = field(default_factory=list)


class Backlog:
    def __init__(self, db: Database, user_id: str, model: str) -> None:
        self._db = db
        self._user_id = user_id
        self._key = (user_id, model)

    async def embedded_at(self) -> datetime | None:
        sql = "SELECT embedded_at FROM quoth.embedding_progress WHERE user_id = $1 AND model = $2"
        moment: datetime | None = await self._db.fetchval(sql, *self._key)
        return moment

    async def last_error(self) -> str | None:
        sql = f"SELECT error FROM {_GAPS} AND state = 'failed' ORDER BY seq DESC LIMIT 1"
        error: str | None = await self._db.fetchval(sql, *self._key)
        return error

    async def take(self, limit: int, max_bytes: int) -> tuple[UUID | None, list[Message]]:
        """The newest messages that are due, with the user's epoch. The first may exceed `max_bytes`."""
        async with self._db.transaction() as connection:
            if not (epoch := await hold_user(connection, self._user_id)):
                return None, []
            await self._plan(connection)
            due = await connection.fetch(
                f"""
                SELECT seq, (SELECT octet_length(content) FROM quoth.messages WHERE user_id = $1 AND seq = g.seq)
                FROM (SELECT seq FROM {_GAPS} AND (state = 'pending' OR retry_at <= now())
                    ORDER BY seq DESC LIMIT $3) g ORDER BY seq DESC
                """,
                *self._key,
                limit,
            )
        seqs: list[int] = []
        for seq, size in due:
            max_bytes -= size
            if seqs and max_bytes < 0:
                break
            seqs.append(seq)
        messages = await by_seq(self._db, self._user_id, seqs)
        return epoch, [messages[seq] for seq in seqs if seq in messages]

    async def store(self, epoch: UUID | None, outcomes: Sequence[Outcome]) -> None:
        """Close the gaps that are still open. Erased messages have none, nor have those that another run did."""
        async with self._db.transaction() as connection:
            # After a user's erasure the same seqs may be other messages.
            if await hold_user(connection, self._user_id) != epoch:
                return
            still_open = await connection.fetch(
                f"""SELECT seq, attempts FROM {_GAPS} AND seq = ANY($3::bigint[]) AND state <> 'truncated'
                ORDER BY seq FOR UPDATE""",
                *self._key,
                [outcome.message.seq for outcome in outcomes],
            )
            attempts = {row["seq"]: row["attempts"] for row in still_open}
            await self._record(connection, [each for each in outcomes if each.message.seq in attempts], attempts)

    async def seconds_until_due(self) -> float | None:
        """None when nothing is left that will be tried without being asked."""
        if await self._db.fetchval(f"SELECT EXISTS (SELECT FROM {_GAPS} AND state = 'pending')", *self._key):
            return 0
        wait = await self._db.fetchval(f"SELECT extract(epoch FROM min(retry_at) - now()) FROM {_GAPS}", *self._key)
        return None if wait is None else max(0, float(wait))

    async def retry_failed(self, limit: int | None) -> int:
        rows = await self._db.fetch(
            f"""
            UPDATE quoth.embedding_gaps SET state = 'pending', attempts = 0, retry_at = NULL, error = NULL
            WHERE user_id = $1 AND model = $2 AND state = 'failed'
                AND seq IN (SELECT seq FROM {_GAPS} AND state = 'failed' ORDER BY seq DESC LIMIT $3)
            RETURNING seq
            """,
            *self._key,
            limit,
        )
        return len(rows)

    async def drop_retired_models(self, in_use: list[str]) -> None:
        """Another model's vectors go after a week unused, so that a rollback soon after costs nothing."""
        retired = await self._db.fetch(
            """SELECT model FROM quoth.embedding_progress
            WHERE user_id = $1 AND model <> ALL($2::text[]) AND embedded_at < now() - interval '7 days'""",
            self._user_id,
            in_use,
        )
        for (model,) in retired:
            async with self._db.transaction() as connection:
                await hold_user(connection, self._user_id)
                for table in _TABLES:
                    sql = f"DELETE FROM quoth.{table} WHERE user_id = $1 AND model = $2"
                    await connection.execute(sql, self._user_id, model, timeout=BULK_SECONDS)

    async def _plan(self, connection: Connection) -> None:
        planned = await connection.fetchval(
            """INSERT INTO quoth.embedding_progress AS p (user_id, model) VALUES ($1, $2)
            ON CONFLICT (user_id, model) DO UPDATE SET planned_seq = p.planned_seq RETURNING planned_seq""",
            *self._key,
        )
        await connection.execute(
            """
            WITH added AS (
                INSERT INTO quoth.embedding_gaps (user_id, model, seq)
                SELECT user_id, $2, seq FROM quoth.messages WHERE user_id = $1 AND seq > $3 RETURNING seq
            )
            UPDATE quoth.embedding_progress SET planned_seq = (SELECT max(seq) FROM added)
            WHERE user_id = $1 AND model = $2 AND EXISTS (SELECT FROM added)
            """,
            *self._key,
            planned,
            timeout=BULK_SECONDS,
        )

    async def _record(self, connection: Connection, outcomes: list[Outcome], attempts: dict[int, int]) -> None:
        vectors = [(*_place(each, span), HalfVector(vector)) for each in outcomes for span, vector in each.vectors]
        sentences = [
            (*_place(each, span), HalfVector(reading.as_statement), pack_kinds(reading.kinds))
            for each in outcomes
            for span, reading in each.readings
        ]
        for insert, rows in ((_INSERT_VECTORS, vectors), (_INSERT_SENTENCES, sentences)):
            if rows:
                await connection.execute(insert, *self._key, *zip(*rows, strict=True))
                await connection.execute(_TOUCH, *self._key)
        closed = [each.message.seq for each in outcomes if not (each.error or each.truncated)]
        await connection.execute(f"DELETE FROM {_GAPS} AND seq = ANY($3::bigint[])", *self._key, closed)
        for each in (each for each in outcomes if each.error or each.truncated):
            wait = _RETRY_SECONDS.get(attempts[each.message.seq]) if each.error else None
            state = "failed" if each.error else "truncated"
            await connection.execute(_KEEP_GAP, *self._key, each.message.seq, each.error, state, wait)


def _place(outcome: Outcome, span: Span) -> tuple[object, ...]:
    message = outcome.message
    return message.seq, message.ts, message.role, message.conversation_id, *span


async def count_coverage(db: Database, user_id: str, models: list[str]) -> dict[str, Coverage]:
    rows = await db.fetch(_COVERAGE, user_id, models)
    return {row["model"]: _coverage(row["messages"], row["pending"], row["failed"], row["truncated"]) for row in rows}


def least_coverage(coverages: Collection[Coverage]) -> Coverage:
    """What can be searched with all the models. Each goes from the newest message back, so their gaps overlap."""
    return _coverage(
        *(max(getattr(each, count) for each in coverages) for count in ("messages", "pending", "failed", "truncated"))
    )


def _coverage(messages: int, pending: int, failed: int, truncated: int) -> Coverage:
    return Coverage(
        messages=messages,
        embedded=max(0, messages - pending - failed),
        pending=pending,
        failed=failed,
        truncated=truncated,
        complete=not (pending or failed or truncated),
    )


async def forget_vectors(connection: Connection, user_id: str) -> None:
    for table in _TABLES:
        await connection.execute(f"DELETE FROM quoth.{table} WHERE user_id = $1", user_id, timeout=BULK_SECONDS)


async def users_behind(db: Database, model: str, after: str, limit: int) -> list[str]:
    """Users with messages that have no vectors from `model` yet."""
    rows = await db.fetch(
        """
        SELECT u.user_id FROM quoth.users u
        LEFT JOIN quoth.embedding_progress p ON p.user_id = u.user_id AND p.model = $1
        WHERE u.user_id > $2 AND u.message_count > 0 AND (u.last_seq > coalesce(p.planned_seq, 0) OR EXISTS (
            SELECT FROM quoth.embedding_gaps g WHERE g.user_id = u.user_id AND g.model = $1 AND g.state = 'pending'))
        ORDER BY u.user_id LIMIT $3
        """,
        model,
        after,
        limit,
    )
    return [row["user_id"] for row in rows]


_COVERAGE = """
SELECT wanted.model, coalesce((SELECT message_count FROM quoth.users WHERE user_id = $1), 0) AS messages,
    gaps.pending + (
        SELECT count(*) FROM quoth.messages WHERE user_id = $1 AND seq > coalesce(
            (SELECT planned_seq FROM quoth.embedding_progress WHERE user_id = $1 AND model = wanted.model), 0)
    ) AS pending, gaps.failed, gaps.truncated
FROM unnest($2::text[]) wanted (model), LATERAL (
    SELECT count(*) FILTER (WHERE state = 'pending') AS pending, count(*) FILTER (WHERE state = 'failed') AS failed,
        count(*) FILTER (WHERE state = 'truncated') AS truncated
    FROM quoth.embedding_gaps WHERE user_id = $1 AND model = wanted.model
) gaps
"""
_INSERT_SENTENCES = """
INSERT INTO quoth.sentences (user_id, model, seq, ts, role, conversation_id, span_start, span_end, embedding, kinds)
SELECT $1, $2, * FROM unnest(
    $3::bigint[], $4::timestamptz[], $5::text[], $6::text[], $7::int[], $8::int[], $9::halfvec[], $10::bytea[]
)
"""
_INSERT_VECTORS = """
INSERT INTO quoth.vectors (user_id, model, seq, ts, role, conversation_id, span_start, span_end, embedding)
SELECT $1, $2, * FROM unnest(
    $3::bigint[], $4::timestamptz[], $5::text[], $6::text[], $7::int[], $8::int[], $9::halfvec[]
)
"""
_TOUCH = "UPDATE quoth.embedding_progress SET embedded_at = now() WHERE user_id = $1 AND model = $2"
_KEEP_GAP = """
UPDATE quoth.embedding_gaps SET error = $4, attempts = attempts + 1, state = $5,
    retry_at = now() + make_interval(secs => $6)
WHERE user_id = $1 AND model = $2 AND seq = $3
"""
