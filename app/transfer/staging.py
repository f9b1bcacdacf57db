"""Holds all that was read of an upload, on disk, until it is known that none of it would be misread."""

import pickle
import sqlite3
from collections.abc import Iterator
from typing import Any

from app.text.clean import clean_text
from app.text.json_text import dump_json
from app.transfer.records import MessageRecord, RevisionRecord

_TITLE_CHARS = 200


class Staging:
    def __init__(self) -> None:
        # With no name it is a temporary file, which goes when it is closed.
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.row_factory = sqlite3.Row
        self._db.executescript(
            """PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
            CREATE TABLE records (number INTEGER PRIMARY KEY, record BLOB);
            CREATE TABLE titles (conversation TEXT PRIMARY KEY, title TEXT) WITHOUT ROWID"""
        )
        self.count = 0

    def add(self, record: MessageRecord | RevisionRecord) -> None:
        self._db.execute("INSERT INTO records VALUES (?, ?)", (self.count, pickle.dumps(record)))
        self.count += 1

    def records(self, numbers: range, backwards: bool) -> Iterator[MessageRecord | RevisionRecord]:
        direction = "DESC" if backwards else "ASC"
        sql = f"SELECT record FROM records WHERE number >= ? AND number < ? ORDER BY number {direction}"
        return (pickle.loads(row["record"]) for row in self._db.execute(sql, (numbers.start, numbers.stop)))

    def set_title(self, conversation_id: Any, title: Any) -> None:
        if isinstance(title, str) and title.strip():
            row = (_key(conversation_id), clean_text(title[:_TITLE_CHARS]))
            self._db.execute("INSERT OR REPLACE INTO titles VALUES (?, ?)", row)

    def title(self, conversation_id: Any) -> str | None:
        row = self._db.execute("SELECT title FROM titles WHERE conversation = ?", [_key(conversation_id)]).fetchone()
        return row["title"] if row else None

    def close(self) -> None:
        self._db.close()


def _key(conversation_id: Any) -> str:
    return clean_text(dump_json(str(conversation_id)))
