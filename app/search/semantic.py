"""Search by meaning."""

from app.db.pool import Database
from app.errors import InvalidArgument, Unavailable
from app.log.message import by_seq
from app.log.visibility import Visibility
from app.models.embedder import Vector, unit_vector
from app.models.embedding import EmbeddingModel
from app.search.embeddings import Embeddings, gap_warnings
from app.search.schemas import SemanticHit, SemanticRequest, SemanticResult
from app.search.vectors import nearest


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
        vector = await self._query_vector(request, space.dimensions)
        coverage = await self._embeddings.catch_up(visible.user_id)
        matches = await nearest(self._db, visible, space.fingerprint, vector, request.top_k)
        matches = [each for each in matches if request.min_score is None or each.cosine >= request.min_score]
        messages = await by_seq(self._db, visible.user_id, [each.seq for each in matches])
        items = [
            SemanticHit(**vars(messages[each.seq]), semantic_score=each.cosine)
            for each in matches
            if each.seq in messages
        ]
        return SemanticResult(items=items, coverage=coverage, warnings=gap_warnings(coverage))

    async def _query_vector(self, request: SemanticRequest, dimensions: int) -> Vector:
        if request.query_embedding is None:
            return await self._model.embed_query(request.query_text or "")
        try:
            return unit_vector(request.query_embedding, dimensions)
        except ValueError as error:
            raise InvalidArgument(f"query_embedding: {error}") from None
