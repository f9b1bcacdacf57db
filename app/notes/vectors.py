"""Embeds notes in the background, and relates each to those nearest in meaning."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from uuid import UUID

from pgvector import HalfVector

from app.db.address import Connection
from app.db.pool import Database
from app.errors import Unavailable
from app.jobs.queue import BACKLOG, Job, Queue
from app.log.users import lock_known_user, user_state
from app.models.embedder import EmbeddingFailed, Vector
from app.models.embedding import EmbeddingModel, Space
from app.notes.links import TOPIC_LINKS, Link, save
from app.notes.selection import Selection
from app.search.schemas import Coverage
from app.search.sentences import sentence_spans
from app.search.vectors import SemanticMatch, nearest
from app.text.chunking import Span, chunks

EMBED_NOTES_JOB = "embed_notes"

_SLICE = 32
_CATCH_UP_SECONDS = 5
_SAME_TOPIC = 0.5  # On the scale where 0 is unrelated and 1 the same.
# Not `<>`, which could not use the index.
_PENDING = "quoth.notes WHERE user_id = $1 AND (model < $2 OR model > $2)"


@dataclass
class _Text:
    note_id: str
    seq: int
    content: str
    vectors: list[tuple[Span, Vector]] = field(default_factory=list)
    tuned_vectors: list[tuple[Span, Vector]] = field(default_factory=list)  # For recall, if the model is tuned.
    neighbours: list[SemanticMatch] = field(default_factory=list)


class NoteVectors:
    def __init__(self, db: Database, queue: Queue, model: EmbeddingModel) -> None:
        self._db = db
        self._queue = queue
        self._model = model

    async def run_job(self, job: Job) -> float | None:
        return 0 if await self._embed_slice(job.user_id, urgent=False) else None

    async def backfill(self) -> None:
        """Queue the notes of another model, and try those again that failed."""
        self._model.ready()
        fingerprint = self._fingerprint
        async with self._db.connection() as connection:
            await connection.execute("UPDATE quoth.notes SET model = '', failed = false WHERE failed")
            rows = await connection.fetch("SELECT DISTINCT user_id FROM quoth.notes WHERE model <> $1", fingerprint)
            await self._queue.request(connection, EMBED_NOTES_JOB, [row[0] for row in rows], BACKLOG)
        await self._queue.hurry(EMBED_NOTES_JOB)

    async def catch_up(self, user_id: str) -> None:
        """Embed the pending notes if they are few, so that a read sees what was just written."""
        if self._model.problem or not (pending := await self.pending(user_id)):
            return
        await self._queue.ensure(EMBED_NOTES_JOB, user_id)
        if pending <= _SLICE:
            with suppress(Unavailable, TimeoutError):
                async with asyncio.timeout(_CATCH_UP_SECONDS):
                    await self._embed_slice(user_id, urgent=True)

    async def embed_all(self, user_id: str) -> None:
        with suppress(Unavailable):  # Reads report what is still pending.
            while await self._embed_slice(user_id, urgent=True):
                pass

    async def pending(self, user_id: str) -> int:
        count: int = await self._db.fetchval(f"SELECT count(*) FROM {_PENDING}", user_id, self._fingerprint)
        return count

    async def coverage(self, user_id: str) -> Coverage:
        [(notes, pending, failed)] = await self._db.fetch(
            """SELECT count(*), count(*) FILTER (WHERE model <> $2), count(*) FILTER (WHERE model = $2 AND failed)
            FROM quoth.notes WHERE user_id = $1""",
            user_id,
            self._fingerprint,
        )
        embedded = notes - pending - failed
        return Coverage(
            messages=notes, embedded=embedded, pending=pending, failed=failed, truncated=0, complete=embedded == notes
        )

    @property
    def _fingerprint(self) -> str:
        """Marks the notes that have all their vectors. A new tuning changes it too."""
        space = self._model.space
        return (space.tuned_fingerprint or space.fingerprint) if space else "none"

    async def _embed_slice(self, user_id: str, urgent: bool) -> bool:
        """Whether there was anything to do. A note is done only once its relations are stored too."""
        _, space = self._model.ready()
        epoch = (await user_state(self._db, user_id)).epoch
        sql = f"SELECT note_id, seq, content FROM {_PENDING} ORDER BY seq DESC LIMIT {_SLICE}"
        if not (texts := [_Text(*row) for row in await self._db.fetch(sql, user_id, self._fingerprint)]):
            return False
        await self._embed(texts, urgent)
        async with self._db.transaction() as connection:
            for text in await _unchanged(connection, user_id, epoch, texts):
                await _store_vectors(connection, user_id, space, text)
        for text in (each for each in texts if each.vectors):
            found = await nearest(self._db, Selection(user_id), space.fingerprint, text.vectors[0][1], TOPIC_LINKS + 1)
            text.neighbours = [each for each in found if space.similarity(each.cosine) >= _SAME_TOPIC]
        async with self._db.transaction() as connection:
            await self._finish(connection, user_id, await _unchanged(connection, user_id, epoch, texts))
        return True

    async def _embed(self, texts: Sequence[_Text], urgent: bool) -> None:
        size = self._model.ready()[0].chunk_tokens
        pieces = [(text, span) for text in texts for span in chunks(text.content, size)]
        results = await self._model.embed_texts([span.of(text.content) for text, span in pieces], urgent=urgent)
        for (text, span), result in zip(pieces, results, strict=True):
            if not isinstance(result, EmbeddingFailed):
                text.vectors.append((span, result))
        for text in texts if self._model.is_tuned else ():
            spans = sentence_spans(text.content)
            readings = await self._model.read([span.of(text.content) for span in spans], urgent=urgent)
            # One vector a start: a short note's vector as a whole takes the place of its first sentence's.
            by_start = {span.start: (span, each.as_statement) for span, each in zip(spans, readings, strict=True)}
            text.tuned_vectors = list(by_start.values())

    async def _finish(self, connection: Connection, user_id: str, texts: Sequence[_Text]) -> None:
        space = self._model.ready()[1]
        seqs = [text.seq for text in texts] + [each.seq for text in texts for each in text.neighbours]
        sql = "SELECT seq, note_id FROM quoth.notes WHERE user_id = $1 AND seq = ANY($2::bigint[]) AND state = 'active'"
        active: dict[int, str] = {row[0]: row[1] for row in await connection.fetch(sql, user_id, seqs)}
        found = [
            Link(text.note_id, active[each.seq], "meaning", space.similarity(each.cosine), _reason(each))
            for text in texts
            for each in text.neighbours
            if text.seq in active and each.seq in active and each.seq != text.seq
        ]
        await save(connection, user_id, found)
        await connection.executemany(
            "UPDATE quoth.notes SET model = $3, failed = $4 WHERE user_id = $1 AND note_id = $2",
            [(user_id, text.note_id, self._fingerprint, not text.vectors) for text in texts],
        )


def _reason(match: SemanticMatch) -> str:
    return f"They are close in meaning (cosine {match.cosine:.2f})."


async def _unchanged(connection: Connection, user_id: str, epoch: UUID | None, texts: Sequence[_Text]) -> list[_Text]:
    """Takes the user's lock, and returns the texts that are still their notes'."""
    if await lock_known_user(connection, user_id) != epoch:
        return []
    sql = "SELECT seq FROM quoth.notes WHERE user_id = $1 AND seq = ANY($2::bigint[])"
    current = {row[0] for row in await connection.fetch(sql, user_id, [text.seq for text in texts])}
    return [text for text in texts if text.seq in current]


async def _store_vectors(connection: Connection, user_id: str, space: Space, text: _Text) -> None:
    own = (user_id, text.note_id, text.seq)
    by_model = {space.fingerprint: text.vectors}
    if space.tuned_fingerprint:
        by_model[space.tuned_fingerprint] = text.tuned_vectors
    await connection.execute(
        "DELETE FROM quoth.note_vectors WHERE user_id = $1 AND note_id = $2 AND (seq = $3 OR model <> ALL($4::text[]))",
        *own,
        list(by_model),
    )
    await connection.executemany(
        """INSERT INTO quoth.note_vectors (user_id, note_id, seq, model, span_start, span_end, embedding, is_current)
        SELECT user_id, note_id, $3, $4, $5, $6, $7, state = 'active' FROM quoth.notes
        WHERE user_id = $1 AND note_id = $2""",
        [(*own, model, *span, HalfVector(vector)) for model, vectors in by_model.items() for span, vector in vectors],
    )
