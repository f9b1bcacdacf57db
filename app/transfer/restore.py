"""Stores the revisions of an export as they were, with their versions and times."""

import asyncio
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from app.citations.stored import GivenEvidence, check_evidence
from app.db.address import Connection
from app.db.pool import Database
from app.errors import Conflict, InvalidArgument, invalid_fields
from app.log.fields import Id, QueryText, Text, Time, check_id_length
from app.log.users import lock_user
from app.notes import schemas as note_schemas
from app.notes import store
from app.notes.notebook import Notebook
from app.settings import Settings
from app.working_memory import keeper
from app.working_memory.document import Document, check_content
from app.working_memory.schemas import MAX_TTL_SECONDS, GivenContent, GivenSchema, Operation

Count = Annotated[int, Field(ge=0, lt=2**30)]


class _Revision(BaseModel):
    version: Count = Field(ge=1)
    updated_at: Time
    evidence: GivenEvidence = Field([])
    erased_citations: int = Field(0, ge=0, le=1000)


class _Memory(_Revision):
    conversation_id: Id | None = None
    operation: Operation
    content: GivenContent | None
    template: Text | None = None
    json_schema: GivenSchema | None = Field(None, alias="schema")
    ttl_seconds: int | None = Field(None, ge=1, le=MAX_TTL_SECONDS)
    expires_at: Time | None = None


class _Note(_Revision):
    note_id: Id
    operation: note_schemas.Operation
    content: QueryText
    type: note_schemas.NoteType | None
    tags: note_schemas.Tags
    confidence: note_schemas.Confidence
    source: note_schemas.Label
    tier: note_schemas.Tier
    state: Literal["active", "archived", "rejected", "deleted"] = Field(alias="status")
    reinforced: Count
    sources: list[Id]
    settled: list[Id]
    created_at: Time


class Restorer:
    """For one import. Each method returns whether the revision was new, and raises a QuothError for a bad one."""

    def __init__(self, db: Database, notebook: Notebook, settings: Settings, user_id: str, dry_run: bool) -> None:
        self._db, self._notebook, self._settings = db, notebook, settings
        self._user_id, self._dry_run = user_id, dry_run
        self._reached: dict[tuple[str, str], int] = {}  # The last version that agrees with the file.

    async def restore(self, fields: dict[str, Any]) -> bool:
        if (kind := fields["record"]) not in ("working_memory", "note"):
            raise InvalidArgument("record: is not a kind that this release knows")
        try:
            revision = _Note.model_validate(fields) if kind == "note" else _Memory.model_validate(fields)
        except ValidationError as error:
            raise invalid_fields(error.errors()) from None
        key = (kind, revision.note_id if isinstance(revision, _Note) else revision.conversation_id or "")
        check_id_length(key[1], "its id", self._settings)
        if revision.version > self._reached.get(key, 0) + 1:
            raise Conflict(f"version {revision.version} cannot be stored, since the one before it was not")
        async with self._db.transaction(self._dry_run) as connection:
            await lock_user(connection, self._user_id)
            is_new = await (
                self._note(connection, revision) if isinstance(revision, _Note) else self._memory(connection, revision)
            )
        self._reached[key] = max(revision.version, self._reached.get(key, 0))
        return is_new

    async def _memory(self, connection: Connection, revision: _Memory) -> bool:
        key = (self._user_id, revision.conversation_id or "")
        if stored := await keeper.read_version(connection, key, revision.version):
            return _refuse_another(stored.updated_at == revision.updated_at and stored.content == revision.content)
        document = Document(revision.content, revision.template, revision.json_schema, revision.ttl_seconds)
        document.check_size(self._settings.max_working_memory_bytes)
        await asyncio.to_thread(check_content, document, False)
        if not self._dry_run:
            sources = await check_evidence(connection, self._user_id, revision.evidence)
            stamp = keeper.Stamp(revision.version, revision.operation, revision.updated_at, revision.expires_at)
            await keeper.insert(connection, key, stamp, document, sources, revision.erased_citations)
        return True

    async def _note(self, connection: Connection, revision: _Note) -> bool:
        if found := await store.read_revisions(
            connection, self._user_id, revision.note_id, "version = $3", revision.version
        ):
            return _refuse_another((found[0].updated_at, found[0].content) == (revision.updated_at, revision.content))
        self._notebook.check_size(revision.content)
        if not self._dry_run:
            sources = await check_evidence(connection, self._user_id, revision.evidence)
            fields = revision.model_dump(exclude={"evidence", "erased_citations"})
            fields["cited"] = len(sources) + revision.erased_citations
            await self._notebook.replay(connection, self._user_id, fields, sources)
        return True


def _refuse_another(is_same: bool) -> bool:
    if not is_same:
        raise Conflict("this version is already stored with other content. Erase that, or import as another user.")
    return False
