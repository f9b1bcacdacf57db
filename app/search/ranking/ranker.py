"""Ranks a question's candidates, and fetches the best."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from app.access.authorised import AuthorisedId
from app.db.budget import ReadBudget
from app.db.pool import Database
from app.log.loading import by_seq
from app.log.message import Message
from app.log.visibility import Visibility
from app.models.embedding import EmbeddingModel
from app.models.kinds import Kind
from app.search.passages import Clues
from app.search.ranking.candidates import CandidateGatherer, Candidates
from app.search.ranking.changes import nearness_to_best
from app.search.ranking.ordering import MeasuredCandidates, in_order
from app.search.ranking.pool import Floats
from app.search.ranking.question import Question
from app.search.ranking.relevance import RELEVANCE_FILE, chances
from app.search.ranking.scorer import Scorers
from app.search.schemas import Coverage, RankedHit, RankedRequest, RankedResult


class Fact(NamedTuple):
    """What the tuned model makes of a message in which the user states something."""

    need: float  # Its cosine with the question.
    update: float  # The probability that it tells of a change.


@dataclass(eq=False)
class Hit:
    message: Message
    score: float  # The log of how much likelier it is to be evidence than the average candidate.
    shares: Floats  # Each signal's part of the score.
    fact: Fact | None
    answers_seq: int | None  # For a short answer, the turn without which it says nothing.
    found: Candidates
    place: int  # In the pool.

    @cached_property
    def clues(self) -> Clues:
        """Worked out on demand, since most hits are never quoted."""
        pool = self.found.pool
        by_words = pool.words.telling_chunks(self.place)
        needed = pool.sentences.needed(self.place) if pool.sentences else []
        nearest = needed[0] if needed else pool.meanings.nearest_chunk(self.place) if pool.meanings else None
        return Clues(self.found.weights, next(iter(by_words), None), nearest, by_words[1:], needed)


@dataclass(frozen=True)
class Ranking:
    question: Question
    hits: list[Hit]
    signals: list[str]  # The names of a hit's shares.
    considered: int
    coverage: Coverage
    warnings: list[str]
    is_by_meaning: bool
    # For each hit, the chance that it is evidence. Unlike a score, it compares across questions. Only views need it.
    chances: Callable[[], list[float]]


class Ranker:
    def __init__(self, db: Database, model: EmbeddingModel, gatherer: CandidateGatherer, scorers: Scorers) -> None:
        self.gatherer = gatherer
        self._db = db
        self._model = model
        self._scorers = scorers
        self._relevance = Scorers.load(RELEVANCE_FILE)

    async def search(self, visible: Visibility, request: RankedRequest) -> RankedResult:
        ranking = await self.rank(visible, request.query_text, request.top_k, request.present())
        items = [RankedHit(**vars(hit.message), score=hit.score, explain=None) for hit in ranking.hits]
        for item, hit in zip(items, ranking.hits, strict=True) if request.explain else ():
            item.explain = dict(zip(ranking.signals, hit.shares.tolist(), strict=True))
        return RankedResult(items=items, coverage=ranking.coverage, warnings=ranking.warnings)

    async def rank(
        self, visible: Visibility, question: str, limit: int, now: datetime, earlier: Sequence[Message] = ()
    ) -> Ranking:
        """`earlier` has the last turns of the conversation in which the question was asked, oldest first."""
        found = await self.gatherer.gather(visible, question, now, limit, earlier, self._scorers.most_means)
        scorer = self._scorers[found.means]
        if not found.pool.seqs:
            return Ranking(
                found.question, [], scorer.signals, 0, found.coverage, found.warnings, found.is_by_meaning, list
            )
        measured = MeasuredCandidates.of(found)
        order, scores = in_order(measured, scorer)
        budget = ReadBudget()
        hits = await self._hits(visible.user_id, measured, order[:limit].tolist(), budget)

        def chances_of_hits() -> list[float]:
            likely = chances(measured, order, scores, self._relevance[found.means]).tolist() if hits else []
            by_place = dict(zip(order.tolist(), likely, strict=False))
            return [by_place[hit.place] for hit in hits]

        considered, warnings = len(found.pool.seqs), found.warnings + budget.warnings()
        return Ranking(
            found.question,
            hits,
            scorer.signals,
            considered,
            found.coverage,
            warnings,
            found.is_by_meaning,
            chances_of_hits,
        )

    async def answered_turns(self, user_id: AuthorisedId, hits: Sequence[Hit]) -> dict[int, Message]:
        """The turns that the short answers among `hits` reply to, by seq."""
        return await by_seq(self._db, user_id, [hit.answers_seq for hit in hits if hit.answers_seq])

    async def nearness_to(self, best: Hit, others: Sequence[Hit], question: Question) -> dict[int, float]:
        """By seq, how near each of the others is to `best` in what it states. Empty without the tuned model."""
        if not (question.reading and self._model.space and (model := self._model.space.tuned_fingerprint)):
            return {}
        seqs, message = [hit.message.seq for hit in others], best.message
        return await nearness_to_best(self._db, message.user_id, model, question.reading.as_question, message.seq, seqs)

    async def _hits(
        self, user_id: AuthorisedId, measured: MeasuredCandidates, best: list[int], budget: ReadBudget
    ) -> list[Hit]:
        """`best` has places in the pool. A message that was erased meanwhile is left out."""
        found, pool, scorer = measured.found, measured.found.pool, self._scorers[measured.found.means]
        columns = scorer.columns(measured.signals)
        shares = scorer.shares(columns[best], columns.mean(axis=0)).round(6)
        scores, facts = shares.sum(axis=1).tolist(), _facts(measured, best)
        answered = [pool.seqs[place - 1] if pool.short_answers[place] else None for place in best]
        messages = await by_seq(self._db, user_id, [pool.seqs[place] for place in best], budget)
        return [
            Hit(messages[pool.seqs[place]], score, own_shares, fact, answers_seq, found, place)
            for place, score, own_shares, fact, answers_seq in zip(best, scores, shares, facts, answered, strict=True)
            if pool.seqs[place] in messages
        ]


def _facts(measured: MeasuredCandidates, places: list[int]) -> list[Fact | None]:
    pool = measured.found.pool
    if not (sentences := pool.sentences):
        return [None] * len(places)
    states = (pool.roles == "user") & ~measured.echoes & (sentences.of_best(Kind.SAID, Kind.UPDATE) > 0.5)
    needs, updates = sentences.cosine.tolist(), sentences.of_best(Kind.UPDATE).tolist()
    return [Fact(needs[place], updates[place]) if states[place] else None for place in places]
