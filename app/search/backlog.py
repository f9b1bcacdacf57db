"""Which messages still need vectors, and storing the vectors as they come.

A write records nothing here. Whatever lies past `planned_seq` is pending, so a new model starts with
the whole history pending and needs no other trigger. Planning turns those messages into rows of
`embedding_gaps`, which can fail one by one. The user's own messages are taken first, and of those the newest: they are
most of what is asked for, and often a tenth of the text.

The tuned model counts as a model of its own, whose vectors go to `sentences`.
"""

from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime
from uuid import UUID

from pgvector import HalfVector

from app.access.authorised import AuthorisedId
from app.db.address import Connection
from app.db.budget import leading
from app.db.pool import BULK_SECONDS, Database, among
from app.log.loading import by_seq, seqs_in_pages
from app.log.terms import CHOSEN
from app.log.transactions import UserTransactions
from app.log.users import user_state
from app.models.embedding import VectorSpace
from app.search.pipeline import SLICE_TEXTS, PendingText, Stage
from app.search.schemas import Coverage
from app.search.segments.store import drop_segments
from app.search.sentences import pack_kinds

EMBED_JOB = "embed"

_OWN = "user_id = $1 AND model = $2"
_GAPS = f"quoth.embedding_gaps WHERE {_OWN}"

# It runs in the transaction that stores the tuned model's readings of these messages.
ReadingsFollower = Callable[[Connection, AuthorisedId, Sequence[PendingText]], Awaitable[None]]


class MessageBacklog:
    job = EMBED_JOB

    def __init__(self, db: Database, transactions: UserTransactions) -> None:
        self.followers: list[ReadingsFollower] = []
        self._db = db
        self._transactions = transactions

    def stages(self, space: VectorSpace) -> list[Stage]:
        plain = Stage(space.fingerprint, plain=True)
        return [Stage(space.tuned_fingerprint, tuned=True), plain] if space.tuned_fingerprint else [plain]

    async def stages_due(self, user_id: AuthorisedId, stages: list[Stage]) -> list[Stage]:
        """Those that have yet to see the user's own words, or else the first that has anything to do.

        The tuned stage comes first. It reads only the opening of a reply, and ranking cannot use it until it has.
        """
        rows = await self._db.fetch(_WORK_LEFT, user_id, [stage.fingerprint for stage in stages])
        left = {row["model"]: row for row in rows}
        most_urgent = [stage for stage in stages if left[stage.fingerprint]["of_user"]]
        return most_urgent or [stage for stage in stages if left[stage.fingerprint]["of_anyone"]][:1]

    async def coverage(self, user_id: AuthorisedId, fingerprints: list[str]) -> dict[str, Coverage]:
        rows = await self._db.fetch(_COVERAGE, user_id, fingerprints)
        return {model: Coverage.of(*counts) for model, *counts in rows}

    async def take(self, user_id: AuthorisedId, epoch: UUID, fingerprint: str, most_bytes: int) -> list[PendingText]:
        async with self._transactions.deriving(user_id, epoch) as connection:
            planned_seq = await connection.fetchval(_BEGIN_PROGRESS, user_id, fingerprint)
            await connection.execute(_PLAN, user_id, fingerprint, planned_seq, timeout=BULK_SECONDS)
            due = leading(await connection.fetch(_DUE, user_id, fingerprint), lambda row: row["size"], most_bytes)
        attempts = {row["seq"]: row["attempts"] for row in due}
        messages = await by_seq(self._db, user_id, list(attempts))
        return [PendingText(seq, message.content, message.role, attempts[seq]) for seq, message in messages.items()]

    async def store(self, user_id: AuthorisedId, epoch: UUID, fingerprint: str, done: Sequence[PendingText]) -> None:
        """Close the gaps that are still open. Erased messages have none, nor have those that another run did."""
        key = (user_id, fingerprint)
        async with self._transactions.deriving(user_id, epoch) as connection:
            rows = await connection.fetch(_STILL_OPEN, *key, [work.seq for work in done])
            still_open = {row["seq"]: tuple(row) for row in rows}
            done = [work for work in done if work.seq in still_open]
            await _insert_vectors(connection, key, done, still_open)
            await drop_segments(connection, user_id, [work.seq for work in done if not work.error])
            for follower in self.followers:
                await follower(connection, user_id, done)
            closed = [work.seq for work in done if not (work.error or work.truncated)]
            await connection.execute(f"DELETE FROM {_GAPS} AND seq = ANY($3::bigint[])", *key, closed)
            for work in (work for work in done if work.error or work.truncated):
                state = "failed" if work.error else "truncated"
                await connection.execute(_KEEP_GAP, *key, work.seq, work.error, state, work.retry_seconds)

    async def seconds_until_due(self, user_id: AuthorisedId, fingerprint: str) -> float | None:
        key = (user_id, fingerprint)
        if await self._db.fetchval(f"SELECT EXISTS (SELECT FROM {_GAPS} AND state = 'pending')", *key):
            return 0
        wait = await self._db.fetchval(f"SELECT extract(epoch FROM min(retry_at) - now()) FROM {_GAPS}", *key)
        return None if wait is None else max(0, float(wait))

    async def retry_failed(self, user_id: AuthorisedId, fingerprint: str, limit: int | None) -> int:
        return len(await self._db.fetch(_RETRY_FAILED, user_id, fingerprint, limit))

    async def users_behind(self, fingerprint: str, after: str, limit: int) -> list[AuthorisedId]:
        return [row["user_id"] for row in await self._db.fetch(_USERS_BEHIND, fingerprint, after, limit)]

    async def embedded_at(self, user_id: AuthorisedId, fingerprint: str) -> datetime | None:
        sql = f"SELECT embedded_at FROM quoth.embedding_progress WHERE {_OWN}"
        moment: datetime | None = await self._db.fetchval(sql, user_id, fingerprint)
        return moment

    async def last_error(self, user_id: AuthorisedId, fingerprint: str) -> str | None:
        sql = f"SELECT error FROM {_GAPS} AND state = 'failed' ORDER BY seq DESC LIMIT 1"
        error: str | None = await self._db.fetchval(sql, user_id, fingerprint)
        return error

    async def drop_retired_models(self, user_id: AuthorisedId, in_use: list[str]) -> None:
        """Another model's vectors go after a week unused, so that a rollback soon after costs nothing."""
        if retired := [row["model"] for row in await self._db.fetch(_RETIRED, user_id, in_use)]:
            await self.reopen(user_id, retired)
            async with self._transactions.exclusive(user_id) as connection:
                for table in ("embedding_gaps", "embedding_progress"):
                    sql = f"DELETE FROM quoth.{table} WHERE user_id = $1 AND model = ANY($2::text[])"
                    await connection.execute(sql, user_id, retired)

    async def reopen(self, user_id: AuthorisedId, fingerprints: list[str] | None = None) -> None:
        """Drop the vectors of these models, or of all, and make their messages pending. It goes a page at a time."""
        user = await user_state(self._db, user_id)
        async for seqs in seqs_in_pages(self._db, user_id, user.last_seq):
            async with self._transactions.exclusive(user_id, user.epoch) as connection:
                for table in ("vectors", "sentences", "embedding_gaps"):
                    sql = f"DELETE FROM quoth.{table} WHERE {CHOSEN} AND {_AMONG_MODELS}"
                    await connection.execute(sql, user_id, seqs, fingerprints)
                await connection.execute(_REOPEN, user_id, seqs, fingerprints)


async def _insert_vectors(
    connection: Connection, key: tuple[str, str], done: Sequence[PendingText], owners: dict[int, tuple[object, ...]]
) -> None:
    vectors = [(*owners[work.seq], *span, HalfVector(vector)) for work in done for span, vector in work.vectors]
    sentences = [
        (*owners[work.seq], *span, HalfVector(reading.as_statement), pack_kinds(reading.kinds))
        for work in done
        for span, reading in work.readings
    ]
    for insert, rows in ((_INSERT_VECTORS, vectors), (_INSERT_SENTENCES, sentences)):
        if rows:
            await connection.execute(insert, *key, *zip(*rows, strict=True))
            await connection.execute(f"UPDATE quoth.embedding_progress SET embedded_at = now() WHERE {_OWN}", *key)


_BEGIN_PROGRESS = """
INSERT INTO quoth.embedding_progress AS p (user_id, model) VALUES ($1, $2)
ON CONFLICT (user_id, model) DO UPDATE SET planned_seq = p.planned_seq RETURNING planned_seq
"""
# An earlier release could leave gaps or vectors past `planned_seq`, so no insert here takes one for an error.
_PLAN = f"""
WITH added AS (
    INSERT INTO quoth.embedding_gaps AS g (user_id, model, seq, by_user)
    SELECT user_id, $2, seq, role = 'user' FROM quoth.messages WHERE user_id = $1 AND seq > $3
    ON CONFLICT (user_id, seq, model) DO UPDATE SET state = 'pending' RETURNING seq
)
UPDATE quoth.embedding_progress SET planned_seq = (SELECT max(seq) FROM added)
WHERE {_OWN} AND EXISTS (SELECT FROM added)
"""
_IS_DUE = "(state = 'pending' OR retry_at <= now())"
_DUE = f"""
SELECT seq, attempts, (SELECT octet_length(content) FROM quoth.messages WHERE user_id = $1 AND seq = g.seq) AS size
FROM (SELECT seq, attempts, by_user FROM {_GAPS} AND {_IS_DUE} ORDER BY by_user DESC, seq DESC LIMIT {SLICE_TEXTS}) g
ORDER BY by_user DESC, seq DESC
"""
# Messages that are not planned yet may be the user's.
_WORK_LEFT = f"""
SELECT model, next_gap IS TRUE OR is_unplanned AS of_user, next_gap IS NOT NULL AS of_anyone FROM (
    SELECT wanted.model,
        (SELECT by_user FROM quoth.embedding_gaps WHERE user_id = $1 AND model = wanted.model AND {_IS_DUE}
            ORDER BY by_user DESC, seq DESC LIMIT 1) AS next_gap,
        (SELECT seq FROM quoth.messages WHERE user_id = $1 ORDER BY seq DESC LIMIT 1) > coalesce(
            (SELECT planned_seq FROM quoth.embedding_progress WHERE user_id = $1 AND model = wanted.model), 0
        ) AS is_unplanned
    FROM unnest($2::text[]) wanted (model)
) stages
"""
_STILL_OPEN = f"""
SELECT seq, ts, role, conversation_id FROM quoth.messages WHERE user_id = $1
    AND seq = ANY(ARRAY(SELECT seq FROM {_GAPS} AND seq = ANY($3::bigint[]) AND state <> 'truncated'))
"""
_KEEP_GAP = f"""
UPDATE quoth.embedding_gaps SET error = $4, attempts = attempts + 1, state = $5,
    retry_at = now() + make_interval(secs => $6)
WHERE {_OWN} AND seq = $3
"""
_RETRY_FAILED = f"""
UPDATE quoth.embedding_gaps SET state = 'pending', attempts = 0, retry_at = NULL, error = NULL
WHERE {_OWN} AND state = 'failed' AND seq IN (SELECT seq FROM {_GAPS} AND state = 'failed' ORDER BY seq DESC LIMIT $3)
RETURNING seq
"""
_RETIRED = """
SELECT model FROM quoth.embedding_progress
WHERE user_id = $1 AND model <> ALL($2::text[]) AND embedded_at < now() - interval '7 days'
"""
_AMONG_MODELS = "($3::text[] IS NULL OR model = ANY($3))"
_REOPEN = f"""
INSERT INTO quoth.embedding_gaps (user_id, model, seq, by_user)
SELECT m.user_id, model, seq, role = 'user'
FROM quoth.messages m JOIN quoth.embedding_progress p ON p.user_id = m.user_id
WHERE m.user_id = $1 AND seq = {among("$2")} AND seq <= planned_seq AND {_AMONG_MODELS}
"""
_USERS_BEHIND = """
SELECT u.user_id FROM quoth.users u
LEFT JOIN quoth.embedding_progress p ON p.user_id = u.user_id AND p.model = $1
WHERE u.user_id > $2 AND u.message_count > 0 AND (u.last_seq > coalesce(p.planned_seq, 0) OR EXISTS (
    SELECT FROM quoth.embedding_gaps g WHERE g.user_id = u.user_id AND g.model = $1 AND g.state = 'pending'))
ORDER BY u.user_id LIMIT $3
"""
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
) ON CONFLICT DO NOTHING
"""
_INSERT_VECTORS = """
INSERT INTO quoth.vectors (user_id, model, seq, ts, role, conversation_id, span_start, span_end, embedding)
SELECT $1, $2, * FROM unnest(
    $3::bigint[], $4::timestamptz[], $5::text[], $6::text[], $7::int[], $8::int[], $9::halfvec[]
) ON CONFLICT DO NOTHING
"""
