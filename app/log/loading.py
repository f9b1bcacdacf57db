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
from app.db.pool import Fetcher, Params, among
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
    # Each comma and opening bracket stands for about one value.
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
        texts |= await _fetch_columns(db, "content", Params(), group[0]["user_id"], [row["seq"] for row in group])
    records = [dict(row.items()) | texts.get((row["seq"], row["message_id"]), {}) for row in rows]
    return _MESSAGES.validate_python([record for record in records if record["content"] is not None])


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
        attachments = await _fetch_columns(
            db, "meta, extra", Params(), group[0].user_id, [message.seq for message in group]
        )
        for message in group:
            if fields := attachments.get((message.seq, message.message_id)):
                message.meta, message.extra, message.unread_bytes = fields["meta"], fields["extra"], 0
    return budget.warnings("messages come without their meta and extra")


async def attach_outlines(db: Fetcher, messages: Sequence[Message], keys: Sequence[str]) -> None:
    """Fill in a shortened `extra` for each message whose attachments were too large to come with its row.

    Only `keys` are kept. A content part keeps only its type, unless it is a tool's call or result. A tool call that is
    too large to read at all keeps only the opening of its arguments.
    """
    if not (large := [message for message in messages if message.unread_bytes]):
        return
    params = Params()
    column = _extra_outline(params(keys))
    outlines = await _fetch_columns(db, column, params, large[0].user_id, [message.seq for message in large])
    for message in large:
        message.extra = outlines.get((message.seq, message.message_id), {}).get("extra")


async def rows_by_seq(db: Fetcher, user_id: AuthorisedId, seqs: Sequence[int]) -> list[Record]:
    """The rows of these messages in the order given, without those that were erased meanwhile."""
    sql = f"SELECT {COLUMNS} FROM quoth.messages WHERE user_id = $1 AND seq = {among('$2')}"
    rows = {row["seq"]: row for row in await db.fetch(sql, user_id, seqs)} if seqs else {}
    return [rows[seq] for seq in dict.fromkeys(seqs) if seq in rows]


async def by_seq(
    db: Fetcher, user_id: AuthorisedId, seqs: Sequence[int], budget: ReadBudget | None = None
) -> dict[int, Message]:
    """The messages of these seqs, keyed by seq. Give the best first, since the budget is spent in that order."""
    return {message.seq: message for message in await load(db, await rows_by_seq(db, user_id, seqs), budget)}


def first_page(rows: Sequence[Record], with_attachments: bool = True) -> Sequence[Record]:
    """As many of the first rows as one reply may hold, and at least one."""
    return leading(rows, row_bytes if with_attachments else lambda row: row["content_bytes"], READ_BYTES)


async def seqs_in_pages(db: Fetcher, user_id: AuthorisedId, last_seq: int) -> AsyncIterator[list[int]]:
    """The seqs of a user's messages up to `last_seq`, in pages that are quick to work on."""
    sql = f"""SELECT seq, {SIZE} AS size FROM quoth.messages
        WHERE user_id = $1 AND seq > $2 AND seq <= $3 ORDER BY seq LIMIT {_PAGE_MESSAGES}"""
    after = 0
    while rows := await db.fetch(sql, user_id, after, last_seq):
        after = rows[-1]["seq"]
        for page in groups(rows, lambda row: row["size"], _PAGE_BYTES):
            yield [row["seq"] for row in page]


async def _fetch_columns(
    db: Fetcher, columns: str, params: Params, user_id: AuthorisedId, seqs: list[int]
) -> dict[tuple[int, str], dict[str, Any]]:
    """Some columns of these messages. `params` holds any arguments that the SQL in `columns` has.

    The result is keyed by seq and id together, since after a user's erasure a seq may be another message's.
    """
    sql = f"""SELECT seq, message_id, {columns} FROM quoth.messages
        WHERE user_id = {params(user_id)} AND seq = {among(params(seqs))}"""
    return {(row["seq"], row["message_id"]): dict(row.items()) for row in await db.fetch(sql, *params)}


# These two are parts of `_extra_outline`, whose columns `value` and `size` they read.
_SHORTENED_PARTS = f"""SELECT json_agg(CASE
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


def _extra_outline(keys: str) -> str:
    """SQL for the column that `attach_outlines` reads. `keys` is the placeholder of the keys to keep."""
    return f"""(SELECT json_object_agg(key, CASE
            WHEN key = 'content' AND json_typeof(value) = 'array' THEN ({_SHORTENED_PARTS})
            WHEN size <= {READ_BYTES} THEN value
            WHEN key = 'tool_calls' AND json_typeof(value) = 'array' THEN ({_SHORTENED_CALLS})
            ELSE to_json(left(value::text, 1000))
        END) FROM (
            SELECT key, value, octet_length(value::text) AS size FROM json_each(extra)
            WHERE key = ANY({keys}::text[]) OFFSET 0
        ) wanted) AS extra"""
