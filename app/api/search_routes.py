"""The three searches, and the state of the vectors behind them."""

from typing import Annotated

from fastapi import Query, Response
from pydantic import BaseModel

from app.api.routing import Caller, Core, PathUser, make_router, needs
from app.search.schemas import (
    EmbeddingStatus,
    EnqueueRequest,
    EnqueueResult,
    LexicalRequest,
    LexicalResult,
    ModelChoice,
    RankedRequest,
    RankedResult,
    SearchRequest,
    SemanticRequest,
    SemanticResult,
)

router = make_router("Search", "/v1")


@router.post("/messages/search", response_model=RankedResult, openapi_extra=needs("read"))
async def search(core: Core, grant: Caller, request: RankedRequest) -> Response:
    """The best evidence for a question in natural language."""
    return _render(await core.search(grant.authorise(request.user_id), request), request)


@router.post("/messages/lexical_search", response_model=LexicalResult, openapi_extra=needs("read"))
async def lexical_search(core: Core, grant: Caller, request: LexicalRequest) -> Response:
    """Keywords, ranked by BM25. No string is a syntax error."""
    return _render(await core.lexical_search(grant.authorise(request.user_id), request), request)


@router.post("/messages/semantic_search", response_model=SemanticResult, openapi_extra=needs("read"))
async def semantic_search(core: Core, grant: Caller, request: SemanticRequest) -> Response:
    """The messages nearest in meaning to a text or a vector."""
    return _render(await core.semantic_search(grant.authorise(request.user_id), request), request)


@router.get("/users/{user_id}/embeddings/status")
async def embedding_status(core: Core, user_id: PathUser, query: Annotated[ModelChoice, Query()]) -> EmbeddingStatus:
    return await core.embeddings.status(user_id, query)


@router.post("/users/{user_id}/embeddings/enqueue")
async def enqueue_embeddings(
    core: Core,
    user_id: PathUser,
    query: Annotated[EnqueueRequest, Query()],
    body: EnqueueRequest | None = None,
) -> EnqueueResult:
    """Retry failed messages and notes now. Options may come in the query string or the body."""
    options = query.model_copy(update=body.model_dump(exclude_none=True) if body else {})
    return await core.enqueue_embeddings(user_id, options)


def _render(result: BaseModel, request: SearchRequest) -> Response:
    """The result as JSON, without the fields of its items that the request left out."""
    omitted = request.omitted_fields
    body = result.model_dump_json(exclude={"items": {"__all__": omitted}} if omitted else None)
    return Response(body, media_type="application/json")
