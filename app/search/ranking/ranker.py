"""Fuses keyword and semantic search by their normalised scores."""

import asyncio
from dataclasses import dataclass
from datetime import datetime

from app.db.pool import Database
from app.errors import Unavailable
from app.log.message import Message, by_seq
from app.log.users import user_state
from app.log.visibility import Visibility
from app.models.embedding import EmbeddingModel
from app.search import bm25
from app.search.embeddings import Embeddings, gap_warnings
from app.search.passages import Clues
from app.search.query import plain_query
from app.search.schemas import Coverage, RankedHit, RankedRequest, RankedResult
from app.search.vectors import SemanticMatch, nearest

_CANDIDATES = 100


@dataclass(frozen=True)
class Hit:
    message: Message
    shares: dict[str, float]
    clues: Clues

    @property
    def score(self) -> float:
        return sum(self.shares.values())


@dataclass(frozen=True)
class Support:
    """How well the best of the history matches a question, on scales that hold across questions."""

    similarity: float | None  # Of the nearest message: 0 is unrelated and 1 the same. None without vectors.
    known_share: float  # The share of the question's weight in terms that occur anywhere.
    chunks: int  # The size of the visible history.


@dataclass(frozen=True)
class Ranking:
    hits: list[Hit]
    considered: int
    support: Support
    coverage: Coverage
    warnings: list[str]


class Ranker:
    def __init__(self, db: Database, model: EmbeddingModel, embeddings: Embeddings) -> None:
        self._db = db
        self._model = model
        self._embeddings = embeddings

    async def search(self, visible: Visibility, request: RankedRequest) -> RankedResult:
        ranking = await self.rank(visible, request.query_text, request.top_k, request.present())
        items = [
            RankedHit(**vars(hit.message), score=hit.score, explain=hit.shares if request.explain else None)
            for hit in ranking.hits
        ]
        return RankedResult(items=items, coverage=ranking.coverage, warnings=ranking.warnings)

    async def rank(self, visible: Visibility, question: str, limit: int, now: datetime) -> Ranking:
        query = plain_query(question)
        depth = max(limit, _CANDIDATES)
        stats = await bm25.statistics(self._db, visible, await user_state(self._db, visible.user_id))
        (by_words, stats), (by_meaning, coverage, warnings) = await asyncio.gather(
            bm25.best_matches(self._db, visible, query, stats, depth),
            self._by_meaning(visible, question, depth),
        )
        shares: dict[int, dict[str, float]] = {}
        for match in by_words:
            shares.setdefault(match.seq, {})["keywords"] = 0.5 * match.score / by_words[0].score
        for near in by_meaning:
            scale = max(self._similarity(by_meaning[0]), 1e-6)
            shares.setdefault(near.seq, {})["meaning"] = 0.5 * max(0, self._similarity(near)) / scale
        best = sorted(shares, key=lambda seq: (-sum(shares[seq].values()), -seq))[:limit]
        messages = await by_seq(self._db, visible.user_id, best)
        weights = stats.weights(query.terms)
        words, meaning = ({match.seq: match.span for match in each} for each in (by_words, by_meaning))
        known = sum(weight for weight, count in zip(weights.values(), stats.frequencies or [], strict=False) if count)
        return Ranking(
            hits=[
                Hit(messages[seq], shares[seq], Clues(weights, words.get(seq), meaning.get(seq)))
                for seq in best
                if seq in messages
            ],
            considered=len(shares),
            support=Support(
                similarity=self._similarity(by_meaning[0]) if by_meaning else None,
                known_share=known / (sum(weights.values()) or 1),
                chunks=stats.chunks,
            ),
            coverage=coverage,
            warnings=warnings,
        )

    async def _by_meaning(
        self, visible: Visibility, question: str, limit: int
    ) -> tuple[list[SemanticMatch], Coverage, list[str]]:
        try:
            vector = await self._model.embed_query(question)
        except Unavailable as error:
            coverage = await self._embeddings.coverage(visible.user_id)
            return [], coverage, [f"Only keywords were searched. {error.message}"]
        coverage = await self._embeddings.catch_up(visible.user_id)
        matches = await nearest(self._db, visible, self._model.ready()[1].fingerprint, vector, limit)
        return matches, coverage, gap_warnings(coverage)

    def _similarity(self, match: SemanticMatch) -> float:
        floor = self._model.ready()[1].unrelated_cosine
        return (match.cosine - floor) / (1 - floor)
