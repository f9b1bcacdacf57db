"""Reads and writes working memory. Every change is a new revision."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from asyncpg import Record

from app.access.authorised import AuthorisedId
from app.access.grant import Grant
from app.citations.stored import CitationTable, CitedSpan, check_evidence, with_losses
from app.db.address import Connection
from app.db.budget import leading_rows
from app.db.cursors import Cursors
from app.db.pool import Database, Fetcher
from app.errors import InvalidArgument, NotFound, check_version
from app.keyed_locks import KeyedLocks
from app.log.fields import Change, Revert, check_id_length
from app.log.schemas import Page
from app.log.transactions import LogChange, UserTransactions
from app.log.users import next_moment
from app.offload import in_thread
from app.settings import Settings
from app.text.json_text import dump_json
from app.working_memory.document import Document, replaced, written
from app.working_memory.schemas import (
    DeleteQuery,
    HistoryQuery,
    MemoryRevision,
    Operation,
    ReadQuery,
    Replace,
    Write,
)

_CITATIONS = CitationTable("working_memory_citations", "subject")
# Every statement in this module has the user as its first parameter.
_COLUMNS = f"""user_id, nullif(subject, '') AS conversation_id, version, operation, content, template, json_schema,
    ttl_seconds, updated_at, expires_at, cited, {_CITATIONS.column("$1", "w")}"""
_SELECT = f"SELECT {_COLUMNS} FROM quoth.working_memory w"
_ERASE = "DELETE FROM quoth.working_memory WHERE user_id = $1 AND subject = $2"
# A revision's size in memory. Once parsed, JSON of many small values takes several times its length.
_BYTES = f"4 * octet_length(concat(content::text, template, json_schema::text)) + {_CITATIONS.size('$1', 'chosen')}"
# The size that `in_thread` is told for every edit, because measuring a document would be as much work as editing it.
_ORDINARY_CHARS = 20_000
_LARGEST_VERSION = 2**31 - 1

Key = tuple[AuthorisedId, str]  # The user, and the conversation or ''.


class Stamp(NamedTuple):
    """Which revision a row is, what made it, and its times."""

    version: int
    operation: Operation
    updated_at: datetime
    expires_at: datetime | None


class WorkingMemory:
    def __init__(self, db: Database, transactions: UserTransactions, cursors: Cursors, settings: Settings) -> None:
        self._transactions = transactions
        self._editors = KeyedLocks()
        self._db = db
        self._cursors = cursors
        self._settings = settings

    async def latest(
        self, user_id: AuthorisedId, conversation_id: str | None, as_of: datetime | None
    ) -> MemoryRevision | None:
        """The newest revision, even if it has expired or is a deletion."""
        return await _latest(self._db, (user_id, conversation_id or ""), as_of)

    async def read(self, user_id: AuthorisedId, query: ReadQuery) -> MemoryRevision:
        if not (revision := await self.live(user_id, query)):
            raise _missing(await self.latest(user_id, query.conversation_id, query.as_of))
        return revision

    async def live(self, user_id: AuthorisedId, query: ReadQuery) -> MemoryRevision | None:
        """The newest revision, unless it has expired or is a deletion."""
        revision = await self.latest(user_id, query.conversation_id, query.as_of)
        return revision if revision and revision.is_live(query.as_of or datetime.now(UTC)) else None

    async def history(self, user_id: AuthorisedId, query: HistoryQuery) -> Page[MemoryRevision]:
        key = (user_id, query.conversation_id or "")
        scope = ["working memory", key, query.as_of]
        below = self._cursors.open(scope, query.cursor) if query.cursor else _LARGEST_VERSION
        newest = """SELECT * FROM quoth.working_memory WHERE user_id = $1 AND subject = $2
            AND ($3::timestamptz IS NULL OR updated_at <= $3) AND version < $4 ORDER BY version DESC LIMIT $5"""
        fitting = leading_rows(newest, _BYTES, "version DESC")
        sql = f"SELECT {_COLUMNS}, selected FROM ({fitting}) w ORDER BY version DESC"
        rows = await self._db.fetch(sql, *key, query.as_of, below, query.page_size + 1)
        items = [_revision(row) for row in rows[: query.page_size]]
        cursor = self._cursors.seal(scope, items[-1].version) if rows and rows[0]["selected"] > len(items) else None
        return Page(items=items, next_cursor=cursor)

    async def write(
        self, user_id: AuthorisedId, conversation_id: str | None, write: Write, merge: bool
    ) -> MemoryRevision:
        def edit(before: Document) -> Document:
            return written(before, write, merge, self._settings.max_working_memory_bytes)

        return await self._edit(self._key(user_id, conversation_id), "patch" if merge else "put", write, edit)

    async def replace(self, user_id: AuthorisedId, conversation_id: str | None, request: Replace) -> MemoryRevision:
        def edit(before: Document) -> Document:
            return replaced(before, request, self._settings.max_working_memory_bytes)

        return await self._edit(self._key(user_id, conversation_id), "replace", request, edit)

    async def revert(self, user_id: AuthorisedId, conversation_id: str | None, request: Revert) -> MemoryRevision:
        key = self._key(user_id, conversation_id)
        async with self._transactions.writing(user_id) as connection:
            if not (current := await _latest_as_expected(connection, key, request)):
                raise _missing(None)
            has_expired = current.content is not None and not current.is_live(datetime.now(UTC))
            version = current.version if has_expired and request.version is None else request.version
            target = await _revert_target(connection, key, current, version)
            sources = await _CITATIONS.sources(connection, (*key, target.version))
            document = Document.of(target, target.updated_at)
            return await _append(connection, key, current, "revert", document, sources, target.erased_citations)

    async def delete(self, user_id: AuthorisedId, query: DeleteQuery, grant: Grant) -> MemoryRevision:
        query.check_allowed(grant)
        key = self._key(user_id, query.conversation_id)
        async with self._transactions.writing(user_id) as connection:
            current = await _latest_as_expected(connection, key, query)
            if not current or (current.content is None and not query.erase):
                raise _missing(current)
            deletion = await _append(connection, key, current, "delete", Document(), [])
            if query.erase:
                await connection.execute(_ERASE, *key)
            return deletion

    async def follow(self, connection: Connection, change: LogChange) -> None:
        """Erase a conversation's working memory together with the conversation."""
        if change.erased_whole and change.erased_whole.kind == "conversation":
            await connection.execute(_ERASE, change.user_id, change.erased_whole.id)

    async def _edit(
        self, key: Key, operation: Operation, change: Write | Replace, edit: Callable[[Document], Document]
    ) -> MemoryRevision:
        """Apply `edit` to the document, and store the result as a revision unless nothing changes.

        A schema can take a second to apply, so the new document is made before the transaction. If another process
        wrote meanwhile, the edit starts again.
        """
        user_id, _ = key
        dry_run = isinstance(change, Write) and change.dry_run
        renews = change.evidence or (isinstance(change, Write) and change.ttl_seconds is not None)
        async with self._editors.taken(key):
            while True:
                current = await _latest_as_expected(self._db, key, change)
                before = Document.of(current, datetime.now(UTC))
                after = await _edited(before, change, edit)
                if current and after.same_as(before) and not renews:
                    return current
                async with self._transactions.writing(user_id, dry_run=dry_run) as connection:
                    if await _latest_as_expected(connection, key, change) == current:
                        sources = await check_evidence(connection, user_id, change.evidence)
                        return await _append(connection, key, current, operation, after, sources)

    def _key(self, user_id: AuthorisedId, conversation_id: str | None) -> Key:
        check_id_length(user_id, "user_id", self._settings)
        check_id_length(conversation_id, "conversation_id", self._settings)
        return user_id, conversation_id or ""


async def _edited(before: Document, change: Write | Replace, edit: Callable[[Document], Document]) -> Document:
    after = await in_thread(_ORDINARY_CHARS, lambda: edit(before))
    # A blank document is not validated, so that a schema with required fields can be set before they are known.
    is_given = isinstance(change, Write) and change.content is not None
    await after.check_schema(with_content=is_given or after.content != after.blank)
    return after


async def _latest(db: Fetcher, key: Key, as_of: datetime | None = None) -> MemoryRevision | None:
    sql = f"""{_SELECT} WHERE user_id = $1 AND subject = $2 AND ($3::timestamptz IS NULL OR updated_at <= $3)
        ORDER BY version DESC LIMIT 1"""
    rows = await db.fetch(sql, *key, as_of)
    return _revision(rows[0]) if rows else None


async def _latest_as_expected(connection: Fetcher, key: Key, change: Change) -> MemoryRevision | None:
    """The newest revision, once the version that the caller expects is checked.

    To expect version 0 is to expect no document, which also holds after a deletion or an expiry.
    """
    current = await _latest(connection, key)
    if change.expected_version != 0 or (current and current.is_live(datetime.now(UTC))):
        check_version(change.expected_version, current.version if current else 0)
    return current


async def _revert_target(
    connection: Connection, key: Key, current: MemoryRevision, version: int | None
) -> MemoryRevision:
    """The revision to go back to: that of `version`, or else the last earlier one that is not a deletion."""
    if version is None:
        sql = f"""{_SELECT} WHERE user_id = $1 AND subject = $2 AND version < $3 AND content IS NOT NULL
            ORDER BY version DESC LIMIT 1"""
        if not (row := await connection.fetchrow(sql, *key, current.version)):
            raise NotFound("There is no earlier version.")
        return _revision(row)
    if not (target := await read_version(connection, key, version)):
        raise NotFound(f"There is no version {version}.")
    if target.content is None:
        raise InvalidArgument(f"version: {version} is a deletion, which has no content to go back to")
    return target


async def _append(
    connection: Connection,
    key: Key,
    current: MemoryRevision | None,
    operation: Operation,
    document: Document,
    sources: Sequence[CitedSpan],
    erased_citations: int = 0,
) -> MemoryRevision:
    version = current.version + 1 if current else 1
    now = next_moment(current.updated_at if current else None)
    expires_at = now + timedelta(seconds=document.ttl_seconds) if document.ttl_seconds else None
    await insert(connection, key, Stamp(version, operation, now, expires_at), document, sources, erased_citations)
    stored = await read_version(connection, key, version)
    assert stored
    return stored


async def insert(
    connection: Connection,
    key: Key,
    stamp: Stamp,
    document: Document,
    sources: Sequence[CitedSpan],
    erased_citations: int,
) -> None:
    await connection.execute(
        """INSERT INTO quoth.working_memory (user_id, subject, version, operation, updated_at, expires_at,
            content, template, json_schema, ttl_seconds, cited)
        VALUES ($1, $2, $3, $4, $5, $6, $7::text::json, $8, $9, $10, $11)""",
        *key,
        *stamp,
        None if document.content is None else dump_json(document.content),
        document.template,
        document.json_schema,
        document.ttl_seconds,
        len(sources) + erased_citations,
    )
    await _CITATIONS.insert(connection, (*key, stamp.version), sources)


async def read_version(db: Fetcher, key: Key, version: int) -> MemoryRevision | None:
    rows = await db.fetch(f"{_SELECT} WHERE user_id = $1 AND subject = $2 AND version = $3", *key, version)
    return _revision(rows[0]) if rows else None


def _revision(row: Record) -> MemoryRevision:
    return MemoryRevision(**with_losses(dict(row)))


def _missing(revision: MemoryRevision | None) -> NotFound:
    if not revision:
        return NotFound("There is no working memory here. PUT makes one.")
    fate = "was deleted" if revision.content is None else "has expired"
    return NotFound(f"This working memory {fate}. Its history remains, and :revert brings it back.")
