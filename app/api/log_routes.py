"""Writing, reading and erasing messages."""

from typing import Annotated

from fastapi import Header, Query

from app.api.routing import Core, PathConversation, PathMessage, PathUser, make_router, needs
from app.log.message import Message
from app.log.schemas import (
    Activity,
    ActivityQuery,
    Batch,
    BatchResult,
    ConversationSummary,
    Erased,
    Neighbors,
    NeighborsQuery,
    Page,
    PageQuery,
    RangeQuery,
    UserSummary,
)
from app.log.visibility import Visibility

router = make_router("Log", "/v1/users")


@router.post("/{user_id}/messages:batch")
async def append_messages(
    core: Core,
    user_id: PathUser,
    batch: Batch,
    idempotency_key: Annotated[str | None, Header(description="Makes a batch without ids safe to retry.")] = None,
) -> BatchResult:
    """Store all of the items or none. A known id is ignored if its message is the same, and a 409 if not."""
    return await core.appender.append(user_id, batch, idempotency_key)


@router.get("/{user_id}/messages")
async def list_messages(core: Core, user_id: PathUser, query: Annotated[RangeQuery, Query()]) -> Page[Message]:
    """Messages by time, and by arrival within one time."""
    return await core.reader.range(Visibility(user_id, as_of=query.as_of), query)


@router.get("/{user_id}/messages/{message_id}")
async def get_message(core: Core, user_id: PathUser, message_id: PathMessage) -> Message:
    return await core.reader.message(Visibility(user_id), message_id)


@router.get("/{user_id}/messages/{message_id}/neighbors")
async def get_neighbors(
    core: Core, user_id: PathUser, message_id: PathMessage, query: Annotated[NeighborsQuery, Query()]
) -> Neighbors:
    """A message with those around it."""
    return Neighbors(items=await core.reader.neighbors(Visibility(user_id, as_of=query.as_of), message_id, query))


@router.get("")
async def list_users(core: Core, query: Annotated[PageQuery, Query()]) -> Page[UserSummary]:
    return await core.summaries.users(query)


@router.get("/{user_id}/conversations")
async def list_conversations(
    core: Core, user_id: PathUser, query: Annotated[PageQuery, Query()]
) -> Page[ConversationSummary]:
    """The most recently active first."""
    return await core.summaries.conversations(user_id, query)


@router.get("/{user_id}/activity")
async def get_activity(core: Core, user_id: PathUser, query: Annotated[ActivityQuery, Query()]) -> Activity:
    """How many messages there are over time."""
    return await core.summaries.activity(user_id, query)


@router.delete("/{user_id}", openapi_extra=needs("admin"))
async def erase_user(core: Core, user_id: PathUser) -> Erased:
    """Erase all of a user's messages, and everything derived from them. It cannot be undone."""
    return await core.eraser.user(user_id)


@router.delete("/{user_id}/conversations/{conversation_id}", openapi_extra=needs("admin"))
async def erase_conversation(core: Core, user_id: PathUser, conversation_id: PathConversation) -> Erased:
    return await core.eraser.conversation(user_id, conversation_id)


@router.delete("/{user_id}/messages/{message_id}", openapi_extra=needs("admin"))
async def erase_message(core: Core, user_id: PathUser, message_id: PathMessage) -> Erased:
    return await core.eraser.message(user_id, message_id)
