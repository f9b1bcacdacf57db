"""The second half of an import: what was read of a file becomes drafts, oldest first. It runs in a thread."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from pydantic import ValidationError

from app.errors import QuothError, invalid_fields
from app.log.drafts import Draft, Drafter
from app.log.message import THIRD_PARTY
from app.log.schemas import NewMessage
from app.transfer.order import with_questions_first
from app.transfer.reading import ReadFile, UploadReader
from app.transfer.records import NO_TEXT, MessageRecord, RevisionRecord, SkippedItems
from app.transfer.reporter import Reporter
from app.transfer.schemas import Preview

_PREVIEWS, _PREVIEW_CHARS = 5, 120


class PendingItem(NamedTuple):
    """A message or a revision that is ready to be stored."""

    position: str
    item: Draft | dict[str, Any]  # A message, or a revision.
    is_dated: bool = True  # Whether the file gave it a time.


@dataclass
class FileDrafter:
    """Turns the staged records of one file into drafts, and reports those that are invalid."""

    upload: UploadReader
    file: ReadFile
    drafter: Drafter
    reporter: Reporter
    records_done: int = 0
    _previous_time: datetime | None = None
    _undated: int = 0

    def pending(self) -> Iterator[PendingItem]:
        records = self.upload.staging.records(self.file.record_numbers, backwards=self.file.is_newest_first)
        for record in with_questions_first(records) if self.file.is_newest_first else records:
            self.records_done += 1
            if isinstance(record, RevisionRecord):
                self.reporter.add_format(self.file.format.name)
                yield PendingItem(record.position, record.fields)
            else:
                yield from self._message(record)
        if self._undated:
            self.reporter.warn(
                f"{self.file.name}: {self._undated} messages have no time, "
                "and got that of the one before or of the import."
            )

    def _message(self, record: MessageRecord) -> list[PendingItem]:
        """Returns the drafts of one message, or none if it is invalid or empty."""
        given_time = record.fields["ts"]
        try:
            item = NewMessage.model_validate(
                record.fields | {"ts": given_time or self._previous_time, "meta": self._meta(record)}
            )
            drafts = self.drafter.drafts_of(item, record.position, item.message_id or "")
        except (ValidationError, QuothError) as error:
            problem = invalid_fields(error.errors()) if isinstance(error, ValidationError) else error
            self.reporter.fail(self.file.name, record.position, problem.message.removeprefix(f"{record.position}."))
            return []
        if not (self.file.format.name == "quoth" or drafts[-1].content.strip() or drafts[-1].extra):
            self.reporter.add_format(self.file.format.name)
            self.reporter.skip(SkippedItems(NO_TEXT))
            return []
        self._previous_time = item.ts
        self._undated += given_time is None
        self._add_to_report(drafts[-1])
        return [PendingItem(record.position, draft, given_time is not None) for draft in drafts]

    def _meta(self, record: MessageRecord) -> Any:
        """Returns the message's `meta`, with its conversation's title and whether a third party spoke."""
        added: dict[str, Any] = {}
        if title := self.upload.staging.title(record.made_up_conversation or record.fields.get("conversation_id")):
            added["title"] = title
        if self.upload.speakers.is_third_party(record, self.file.format.is_between_people):
            added[THIRD_PARTY] = True
        given = record.fields.get("meta")
        return added | (given or {}) if added and isinstance(given, dict | None) else given

    def _add_to_report(self, draft: Draft) -> None:
        report = self.reporter.report
        self.reporter.add_format(self.file.format.name)
        while self.drafter.warnings:
            self.reporter.warn(f"{self.file.name}, {self.drafter.warnings.pop(0)}")
        if len(report.preview) < _PREVIEWS:
            report.preview.append(
                Preview(
                    ts=draft.ts,
                    local_time=draft.ts.isoformat(timespec="seconds") if draft.ts else None,
                    role=draft.role,
                    name=draft.name,
                    third_party=(draft.meta or {}).get(THIRD_PARTY) is True,
                    conversation_id=draft.conversation_id,
                    content=draft.content[:_PREVIEW_CHARS],
                )
            )
