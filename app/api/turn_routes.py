"""The two steps of a chat turn, and both at once with the server's own model."""

import json

from fastapi import Response

from app.api.routing import Caller, Core, PathUser, make_router, needs
from app.offload import in_thread, json_effort
from app.turn.schemas import ChatTurn, ChatTurnRequest, Commit, CommittedTurn, PreparedTurn, TurnRequest

router = make_router("Turns", "/v1/users")

_VERBATIM_FIELDS = {"messages", "system"}


@router.post("/{user_id}/turns:prepare", openapi_extra=needs("read"), response_model=PreparedTurn)
async def prepare_turn(core: Core, grant: Caller, user_id: PathUser, body: TurnRequest) -> Response:
    """Turn what you are about to send to your model into a prompt with memory. It stores nothing."""
    prepared = await core.turn_preparer.prepare(user_id, grant, body)
    # The caller's messages go back untouched. They can be megabytes, or hold text that pydantic refuses to write.
    fields = prepared.model_dump(mode="json", exclude=_VERBATIM_FIELDS)
    fields |= {name: getattr(prepared, name) for name in _VERBATIM_FIELDS}
    return Response(await in_thread(json_effort(fields), lambda: json.dumps(fields)), media_type="application/json")


@router.post("/{user_id}/turns:commit", openapi_extra={"x-repeatable": True})
async def commit_turn(core: Core, user_id: PathUser, body: Commit) -> CommittedTurn:
    """Store what was said in a prepared turn, and retract what it replaces. A repeat changes nothing."""
    return await core.turn_committer.commit(user_id, body)


@router.post("/{user_id}/turns:chat", openapi_extra={"x-repeatable": True})
async def chat_turn(core: Core, grant: Caller, user_id: PathUser, body: ChatTurnRequest) -> ChatTurn:
    """Prepare a turn, have the server's chat model reply, and store both messages."""
    return await core.chatter.chat(user_id, grant, body)
