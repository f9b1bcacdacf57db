"""Search by meaning."""

from app.db.budget import ReadBudget
from app.db.pool import Database
from app.errors import InvalidArgument, Unavailable
from app.log.loading import by_seq
from app.log.message import Message
from app.log.visibility import Visibility
from app.models.embedder import Vector, unit_vector
from app.models.embedding import EmbeddingModel
from app.offload import in_thread
from app.search.embeddings import Embeddings
from app.search.passages import Clues
from app.search.pipeline import gap_warnings
from app.search.schemas import SemanticHit, SemanticRequest, SemanticResult
from app.search.vectors import SemanticMatch, nearest
from app.text.analysis import topic_terms


class SemanticSearch:
    def __init__(self, db: Database, model: EmbeddingModel, embeddings: Embeddings) -> None:
        self._db = db
        self._model = model
        self._embeddings = embeddings

    async def search(self, visible: Visibility, request: SemanticRequest) -> SemanticResult:
        if not (space := self._model.space):
            raise Unavailable(f"{self._model.problem} Keyword search and recall still work.")
        provider, model, enabled = self._embeddings.resolve(request)
        if not enabled:
            raise InvalidArgument(f"provider, model: {provider} {model} is not the configured one. Omit them.")
        vector = await self._query_vector(visible.user_id, request, space.dimensions)
        coverage = await self._embeddings.catch_up(visible.user_id, tuned=False)
        budget = ReadBudget()
        items = [
            SemanticHit(**vars(message), semantic_score=match.cosine)
            for message, match in await self._nearest(visible, space.fingerprint, vector, request.top_k, budget)
            if request.min_score is None or match.cosine >= request.min_score
        ]
        warnings = visible.warnings + gap_warnings(coverage) + budget.warnings()
        return SemanticResult(items=items, coverage=coverage, warnings=warnings)

    async def best(self, visible: Visibility, text: str, limit: int) -> list[tuple[Message, Clues]]:
        vector = await self._model.embed_query(visible.user_id, text)
        await self._embeddings.catch_up(visible.user_id, tuned=False)
        _, space = self._model.ready()
        hits = await self._nearest(visible, space.fingerprint, vector, limit, ReadBudget())
        weights = dict.fromkeys(await in_thread(len(text), lambda: topic_terms(text)), 1.0)
        return [(message, Clues(weights, by_meaning=match.span)) for message, match in hits]

    async def _nearest(
        self, visible: Visibility, model: str, vector: Vector, limit: int, budget: ReadBudget
    ) -> list[tuple[Message, SemanticMatch]]:
        matches = await nearest(self._db, visible, model, vector, limit)
        messages = await by_seq(self._db, visible.user_id, [match.seq for match in matches], budget)
        return [(messages[match.seq], match) for match in matches if match.seq in messages]

    async def _query_vector(self, user_id: str, request: SemanticRequest, dimensions: int) -> Vector:
        if request.query_embedding is None:
            return await self._model.embed_query(user_id, request.query_text or "")
        try:
            return unit_vector(request.query_embedding, dimensions)
        except ValueError as error:
            raise InvalidArgument(f"query_embedding: {error}") from None
