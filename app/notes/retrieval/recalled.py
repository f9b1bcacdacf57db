"""The notes that bear on a recall's question."""

from datetime import datetime
from typing import NamedTuple

from app.access.authorised import AuthorisedId
from app.db.pool import Database
from app.log.transactions import UserTransactions
from app.models.embedding import EmbeddingModel
from app.models.tuning import LIKELY_COSINE
from app.notes.retrieval.search import NoteSearcher
from app.notes.schemas import Note, NoteFilter, NoteSearch
from app.notes.storage.selection import NoteSelection
from app.notes.storage.usage import count_use
from app.recall.schemas import RecalledNote
from app.search.ranking.question import Question
from app.search.vectors import nearest

_MOST_NOTES = 5
# With the tuned model, the plain search only adds notes that plainly match, such as by a rare name.
_LEAST_SCORE, _LEAST_SCORE_BESIDE_TUNED = 0.3, 0.6
_WIDEST_GAP = 0.15  # A note is left out if its cosine is further than this below the best one.


class _ScoredNote(NamedTuple):
    note: Note
    score: float


class NoteRecaller:
    def __init__(
        self, db: Database, transactions: UserTransactions, model: EmbeddingModel, searcher: NoteSearcher
    ) -> None:
        self._transactions = transactions
        self._db = db
        self._model = model
        self._searcher = searcher

    async def bearing_on(self, user_id: AuthorisedId, question: Question, as_of: datetime | None) -> list[RecalledNote]:
        """The few notes that best match the question, the best first. Each counts as used, as in a search."""
        if not await self._db.fetchval("SELECT note_seq > 0 FROM quoth.users WHERE user_id = $1", user_id):
            return []
        least = _LEAST_SCORE_BESIDE_TUNED if question.reading else _LEAST_SCORE
        search = NoteSearch(query_text=question.gist, top_k=_MOST_NOTES, min_score=least, as_of=as_of, count_use=False)
        # The search comes first, since it also embeds the notes that were just written.
        scored = [_ScoredNote(hit, hit.score) for hit in (await self._searcher.search(user_id, search)).items]
        scored += await self._by_tuned_model(NoteSelection(user_id, NoteFilter(as_of=as_of)), question)
        best: dict[str, _ScoredNote] = {}
        for candidate in sorted(scored, key=lambda candidate: -candidate.score):
            if len(best) < _MOST_NOTES:
                best.setdefault(candidate.note.note_id, candidate)
        if best and not as_of:
            await count_use(
                self._transactions, user_id, question.gist, {note.note_id: score for note, score in best.values()}
            )
        return [RecalledNote.model_validate(note, from_attributes=True) for note, _ in best.values()]

    async def _by_tuned_model(self, selection: NoteSelection, question: Question) -> list[_ScoredNote]:
        """The notes that the tuned model finds the question to need, scored by cosine. Without it there are none."""
        if not (question.reading and self._model.space and (tuned := self._model.space.tuned_fingerprint)):
            return []
        matches = await nearest(self._db, selection, tuned, question.reading.as_question, _MOST_NOTES)
        least = max([LIKELY_COSINE, *(match.cosine - _WIDEST_GAP for match in matches)])
        cosines = {match.seq: match.cosine for match in matches if match.cosine >= least}
        notes = await self._searcher.notes_by_seq(selection, set(cosines)) if cosines else []
        return [_ScoredNote(note, cosines[note.seq]) for note in notes if note.seq in cosines]
