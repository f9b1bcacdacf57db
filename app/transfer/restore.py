"""Stores the revisions of an export as they were, with their versions and times."""

from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import BaseModel, Field, ValidationError

from app.access.authorised import AuthorisedId
from app.citations.stored import GivenEvidence, check_evidence
from app.db.address import Connection
from app.db.pool import Database
from app.errors import Conflict, InvalidArgument, invalid_fields
from app.log.append import Appender
from app.log.fields import Id, QueryText, Text, Time, check_id_length
from app.log.retraction import Retractor
from app.log.schemas import Retraction
from app.log.transactions import ErasureWatch, UserTransactions
from app.notes import schemas as note_schemas
from app.notes.editing.notebook import Notebook
from app.notes.storage import store
from app.settings import Settings
from app.working_memory import keeper
from app.working_memory.document import Document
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


@dataclass(frozen=True)
class Stores:
    """What an import writes through."""

    db: Database
    transactions: UserTransactions
    appender: Appender
    retractor: Retractor
    notebook: Notebook


class Restorer:
    """Stores the revisions of one import, which must come in the order of their versions."""

    def __init__(
        self,
        stores: Stores,
        settings: Settings,
        user_id: AuthorisedId,
        watch: ErasureWatch,
        dry_run: bool,
        import_id: UUID,
    ) -> None:
        self._import_id = import_id
        self._stores, self._notebook, self._settings = stores, stores.notebook, settings
        self._user_id, self._watch, self._dry_run = user_id, watch, dry_run
        self._last_versions: dict[tuple[str, str], int] = {}  # By kind and id, as far as the file is restored.

    async def restore(self, fields: dict[str, Any]) -> bool:
        """Stores a revision, and returns whether it was new. Raises a QuothError for a bad one."""
        revision, owner = _parsed(fields)
        key = (fields["record"], owner)
        check_id_length(owner, "its id", self._settings)
        if revision.version > self._last_versions.get(key, 0) + 1:
            raise Conflict(f"version {revision.version} cannot be stored, since the one before it was not")
        if isinstance(revision, Retraction):
            is_new = await self._stores.retractor.replay(self._user_id, revision, self._dry_run)
        elif isinstance(revision, _Note):
            is_new = await self._restore_note(revision)
        else:
            is_new = await self._restore_memory(revision)
        self._last_versions[key] = max(revision.version, self._last_versions.get(key, 0))
        return is_new

    async def _restore_memory(self, revision: _Memory) -> bool:
        key = (self._user_id, revision.conversation_id or "")
        document = Document(revision.content, revision.template, revision.json_schema, revision.ttl_seconds)
        document.check_size(self._settings.max_working_memory_bytes)
        document.check_format()
        await document.check_schema(with_content=False)
        async with self._writing(revision.conversation_id) as connection:
            if stored := await keeper.read_version(connection, key, revision.version):
                _check_same(stored.updated_at == revision.updated_at and stored.content == revision.content)
                return False
            if not self._dry_run:
                sources = await check_evidence(connection, self._user_id, revision.evidence, may_be_retracted=True)
                stamp = keeper.Stamp(revision.version, revision.operation, revision.updated_at, revision.expires_at)
                await keeper.insert(connection, key, stamp, document, sources, revision.erased_citations)
        return True

    async def _restore_note(self, revision: _Note) -> bool:
        user_id = self._user_id
        async with self._writing() as connection:
            if stored := await store.read_revision(connection, user_id, revision.note_id, revision.version):
                _check_same(stored.updated_at == revision.updated_at and stored.content == revision.content)
                return False
            self._notebook.check_size(revision.content)
            if not self._dry_run:
                sources = await check_evidence(connection, user_id, revision.evidence, may_be_retracted=True)
                fields = revision.model_dump(exclude={"evidence", "erased_citations"})
                fields["cited"] = len(sources) + revision.erased_citations
                await self._notebook.replay(connection, user_id, fields, sources, self._import_id)
        return True

    def _writing(self, conversation_id: str | None = None) -> AbstractAsyncContextManager[Connection]:
        watch = self._watch.also([conversation_id])
        return self._stores.transactions.writing(self._user_id, watch, dry_run=self._dry_run)


def _parsed(fields: dict[str, Any]) -> tuple[_Note | _Memory | Retraction, str]:
    """The revision, and the id of what it is a version of."""
    try:
        match fields["record"]:
            case "note":
                note = _Note.model_validate(fields)
                return note, note.note_id
            case "working_memory":
                memory = _Memory.model_validate(fields)
                return memory, memory.conversation_id or ""
            case "retraction":
                retraction = Retraction.model_validate(fields)
                return retraction, retraction.message_id
    except ValidationError as error:
        raise invalid_fields(error.errors()) from None
    raise InvalidArgument("record: is not a kind that this release knows")


def _check_same(is_same: bool) -> None:
    if not is_same:
        raise Conflict("this version is already stored with other content. Erase that, or import as another user.")
