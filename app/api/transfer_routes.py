"""Import and export."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Depends, Query, Request, Response
from fastapi.responses import StreamingResponse

from app.api.bodies import spooled_body
from app.api.routing import Core, PathUser, make_router
from app.api.streaming import EVENT_STREAM, stream_steps, while_connected
from app.transfer.importer import Import, OnProgress
from app.transfer.schemas import ImportQuery, ImportReport

router = make_router("Transfer", "/v1/users/{user_id}")

_JSON_LINES = "application/x-ndjson"
_FILE_BODY = {
    "required": True,
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
}


async def _admit_import(core: Core, user_id: PathUser) -> AsyncIterator[Import]:
    """Hold a slot for an import. A dependency lasts until the response is sent, so it covers a streamed one too."""
    async with core.importer.admitted(user_id) as admitted:
        yield admitted


@router.get("/export", response_class=Response, responses={200: {"content": {_JSON_LINES: {}}}})
async def export_user(core: Core, user_id: PathUser) -> Response:
    """Every message and retraction, and every revision of working memory and notes, as JSON Lines."""
    headers = {"Content-Disposition": 'attachment; filename="quoth-export.jsonl"'}
    return StreamingResponse(await core.export(user_id), media_type=_JSON_LINES, headers=headers)


@router.post(
    "/import",
    response_model=ImportReport,
    responses={200: {"content": {EVENT_STREAM: {}}}},
    openapi_extra={"requestBody": _FILE_BODY},
)
async def import_file(
    core: Core,
    admitted: Annotated[Import, Depends(_admit_import)],
    query: Annotated[ImportQuery, Query()],
    request: Request,
) -> ImportReport | Response:
    """The body is the file itself: an export of chats, a coding session, JSON or CSV, or an archive of them.

    A repeat adds only what is missing. With `Accept: text/event-stream`, progress arrives as `step` events.
    """
    body = await spooled_body(request, core.settings.max_import_bytes)

    async def run(on_progress: OnProgress | None = None) -> ImportReport:
        with body:
            return await admitted.run([(query.filename, body)], query, on_progress)

    if EVENT_STREAM in request.headers.get("accept", ""):
        return await stream_steps(request, run)
    return await while_connected(request, run())
