"""Appending to the log. When a batch is acknowledged, it is durable and its keywords are indexed.

A batch takes these steps:

1. `Drafter` checks and cleans each item, and makes a `Draft` of it.
2. `analysed` works out the search terms. This can be slow, so it comes before any lock is taken.
3. In the user's transaction, `_plan_append` tells the new drafts from those that are stored already.
4. The new messages and their terms are inserted, and the features that depend on the log are told.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import chain
from typing import NamedTuple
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
from app.log.terms import Analysis, MessageColumns, analysed, insert_terms
from app.log.transactions import ErasureWatch, LogChange, UserTransactions
from app.offload import LONG, in_thread, total_chars
from app.settings import MIB, Settings
from app.text.fences import Fences
from app.text.indexing import Text

_MAX_WARNINGS = 20
_STATEMENT_BYTES = MIB
_LARGE_CHARS = 1_000_000  # Storing this much can hold a connection for seconds.
# A repeat of a message may differ in these. The message keeps the values that it was first stored with.
_DETAILS = ("ts", "conversation_id", "name", "meta")


class Clash(NamedTuple):
    """A draft whose id belongs to a message that says something else."""

    draft: Draft
    problem: str


@dataclass
class AppendPlan:
    """What storing some drafts does. A draft that is in neither `new` nor `clashes` is stored already."""

    new: list[Draft] = field(default_factory=list)
    clashes: list[Clash] = field(default_factory=list)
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
        """A drafter for one request. Where the operator has turned redaction on, no caller can turn it off."""
        return Drafter(
            self._settings, self._fences, user_id, idempotency_key, field, redacts or bool(self._settings.redact)
        )

    async def append(self, user_id: AuthorisedId, batch: Batch, idempotency_key: str | None = None) -> BatchResult:
        drafter = self.drafter(user_id, idempotency_key)
        by_item = await drafted(drafter, batch.items)
        drafts = list(chain.from_iterable(by_item))
        watch = ErasureWatch(batch.unless_erased_since) if batch.unless_erased_since else None
        plan = await self.store(user_id, drafts, watch) if drafts else AppendPlan()
        return BatchResult(
            inserted=len(plan.new),
            ignored=len(drafts) - len(plan.new),
            message_ids=[item_drafts[-1].message_id for item_drafts in by_item],
            masked=drafter.masked,
            warnings=first_warnings(drafter.warnings + plan.warnings),
        )

    async def preview(self, user_id: AuthorisedId, drafts: list[Draft]) -> AppendPlan:
        """What `store` would do with these drafts. Nothing is stored."""
        return await _plan_append(self._db, user_id, drafts)

    async def store(
        self,
        user_id: AuthorisedId,
        drafts: list[Draft],
        watch: ErasureWatch | None = None,
        import_id: UUID | None = None,
    ) -> AppendPlan:
        """Store the new drafts in one transaction.

        A clash refuses them all, except in an import, where one bad record must not stop the rest.
        """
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
    ) -> AppendPlan:
        """The same as `store`, for a caller that has analysed the drafts and is inside `UserTransactions.writing`."""
        plan = await _plan_append(connection, user_id, drafts)
        if plan.clashes and not import_id:
            raise _conflict(plan.clashes[0])
        if plan.new:
            inserted = await _insert_messages(connection, user_id, plan.new, import_id)
            await insert_terms(connection, user_id, terms, inserted)
            seqs = [columns.seq for columns in inserted.values()]
            conversations = list({draft.conversation_id for draft in plan.new if draft.conversation_id})
            await self._transactions.tell(connection, LogChange("append", user_id, seqs, conversations))
        return plan


async def drafted(drafter: Drafter, items: list[NewMessage]) -> list[list[Draft]]:
    """The drafts of each item. A large batch is drafted in a thread."""
    return await in_thread(sum(map(_rough_size, items)), lambda: drafter.drafts(items))


def is_large(drafts: list[Draft]) -> bool:
    return total_chars(text for draft in drafts for text in (draft.content, draft.tool_text)) > _LARGE_CHARS


def first_warnings(warnings: list[str]) -> list[str]:
    """As many warnings as a reply shows, and then a count of the rest."""
    if len(warnings) <= _MAX_WARNINGS:
        return warnings
    return [*warnings[:_MAX_WARNINGS], f"and {len(warnings) - _MAX_WARNINGS} more warnings"]


def _rough_size(item: NewMessage) -> int:
    """About how many characters of work it is to draft an item.

    Measuring nested values would be as much work as checking them, so they count as enough for a thread.
    """
    is_nested = item.meta or item.model_extra or isinstance(item.content, list)
    return len(item.content or "") + (LONG // 10 if is_nested else 100)


def texts_of(drafts: list[Draft]) -> list[Text]:
    """The texts to index. Of several drafts with one id only the first can be stored, so the others are left out."""
    texts: dict[str, Text] = {}
    for draft in drafts:
        if draft.message_id not in texts:
            said_on = (draft.ts or datetime.now(UTC)).date()
            texts[draft.message_id] = Text(draft.message_id, draft.content, draft.tool_text, said_on)
    return list(texts.values())


def _conflict(clash: Clash) -> Conflict:
    advice = "Messages never change: use a new message_id or Idempotency-Key. Nothing was stored."
    return Conflict(f"{clash.draft.place}: {clash.problem}. {advice}", {"message_id": clash.draft.message_id})


async def _plan_append(db: Fetcher, user_id: AuthorisedId, drafts: list[Draft]) -> AppendPlan:
    """Compare each draft with the stored message of its id, or else with the first draft of that id."""
    by_id: dict[str, list[Draft]] = {}
    for draft in drafts:
        by_id.setdefault(draft.message_id, []).append(draft)
    sql = f"SELECT {COLUMNS} FROM quoth.messages WHERE user_id = $1 AND message_id = {among('$2', 'text')}"
    plan = AppendPlan()
    for rows in groups(await db.fetch(sql, user_id, list(by_id)), row_bytes, _STATEMENT_BYTES):
        for stored in await load_whole(db, rows):
            _check_repeats(stored, by_id.pop(stored.message_id), plan)
    for first, *repeats in by_id.values():
        plan.new.append(first)
        _check_repeats(first, repeats, plan)
    request_order = {draft.place: index for index, draft in enumerate(drafts)}
    plan.clashes.sort(key=lambda clash: request_order[clash.draft.place])
    return plan


def _check_repeats(first: Draft | Message, repeats: Sequence[Draft], plan: AppendPlan) -> None:
    """Add a clash to the plan for a repeat that says something else, and a warning for one with other details."""
    for draft in repeats:
        # The role and content of a tool's result are worked out from its parts in `extra`. Earlier releases worked
        # them out differently, so only the parts are compared.
        essentials = ("extra",) if _has_tool_results(first) else ("role", "content", "extra")
        if changed := [key for key in essentials if getattr(first, key) != getattr(draft, key)]:
            problem = f"message '{draft.message_id}' exists with another {' and '.join(changed)}"
            plan.clashes.append(Clash(draft, problem))
        elif changed := [key for key in _DETAILS if getattr(draft, key) not in (None, getattr(first, key))]:
            plan.warnings.append(f"{draft.place}: already stored, and keeps its first {' and '.join(changed)}")


def _has_tool_results(message: Draft | Message) -> bool:
    return bool(part_types((message.extra or {}).get("content")) & {"tool_result", "tool-result"})


async def _insert_messages(
    connection: Connection, user_id: AuthorisedId, drafts: list[Draft], import_id: UUID | None
) -> dict[str, MessageColumns]:
    """Give the drafts the user's next seqs, and insert them. Returns what their terms need of them, by id."""
    now = datetime.now(UTC)
    last_seq = await connection.fetchval(_TAKE_SEQS, user_id, len(drafts))
    inserted = {
        draft.message_id: MessageColumns(seq, draft.ts or now, draft.role, draft.conversation_id)
        for seq, draft in enumerate(drafts, start=last_seq - len(drafts) + 1)
    }
    for group in groups(drafts, lambda draft: draft.size, _STATEMENT_BYTES):
        rows = [_row(draft, inserted[draft.message_id]) for draft in group]
        await connection.execute(_INSERT_MESSAGES, user_id, import_id, *zip(*rows, strict=True))
    return inserted


def _row(draft: Draft, columns: MessageColumns) -> tuple[object, ...]:
    """One message's values, in the order of the arrays in `_INSERT_MESSAGES`."""
    utc_offset = int((columns.ts.utcoffset() or timedelta()).total_seconds())
    return (
        columns.seq,
        columns.ts,
        columns.role,
        columns.conversation_id,
        draft.message_id,
        utc_offset,
        draft.content,
        draft.name,
        draft.meta_json,
        draft.extra_json,
        draft.attached_bytes,
        draft.fingerprint,
    )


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
