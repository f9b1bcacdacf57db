"""From files to drafts that are ready to store. It runs in a thread, and accounts for everything in the report."""

import hashlib
import json
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from pydantic import ValidationError

from app.errors import InvalidArgument, QuothError, invalid_fields
from app.log.drafts import Draft, Drafter
from app.log.schemas import NewMessage
from app.settings import Settings
from app.text.clean import clean_text
from app.transfer.csv_reader import read_csv
from app.transfer.file_times import FileTimes
from app.transfer.files import DAMAGE, TextFile, damaged
from app.transfer.json_reader import JsonReader
from app.transfer.records import Bad, Record, Remark, Revised, Said, Skipped, UnknownFormat
from app.transfer.schemas import ImportOptions, ImportReport, Preview, Problem

_MOST_PROBLEMS, _MOST_WARNINGS = 1000, 100
_PREVIEWS, _PREVIEW_CHARS = 5, 120
# A title, or a broken first line, may stand before JSON Lines. The header of a CSV file may not.
_JSON_START = re.compile(r'\{|\[\s*([{\[\]]|$)|(?:[^\n,;\t|"]*\n){1,3}\{"')
_GUESSED = ("gb18030", "cp1252")


class Ledger:
    def __init__(self, dry_run: bool) -> None:
        self.report = ImportReport(dry_run=dry_run)

    def fail(self, file: str, position: str, message: str) -> None:
        self.report.failed += 1
        if len(self.report.problems) < _MOST_PROBLEMS:
            self.report.problems.append(
                Problem(file=clean_text(file), position=clean_text(position), message=clean_text(message))
            )

    def skip(self, skipped: Skipped) -> None:
        if skipped.total:
            self.report.skipped[skipped.reason] = self.report.skipped.get(skipped.reason, 0) + skipped.total

    def warn(self, warning: str) -> None:
        warnings = self.report.warnings
        if len(warnings) <= _MOST_WARNINGS:
            warnings.append(clean_text(warning) if len(warnings) < _MOST_WARNINGS else "and more warnings")


class Pending(NamedTuple):
    position: str
    item: Draft | dict[str, Any]  # A message, or a revision.


class Identities:
    """Ids for messages that have none. They follow from the file, so a repeat or a newer copy adds nothing twice."""

    def __init__(self) -> None:
        # On disk, since a large file has millions of messages.
        self._seen = sqlite3.connect("", check_same_thread=False)
        self._seen.execute("CREATE TABLE seen (digest BLOB PRIMARY KEY, times INTEGER) WITHOUT ROWID")
        self._previous = b""

    def close(self) -> None:
        self._seen.close()

    def of(self, fields: dict[str, Any]) -> str:
        ts: datetime | None = fields.get("ts")
        said = [ts and ts.timestamp(), *map(fields.get, ("conversation_id", "role", "name", "content", "tool_calls"))]
        # With no time and no conversation, only what came before tells this "yes" from another file's.
        context = b"" if ts or fields.get("conversation_id") else self._previous
        self._previous = digest = hashlib.blake2b(context + json.dumps(said).encode(), digest_size=12).digest()
        self._seen.execute(
            "INSERT INTO seen VALUES (?, 1) ON CONFLICT (digest) DO UPDATE SET times = times + 1", [digest]
        )
        [times] = self._seen.execute("SELECT times FROM seen WHERE digest = ?", [digest]).fetchone()
        return f"{digest.hex()}-{times}"


class FileReader:
    def __init__(
        self, file: TextFile, drafter: Drafter, options: ImportOptions, settings: Settings, ledger: Ledger
    ) -> None:
        self._file, self._options, self._ledger = file, options, ledger
        self._max_chars = 2 * settings.max_body_bytes
        self._drafter = drafter
        self._times = FileTimes(
            options.date_order, ZoneInfo(options.timezone) if options.timezone else None, self._all_times
        )
        self._encoding = options.encoding or ""
        self._source_user = options.source_user
        self._latest: datetime | None = None
        self._undated = 0

    def read(self) -> Iterator[Pending]:
        name = self._file.name
        try:
            self._encoding = self._encoding or self._file.encoding()
            if self._encoding in _GUESSED and not self._options.encoding:
                self._ledger.warn(f"{name}: is not UTF-8, and was read as {self._encoding}. --encoding names another.")
            with closing(Identities()) as identities:
                for record in self._records():
                    yield from self._take(record, identities)
        except UnknownFormat as error:
            if not self._file.in_archive:
                raise InvalidArgument(f"{name}: {error}.") from None
            self._ledger.fail(name, "line 1", str(error))
        except UnicodeError:
            raise InvalidArgument(f"{name}: is not {self._encoding}. Name its encoding with --encoding.") from None
        except DAMAGE as error:
            raise damaged(name, error) from None
        if self._undated:
            self._ledger.warn(
                f"{name}: {self._undated} messages have no time, and got that of the one before or of the import."
            )

    def _records(self) -> Iterator[Record]:
        with self._file.text(self._encoding) as text:
            while (block := text.read(4096)) and not (block := block.lstrip("\ufeff \t\n")):
                pass
        if not block:
            raise UnknownFormat("is empty")
        with self._file.text(self._encoding) as text:
            is_json = _JSON_START.match(block)
            yield from JsonReader().read(text, self._max_chars) if is_json else read_csv(text, self._max_chars)

    def _all_times(self) -> Iterator[Any]:
        read = self._file.bytes_read
        yield from (each.fields.get("ts") for each in self._records() if isinstance(each, Said))
        self._file.bytes_read = read

    def _take(self, record: Record, identities: Identities) -> list[Pending]:
        match record:
            case Said():
                return self._message(record, identities)
            case Revised():
                self._note_format("quoth")
                return [Pending(record.position, record.fields)]
            case Bad():
                self._ledger.fail(self._file.name, *record)
            case Skipped():
                self._ledger.skip(record)
            case Remark():
                self._ledger.warn(f"{self._file.name}: {record.text}")
        return []

    def _message(self, said: Said, identities: Identities) -> list[Pending]:
        if not self._is_ours(said):
            return []
        fields, name = said.fields, self._file.name
        try:
            ts = fields.get("ts")
            fields["ts"] = None if ts in (None, "") else self._times.read(ts, f"{name}, {said.position}")
        except ValueError as error:
            self._ledger.fail(name, said.position, f"ts: {error}")
            return []
        if self._options.conversation_id and not fields.get("conversation_id"):
            fields["conversation_id"] = self._options.conversation_id
        if fields.get("message_id") in (None, ""):
            fields["message_id"] = identities.of(fields)
        try:
            item = NewMessage.model_validate(fields | {"ts": fields["ts"] or self._latest})
            drafts = self._drafter.drafts_of(item, said.position, item.message_id or "")
        except (ValidationError, QuothError) as error:
            problem = invalid_fields(error.errors()) if isinstance(error, ValidationError) else error
            self._ledger.fail(name, said.position, problem.message.removeprefix(f"{said.position}."))
            return []
        self._account(said, drafts[-1])
        return [Pending(said.position, draft) for draft in drafts]

    def _is_ours(self, said: Said) -> bool:
        """One person's messages must never slip into another's memory."""
        self._source_user = self._source_user or said.user_id
        if said.user_id in (None, self._source_user):
            return True
        if not self._options.source_user:
            raise InvalidArgument(
                f"{self._file.name}, {said.position}: the file holds several users' messages. "
                "Say whose to take with --source-user (source_user over HTTP)."
            )
        self._ledger.skip(Skipped("other users' messages"))
        return False

    def _account(self, said: Said, draft: Draft) -> None:
        self._latest, report = draft.ts, self._ledger.report
        self._undated += said.fields["ts"] is None
        self._note_format(said.format)
        while self._drafter.warnings:
            self._ledger.warn(f"{self._file.name}, {self._drafter.warnings.pop(0)}")
        if len(report.preview) < _PREVIEWS:
            report.preview.append(Preview(ts=draft.ts, role=draft.role, content=draft.content[:_PREVIEW_CHARS]))

    def _note_format(self, name: str) -> None:
        if name not in self._ledger.report.formats:
            self._ledger.report.formats.append(name)
