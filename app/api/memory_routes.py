"""The profile, working memory, observations, and the context that puts them in a prompt."""

from typing import Annotated

from fastapi import Query

from app.api.routing import Caller, Core, HeaderUser, PathUser, make_router, needs
from app.context.schemas import Context, ContextRequest
from app.log.fields import Revert
from app.log.schemas import Page
from app.observations.schemas import Dropped, ObservationPage, ObservationQuery
from app.profile.schemas import Profile, ProfileQuery
from app.working_memory.schemas import DeleteQuery, HistoryQuery, MemoryRevision, ReadQuery, Replace, Where, Write

router = make_router("Context", "/v1")

_MEMORY = "/users/{user_id}/working-memory"
WhereParams = Annotated[Where, Query()]


@router.post("/context", openapi_extra=needs("read"))
async def get_context(core: Core, grant: Caller, user_id: HeaderUser, body: ContextRequest) -> Context:
    """What a model should know before its turn, within `max_tokens`. It calls no chat model."""
    return await core.context(user_id, body, grant)


@router.get("/users/{user_id}/profile")
async def get_profile(core: Core, user_id: PathUser, query: Annotated[ProfileQuery, Query()]) -> Profile:
    """What the user has said about themselves, in their own words. It calls no chat model."""
    return await core.profiles.profile(user_id, query)


@router.get(_MEMORY)
async def get_working_memory(core: Core, user_id: PathUser, query: Annotated[ReadQuery, Query()]) -> MemoryRevision:
    return await core.working_memory.read(user_id, query)


@router.put(_MEMORY)
async def put_working_memory(core: Core, user_id: PathUser, where: WhereParams, body: Write) -> MemoryRevision:
    """Replace the content whole, or set the template, schema or time to live."""
    return await core.working_memory.write(user_id, where.conversation_id, body, merge=False)


@router.patch(_MEMORY)
async def patch_working_memory(core: Core, user_id: PathUser, where: WhereParams, body: Write) -> MemoryRevision:
    """Merge JSON: objects merge, null deletes, and arrays are replaced. Markdown is replaced whole."""
    return await core.working_memory.write(user_id, where.conversation_id, body, merge=True)


@router.delete(_MEMORY)
async def delete_working_memory(
    core: Core, grant: Caller, user_id: PathUser, query: Annotated[DeleteQuery, Query()]
) -> MemoryRevision:
    return await core.working_memory.delete(user_id, query, grant)


@router.post(f"{_MEMORY}:replace")
async def replace_in_working_memory(core: Core, user_id: PathUser, where: WhereParams, body: Replace) -> MemoryRevision:
    return await core.working_memory.replace(user_id, where.conversation_id, body)


@router.post(f"{_MEMORY}:revert")
async def revert_working_memory(
    core: Core, user_id: PathUser, where: WhereParams, body: Revert | None = None
) -> MemoryRevision:
    """Store an earlier version again, as a new one. It also undoes a deletion."""
    return await core.working_memory.revert(user_id, where.conversation_id, body or Revert())


@router.get(f"{_MEMORY}/history")
async def working_memory_history(
    core: Core, user_id: PathUser, query: Annotated[HistoryQuery, Query()]
) -> Page[MemoryRevision]:
    """Every revision, the newest first."""
    return await core.working_memory.history(user_id, query)


@router.get("/users/{user_id}/observations")
async def list_observations(
    core: Core, user_id: PathUser, query: Annotated[ObservationQuery, Query()]
) -> ObservationPage:
    """In the order of their messages' arrival. Only a context with `observations: true` has them made."""
    return await core.observations.page(user_id, query)


@router.delete("/users/{user_id}/observations")
async def drop_observations(core: Core, user_id: PathUser, where: WhereParams) -> Dropped:
    """Drop a conversation's observations, or all of the user's. They are rebuilt when a context next asks."""
    return await core.observations.drop(user_id, where.conversation_id)
