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
from app.transfer.files import ARCHIVE_ERRORS, TextFile, damaged_archive_error
from app.transfer.identities import IdGenerator
from app.transfer.order import TimeDirection
from app.transfer.readers import GENERIC, format_of
from app.transfer.records import (
    OTHER_FILES,
    BadRecord,
    FileWarning,
    ForeignItem,
    MessageRecord,
    MessageWarning,
    Record,
    RevisionRecord,
    SkippedItems,
    TitleRecord,
    UnknownFormat,
    WouldMisread,
)
from app.transfer.reporter import Reporter
from app.transfer.schemas import ImportOptions
from app.transfer.source import ImportFormat, ImportSource
from app.transfer.speakers import Speakers
from app.transfer.staging import Staging

_GUESSED_ENCODINGS = ("gb18030", "cp1252")
_EARLIEST = datetime(2000, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class ReadFile:
    """A file whose records have all been staged."""

    name: str
    format: ImportFormat
    record_numbers: range  # Where its records are in the staging.
    is_newest_first: bool


class UploadReader:
    """Reads the files of one upload into `staging`, and reports all that will not be stored."""

    def __init__(self, files: list[TextFile], options: ImportOptions, settings: Settings, reporter: Reporter) -> None:
        self.staging, self.speakers = Staging(), Speakers(options.me)
        self.read_files: list[ReadFile] = []
        self.bytes_read = 0
        self._files, self._by_name = files, {file.name: file for file in files}
        self._options, self._reporter = options, reporter
        self._max_chars = 2 * settings.max_body_bytes
        self._source_user = options.source_user
        self._tomorrow = datetime.now(UTC) + timedelta(days=1)
        self._message_warnings: Counter[str] = Counter()

    def read(self) -> Iterator[None]:
        """Reads every file. It yields after each step of work, so that its caller can report progress, or stop."""
        formats: list[ImportFormat | Exception] = []
        for file in self._files:
            formats.append(self._format_of(file))
            yield
        expects_other_files = any(map(_comes_with_other_files, formats))
        for file, format in zip(self._files, formats, strict=True):
            before = self.bytes_read
            if expects_other_files and file.in_archive and not _comes_with_other_files(format):
                self._reporter.skip(SkippedItems(OTHER_FILES))
            else:
                for _ in self._read_file(file, format):
                    self.bytes_read = max(self.bytes_read, before + file.bytes_read)
                    yield
            self.bytes_read = before + file.size
        for text, count in self._message_warnings.items():
            self._reporter.warn(f"{count} messages {text}")
        if warning := self.speakers.check():
            self._reporter.warn(warning)

    def _format_of(self, file: TextFile) -> ImportFormat | Exception:
        """Returns the file's format, or the error, which is raised later only if the file turns out to be wanted."""
        try:
            return format_of(self._source(file))
        except (UnknownFormat, UnicodeError, OSError, *ARCHIVE_ERRORS) as error:
            return error

    def _source(self, file: TextFile) -> ImportSource:
        def other_file(path: str) -> ImportSource | None:
            other = self._by_name.get(posixpath.normpath(posixpath.join(posixpath.dirname(file.name), path)))
            return self._source(other) if other else None

        return ImportSource(file, self._options.encoding or file.encoding(), self._options, self._max_chars, other_file)

    def _read_file(self, file: TextFile, format: ImportFormat | Exception) -> Iterator[None]:
        with self._explaining_errors(file), closing(IdGenerator()) as identities:
            if isinstance(format, Exception):
                raise format
            source, first, direction = self._source(file), self.staging.count, TimeDirection()
            if source.encoding in _GUESSED_ENCODINGS and not self._options.encoding:
                self._reporter.warn(
                    f"{file.name}: is not UTF-8, and was read as {source.encoding}. --encoding names another."
                )
            times = FileTimes.of(self._options, lambda: _all_times(source, format), bool(format.times_in_order))
            for record_format, record in _records(source, format):
                if isinstance(record, MessageRecord | RevisionRecord) and self._is_from_source_user(file.name, record):
                    self._stage(file.name, record_format, record, times, identities, direction)
                else:
                    self._handle_unstaged(file.name, record)
                yield
            is_newest_first = format.may_be_newest_first and direction.is_newest_first(format not in GENERIC)
            if is_newest_first:
                self._reporter.warn(f"{file.name}: has its newest message first, and was read from its end.")
            self.read_files.append(ReadFile(file.name, format, range(first, self.staging.count), is_newest_first))

    @contextmanager
    def _explaining_errors(self, file: TextFile) -> Iterator[None]:
        """Turns an error in reading a file into one that says what to do.

        An archive's unknown file is only reported.
        """
        try:
            yield
        except UnknownFormat as error:
            if not file.in_archive:
                raise InvalidArgument(f"{file.name}: {error}.") from None
            self._reporter.fail(file.name, "line 1", str(error))
        except WouldMisread as error:
            raise InvalidArgument(f"{file.name}, {error} Nothing was stored.") from None
        except UnicodeError:
            problem = "is neither JSON nor CSV nor other text in an encoding that Quoth can tell, or is damaged"
            raise InvalidArgument(
                f"{file.name}: {problem}. If it is text, name its encoding with --encoding."
            ) from None
        except ARCHIVE_ERRORS as error:
            raise damaged_archive_error(file.name, error) from None
        except OSError as error:  # A damaged archive can also say that a file lies before its start.
            raise InvalidArgument(f"{file.name}: cannot be read ({error.strerror}). It may be damaged.") from None

    def _stage(
        self,
        name: str,
        format: ImportFormat,
        record: MessageRecord | RevisionRecord,
        times: FileTimes,
        ids: IdGenerator,
        direction: TimeDirection,
    ) -> None:
        """Adds a record to the staging. A message first gets its parsed time, its id and its conversation."""
        if isinstance(record, MessageRecord):
            fields = record.fields
            try:
                given = fields.get("ts")
                fields["ts"] = None if given in (None, "") else times.read(given, f"{name}, {record.position}")
            except ValueError as error:
                return self._reporter.fail(name, record.position, f"ts: {error}")
            if self._options.conversation_id and not fields.get("conversation_id"):
                fields["conversation_id"] = self._options.conversation_id
            if fields.get("message_id") in (None, ""):
                fields["message_id"] = ids.next_id(fields)
            if record.made_up_conversation and not fields.get("conversation_id"):
                fields["conversation_id"] = record.made_up_conversation
            if fields["ts"] and format.name != "quoth" and not _EARLIEST < fields["ts"] < self._tomorrow:
                self._message_warnings[
                    "are dated before 2000 or in the future. Check that their times were read rightly."
                ] += 1
            direction.add(fields)
            self.speakers.add(record, format.is_between_people)
        return self.staging.add(record)

    def _handle_unstaged(self, name: str, record: Record) -> None:
        match record:
            case BadRecord():
                self._reporter.fail(name, record.position, record.message)
            case SkippedItems():
                self._reporter.skip(record)
            case FileWarning():
                self._reporter.warn(f"{name}: {record.text}")
            case MessageWarning():
                self._message_warnings[record.text] += 1
            case TitleRecord():
                self.staging.set_title(record.conversation_id, record.title)
            case MessageRecord() | RevisionRecord():
                self._reporter.skip(SkippedItems("other users' messages"))

    def _is_from_source_user(self, name: str, record: MessageRecord | RevisionRecord) -> bool:
        """Whether the record belongs to the user whose history is being imported.

        Raises if the file has several users and none was chosen, since one person's messages must never slip into
        another's memory.
        """
        self._source_user = self._source_user or record.user_id
        if record.user_id not in (None, self._source_user) and not self._options.source_user:
            raise InvalidArgument(
                f"{name}, {record.position}: the file holds several users' messages. "
                "Say whose to take with --source-user (source_user over HTTP)."
            )
        return record.user_id in (None, self._source_user)


def _comes_with_other_files(format: ImportFormat | Exception) -> bool:
    return isinstance(format, ImportFormat) and format.comes_with_other_files


def _records(source: ImportSource, format: ImportFormat) -> Iterator[tuple[ImportFormat, Record]]:
    """Yields each record with the format that read it, since two vendors' exports can be joined in one file."""
    for record in format.read(source):
        if not isinstance(record, ForeignItem):
            yield format, record
            continue
        item_source = _as_source(record.value, source)
        if (other := format_of(item_source)) in (format, *GENERIC):
            yield format, BadRecord(record.position, f"is not in the format of the rest of the file ({format.name})")
        else:
            yield from ((other, other_record) for other_record in other.read(item_source))


def _as_source(item: Any, within: ImportSource) -> ImportSource:
    """Wraps one JSON item as a file of its own, so that its format can be recognised."""
    data = clean_text(dump_json([item])).encode()
    return replace(within, file=TextFile(within.file.name, len(data), lambda: io.BytesIO(data)), encoding="utf-8")


def _all_times(source: ImportSource, format: ImportFormat) -> Iterator[Any]:
    """Reads the file again, and yields its times as it spells them."""
    again = replace(source, file=replace(source.file))  # A copy has its own `bytes_read`, so progress does not jump.
    if format.times_in_order:
        return format.times_in_order(again)
    return (record.fields.get("ts") for record in format.read(again) if isinstance(record, MessageRecord))
