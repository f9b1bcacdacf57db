"""Appending to the log. When a batch is acknowledged, it is durable and its keywords are indexed."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from app.db.address import Connection
from app.db.pool import Database, Fetcher, among, dump_json
from app.errors import Conflict
from app.jobs.queue import Queue
from app.log.drafts import Draft, Drafter
from app.log.message import COLUMNS, Message, from_rows
from app.log.schemas import Batch, BatchResult
from app.log.terms import Indexed, insert_terms
from app.log.users import lock_user
from app.settings import Settings

_MAX_WARNINGS = 20

# Requests the jobs that new messages call for, in their transaction. It is given their user and conversations.
FollowUp = Callable[[Connection, str, list[str]], Awaitable[None]]
Clash = tuple[Draft, str]


class Appender:
    def __init__(self, db: Database, queue: Queue, settings: Settings, follow_ups: Sequence[FollowUp]) -> None:
        self._db = db
        self._queue = queue
        self._settings = settings
        self._follow_ups = follow_ups

    async def append(self, user_id: str, batch: Batch, idempotency_key: str | None = None) -> BatchResult:
        drafter = Drafter(self._settings, user_id, idempotency_key)
        drafts = await asyncio.to_thread(drafter.drafts, batch.items)
        new = (await self._store(user_id, drafts, drafter.warnings))[0] if drafts else []
        warnings = drafter.warnings[:_MAX_WARNINGS]
        if more := len(drafter.warnings) - len(warnings):
            warnings.append(f"and {more} more warnings")
        return BatchResult(
            inserted=len(new),
            ignored=len(drafts) - len(new),
            message_ids=[draft.message_id for draft in drafts],
            warnings=warnings,
        )

    async def append_each(self, user_id: str, drafts: list[Draft], dry_run: bool) -> tuple[int, list[Clash], list[str]]:
        """For imports, where one bad record must not stop the rest. Returns how many were new, and any warnings."""
        warnings: list[str] = []
        if dry_run:
            new, clashes = _sort_out(drafts, await _stored(self._db, user_id, drafts), warnings)
        else:
            new, clashes = await self._store(user_id, drafts, warnings, atomic=False)
        return len(new), clashes, warnings

    async def _store(
        self, user_id: str, drafts: list[Draft], warnings: list[str], atomic: bool = True
    ) -> tuple[list[Draft], list[Clash]]:
        async with self._db.transaction() as connection:
            last_seq = await lock_user(connection, user_id)
            new, clashes = _sort_out(drafts, await _stored(connection, user_id, drafts), warnings)
            if clashes and atomic:
                draft, problem = clashes[0]
                raise Conflict(
                    f"{draft.place}: {problem}. Messages never change: use a new message_id or Idempotency-Key. "
                    "Nothing was stored.",
                    {"message_id": draft.message_id},
                )
            if new:
                await _insert(connection, user_id, last_seq, new)
                conversations = list({draft.conversation_id for draft in new if draft.conversation_id})
                for follow_up in self._follow_ups:
                    await follow_up(connection, user_id, conversations)
        self._queue.wakeup.set()
        return new, clashes


async def _stored(connection: Fetcher, user_id: str, drafts: list[Draft]) -> list[Message]:
    sql = f"SELECT {COLUMNS} FROM quoth.messages WHERE user_id = $1 AND message_id = {among('$2', 'text')}"
    return from_rows(await connection.fetch(sql, user_id, [draft.message_id for draft in drafts]))


def _sort_out(drafts: list[Draft], stored: list[Message], warnings: list[str]) -> tuple[list[Draft], list[Clash]]:
    known: dict[str, Draft | Message] = {message.message_id: message for message in stored}
    new, clashes = [], []
    for draft in drafts:
        first = known.setdefault(draft.message_id, draft)
        if first is draft:
            new.append(draft)
        elif changed := [key for key in ("role", "content", "extra") if getattr(first, key) != getattr(draft, key)]:
            clashes.append((draft, f"message '{draft.message_id}' exists with another {' and '.join(changed)}"))
        elif changed := [
            key
            for key in ("ts", "conversation_id", "name", "meta")
            if getattr(draft, key) not in (None, getattr(first, key))
        ]:
            warnings.append(f"{draft.place}: already stored, and keeps its first {' and '.join(changed)}")
    return new, clashes


async def _insert(connection: Connection, user_id: str, last_seq: int, drafts: list[Draft]) -> None:
    now = datetime.now(UTC)
    messages, indexed = [], []
    for seq, draft in enumerate(drafts, last_seq + 1):
        ts = draft.ts or now
        shared = (seq, ts, draft.role, draft.conversation_id)
        offset = int((ts.utcoffset() or timedelta()).total_seconds())
        messages.append(
            (*shared, draft.message_id, offset, draft.content, draft.name, _json(draft.meta), _json(draft.extra))
        )
        indexed.append(Indexed(shared, draft.terms, draft.traits))
    await connection.execute(_INSERT_MESSAGES, user_id, *zip(*messages, strict=True))
    await insert_terms(connection, user_id, indexed, new_messages=len(drafts))


def _json(value: dict[str, Any] | None) -> str | None:
    return None if value is None else dump_json(value)


_INSERT_MESSAGES = """
INSERT INTO quoth.messages
    (user_id, seq, ts, role, conversation_id, message_id, utc_offset, content, name, meta, extra)
SELECT $1, * FROM unnest(
    $2::bigint[], $3::timestamptz[], $4::text[], $5::text[], $6::text[], $7::int[], $8::text[], $9::text[],
    $10::text[]::jsonb[], $11::text[]::json[]
)
"""
