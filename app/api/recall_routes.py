"""Recall, and the skills that steer it."""

from fastapi import Request, Response

from app.api.routing import Core, HeaderUser, make_router, needs
from app.api.streaming import EVENT_STREAM, stream_steps, while_connected
from app.recall.schemas import RecallRequest, RecallResult
from app.recall.skills.library import SkillList

router = make_router("Recall", "/v1")


@router.post(
    "/recall",
    response_model=RecallResult,
    responses={200: {"content": {EVENT_STREAM: {}}}},
    openapi_extra=needs("read"),
)
async def recall(core: Core, user_id: HeaderUser, body: RecallRequest, request: Request) -> RecallResult | Response:
    """A memory view for a question. Every claim in it carries a quote from a stored message.

    With `Accept: text/event-stream`, each step arrives as a `step` event, and then a `result` or an `error`.
    """
    if EVENT_STREAM in request.headers.get("accept", ""):
        return await stream_steps(request, lambda on_step: core.recall(user_id, body, on_step))
    return await while_connected(request, core.recall(user_id, body))


@router.get("/skills")
async def list_skills(core: Core) -> SkillList:
    return core.skills.catalogue().listing()
