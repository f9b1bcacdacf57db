"""A note's life: writing, reading, changing, deleting, reverting, and settling its conflicts."""

import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any

from app.access.authorised import AuthorisedId
from app.access.grant import Grant
from app.citations.stored import CitedSpan, check_evidence
from app.db.address import Connection
from app.db.cursors import Cursors
from app.db.pool import Database, Fetcher
from app.errors import Conflict, InvalidArgument, NotFound, TooLarge, check_version
from app.log.fields import Change, Deletion, Revert, check_id_length, keyed_id
from app.log.schemas import Page
from app.log.transactions import UserTransactions
from app.notes.editing import resolving
from app.notes.relations import links
from app.notes.retrieval.vectors import PENDING
from app.notes.schemas import (
    NewNote,
    Note,
    NoteFilter,
    NoteHistoryQuery,
    NoteListQuery,
    NoteQuery,
    NoteRevision,
    NoteUpdate,
    Operation,
    Resolution,
)
from app.notes.storage import store
from app.notes.storage.provenance import erase_with_quotations, record_quoting
from app.notes.storage.selection import NoteSelection
from app.notes.storage.usage import forget_use
from app.settings import Settings

_EDITABLE_FIELDS = ("content", "type", "tags", "confidence", "source", "tier")

# Requests the jobs that a change to a user's notes calls for, in its transaction.
NoteFollowUp = Callable[[Connection, AuthorisedId], Awaitable[None]]
# Has a chat model, if there is one, compare this note with others. Notes from an import are spared that cost.
CompareNote = Callable[[Connection, AuthorisedId, str], Awaitable[None]]


class Notebook:
    def __init__(
        self,
        db: Database,
        transactions: UserTransactions,
        cursors: Cursors,
        settings: Settings,
        follow_up: NoteFollowUp,
        compare: CompareNote,
    ) -> None:
        self._db = db
        self._transactions = transactions
        self._cursors = cursors
        self._settings = settings
        self._follow_up = follow_up
        self._compare = compare

    async def write(self, user_id: AuthorisedId, new: NewNote, idempotency_key: str | None = None) -> Note:
        note_id = new.note_id or (keyed_id(f"note:{idempotency_key}") if idempotency_key else str(uuid.uuid4()))
        for field, value in (("user_id", user_id), ("note_id", note_id), ("Idempotency-Key", idempotency_key)):
            check_id_length(value, field, self._settings)
        self.check_size(new.content)
        async with self._transactions.writing(user_id) as connection:
            if first := await store.read_revision(connection, user_id, note_id, 1):
                return _as_retry(new, first, await _get(connection, user_id, note_id))
            await _check_sources(connection, user_id, new.sources)
            fields = new.model_dump(include={*_EDITABLE_FIELDS, "sources"}) | {"note_id": note_id}
            await self._create(connection, user_id, fields, await check_evidence(connection, user_id, new.evidence))
            await self._compare(connection, user_id, note_id)
            return await _get(connection, user_id, note_id)

    async def replay(
        self,
        connection: Connection,
        user_id: AuthorisedId,
        row: dict[str, Any],
        sources: list[CitedSpan],
        import_id: uuid.UUID,
    ) -> None:
        """Store a revision from an export, which must be the note's next. Call it in a writing transaction."""
        if row["version"] == 1:
            await self._create(connection, user_id, row, sources)
            sql = "UPDATE quoth.notes SET import_id = $3 WHERE user_id = $1 AND note_id = $2"
            await connection.execute(sql, user_id, row["note_id"], import_id)
            return
        note = await _get(connection, user_id, row["note_id"])
        before = vars(note) | {"state": _state(note)}
        changes = {name: row[name] for name in row.keys() - {"version", "operation"} if row[name] != before.get(name)}
        await self._revise(connection, user_id, note, row["operation"], changes, sources)

    async def erase_imported(self, user_id: AuthorisedId, import_id: uuid.UUID, dry_run: bool) -> int:
        """Erase the notes that an import made, and return how many.

        Each has a transaction of its own, so that the user's other writes go on.
        """
        rows = await self._db.fetch(
            "SELECT note_id FROM quoth.notes WHERE user_id = $1 AND import_id = $2", user_id, import_id
        )
        if dry_run:
            return len(rows)
        for row in rows:
            async with self._transactions.exclusive(user_id) as connection:
                await erase_with_quotations(connection, user_id, row["note_id"])
        return len(rows)

    async def read(self, user_id: AuthorisedId, note_id: str, query: NoteQuery) -> Note:
        return _unless_deleted(await _get(self._db, user_id, note_id, NoteFilter(status="all", as_of=query.as_of)))

    async def page(self, user_id: AuthorisedId, query: NoteListQuery) -> Page[Note]:
        scope = ["notes", user_id, query.model_dump(include=set(NoteFilter.model_fields))]
        below = self._cursors.open(scope, query.cursor) if query.cursor else None
        notes, selected = await store.read_page(self._db, NoteSelection(user_id, query), below, query.page_size + 1)
        items = notes[: query.page_size]
        cursor = self._cursors.seal(scope, items[-1].number) if selected > len(items) else None
        return Page(items=items, next_cursor=cursor)

    async def history(self, user_id: AuthorisedId, note_id: str, query: NoteHistoryQuery) -> Page[NoteRevision]:
        current = await _get(self._db, user_id, note_id, NoteFilter(status="all", as_of=query.as_of))
        scope = ["note history", user_id, note_id, query.as_of]
        last_version = self._cursors.open(scope, query.cursor) if query.cursor else current.version
        items = await store.read_history(self._db, user_id, note_id, last_version, query.page_size)
        next_version = items[-1].version - 1 if items else 0
        return Page(items=items, next_cursor=self._cursors.seal(scope, next_version) if next_version else None)

    async def update(self, user_id: AuthorisedId, note_id: str, update: NoteUpdate) -> Note:
        self.check_size(update.content or "")
        async with self._editing(user_id, note_id, update) as (connection, note):
            changes = _requested_changes(_unless_deleted(note), update)
            sources = None
            if update.evidence is not None or "content" in changes:
                sources = await check_evidence(connection, user_id, update.evidence or [])
            if not changes and sources is None:
                return note
            if _changes_conflicts(note, changes):
                await self._compare(connection, user_id, note_id)
            return await self._revise(connection, user_id, note, "update", changes, sources)

    async def delete(self, user_id: AuthorisedId, note_id: str, deletion: Deletion, grant: Grant) -> Note:
        deletion.check_allowed(grant)
        async with self._editing(user_id, note_id, deletion) as (connection, note):
            if note.status != "deleted":
                note = await self._revise(connection, user_id, note, "delete", {"state": "deleted"})
            if deletion.erase:
                await erase_with_quotations(connection, user_id, note_id)
            return note

    async def revert(self, user_id: AuthorisedId, note_id: str, request: Revert) -> Note:
        async with self._editing(user_id, note_id, request) as (connection, note):
            target = await _revert_target(connection, user_id, note, request.version)
            wanted = {name: getattr(target, name) for name in (*_EDITABLE_FIELDS, "reinforced", "settled")}
            changes = {name: value for name, value in wanted.items() if value != getattr(note, name)}
            if target.status != _state(note):
                changes["state"] = target.status
            sources = await store.CITATIONS.sources(connection, (user_id, note_id, target.version))
            changes["cited"] = len(sources) + target.erased_citations
            for rival, settled in await resolving.settled_with(connection, user_id, note, target):
                await self._revise(connection, user_id, rival, "revert", {"settled": settled})
            await self._compare(connection, user_id, note_id)
            return await self._revise(connection, user_id, note, "revert", changes, sources)

    async def reinforce(self, user_id: AuthorisedId, note_id: str, change: Change) -> Note:
        async with self._editing(user_id, note_id, change) as (connection, note):
            changes: dict[str, Any] = {"reinforced": _unless_deleted(note).reinforced + 1}
            if note.status == "archived":
                changes["state"] = "active"
            return await self._revise(connection, user_id, note, "reinforce", changes)

    async def resolve(self, user_id: AuthorisedId, note_id: str, request: Resolution) -> Note:
        async with self._editing(user_id, note_id, request) as (connection, note):
            if not _unless_deleted(note).conflicts_with:
                raise Conflict(f"Note '{note_id}' is in no conflict. Its status is {note.status}.")
            if request.keep == "both":
                await resolving.keep_all(connection, user_id, note, request)
            else:
                losers = await resolving.losers(connection, user_id, note, request)
                await store.revise(connection, user_id, losers, "resolve", {"state": "rejected"})
                await links.unlink(connection, user_id, losers)
            return await _get(connection, user_id, note_id)

    async def _create(
        self, connection: Connection, user_id: AuthorisedId, fields: dict[str, Any], sources: list[CitedSpan]
    ) -> None:
        await store.insert(connection, user_id, fields, sources)
        await record_quoting(connection, user_id, fields["note_id"], fields["content"], fields["sources"])
        await links.link(connection, user_id, await _get(connection, user_id, fields["note_id"]))
        await self._follow_up(connection, user_id)

    @asynccontextmanager
    async def _editing(
        self, user_id: AuthorisedId, note_id: str, change: Change
    ) -> AsyncIterator[tuple[Connection, Note]]:
        """A writing transaction and the note as it is in it, once the version that the caller expects is checked."""
        check_id_length(user_id, "user_id", self._settings)
        async with self._transactions.writing(user_id) as connection:
            note = await _get(connection, user_id, note_id)
            check_version(change.expected_version, note.version)
            yield connection, note

    async def _revise(
        self,
        connection: Connection,
        user_id: AuthorisedId,
        note: Note,
        operation: Operation,
        changes: dict[str, Any],
        evidence: Sequence[CitedSpan] | None = None,
    ) -> Note:
        """Store the note's next revision, and bring all that is derived from it up to date.

        Without `evidence`, the note keeps the evidence that it has.
        """
        note_id, relink = note.note_id, _changes_conflicts(note, changes)
        if "content" in changes:
            changes |= {"seq": await store.next_seq(connection, user_id), "settled": changes.get("settled", [])}
            await store.index_text(connection, user_id, note_id, changes["seq"], changes["content"])
            await record_quoting(connection, user_id, note_id, changes["content"], note.sources)
        if relink and changes.get("state", _state(note)) == "active":
            changes |= PENDING
        if evidence is not None:
            changes.setdefault("cited", len(evidence))
        await store.revise(connection, user_id, [note_id], operation, changes, keep_evidence=evidence is None)
        await store.CITATIONS.insert(connection, (user_id, note_id, note.version + 1), evidence or [])
        if changes.get("tier") == "L2":  # With its use still counted, the next dream would promote it again.
            await forget_use(connection, user_id, note_id)
        if relink:
            await links.unlink(connection, user_id, [note_id])
        elif "settled" in changes:
            await links.end_conflicts(connection, user_id, note_id, changes["settled"])
        revised = await _get(connection, user_id, note_id)
        if relink:
            await links.link(connection, user_id, revised, is_new_text="content" in changes)
            await self._follow_up(connection, user_id)
        elif "tags" in changes:
            await links.link_by_tags(connection, user_id, revised)
        return await _get(connection, user_id, note_id) if relink else revised

    def check_size(self, content: str) -> None:
        if len(content) > (limit := self._settings.max_note_chars):
            raise TooLarge(f"content: {len(content)} characters, and the limit is {limit} (QUOTH_MAX_NOTE_CHARS)")


async def _get(db: Fetcher, user_id: AuthorisedId, note_id: str, wanted: NoteFilter = store.ANY_STATUS) -> Note:
    if not (notes := await store.read_notes(db, NoteSelection(user_id, wanted, [note_id]))):
        raise NotFound(f"There is no note '{note_id[:300]}' for this user.")
    return notes[0]


def _as_retry(new: NewNote, first: NoteRevision, current: Note) -> Note:
    """The current note, if this write of a known id repeats its first one. Otherwise it raises Conflict."""
    if current.status == "deleted":
        raise Conflict(f"note_id: '{current.note_id}' was deleted. :revert brings it back, or use a new id.")
    if changed := [name for name in _EDITABLE_FIELDS if getattr(new, name) != getattr(first, name)]:
        raise Conflict(f"note_id: '{current.note_id}' exists with another {changed[0]}. PATCH it, or use a new id.")
    return current


def _requested_changes(note: Note, update: NoteUpdate) -> dict[str, Any]:
    """The columns that the update would change, with their new values."""
    given = update.model_dump(include=set(_EDITABLE_FIELDS), exclude_none=True)
    if "type" in update.model_fields_set:  # It is the one field that null clears.
        given["type"] = update.type
    changes = {name: value for name, value in given.items() if value != getattr(note, name)}
    if update.status and update.status != _state(note):
        changes["state"] = update.status
    return changes


def _changes_conflicts(note: Note, changes: dict[str, Any]) -> bool:
    """Whether these changes can open or close a conflict, so that the note's relations must be found again."""
    unsettles = not set(note.settled) <= set(changes.get("settled", note.settled))
    is_episode_changed = "type" in changes and "episode" in (note.type, changes["type"])
    return bool(changes.keys() & {"content", "state"}) or unsettles or is_episode_changed


def _unless_deleted(note: Note) -> Note:
    if note.status == "deleted":
        raise NotFound(f"Note '{note.note_id}' was deleted. Its history remains, and :revert brings it back.")
    return note


def _state(note: Note) -> str:
    """The note's `state` column. A conflict is derived, so a note that is in one is stored as active."""
    return "active" if note.status == "conflict" else note.status


async def _check_sources(connection: Connection, user_id: AuthorisedId, note_ids: list[str]) -> None:
    sources = await store.read_notes(connection, NoteSelection(user_id, store.ANY_STATUS, note_ids)) if note_ids else []
    if unknown := set(note_ids) - {note.note_id for note in sources}:
        raise InvalidArgument(f"sources: this user has no note '{min(unknown)[:300]}'")


async def _revert_target(
    connection: Connection, user_id: AuthorisedId, note: Note, version: int | None
) -> NoteRevision:
    """The revision to go back to: that of `version`, or else the last earlier one that is not a deletion."""
    if version is None:
        if not (previous := await store.read_previous(connection, user_id, note.note_id, note.version)):
            raise NotFound("There is no earlier version.")
        return previous
    if not (target := await store.read_revision(connection, user_id, note.note_id, version)):
        raise NotFound(f"There is no version {version}.")
    if target.status == "deleted":
        raise InvalidArgument(f"version: {version} is a deletion. Use DELETE, or name another version.")
    return target
