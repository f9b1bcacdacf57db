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

from asyncpg import Record
from pgvector import HalfVector

from app.access.authorised import AuthorisedId
from app.db.address import Connection
from app.db.budget import leading
from app.db.pool import BULK_SECONDS, Database, among
from app.log.loading import by_seq, seqs_in_pages
from app.log.transactions import UserTransactions
from app.log.users import user_state
from app.models.embedding import VectorSpace
from app.search.pipeline import SLICE_TEXTS, PendingText, Stage
from app.search.schemas import Coverage
from app.search.segments.store import drop_segments
from app.search.sentences import pack_kinds

EMBED_JOB = "embed"

# A follower is called in the transaction that stores the tuned model's readings of these messages.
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
        """The stages that have yet to see the user's own words, or else the first that has anything to do.

        The tuned stage comes first. It reads only the opening of a reply, and ranking cannot use it until it has.
        """
        rows = await self._db.fetch(_WORK_LEFT, user_id, [stage.fingerprint for stage in stages])
        left = {row["model"]: row for row in rows}
        most_urgent = [stage for stage in stages if left[stage.fingerprint]["of_user"]]
        return most_urgent or [stage for stage in stages if left[stage.fingerprint]["of_anyone"]][:1]

    async def coverage(self, user_id: AuthorisedId, fingerprints: list[str]) -> dict[str, Coverage]:
        rows = await self._db.fetch(_COVERAGE, user_id, fingerprints)
        return {
            row["model"]: Coverage.of(row["messages"], row["pending"], row["failed"], row["truncated"]) for row in rows
        }

    async def take(self, user_id: AuthorisedId, epoch: UUID, fingerprint: str, most_bytes: int) -> list[PendingText]:
        async with self._transactions.deriving(user_id, epoch) as connection:
            planned_seq = await connection.fetchval(_BEGIN_PROGRESS, user_id, fingerprint)
            await connection.execute(_PLAN, user_id, fingerprint, planned_seq, timeout=BULK_SECONDS)
            due = leading(await connection.fetch(_DUE, user_id, fingerprint), lambda row: row["size"], most_bytes)
        attempts = {row["seq"]: row["attempts"] for row in due}
        messages = await by_seq(self._db, user_id, list(attempts))
        return [PendingText(seq, message.content, message.role, attempts[seq]) for seq, message in messages.items()]

    async def store(self, user_id: AuthorisedId, epoch: UUID, fingerprint: str, done: Sequence[PendingText]) -> None:
        """Store the vectors of the messages whose gaps are still open, and close those gaps or record why not.

        A message has no open gap if it was erased meanwhile, or if another run embedded it.
        """
        async with self._transactions.deriving(user_id, epoch) as connection:
            rows = await connection.fetch(_STILL_OPEN, user_id, fingerprint, [text.seq for text in done])
            still_open = {row["seq"]: row for row in rows}
            done = [text for text in done if text.seq in still_open]
            await _insert_vectors(connection, user_id, fingerprint, done, still_open)
            await drop_segments(connection, user_id, [text.seq for text in done if not text.error])
            for follower in self.followers:
                await follower(connection, user_id, done)
            await _settle_gaps(connection, user_id, fingerprint, done)

    async def seconds_until_due(self, user_id: AuthorisedId, fingerprint: str) -> float | None:
        if await self._db.fetchval(_ANY_PENDING, user_id, fingerprint):
            return 0
        wait = await self._db.fetchval(_SECONDS_UNTIL_RETRY, user_id, fingerprint)
        return None if wait is None else max(0, float(wait))

    async def retry_failed(self, user_id: AuthorisedId, fingerprint: str, limit: int | None) -> int:
        return len(await self._db.fetch(_RETRY_FAILED, user_id, fingerprint, limit))

    async def users_behind(self, fingerprint: str, after: str, limit: int) -> list[AuthorisedId]:
        return [row["user_id"] for row in await self._db.fetch(_USERS_BEHIND, fingerprint, after, limit)]

    async def embedded_at(self, user_id: AuthorisedId, fingerprint: str) -> datetime | None:
        sql = "SELECT embedded_at FROM quoth.embedding_progress WHERE user_id = $1 AND model = $2"
        moment: datetime | None = await self._db.fetchval(sql, user_id, fingerprint)
        return moment

    async def last_error(self, user_id: AuthorisedId, fingerprint: str) -> str | None:
        error: str | None = await self._db.fetchval(_LAST_ERROR, user_id, fingerprint)
        return error

    async def drop_retired_models(self, user_id: AuthorisedId, in_use: list[str]) -> None:
        """Drop the vectors of other models once they are a week unused. Until then, going back costs nothing."""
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
                    sql = f"""DELETE FROM quoth.{table} WHERE user_id = $1 AND seq = {among("$2")}
                        AND ($3::text[] IS NULL OR model = ANY($3))"""
                    await connection.execute(sql, user_id, seqs, fingerprints)
                await connection.execute(_REOPEN, user_id, seqs, fingerprints)


async def _insert_vectors(
    connection: Connection,
    user_id: AuthorisedId,
    fingerprint: str,
    done: Sequence[PendingText],
    messages: dict[int, Record],
) -> None:
    """Insert the plain vectors and the readings. Each row repeats the columns of its message that filters test."""
    vectors, sentences = [], []
    for text in done:
        message = messages[text.seq]
        repeated = (text.seq, message["ts"], message["role"], message["conversation_id"])
        vectors += [(*repeated, span.start, span.end, HalfVector(vector)) for span, vector in text.vectors]
        sentences += [
            (*repeated, span.start, span.end, HalfVector(reading.as_statement), pack_kinds(reading.kinds))
            for span, reading in text.readings
        ]
    for insert, rows in ((_INSERT_VECTORS, vectors), (_INSERT_SENTENCES, sentences)):
        if rows:
            columns = zip(*rows, strict=True)
            await connection.execute(insert, user_id, fingerprint, *columns)
            await connection.execute(_MARK_EMBEDDED, user_id, fingerprint)


async def _settle_gaps(
    connection: Connection, user_id: AuthorisedId, fingerprint: str, done: Sequence[PendingText]
) -> None:
    """Close the gaps of the messages that were embedded whole, and record what kept the others from that."""
    whole = [text.seq for text in done if not (text.error or text.truncated)]
    await connection.execute(_CLOSE_GAPS, user_id, fingerprint, whole)
    for text in done:
        if text.error or text.truncated:
            state = "failed" if text.error else "truncated"
            await connection.execute(_KEEP_GAP, user_id, fingerprint, text.seq, text.error, state, text.retry_seconds)


_BEGIN_PROGRESS = """
INSERT INTO quoth.embedding_progress AS p (user_id, model) VALUES ($1, $2)
ON CONFLICT (user_id, model) DO UPDATE SET planned_seq = p.planned_seq RETURNING planned_seq
"""
# An earlier release could leave gaps or vectors past `planned_seq`, so no insert here takes one for an error.
_PLAN = """
WITH added AS (
    INSERT INTO quoth.embedding_gaps AS g (user_id, model, seq, by_user)
    SELECT user_id, $2, seq, role = 'user' FROM quoth.messages WHERE user_id = $1 AND seq > $3
    ON CONFLICT (user_id, seq, model) DO UPDATE SET state = 'pending' RETURNING seq
)
UPDATE quoth.embedding_progress SET planned_seq = (SELECT max(seq) FROM added)
WHERE user_id = $1 AND model = $2 AND EXISTS (SELECT FROM added)
"""
_IS_DUE = "(state = 'pending' OR retry_at <= now())"
_DUE = f"""
SELECT seq, attempts, (SELECT octet_length(content) FROM quoth.messages WHERE user_id = $1 AND seq = g.seq) AS size
FROM (
    SELECT seq, attempts, by_user FROM quoth.embedding_gaps WHERE user_id = $1 AND model = $2 AND {_IS_DUE}
    ORDER BY by_user DESC, seq DESC LIMIT {SLICE_TEXTS}
) g
ORDER BY by_user DESC, seq DESC
"""
# Messages that are not planned yet may be the user's own, so they count as `of_user`.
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
_STILL_OPEN = """
SELECT seq, ts, role, conversation_id FROM quoth.messages WHERE user_id = $1
    AND seq = ANY(ARRAY(SELECT seq FROM quoth.embedding_gaps WHERE user_id = $1 AND model = $2
        AND seq = ANY($3::bigint[]) AND state <> 'truncated'))
"""
_MARK_EMBEDDED = "UPDATE quoth.embedding_progress SET embedded_at = now() WHERE user_id = $1 AND model = $2"
_CLOSE_GAPS = "DELETE FROM quoth.embedding_gaps WHERE user_id = $1 AND model = $2 AND seq = ANY($3::bigint[])"
_ANY_PENDING = (
    "SELECT EXISTS (SELECT FROM quoth.embedding_gaps WHERE user_id = $1 AND model = $2 AND state = 'pending')"
)
_SECONDS_UNTIL_RETRY = """
SELECT extract(epoch FROM min(retry_at) - now()) FROM quoth.embedding_gaps WHERE user_id = $1 AND model = $2
"""
_LAST_ERROR = """
SELECT error FROM quoth.embedding_gaps WHERE user_id = $1 AND model = $2 AND state = 'failed' ORDER BY seq DESC LIMIT 1
"""
_KEEP_GAP = """
UPDATE quoth.embedding_gaps SET error = $4, attempts = attempts + 1, state = $5,
    retry_at = now() + make_interval(secs => $6)
WHERE user_id = $1 AND model = $2 AND seq = $3
"""
_RETRY_FAILED = """
UPDATE quoth.embedding_gaps SET state = 'pending', attempts = 0, retry_at = NULL, error = NULL
WHERE user_id = $1 AND model = $2 AND state = 'failed' AND seq IN (
    SELECT seq FROM quoth.embedding_gaps WHERE user_id = $1 AND model = $2 AND state = 'failed'
    ORDER BY seq DESC LIMIT $3
)
RETURNING seq
"""
_RETIRED = """
SELECT model FROM quoth.embedding_progress
WHERE user_id = $1 AND model <> ALL($2::text[]) AND embedded_at < now() - interval '7 days'
"""
_REOPEN = f"""
INSERT INTO quoth.embedding_gaps (user_id, model, seq, by_user)
SELECT m.user_id, model, seq, role = 'user'
FROM quoth.messages m JOIN quoth.embedding_progress p ON p.user_id = m.user_id
WHERE m.user_id = $1 AND seq = {among("$2")} AND seq <= planned_seq AND ($3::text[] IS NULL OR model = ANY($3))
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
