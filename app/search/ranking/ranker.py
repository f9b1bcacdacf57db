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
from app.search.ranking.scorer import Scorers
from app.search.ranking.signals import measure
from app.search.schemas import Coverage, RankedHit, RankedRequest, RankedResult


@dataclass(frozen=True)
class Hit:
    message: Message
    score: float  # The log of how much likelier it is to be evidence than the average candidate.
    shares: dict[str, float]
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
        items = [
            RankedHit(**vars(hit.message), score=hit.score, explain=hit.shares if request.explain else None)
            for hit in ranking.hits
        ]
        return RankedResult(items=items, coverage=ranking.coverage, warnings=ranking.warnings)

    async def rank(self, visible: Visibility, question: str, limit: int, now: datetime) -> Ranking:
        found = await self.gatherer.gather(visible, question, now, limit)
        pool = found.pool
        best = self._best(found, limit) if pool.seqs else {}
        messages = await by_seq(self._db, visible.user_id, list(best))
        by_meaning = pool.meanings.spans if pool.meanings else {}
        hits = [
            Hit(
                messages[seq],
                sum(shares.values()),
                shares,
                Clues(found.weights, pool.words.spans.get(seq), by_meaning.get(seq)),
            )
            for seq, shares in best.items()
            if seq in messages
        ]
        return Ranking(hits, len(pool.seqs), found.question.now, self._support(found), found.coverage, found.warnings)

    def _best(self, found: Candidates, limit: int) -> dict[int, dict[str, float]]:
        """The best messages' seqs, in order, each with its signals' shares."""
        pool = found.pool
        scorer = self._scorers.with_vectors if pool.meanings else self._scorers.keywords_only
        signals = measure(pool, found.question)
        # Weights that were fitted for another release may name a signal that is gone.
        x = np.column_stack([signals.get(name, np.zeros(len(pool.seqs))) for name in scorer.signals])
        # Of equal scores the later wins, since it may be a correction.
        order = np.lexsort((np.array(pool.seqs), pool.seconds, scorer.score(x).round(9)))[::-1]
        order = order[_eligible(found, signals)[order] > 0][:limit]
        shares = scorer.shares(x[order], x.mean(axis=0)).round(6).tolist()
        return {
            pool.seqs[at]: dict(zip(scorer.signals, row, strict=True)) for at, row in zip(order, shares, strict=True)
        }

    def _support(self, found: Candidates) -> Support:
        meanings, space = found.pool.meanings, self._model.space
        return Support(
            similarity=space.similarity(float(np.nanmax(meanings.cosine))) if meanings and space else None,
            usual_similarity=space.similarity(meanings.usual) if meanings and space else 0,
            known_share=sum(found.pool.words.weights.values()) / (sum(found.weights.values()) or 1),
            chunks=found.chunks,
            is_open=found.question.is_open,
        )


def _eligible(found: Candidates, signals: dict[str, Floats]) -> Floats:
    """ "What did I say yesterday?" asks for nothing but its day. An empty message is never evidence."""
    if found.question.is_open and found.question.periods:
        return found.pool.length * (signals["date.said_then"] + signals["date.refers_to_then"])
    return found.pool.length
