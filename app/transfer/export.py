"""A user's whole record as JSON Lines. It holds nothing derived, and nothing of when or where it was written."""

from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from asyncpg import Record

from app.access.authorised import AuthorisedId
from app.db.pool import Database
from app.log.loading import load_whole, row_bytes, rows_by_seq, seqs_in_pages
from app.log.message import Message
from app.log.transactions import UserTransactions
from app.log.users import user_state
from app.notes.storage import store as notes
from app.offload import in_thread
from app.text.clean import one_line_json
from app.text.json_text import dump_json
from app.text.times import format_time
from app.working_memory import keeper

# Raise it when an earlier release could not read the file. Every later release must read this one.
FORMAT_VERSION = 1


async def export(db: Database, transactions: UserTransactions, user_id: AuthorisedId) -> AsyncIterator[bytes]:
    """Returns the lines of the user's export, with all that was stored when this was called.

    No database connection is held between lines, so a slow download blocks nothing.
    """
    watch = await transactions.watch()
    async with transactions.exclusive(user_id) as connection:  # The lock keeps a change to several notes whole.
        last_seq = (await user_state(connection, user_id)).last_seq
        retractions = await connection.fetch(_RETRACTIONS, user_id)
        memory_keys = await connection.fetch(_MEMORY_KEYS, user_id)
        note_keys = await connection.fetch(_NOTE_KEYS, user_id)

    async def lines() -> AsyncIterator[bytes]:
        yield _line("quoth_export", {"format_version": FORMAT_VERSION})
        async for seqs in seqs_in_pages(db, user_id, last_seq):
            rows = await rows_by_seq(db, user_id, seqs)
            yield await in_thread(sum(map(row_bytes, rows)), partial(_messages, await load_whole(db, rows)))
        async for line in _revisions(db, user_id, retractions, memory_keys, note_keys):
            yield line
        await transactions.check(db, user_id, watch)
        yield _line("end", {})

    return lines()


async def _revisions(
    db: Database, user_id: AuthorisedId, retractions: list[Record], memory_keys: list[Record], note_keys: list[Record]
) -> AsyncIterator[bytes]:
    for row in retractions:
        yield _line("retraction", dict(row.items()) | {"updated_at": format_time(row["updated_at"])})
    for row in memory_keys:
        if memory := await keeper.read_version(db, (user_id, row["subject"]), row["version"]):
            yield _line("working_memory", memory.model_dump(mode="json", exclude={"user_id", "format"}))
    for row in note_keys:
        if note := await notes.read_revision(db, user_id, row["note_id"], row["version"]):
            yield _line("note", note.model_dump(mode="json") | {"settled": note.settled})


def _messages(messages: list[Message]) -> bytes:
    return b"".join(map(_message, messages))


def _message(message: Message) -> bytes:
    fields = {name: value for name, value in vars(message).items() if value is not None and name not in _INTERNAL}
    return _line("message", fields | {"ts": message.local_time.isoformat()})


def _line(record: str, fields: dict[str, Any]) -> bytes:
    return one_line_json(dump_json({"record": record, **fields})).encode() + b"\n"


_INTERNAL = frozenset(["user_id", "seq", "utc_offset", "unread_bytes", "retracted"])
_RETRACTIONS = """
SELECT (SELECT message_id FROM quoth.messages WHERE user_id = $1 AND seq = r.seq), version, operation, updated_at
FROM quoth.retractions r WHERE user_id = $1 ORDER BY seq, version
"""
_MEMORY_KEYS = "SELECT subject, version FROM quoth.working_memory WHERE user_id = $1 ORDER BY subject, version"
# Revisions are listed in the order in which they happened, so that an import meets the same conflicts.
_NOTE_KEYS = """
SELECT note_id, version FROM quoth.note_revisions WHERE user_id = $1
ORDER BY updated_at, number, version
"""
