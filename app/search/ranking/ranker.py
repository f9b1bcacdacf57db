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
from app.search.ranking.scorer import Scorer, Scorers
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
    answers_seq: int | None  # For a short answer, the message without which it says nothing.
    candidates: Candidates
    place: int  # Its index in the candidates' pool.

    @cached_property
    def clues(self) -> Clues:
        """Which parts of the message matched. It is worked out on demand, since most hits are never quoted."""
        pool = self.candidates.pool
        by_words = pool.words.telling_chunks(self.place)
        needed = pool.sentences.needed(self.place) if pool.sentences else []
        by_meaning = None
        if needed:
            by_meaning = needed[0]
        elif pool.meanings:
            by_meaning = pool.meanings.nearest_chunk(self.place)
        return Clues(
            self.candidates.weights,
            by_words=by_words[0] if by_words else None,
            by_meaning=by_meaning,
            other_chunks=by_words[1:],
            needed=needed,
        )


@dataclass(frozen=True)
class Ranking:
    question: Question
    hits: list[Hit]
    signals: list[str]  # The names of a hit's shares.
    considered: int  # How many candidates were scored.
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
        if request.explain:
            for item, hit in zip(items, ranking.hits, strict=True):
                item.explain = dict(zip(ranking.signals, hit.shares.tolist(), strict=True))
        return RankedResult(items=items, coverage=ranking.coverage, warnings=ranking.warnings)

    async def rank(
        self, visible: Visibility, question: str, limit: int, now: datetime, earlier: Sequence[Message] = ()
    ) -> Ranking:
        """The best `limit` hits for a question.

        `earlier` has the last messages of the conversation in which the question was asked, oldest first.
        """
        candidates = await self.gatherer.gather(visible, question, now, limit, earlier, self._scorers.richest_mode)
        scorer = self._scorers[candidates.mode]
        if not candidates.pool.seqs:
            return _ranking(candidates, scorer, hits=[], hit_chances=lambda: [])
        measured = MeasuredCandidates.of(candidates)
        order, scores = in_order(measured, scorer)
        budget = ReadBudget()
        hits = await self._load_hits(visible.user_id, measured, scorer, order[:limit].tolist(), budget)

        def hit_chances() -> list[float]:
            if not hits:
                return []
            in_that_order = chances(measured, order, scores, self._relevance[candidates.mode])
            by_place = dict(zip(order.tolist(), in_that_order.tolist(), strict=True))
            return [by_place[hit.place] for hit in hits]

        return _ranking(candidates, scorer, hits, hit_chances, budget.warnings())

    async def answered_turns(self, user_id: AuthorisedId, hits: Sequence[Hit]) -> dict[int, Message]:
        """The messages that the short answers among `hits` reply to, by seq."""
        return await by_seq(self._db, user_id, [hit.answers_seq for hit in hits if hit.answers_seq])

    async def nearness_to(self, best: Hit, others: Sequence[Hit], question: Question) -> dict[int, float]:
        """By seq, how near each of the others is to `best` in what it states. Empty without the tuned model."""
        fingerprint = self._model.space.tuned_fingerprint if self._model.space else None
        if not (question.reading and fingerprint):
            return {}
        seqs = [hit.message.seq for hit in others]
        return await nearness_to_best(
            self._db, best.message.user_id, fingerprint, question.reading.as_question, best.message.seq, seqs
        )

    async def _load_hits(
        self, user_id: AuthorisedId, measured: MeasuredCandidates, scorer: Scorer, places: list[int], budget: ReadBudget
    ) -> list[Hit]:
        """A hit for each of these places in the pool. A message that was erased meanwhile is left out."""
        pool = measured.candidates.pool
        columns = scorer.columns(measured.signals)
        shares = scorer.shares(columns[places], columns.mean(axis=0)).round(6)
        scores = shares.sum(axis=1).tolist()
        facts = _facts(measured, places)
        messages = await by_seq(self._db, user_id, [pool.seqs[place] for place in places], budget)
        return [
            Hit(
                message=messages[pool.seqs[place]],
                score=score,
                shares=hit_shares,
                fact=fact,
                answers_seq=pool.seqs[place - 1] if pool.short_answers[place] else None,
                candidates=measured.candidates,
                place=place,
            )
            for place, score, hit_shares, fact in zip(places, scores, shares, facts, strict=True)
            if pool.seqs[place] in messages
        ]


def _ranking(
    candidates: Candidates,
    scorer: Scorer,
    hits: list[Hit],
    hit_chances: Callable[[], list[float]],
    more_warnings: Sequence[str] = (),
) -> Ranking:
    return Ranking(
        question=candidates.question,
        hits=hits,
        signals=scorer.signals,
        considered=len(candidates.pool.seqs),
        coverage=candidates.coverage,
        warnings=[*candidates.warnings, *more_warnings],
        is_by_meaning=candidates.is_by_meaning,
        chances=hit_chances,
    )


def _facts(measured: MeasuredCandidates, places: list[int]) -> list[Fact | None]:
    """For each of these places in the pool, its `Fact`, or None unless the user states something there."""
    pool = measured.candidates.pool
    if not (sentences := pool.sentences):
        return [None] * len(places)
    states = (pool.roles == "user") & ~measured.echoes & (sentences.of_best(Kind.SAID, Kind.UPDATE) > 0.5)
    needs, updates = sentences.cosine.tolist(), sentences.of_best(Kind.UPDATE).tolist()
    return [Fact(needs[place], updates[place]) if states[place] else None for place in places]
