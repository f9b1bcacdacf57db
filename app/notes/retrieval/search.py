"""Searching notes, with the BM25 and the vector search that messages have."""

import asyncio
from dataclasses import replace

from app.access.authorised import AuthorisedId
from app.db.pool import Database, Params
from app.log.transactions import UserTransactions
from app.models.embedder import EmbedderError, Vector
from app.models.embedding import EmbeddingModel
from app.notes.schemas import Note, NoteHit, NoteHits, NoteSearch
from app.notes.storage import store
from app.notes.storage.selection import NoteSelection
from app.notes.storage.usage import count_use
from app.offload import in_thread, total_chars
from app.search import bm25
from app.search.passages import Clues
from app.search.pipeline import EmbeddingPipeline, gap_warnings
from app.search.query import LexicalQuery
from app.search.vectors import nearest
from app.text.analysis import topic_terms
from app.text.tsvector import any_of

_SPARE = 20  # Taken from each search beyond `top_k`, since the two scores combine.
_KEYWORD_WEIGHT = 0.8
_LARGEST_SEQ = 2**63 - 1
# A hit was of use if it scored this much, and this part of the best hit's score. The rest only filled the page.
_USEFUL_SCORE, _USEFUL_SHARE = 0.35, 0.8


class NoteSearcher:
    def __init__(
        self, db: Database, transactions: UserTransactions, model: EmbeddingModel, vectors: EmbeddingPipeline
    ) -> None:
        self._transactions = transactions
        self._db = db
        self._model = model
        self._vectors = vectors

    async def search(self, user_id: AuthorisedId, request: NoteSearch) -> NoteHits:
        selection, depth = NoteSelection(user_id, request), request.top_k + _SPARE
        (by_words, clues), (vector, by_meaning, warnings) = await asyncio.gather(
            self._by_words(selection, request.query_text, depth), self._by_meaning(selection, request.query_text, depth)
        )
        notes, coverage = await asyncio.gather(
            self.notes_by_seq(selection, {*by_words, *by_meaning}), self._vectors.coverage(user_id)
        )
        if vector is not None and (others := [note.note_id for note in notes if note.seq not in by_meaning]):
            by_meaning |= await self._cosines(replace(selection, note_ids=others), vector, len(others))
        chars = total_chars(note.content for note in notes)
        scored = await in_thread(chars, lambda: [self._hit(note, clues, by_meaning.get(note.seq)) for note in notes])
        hits = sorted((hit for hit in scored if hit.score >= request.min_score), key=lambda hit: -hit.score)
        hits = hits[: request.top_k]
        if hits and request.count_use and not request.as_of:
            least = max(_USEFUL_SCORE, _USEFUL_SHARE * hits[0].score)
            useful = {hit.note_id: hit.score for hit in hits if hit.score >= least}
            await count_use(self._transactions, user_id, request.query_text, useful)
        return NoteHits(items=hits, coverage=coverage, warnings=warnings or gap_warnings(coverage, "notes"))

    async def _by_words(self, selection: NoteSelection, text: str, depth: int) -> tuple[list[int], Clues]:
        """The seqs of the best matches by keyword, and the query's terms with their weights."""
        terms = await in_thread(len(text), lambda: topic_terms(text))
        stats = await bm25.count_statistics(self._db, selection, _LARGEST_SEQ)
        matches, stats = await bm25.best_matches(self._db, selection, LexicalQuery(terms, any_of(terms)), stats, depth)
        return [match.seq for match in matches], Clues(stats.weights(terms))

    async def _by_meaning(
        self, selection: NoteSelection, text: str, depth: int
    ) -> tuple[Vector | None, dict[int, float], list[str]]:
        """The query's vector, the cosines of the nearest notes by seq, and a warning if the embedder failed."""
        try:
            vector = await self._model.embed_query(selection.user_id, text)
        except EmbedderError as error:
            return None, {}, [f"Only keywords were searched. {error.message}"]
        await self._vectors.catch_up(selection.user_id)
        return vector, await self._cosines(selection, vector, depth), []

    async def _cosines(self, selection: NoteSelection, vector: Vector, limit: int) -> dict[int, float]:
        _, space = self._model.ready()
        matches = await nearest(self._db, selection, space.fingerprint, vector, limit)
        return {match.seq: match.cosine for match in matches}

    async def notes_by_seq(self, selection: NoteSelection, seqs: set[int]) -> list[Note]:
        """The selected notes with these seqs. One with withdrawn sources is left out, unless a status is asked for."""
        params = Params()
        sql = f"SELECT note_id {selection.source(params)} AND seq = ANY({params(list(seqs))}::bigint[])"
        note_ids = [row["note_id"] for row in await self._db.fetch(sql, *params)]
        notes = await store.read_notes(self._db, replace(selection, note_ids=note_ids))
        return [note for note in notes if selection.filter.status or not note.withdrawn_sources]

    def _hit(self, note: Note, clues: Clues, cosine: float | None) -> NoteHit:
        """Score the note from 0 to 1, in such a way that either its meaning or its words can carry it."""
        words = clues.share(note.content)
        meaning = max(0, self._model.space.similarity(cosine)) if cosine is not None and self._model.space else 0
        score = 1 - (1 - meaning) * (1 - _KEYWORD_WEIGHT * words)
        return NoteHit(**vars(note), score=round(score, 6), semantic_score=cosine, keyword_score=round(words, 6))
