"""Ids for messages that have none. They follow from the file, so a repeat or a newer copy adds nothing twice.

What goes into an id is fixed: with anything else, a file that was imported once would be stored again.
"""

import hashlib
import json
import sqlite3
from datetime import datetime
from typing import Any


class IdGenerator:
    def __init__(self) -> None:
        # The counts are kept in a temporary file, since a large import has millions of messages.
        self._seen = sqlite3.connect("", check_same_thread=False)
        self._seen.execute("CREATE TABLE seen (digest BLOB PRIMARY KEY, times INTEGER) WITHOUT ROWID")
        self._previous = b""

    def close(self) -> None:
        self._seen.close()

    def next_id(self, fields: dict[str, Any]) -> str:
        """Returns the id of the file's next message: a hash of its fields, and how often that hash has occurred."""
        ts: datetime | None = fields.get("ts")
        identifying = [
            ts and ts.timestamp(),
            *map(fields.get, ("conversation_id", "role", "name", "content", "tool_calls")),
        ]
        # With no time and no conversation, only what came before tells this "yes" from another file's.
        context = b"" if ts or fields.get("conversation_id") else self._previous
        self._previous = digest = hashlib.blake2b(context + json.dumps(identifying).encode(), digest_size=12).digest()
        self._seen.execute(
            "INSERT INTO seen VALUES (?, 1) ON CONFLICT (digest) DO UPDATE SET times = times + 1", [digest]
        )
        [times] = self._seen.execute("SELECT times FROM seen WHERE digest = ?", [digest]).fetchone()
        return f"{digest.hex()}-{times}"
