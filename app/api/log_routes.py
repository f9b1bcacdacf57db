"""Writing, reading, retracting and erasing messages."""

from typing import Annotated

from fastapi import Header, Query

from app.api.routing import Caller, Core, PathConversation, PathMessage, PathUser, make_router, needs
from app.log.message import Message
from app.log.schemas import (
    Activity,
    ActivityQuery,
    Batch,
    BatchResult,
    Conversation,
    ConversationSummary,
    Erased,
    ErasedMessages,
    ErasureQuery,
    MessageIds,
    Neighbors,
    NeighborsQuery,
    Page,
    PageQuery,
    RangeQuery,
    RetractionResult,
    UserQuery,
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


@router.post("/{user_id}/messages:retract")
async def retract_messages(core: Core, user_id: PathUser, body: MessageIds) -> RetractionResult:
    """Take messages out of searches, views, contexts and observations. They stay in the record."""
    return await core.retractor.change(user_id, "retract", body)


@router.post("/{user_id}/messages:reinstate")
async def reinstate_messages(core: Core, user_id: PathUser, body: MessageIds) -> RetractionResult:
    """Undo a retraction."""
    return await core.retractor.change(user_id, "reinstate", body)


@router.get("/{user_id}/messages")
async def list_messages(core: Core, user_id: PathUser, query: Annotated[RangeQuery, Query()]) -> Page[Message]:
    """Messages by time, and by arrival within one time. A page of large messages holds fewer than `page_size`."""
    return await core.reader.range(query.visibility(user_id), query)


@router.get("/{user_id}/messages/{message_id}")
async def get_message(core: Core, user_id: PathUser, message_id: PathMessage) -> Message:
    """A message by its id, even one that was retracted."""
    return await core.reader.message(Visibility(user_id, include_retracted=True), message_id)


@router.get("/{user_id}/messages/{message_id}/neighbors")
async def get_neighbors(
    core: Core, user_id: PathUser, message_id: PathMessage, query: Annotated[NeighborsQuery, Query()]
) -> Neighbors:
    """A message with those around it."""
    return await core.reader.neighbors(query.visibility(user_id), message_id, query)


@router.get("")
async def list_users(core: Core, grant: Caller, query: Annotated[UserQuery, Query()]) -> Page[UserSummary]:
    return await core.summaries.users(grant, query)


@router.get("/{user_id}/conversations")
async def list_conversations(
    core: Core, user_id: PathUser, query: Annotated[PageQuery, Query()]
) -> Page[ConversationSummary]:
    """The most recently active first."""
    return await core.summaries.conversations(user_id, query)


@router.get("/{user_id}/conversations/{conversation_id}")
async def get_conversation(core: Core, user_id: PathUser, conversation_id: PathConversation) -> Conversation:
    """Ask this before you store a conversation's earlier history, so that you bring back nothing that was erased."""
    return await core.summaries.conversation(user_id, conversation_id)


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


@router.delete("/{user_id}/messages", openapi_extra=needs("admin"))
async def erase_messages(core: Core, user_id: PathUser, query: Annotated[ErasureQuery, Query()]) -> ErasedMessages:
    """Erase the messages from before a time, or those of an import. It cannot be undone."""
    return await core.erase_messages(user_id, query)


@router.delete("/{user_id}/messages/{message_id}", openapi_extra=needs("admin"))
async def erase_message(core: Core, user_id: PathUser, message_id: PathMessage) -> Erased:
    return await core.eraser.message(user_id, message_id)
