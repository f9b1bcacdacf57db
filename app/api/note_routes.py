"""Notes: their versions, conflicts, relations, dreaming and expiry."""

from typing import Annotated

from fastapi import Header, Query

from app.api.routing import Caller, Core, PathUser, make_router, needs, path_id
from app.log.fields import Change, Deletion, Revert
from app.log.schemas import Page
from app.notes.dreams.schemas import DreamReport, DreamRequest, Expired, ExpireRequest
from app.notes.relations.graph import Graph, GraphQuery, RelatedNotes, RelationQuery, Relations
from app.notes.schemas import (
    NewNote,
    Note,
    NoteHistoryQuery,
    NoteHits,
    NoteListQuery,
    NoteQuery,
    NoteRevision,
    NoteSearch,
    NotesStatus,
    NoteUpdate,
    Resolution,
)

router = make_router("Notes", "/v1/users/{user_id}")

PathNote = Annotated[str, *path_id("note_id", "n1")]
RelationParams = Annotated[RelationQuery, Query()]


@router.post("/notes")
async def write_note(
    core: Core,
    user_id: PathUser,
    body: NewNote,
    idempotency_key: Annotated[str | None, Header(description="Makes a note without an id safe to retry.")] = None,
) -> Note:
    """Store a conclusion. If it contradicts another, both are marked and neither is overwritten."""
    return await core.notes.book.write(user_id, body, idempotency_key)


@router.get("/notes")
async def list_notes(core: Core, user_id: PathUser, query: Annotated[NoteListQuery, Query()]) -> Page[Note]:
    """The newest first."""
    return await core.notes.book.page(user_id, query)


@router.post("/notes:search", openapi_extra=needs("read"))
async def search_notes(core: Core, user_id: PathUser, body: NoteSearch) -> NoteHits:
    """By meaning and by keyword."""
    return await core.search_notes(user_id, body)


@router.post("/notes:dream")
async def dream(core: Core, user_id: PathUser, body: DreamRequest | None = None) -> DreamReport:
    """Find duplicates, promote the notes that proved useful, and propose reflections."""
    return await core.notes.dreamer.dream(user_id, body or DreamRequest())


@router.post("/notes:expire")
async def expire_notes(core: Core, user_id: PathUser, body: ExpireRequest) -> Expired:
    """Archive old notes that were seldom used. `:revert` brings one back."""
    return await core.notes.dreamer.expire(user_id, body)


@router.get("/notes:graph")
async def note_graph(core: Core, user_id: PathUser, query: Annotated[GraphQuery, Query()]) -> Graph:
    return await core.notes.graph.graph(user_id, query)


@router.get("/notes:status")
async def notes_status(core: Core, user_id: PathUser) -> NotesStatus:
    return await core.notes.status(user_id)


@router.get("/notes/{note_id}")
async def get_note(core: Core, user_id: PathUser, note_id: PathNote, query: Annotated[NoteQuery, Query()]) -> Note:
    return await core.notes.book.read(user_id, note_id, query)


@router.patch("/notes/{note_id}")
async def update_note(core: Core, user_id: PathUser, note_id: PathNote, body: NoteUpdate) -> Note:
    return await core.notes.book.update(user_id, note_id, body)


@router.delete("/notes/{note_id}")
async def delete_note(
    core: Core, grant: Caller, user_id: PathUser, note_id: PathNote, query: Annotated[Deletion, Query()]
) -> Note:
    return await core.notes.book.delete(user_id, note_id, query, grant)


@router.get("/notes/{note_id}/history")
async def note_history(
    core: Core, user_id: PathUser, note_id: PathNote, query: Annotated[NoteHistoryQuery, Query()]
) -> Page[NoteRevision]:
    """Every version, the newest first."""
    return await core.notes.book.history(user_id, note_id, query)


@router.get("/notes/{note_id}/relations")
async def note_relations(core: Core, user_id: PathUser, note_id: PathNote, query: RelationParams) -> Relations:
    return await core.notes.graph.relations(user_id, note_id, query)


@router.get("/notes/{note_id}/related")
async def related_notes(core: Core, user_id: PathUser, note_id: PathNote, query: RelationParams) -> RelatedNotes:
    return await core.notes.graph.related(user_id, note_id, query)


@router.post("/notes/{note_id}:revert")
async def revert_note(core: Core, user_id: PathUser, note_id: PathNote, body: Revert | None = None) -> Note:
    """Store an earlier version again, as a new one. It also undoes a deletion, a rejection or an expiry."""
    return await core.notes.book.revert(user_id, note_id, body or Revert())


@router.post("/notes/{note_id}:resolve")
async def resolve_conflict(core: Core, user_id: PathUser, note_id: PathNote, body: Resolution) -> Note:
    return await core.notes.book.resolve(user_id, note_id, body)


@router.post("/notes/{note_id}:reinforce")
async def reinforce_note(core: Core, user_id: PathUser, note_id: PathNote, body: Change | None = None) -> Note:
    """Mark a note as one that matters. That counts towards promotion, and it never expires."""
    return await core.notes.book.reinforce(user_id, note_id, body or Change())
