"""Reads messages in bounded memory.

A statement that selects `COLUMNS` brings a small message whole, and only the sizes of a large one's text and
attachments, which are its `meta` and `extra`. Those are fetched afterwards, if they are used and as far as they fit.
"""

from collections.abc import AsyncIterator, Sequence
from typing import Any

from asyncpg import Record
from pydantic import TypeAdapter

from app.access.authorised import AuthorisedId
from app.db.budget import READ_BYTES, ReadBudget, groups, leading
from app.db.pool import Fetcher, among
from app.log.message import Message
from app.settings import MIB

SMALL_BYTES = 16_384
_VALUE_BYTES = 50  # What Python needs for one more JSON value, however short.
_ATTACHED = "coalesce(attached_bytes, coalesce(octet_length(meta::text), 0) + coalesce(octet_length(extra::text), 0))"
SIZE = f"octet_length(content) + {_ATTACHED}"
COLUMNS = f"""message_id, ts, user_id, role, conversation_id, name, seq, utc_offset,
    octet_length(content) AS content_bytes,
    CASE WHEN octet_length(content) <= {SMALL_BYTES} THEN content END AS content,
    CASE WHEN {_ATTACHED} <= {SMALL_BYTES} THEN 0 ELSE {_ATTACHED} END AS unread_bytes,
    CASE WHEN {_ATTACHED} <= {SMALL_BYTES} THEN meta END AS meta,
    CASE WHEN {_ATTACHED} <= {SMALL_BYTES} THEN extra END AS extra"""

_MESSAGES = TypeAdapter(list[Message])
# The event loop decodes what a statement returns, so each returns little.
_PAGE_MESSAGES, _PAGE_BYTES = 1000, MIB


def attached_bytes(*documents: str | None) -> int:
    """About how much memory these JSON texts take once they are parsed."""
    return sum(len(text) + _VALUE_BYTES * sum(map(text.count, ",[{")) for text in documents if text)


def row_bytes(row: Record) -> int:
    size: int = row["content_bytes"] + row["unread_bytes"]
    return size


async def load(db: Fetcher, rows: Sequence[Record], budget: ReadBudget | None = None) -> list[Message]:
    """The messages with their text. A large one is left out if it does not fit, or was erased meanwhile."""
    budget = budget or ReadBudget()
    large = [row for row in rows if row["content"] is None and budget.admit(row["content_bytes"])]
    texts: dict[tuple[int, str], dict[str, Any]] = {}
    for group in groups(large, lambda row: row["content_bytes"], _PAGE_BYTES):
        texts |= await _fetch(db, "content", group[0]["user_id"], [row["seq"] for row in group])
    fields = [dict(row.items()) | texts.get((row["seq"], row["message_id"]), {}) for row in rows]
    return _MESSAGES.validate_python([each for each in fields if each["content"] is not None])


async def load_whole(db: Fetcher, rows: Sequence[Record]) -> list[Message]:
    """The messages with their attachments too. The caller has chosen rows that fit."""
    messages = await load(db, rows, ReadBudget.unbounded())
    await attach(db, messages, ReadBudget.unbounded())
    return messages


async def attach(db: Fetcher, messages: Sequence[Message], budget: ReadBudget | None = None) -> list[str]:
    """Fill in the large attachments that fit. Returns a warning if any do not."""
    budget = budget or ReadBudget()
    wanted = [message for message in messages if message.unread_bytes and budget.admit(message.unread_bytes)]
    for group in groups(wanted, lambda message: message.unread_bytes, _PAGE_BYTES):
        found = await _fetch(db, "meta, extra", group[0].user_id, [message.seq for message in group])
        for message in group:
            if fields := found.get((message.seq, message.message_id)):
                message.meta, message.extra, message.unread_bytes = fields["meta"], fields["extra"], 0
    return budget.warnings("messages come without their meta and extra")


async def attach_outlines(db: Fetcher, messages: Sequence[Message], keys: Sequence[str]) -> None:
    """Fill in only these keys of a large `extra`, and only the type of a content part that is no tool's.

    Of tool calls that are too large to read at all, only the opening of their arguments comes.
    """
    if not (large := [message for message in messages if message.unread_bytes]):
        return
    found = await _fetch(db, _OUTLINE, large[0].user_id, [message.seq for message in large], keys)
    for message in large:
        message.extra = found.get((message.seq, message.message_id), {}).get("extra")


async def rows_by_seq(db: Fetcher, user_id: AuthorisedId, seqs: Sequence[int]) -> list[Record]:
    """In the order given, without those that were erased meanwhile."""
    sql = f"SELECT {COLUMNS} FROM quoth.messages WHERE user_id = $1 AND seq = {among('$2')}"
    found = {row["seq"]: row for row in await db.fetch(sql, user_id, seqs)} if seqs else {}
    return [found[seq] for seq in dict.fromkeys(seqs) if seq in found]


async def by_seq(
    db: Fetcher, user_id: AuthorisedId, seqs: Sequence[int], budget: ReadBudget | None = None
) -> dict[int, Message]:
    """The messages that a search found, which `seqs` has best first."""
    return {message.seq: message for message in await load(db, await rows_by_seq(db, user_id, seqs), budget)}


def first_page(rows: Sequence[Record], with_attachments: bool = True) -> Sequence[Record]:
    """As many of the first rows as one reply may hold, and at least one."""
    return leading(rows, row_bytes if with_attachments else lambda row: row["content_bytes"], READ_BYTES)


async def seqs_in_pages(db: Fetcher, user_id: AuthorisedId, last_seq: int) -> AsyncIterator[list[int]]:
    """All of a user's messages by arrival, in pages that are quick to work on."""
    sql = f"""SELECT seq, {SIZE} AS size FROM quoth.messages
        WHERE user_id = $1 AND seq > $2 AND seq <= $3 ORDER BY seq LIMIT {_PAGE_MESSAGES}"""
    after = 0
    while rows := await db.fetch(sql, user_id, after, last_seq):
        after = rows[-1]["seq"]
        for page in groups(rows, lambda row: row["size"], _PAGE_BYTES):
            yield [row["seq"] for row in page]


async def _fetch(
    db: Fetcher, columns: str, user_id: AuthorisedId, seqs: list[int], *further_arguments: object
) -> dict[tuple[int, str], dict[str, Any]]:
    """By seq and id together, since after a user's erasure a seq may be another message's."""
    sql = f"SELECT seq, message_id, {columns} FROM quoth.messages WHERE user_id = $1 AND seq = {among('$2')}"
    return {
        (row["seq"], row["message_id"]): dict(row.items())
        for row in await db.fetch(sql, user_id, seqs, *further_arguments)
    }


_PARTS = f"""SELECT json_agg(CASE
        WHEN part ->> 'type' NOT IN ('tool_use', 'tool_result', 'tool-call', 'tool-result')
            THEN json_build_object('type', part -> 'type')
        WHEN size <= {READ_BYTES} THEN part
        ELSE (
            SELECT json_object_agg(name, CASE WHEN name IN ('input', 'content', 'output')
                THEN json_build_object('shortened', left(inner_value::text, 1000)) ELSE inner_value END)
            FROM json_each(part) fields (name, inner_value)
        )
    END) FROM json_array_elements(value) part WHERE json_typeof(part) = 'object'"""
_SHORTENED_CALLS = """SELECT json_agg(json_build_object('id', call -> 'id', 'function', json_build_object(
        'name', call #> '{function,name}',
        'arguments', json_build_object('shortened', left(call #>> '{function,arguments}', 1000))::text
    ))) FROM json_array_elements(value) call"""
_OUTLINE = f"""(SELECT json_object_agg(key, CASE
        WHEN key = 'content' AND json_typeof(value) = 'array' THEN ({_PARTS})
        WHEN size <= {READ_BYTES} THEN value
        WHEN key = 'tool_calls' AND json_typeof(value) = 'array' THEN ({_SHORTENED_CALLS})
        ELSE to_json(left(value::text, 1000))
    END) FROM (
        SELECT key, value, octet_length(value::text) AS size FROM json_each(extra) WHERE key = ANY($3::text[]) OFFSET 0
    ) wanted) AS extra"""
