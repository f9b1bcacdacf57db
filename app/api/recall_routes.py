"""Recall."""

from app.api.routing import Core, HeaderUser, make_router
from app.recall.schemas import RecallRequest, RecallResult

router = make_router("Recall", "/v1")


@router.post("/recall")
async def recall(core: Core, user_id: HeaderUser, request: RecallRequest) -> RecallResult:
    """A memory view for a question. Every claim in it carries a quote from a stored message."""
    return await core.recall(user_id, request)
