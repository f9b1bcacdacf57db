"""A user's whole record as JSON Lines. It holds nothing derived, and nothing of when or where it was written."""

from collections.abc import AsyncIterator
from typing import Any

from asyncpg import Record

from app.db.pool import Database, dump_json
from app.errors import Conflict
from app.log.message import Message, read_in_order
from app.log.users import UserState, lock_known_user, user_state
from app.notes import store as notes
from app.text.clean import one_line_json
from app.working_memory import keeper

# Raise it when an earlier release could not read the file. Every later release must read this one.
FORMAT_VERSION = 1


async def export(db: Database, user_id: str) -> AsyncIterator[bytes]:
    """It ends at the moment that it began, and holds no connection while the reader takes its time."""
    async with db.transaction() as connection:
        await lock_known_user(connection, user_id)  # So that a change to several notes is in it whole.
        revisions = [await connection.fetch(keys, user_id) for keys in (_MEMORY_KEYS, _NOTE_KEYS)]
    return _lines(db, user_id, await user_state(db, user_id), *revisions)


async def _lines(
    db: Database, user_id: str, user: UserState, memory_keys: list[Record], note_keys: list[Record]
) -> AsyncIterator[bytes]:
    yield _line("quoth_export", {"format_version": FORMAT_VERSION})
    async for page in read_in_order(db, user_id, user.last_seq):
        yield b"".join(map(_message, page))
    for subject, version in memory_keys:
        if memory := await keeper.read_version(db, (user_id, subject), version):
            yield _line("working_memory", memory.model_dump(mode="json", exclude={"user_id", "format"}))
    for note_id, version in note_keys:
        for note in await notes.read_revisions(db, user_id, note_id, "version = $3", version):
            yield _line("note", note.model_dump(mode="json") | {"settled": note.settled})
    if (await user_state(db, user_id)).epoch != user.epoch and user.epoch:
        raise Conflict("The user was erased during the export.")
    yield _line("end", {})


def _message(message: Message) -> bytes:
    fields = {name: value for name, value in vars(message).items() if value is not None and name not in _INTERNAL}
    return _line("message", fields | {"ts": message.local_time.isoformat()})


def _line(record: str, fields: dict[str, Any]) -> bytes:
    return f"{one_line_json(dump_json({'record': record, **fields}))}\n".encode()


_INTERNAL = frozenset(["user_id", "seq", "utc_offset"])
_MEMORY_KEYS = "SELECT subject, version FROM quoth.working_memory WHERE user_id = $1 ORDER BY 1, 2"
# In the order in which they happened, so that an import meets the same conflicts.
_NOTE_KEYS = """
SELECT note_id, version FROM quoth.note_revisions WHERE user_id = $1
ORDER BY updated_at, number, version
"""
