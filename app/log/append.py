"""Appending to the log. When a batch is acknowledged, it is durable and its keywords are indexed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import chain
from uuid import UUID

from app.access.authorised import AuthorisedId
from app.db.address import Connection
from app.db.budget import groups
from app.db.pool import Database, Fetcher, among
from app.errors import Conflict
from app.formats.utterance import part_types
from app.log.drafts import Draft, Drafter
from app.log.loading import COLUMNS, load_whole, row_bytes
from app.log.message import Message
from app.log.schemas import Batch, BatchResult, NewMessage
from app.log.terms import Analysis, Owner, analysed, insert_terms
from app.log.transactions import ErasureWatch, LogChange, UserTransactions
from app.offload import LONG, in_thread, total_chars
from app.settings import MIB, Settings
from app.text.fences import Fences
from app.text.indexing import Text

_MAX_WARNINGS = 20
_STATEMENT_BYTES = MIB
_LARGE_CHARS = 1_000_000  # Storing this much can hold a connection for seconds.


@dataclass
class Sorted:
    """What becomes of some drafts. Those that are neither new nor clash are stored already."""

    new: list[Draft] = field(default_factory=list)
    clashes: list[tuple[Draft, str]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class Appender:
    def __init__(self, db: Database, transactions: UserTransactions, settings: Settings, fences: Fences) -> None:
        self._db = db
        self._transactions = transactions
        self._settings = settings
        self._fences = fences

    def drafter(
        self, user_id: AuthorisedId, idempotency_key: str | None = None, field: str = "items", redacts: bool = False
    ) -> Drafter:
        """Where the operator has turned redaction on, no caller can turn it off."""
        return Drafter(
            self._settings, self._fences, user_id, idempotency_key, field, redacts or bool(self._settings.redact)
        )

    async def append(self, user_id: AuthorisedId, batch: Batch, idempotency_key: str | None = None) -> BatchResult:
        drafter = self.drafter(user_id, idempotency_key)
        by_item = await drafted(drafter, batch.items)
        drafts = list(chain.from_iterable(by_item))
        watch = ErasureWatch(batch.unless_erased_since) if batch.unless_erased_since else None
        stored = await self.store(user_id, drafts, watch) if drafts else Sorted()
        return BatchResult(
            inserted=len(stored.new),
            ignored=len(drafts) - len(stored.new),
            message_ids=[own[-1].message_id for own in by_item],
            masked=drafter.masked,
            warnings=first_warnings(drafter.warnings + stored.warnings),
        )

    async def preview(self, user_id: AuthorisedId, drafts: list[Draft]) -> Sorted:
        return await _sort_out(self._db, user_id, drafts)

    async def store(
        self,
        user_id: AuthorisedId,
        drafts: list[Draft],
        watch: ErasureWatch | None = None,
        import_id: UUID | None = None,
    ) -> Sorted:
        """All or nothing, except in an import, where one bad record must not stop the rest."""
        watch = watch.also(draft.conversation_id for draft in drafts) if watch else None
        async with (
            analysed(texts_of(drafts)) as terms,
            self._transactions.writing(user_id, watch, is_large=is_large(drafts)) as connection,
        ):
            return await self.store_within(connection, user_id, drafts, terms, import_id)

    async def store_within(
        self,
        connection: Connection,
        user_id: AuthorisedId,
        drafts: list[Draft],
        terms: Analysis,
        import_id: UUID | None = None,
    ) -> Sorted:
        """For a caller that is `writing` already."""
        result = await _sort_out(connection, user_id, drafts)
        if result.clashes and not import_id:
            raise _refusal(*result.clashes[0])
        if result.new:
            owners = await _insert(connection, user_id, result.new, import_id)
            await insert_terms(connection, user_id, terms, owners)
            seqs = [owner.seq for owner in owners.values()]
            conversations = list({draft.conversation_id for draft in result.new if draft.conversation_id})
            await self._transactions.tell(connection, LogChange("append", user_id, seqs, conversations))
        return result


async def drafted(drafter: Drafter, items: list[NewMessage]) -> list[list[Draft]]:
    return await in_thread(sum(map(_rough_size, items)), lambda: drafter.drafts(items))


def is_large(drafts: list[Draft]) -> bool:
    return total_chars(text for draft in drafts for text in (draft.content, draft.tool_text)) > _LARGE_CHARS


def first_warnings(warnings: list[str]) -> list[str]:
    more = [f"and {len(warnings) - _MAX_WARNINGS} more warnings"] if len(warnings) > _MAX_WARNINGS else []
    return warnings[:_MAX_WARNINGS] + more


def _rough_size(item: NewMessage) -> int:
    """Measuring nested values would be as much work as checking them, so they count as enough for a thread."""
    is_nested = item.meta or item.model_extra or isinstance(item.content, list)
    return len(item.content or "") + (LONG // 10 if is_nested else 100)


def texts_of(drafts: list[Draft]) -> list[Text]:
    """Of several drafts with one id, only the first can be stored."""
    firsts = {draft.message_id: draft for draft in reversed(drafts)}.values()
    return [
        Text(draft.message_id, draft.content, draft.tool_text, (draft.ts or datetime.now(UTC)).date())
        for draft in reversed(firsts)
    ]


def _refusal(draft: Draft, problem: str) -> Conflict:
    advice = "Messages never change: use a new message_id or Idempotency-Key. Nothing was stored."
    return Conflict(f"{draft.place}: {problem}. {advice}", {"message_id": draft.message_id})


async def _sort_out(db: Fetcher, user_id: AuthorisedId, drafts: list[Draft]) -> Sorted:
    by_id: dict[str, list[Draft]] = {}
    for draft in drafts:
        by_id.setdefault(draft.message_id, []).append(draft)
    sql = f"SELECT {COLUMNS} FROM quoth.messages WHERE user_id = $1 AND message_id = {among('$2', 'text')}"
    result = Sorted()
    for rows in groups(await db.fetch(sql, user_id, list(by_id)), row_bytes, _STATEMENT_BYTES):
        for stored in await load_whole(db, rows):
            _compare(stored, by_id.pop(stored.message_id), result)
    for first, *repeats in by_id.values():
        result.new.append(first)
        _compare(first, repeats, result)
    places = {draft.place: at for at, draft in enumerate(drafts)}
    result.clashes.sort(key=lambda clash: places[clash[0].place])
    return result


def _compare(first: Draft | Message, repeats: Sequence[Draft], result: Sorted) -> None:
    for draft in repeats:
        # The role and the content follow from the parts, which earlier releases read less of.
        compared = ("extra",) if _has_results(first) else ("role", "content", "extra")
        if changed := [key for key in compared if getattr(first, key) != getattr(draft, key)]:
            result.clashes.append((draft, f"message '{draft.message_id}' exists with another {' and '.join(changed)}"))
        elif changed := [
            key
            for key in ("ts", "conversation_id", "name", "meta")
            if getattr(draft, key) not in (None, getattr(first, key))
        ]:
            result.warnings.append(f"{draft.place}: already stored, and keeps its first {' and '.join(changed)}")


def _has_results(message: Draft | Message) -> bool:
    return bool(part_types((message.extra or {}).get("content")) & {"tool_result", "tool-result"})


async def _insert(
    connection: Connection, user_id: AuthorisedId, drafts: list[Draft], import_id: UUID | None
) -> dict[str, Owner]:
    now, last_seq = datetime.now(UTC), await connection.fetchval(_TAKE_SEQS, user_id, len(drafts))
    owners = {
        draft.message_id: Owner(seq, draft.ts or now, draft.role, draft.conversation_id)
        for seq, draft in enumerate(drafts, last_seq - len(drafts) + 1)
    }
    for group in groups(drafts, lambda draft: draft.size, _STATEMENT_BYTES):
        columns = zip(*(_row(draft, owners[draft.message_id]) for draft in group), strict=True)
        await connection.execute(_INSERT_MESSAGES, user_id, import_id, *columns)
    return owners


def _row(draft: Draft, owner: Owner) -> tuple[object, ...]:
    offset = int((owner.ts.utcoffset() or timedelta()).total_seconds())
    attachments = (draft.meta_json, draft.extra_json, draft.attached_bytes, draft.fingerprint)
    return (*owner, draft.message_id, offset, draft.content, draft.name, *attachments)


_TAKE_SEQS = """
UPDATE quoth.users SET last_seq = last_seq + $2, message_count = message_count + $2 WHERE user_id = $1
RETURNING last_seq
"""
_INSERT_MESSAGES = """
INSERT INTO quoth.messages
    (user_id, import_id, seq, ts, role, conversation_id, message_id, utc_offset, content, name, meta, extra,
    attached_bytes, fingerprint)
SELECT $1, $2, * FROM unnest(
    $3::bigint[], $4::timestamptz[], $5::text[], $6::text[], $7::text[], $8::int[], $9::text[], $10::text[],
    $11::text[]::jsonb[], $12::text[]::json[], $13::bigint[], $14::bigint[]
)
"""
