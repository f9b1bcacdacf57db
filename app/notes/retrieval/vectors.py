"""The backlog of notes to embed. Storing a note's vectors also relates it to those nearest in meaning."""

from collections.abc import Sequence
from uuid import UUID

from pgvector import HalfVector

from app.access.authorised import AuthorisedId
from app.db.address import Connection
from app.db.budget import leading
from app.db.pool import Database
from app.log.transactions import UserTransactions
from app.models.embedding import EmbeddingModel, VectorSpace
from app.notes.relations.links import TOPIC_LINKS, Link, save
from app.notes.storage.selection import NoteSelection
from app.search.pipeline import SLICE_TEXTS, PendingText, Stage
from app.search.schemas import Coverage
from app.search.vectors import SemanticMatch, nearest

EMBED_NOTES_JOB = "embed_notes"
# The values of a note's columns that make it pending, and the same as SQL.
PENDING = {"model": "", "failed": False, "attempts": 0, "retry_at": None}
SET_PENDING = "UPDATE quoth.notes SET model = '', failed = false, attempts = 0, retry_at = NULL"

_SAME_TOPIC = 0.5  # On the scale where 0 is unrelated and 1 the same.


class NoteBacklog:
    job = EMBED_NOTES_JOB

    def __init__(self, db: Database, transactions: UserTransactions, model: EmbeddingModel) -> None:
        self._db = db
        self._transactions = transactions
        self._model = model

    def stages(self, space: VectorSpace) -> list[Stage]:
        """A note gets all its vectors in one pass, so a new tuning makes it pending too."""
        return [Stage(space.tuned_fingerprint or space.fingerprint, plain=True, tuned=bool(space.tuning))]

    async def stages_due(self, user_id: AuthorisedId, stages: list[Stage]) -> list[Stage]:
        return stages

    async def coverage(self, user_id: AuthorisedId, fingerprints: list[str]) -> dict[str, Coverage]:
        [fingerprint] = fingerprints
        [counts] = await self._db.fetch(
            """SELECT count(*) AS notes, count(*) FILTER (WHERE model <> $2) AS pending,
                count(*) FILTER (WHERE model = $2 AND failed) AS failed
            FROM quoth.notes WHERE user_id = $1""",
            user_id,
            fingerprint,
        )
        return {fingerprint: Coverage.of(counts["notes"], counts["pending"], counts["failed"])}

    async def take(self, user_id: AuthorisedId, epoch: UUID, fingerprint: str, most_bytes: int) -> list[PendingText]:
        sql = f"""SELECT seq, content, attempts FROM quoth.notes
            WHERE user_id = $1 AND (model <> $2 OR retry_at <= now()) ORDER BY seq DESC LIMIT {SLICE_TEXTS}"""
        rows = leading(await self._db.fetch(sql, user_id, fingerprint), lambda row: len(row["content"]), most_bytes)
        return [PendingText(row["seq"], row["content"], "user", row["attempts"]) for row in rows]

    async def store(self, user_id: AuthorisedId, epoch: UUID, fingerprint: str, done: Sequence[PendingText]) -> None:
        """Store the vectors, then the relations by meaning, and only then mark the notes as done.

        A note whose text changed meanwhile has a new seq, and so is passed over.
        """
        _, space = self._model.ready()
        # The transaction is exclusive because a note, unlike a message, could change while its vectors are stored.
        async with self._transactions.exclusive(user_id, epoch) as connection:
            for work in done:
                await _store_vectors(connection, user_id, space, work)
        neighbours = {work.seq: await self._neighbours(user_id, space, work) for work in done if work.vectors}
        async with self._transactions.exclusive(user_id, epoch) as connection:
            await _relate(connection, user_id, space, neighbours)
            outcomes = [
                (work.seq, bool(work.error), work.attempts + bool(work.error), work.retry_seconds) for work in done
            ]
            await connection.executemany(_FINISH, [(user_id, fingerprint, *outcome) for outcome in outcomes])

    async def seconds_until_due(self, user_id: AuthorisedId, fingerprint: str) -> float | None:
        wait = await self._db.fetchval(_NEXT_DUE, user_id, fingerprint)
        return None if wait is None else max(0, float(wait))

    async def retry_failed(self, user_id: AuthorisedId, fingerprint: str, limit: int | None) -> int:
        sql = f"""{SET_PENDING} WHERE user_id = $1 AND note_id IN (
            SELECT note_id FROM quoth.notes WHERE user_id = $1 AND failed ORDER BY seq DESC LIMIT $2) RETURNING true"""
        async with self._transactions.exclusive(user_id) as connection:
            return len(await connection.fetch(sql, user_id, limit))

    async def users_behind(self, fingerprint: str, after: str, limit: int) -> list[AuthorisedId]:
        sql = "SELECT DISTINCT user_id FROM quoth.notes WHERE model <> $1 AND user_id > $2 ORDER BY user_id LIMIT $3"
        return [row["user_id"] for row in await self._db.fetch(sql, fingerprint, after, limit)]

    async def _neighbours(self, user_id: AuthorisedId, space: VectorSpace, work: PendingText) -> list[SemanticMatch]:
        _, first_vector = work.vectors[0]
        matches = await nearest(self._db, NoteSelection(user_id), space.fingerprint, first_vector, TOPIC_LINKS + 1)
        return [match for match in matches if match.seq != work.seq and space.similarity(match.cosine) >= _SAME_TOPIC]


async def _store_vectors(connection: Connection, user_id: AuthorisedId, space: VectorSpace, work: PendingText) -> None:
    note = await connection.fetchrow(
        "SELECT note_id, state FROM quoth.notes WHERE user_id = $1 AND seq = $2", user_id, work.seq
    )
    if not note:
        return
    by_model = {space.fingerprint: work.vectors}
    if space.tuned_fingerprint:
        # Only one vector can start at each place, so that of a short note as a whole replaces its first sentence's.
        by_start = {span.start: (span, reading.as_statement) for span, reading in work.readings}
        by_model[space.tuned_fingerprint] = list(by_start.values())
    text_key = (user_id, note["note_id"], work.seq)
    await connection.execute(
        "DELETE FROM quoth.note_vectors WHERE user_id = $1 AND note_id = $2 AND (seq = $3 OR model <> ALL($4::text[]))",
        *text_key,
        list(by_model),
    )
    await connection.executemany(
        """INSERT INTO quoth.note_vectors (user_id, note_id, seq, is_current, model, span_start, span_end, embedding)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8)""",
        [
            (*text_key, note["state"] == "active", model, *span, HalfVector(vector))
            for model, vectors in by_model.items()
            for span, vector in vectors
        ],
    )


async def _relate(
    connection: Connection, user_id: AuthorisedId, space: VectorSpace, neighbours: dict[int, list[SemanticMatch]]
) -> None:
    seqs = [*neighbours, *(match.seq for matches in neighbours.values() for match in matches)]
    sql = "SELECT seq, note_id FROM quoth.notes WHERE user_id = $1 AND seq = ANY($2::bigint[]) AND state = 'active'"
    active = {row["seq"]: row["note_id"] for row in await connection.fetch(sql, user_id, seqs)}
    links = [
        Link(active[seq], active[match.seq], "meaning", space.similarity(match.cosine), _reason(match))
        for seq, matches in neighbours.items()
        for match in matches
        if seq in active and match.seq in active
    ]
    await save(connection, user_id, links)


def _reason(match: SemanticMatch) -> str:
    return f"They are close in meaning (cosine {match.cosine:.2f})."


_FINISH = """
UPDATE quoth.notes SET model = $2, failed = $4, attempts = $5, retry_at = now() + make_interval(secs => $6)
WHERE user_id = $1 AND seq = $3
"""
_NEXT_DUE = """
SELECT min(CASE WHEN model <> $2 THEN 0 ELSE extract(epoch FROM retry_at - now()) END)
FROM quoth.notes WHERE user_id = $1
"""
