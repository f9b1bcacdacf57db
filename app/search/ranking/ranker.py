"""Ranks a question's candidates, and fetches the best."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np

from app.db.pool import Database
from app.log.message import Message, by_seq
from app.log.visibility import Visibility
from app.models.embedding import EmbeddingModel
from app.search.embeddings import Embeddings
from app.search.passages import Clues
from app.search.ranking.candidates import Candidates, Gatherer
from app.search.ranking.pool import Floats
from app.search.ranking.scorer import Scorer, Scorers
from app.search.ranking.signals import measure
from app.search.schemas import Coverage, RankedHit, RankedRequest, RankedResult


@dataclass(frozen=True)
class Hit:
    message: Message
    score: float  # The log of how much likelier it is to be evidence than the average candidate.
    shares: Floats  # Each signal's part of the score.
    clues: Clues


@dataclass(frozen=True)
class Support:
    """How well the best of the history matches a question, on scales that hold across questions."""

    similarity: float | None  # Of the nearest message: 0 is unrelated and 1 the same. None without vectors.
    usual_similarity: float  # Of the history at large.
    known_share: float  # The share of the question's weight in terms that occur anywhere.
    chunks: int  # The size of the visible history.
    is_open: bool  # It has no topic, so anything said in the days that it asks about will do.


@dataclass(frozen=True)
class Ranking:
    hits: list[Hit]
    signals: list[str]  # The names of a hit's shares.
    considered: int
    now: datetime  # In the zone in which the question's dates were read.
    support: Support
    coverage: Coverage
    warnings: list[str]


class Ranker:
    def __init__(self, db: Database, model: EmbeddingModel, embeddings: Embeddings, scorers: Scorers) -> None:
        self.gatherer = Gatherer(db, model, embeddings)
        self._db = db
        self._model = model
        self._scorers = scorers

    async def search(self, visible: Visibility, request: RankedRequest) -> RankedResult:
        ranking = await self.rank(visible, request.query_text, request.top_k, request.present())
        items = [RankedHit(**vars(hit.message), score=hit.score, explain=None) for hit in ranking.hits]
        for item, hit in zip(items, ranking.hits, strict=True) if request.explain else ():
            item.explain = dict(zip(ranking.signals, hit.shares.tolist(), strict=True))
        return RankedResult(items=items, coverage=ranking.coverage, warnings=ranking.warnings)

    async def rank(self, visible: Visibility, question: str, limit: int, now: datetime) -> Ranking:
        found = await self.gatherer.gather(visible, question, now, limit)
        pool = found.pool
        scorer = self._scorers.with_vectors if pool.meanings else self._scorers.keywords_only
        best = _best(found, scorer, limit) if pool.seqs else {}
        messages = await by_seq(self._db, visible.user_id, list(best))
        by_meaning = pool.meanings.spans if pool.meanings else {}
        hits = [
            Hit(
                messages[seq],
                float(shares.sum()),
                shares,
                Clues(found.weights, pool.words.spans.get(seq), by_meaning.get(seq)),
            )
            for seq, shares in best.items()
            if seq in messages
        ]
        now, support = found.question.now, self._support(found)
        return Ranking(hits, scorer.signals, len(pool.seqs), now, support, found.coverage, found.warnings)

    def _support(self, found: Candidates) -> Support:
        meanings, space = found.pool.meanings, self._model.space
        return Support(
            similarity=space.similarity(float(np.nanmax(meanings.cosine))) if meanings and space else None,
            usual_similarity=space.similarity(meanings.usual) if meanings and space else 0,
            known_share=sum(found.pool.words.weights.values()) / (sum(found.weights.values()) or 1),
            chunks=found.chunks,
            is_open=found.question.is_open,
        )


def _best(found: Candidates, scorer: Scorer, limit: int) -> dict[int, Floats]:
    """The best messages' seqs, in order, each with its signals' shares."""
    pool = found.pool
    signals, nothing = measure(pool, found.question), np.zeros(len(pool.seqs))
    # Weights that were fitted for another release may name a signal that is gone.
    x = np.array([signals.get(name, nothing) for name in scorer.signals]).T
    # Of equal scores the later wins, since it may be a correction.
    order = np.lexsort((np.array(pool.seqs), pool.seconds, scorer.score(x).round(9)))[::-1]
    order = order[_eligible(found, signals)[order] > 0][:limit]
    shares = scorer.shares(x[order], x.mean(axis=0)).round(6)
    return {pool.seqs[at]: row for at, row in zip(order, shares, strict=True)}


def _eligible(found: Candidates, signals: dict[str, Floats]) -> Floats:
    """ "What did I say yesterday?" asks for nothing but its day. An empty message is never evidence."""
    if found.question.is_open and found.question.periods:
        return found.pool.length * (signals["date.said_then"] + signals["date.refers_to_then"])
    return found.pool.length
