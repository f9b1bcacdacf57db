"""The first half of an import: every file is read to its end, and nothing is stored. It runs in a thread."""

import io
import posixpath
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from app.errors import InvalidArgument
from app.settings import Settings
from app.text.clean import clean_text
from app.text.json_text import dump_json
from app.transfer.file_times import FileTimes
from app.transfer.files import DAMAGE, TextFile, damaged
from app.transfer.identities import Identities
from app.transfer.ledger import Ledger
from app.transfer.order import Direction
from app.transfer.readers import GENERIC, format_of
from app.transfer.records import (
    OTHER_FILES,
    Bad,
    Foreign,
    Noted,
    Record,
    Remark,
    Revised,
    Said,
    Skipped,
    Titled,
    UnknownFormat,
    WouldMisread,
)
from app.transfer.schemas import ImportOptions
from app.transfer.source import ImportFormat, ImportSource
from app.transfer.speakers import Speakers
from app.transfer.staging import Staging

_GUESSED = ("gb18030", "cp1252")
_EARLIEST = datetime(2000, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class ReadFile:
    name: str
    format: ImportFormat
    numbers: range  # Of its records in the staging.
    is_newest_first: bool


class UploadReader:
    def __init__(self, files: list[TextFile], options: ImportOptions, settings: Settings, ledger: Ledger) -> None:
        self.staging, self.speakers = Staging(), Speakers(options.me)
        self.read_files: list[ReadFile] = []
        self.bytes_read = 0
        self._files, self._by_name = files, {file.name: file for file in files}
        self._options, self._ledger = options, ledger
        self._max_chars = 2 * settings.max_body_bytes
        self._source_user = options.source_user
        self._tomorrow = datetime.now(UTC) + timedelta(days=1)
        self._noted: Counter[str] = Counter()

    def read(self) -> Iterator[None]:
        """It yields after each step of work, so that its caller can report progress, or stop."""
        formats: list[ImportFormat | Exception] = []
        for file in self._files:
            formats.append(self._format_of(file))
            yield
        has_strays = any(isinstance(each, ImportFormat) and each.comes_with_other_files for each in formats)
        for file, format in zip(self._files, formats, strict=True):
            before = self.bytes_read
            if (
                has_strays
                and file.in_archive
                and not (isinstance(format, ImportFormat) and format.comes_with_other_files)
            ):
                self._ledger.skip(Skipped(OTHER_FILES))
            else:
                for _ in self._read_file(file, format):
                    self.bytes_read = max(self.bytes_read, before + file.bytes_read)
                    yield
            self.bytes_read = before + file.size
        for text, count in self._noted.items():
            self._ledger.warn(f"{count} messages {text}")
        if warning := self.speakers.check():
            self._ledger.warn(warning)

    def _format_of(self, file: TextFile) -> ImportFormat | Exception:
        """What is wrong with a file matters only if it turns out to be wanted."""
        try:
            return format_of(self._source(file))
        except (UnknownFormat, UnicodeError, OSError, *DAMAGE) as error:
            return error

    def _source(self, file: TextFile) -> ImportSource:
        def beside(path: str) -> ImportSource | None:
            other = self._by_name.get(posixpath.normpath(posixpath.join(posixpath.dirname(file.name), path)))
            return self._source(other) if other else None

        return ImportSource(file, self._options.encoding or file.encoding(), self._options, self._max_chars, beside)

    def _read_file(self, file: TextFile, format: ImportFormat | Exception) -> Iterator[None]:
        with self._explaining(file), closing(Identities()) as identities:
            if isinstance(format, Exception):
                raise format
            source, first, direction = self._source(file), self.staging.count, Direction()
            if source.encoding in _GUESSED and not self._options.encoding:
                self._ledger.warn(
                    f"{file.name}: is not UTF-8, and was read as {source.encoding}. --encoding names another."
                )
            times = FileTimes.of(self._options, lambda: _all_times(source, format), bool(format.times_in_order))
            for own_format, record in _records(source, format):
                if isinstance(record, Said | Revised) and self._is_ours(file.name, record):
                    self._stage(file.name, own_format, record, times, identities, direction)
                else:
                    self._account(file.name, record)
                yield
            is_newest_first = format.may_be_newest_first and direction.is_newest_first(format not in GENERIC)
            if is_newest_first:
                self._ledger.warn(f"{file.name}: has its newest message first, and was read from its end.")
            self.read_files.append(ReadFile(file.name, format, range(first, self.staging.count), is_newest_first))

    @contextmanager
    def _explaining(self, file: TextFile) -> Iterator[None]:
        try:
            yield
        except UnknownFormat as error:
            if not file.in_archive:
                raise InvalidArgument(f"{file.name}: {error}.") from None
            self._ledger.fail(file.name, "line 1", str(error))
        except WouldMisread as error:
            raise InvalidArgument(f"{file.name}, {error} Nothing was stored.") from None
        except UnicodeError:
            problem = "is neither JSON nor CSV nor other text in an encoding that Quoth can tell, or is damaged"
            raise InvalidArgument(
                f"{file.name}: {problem}. If it is text, name its encoding with --encoding."
            ) from None
        except DAMAGE as error:
            raise damaged(file.name, error) from None
        except OSError as error:  # A damaged archive can also say that a file lies before its start.
            raise InvalidArgument(f"{file.name}: cannot be read ({error.strerror}). It may be damaged.") from None

    def _stage(
        self,
        name: str,
        format: ImportFormat,
        record: Said | Revised,
        times: FileTimes,
        ids: Identities,
        direction: Direction,
    ) -> None:
        if isinstance(record, Said):
            fields = record.fields
            try:
                given = fields.get("ts")
                fields["ts"] = None if given in (None, "") else times.read(given, f"{name}, {record.position}")
            except ValueError as error:
                return self._ledger.fail(name, record.position, f"ts: {error}")
            if self._options.conversation_id and not fields.get("conversation_id"):
                fields["conversation_id"] = self._options.conversation_id
            if fields.get("message_id") in (None, ""):
                fields["message_id"] = ids.of(fields)
            if record.made_up_conversation and not fields.get("conversation_id"):
                fields["conversation_id"] = record.made_up_conversation
            if fields["ts"] and format.name != "quoth" and not _EARLIEST < fields["ts"] < self._tomorrow:
                self._noted["are dated before 2000 or in the future. Check that their times were read rightly."] += 1
            direction.take(fields)
            self.speakers.take(record, format.is_between_people)
        return self.staging.add(record)

    def _account(self, name: str, record: Record) -> None:
        match record:
            case Bad():
                self._ledger.fail(name, *record)
            case Skipped():
                self._ledger.skip(record)
            case Remark():
                self._ledger.warn(f"{name}: {record.text}")
            case Noted():
                self._noted[record.text] += 1
            case Titled():
                self.staging.set_title(*record)
            case Said() | Revised():
                self._ledger.skip(Skipped("other users' messages"))

    def _is_ours(self, name: str, record: Said | Revised) -> bool:
        """One person's messages must never slip into another's memory."""
        self._source_user = self._source_user or record.user_id
        if record.user_id not in (None, self._source_user) and not self._options.source_user:
            raise InvalidArgument(
                f"{name}, {record.position}: the file holds several users' messages. "
                "Say whose to take with --source-user (source_user over HTTP)."
            )
        return record.user_id in (None, self._source_user)


def _records(source: ImportSource, format: ImportFormat) -> Iterator[tuple[ImportFormat, Record]]:
    """Exports of two vendors can have been joined into one file."""
    for record in format.read(source):
        if not isinstance(record, Foreign):
            yield format, record
            continue
        alone = _as_source(record.value, source)
        if (other := format_of(alone)) in (format, *GENERIC):
            yield format, Bad(record.position, f"is not in the format of the rest of the file ({format.name})")
        else:
            yield from ((other, each) for each in other.read(alone))


def _as_source(item: Any, within: ImportSource) -> ImportSource:
    data = clean_text(dump_json([item])).encode()
    return replace(within, file=TextFile(within.file.name, len(data), lambda: io.BytesIO(data)), encoding="utf-8")


def _all_times(source: ImportSource, format: ImportFormat) -> Iterator[Any]:
    again = replace(source, file=replace(source.file))  # With a count of its own, so that progress does not jump.
    if format.times_in_order:
        return format.times_in_order(again)
    return (record.fields.get("ts") for record in format.read(again) if isinstance(record, Said))
