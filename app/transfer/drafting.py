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
from app.transfer.ledger import Ledger
from app.transfer.order import with_questions_first
from app.transfer.reading import ReadFile, UploadReader
from app.transfer.records import NO_TEXT, Revised, Said, Skipped
from app.transfer.schemas import Preview

_PREVIEWS, _PREVIEW_CHARS = 5, 120


class Pending(NamedTuple):
    position: str
    item: Draft | dict[str, Any]  # A message, or a revision.
    is_dated: bool = True


@dataclass
class FileDrafter:
    upload: UploadReader
    file: ReadFile
    drafter: Drafter
    ledger: Ledger
    done: int = 0
    _latest: datetime | None = None
    _undated: int = 0

    def pending(self) -> Iterator[Pending]:
        records = self.upload.staging.records(self.file.numbers, backwards=self.file.is_newest_first)
        for record in with_questions_first(records) if self.file.is_newest_first else records:
            self.done += 1
            if isinstance(record, Revised):
                self.ledger.note_format(self.file.format.name)
                yield Pending(record.position, record.fields)
            else:
                yield from self._message(record)
        if self._undated:
            self.ledger.warn(
                f"{self.file.name}: {self._undated} messages have no time, "
                "and got that of the one before or of the import."
            )

    def _message(self, said: Said) -> list[Pending]:
        given_time = said.fields["ts"]
        try:
            item = NewMessage.model_validate(said.fields | {"ts": given_time or self._latest, "meta": self._meta(said)})
            drafts = self.drafter.drafts_of(item, said.position, item.message_id or "")
        except (ValidationError, QuothError) as error:
            problem = invalid_fields(error.errors()) if isinstance(error, ValidationError) else error
            self.ledger.fail(self.file.name, said.position, problem.message.removeprefix(f"{said.position}."))
            return []
        if not (self.file.format.name == "quoth" or drafts[-1].content.strip() or drafts[-1].extra):
            self.ledger.note_format(self.file.format.name)
            self.ledger.skip(Skipped(NO_TEXT))
            return []
        self._latest = item.ts
        self._undated += given_time is None
        self._account(drafts[-1])
        return [Pending(said.position, draft, given_time is not None) for draft in drafts]

    def _meta(self, said: Said) -> Any:
        added: dict[str, Any] = {}
        if title := self.upload.staging.title(said.made_up_conversation or said.fields.get("conversation_id")):
            added["title"] = title
        if self.upload.speakers.is_another(said, self.file.format.is_between_people):
            added[THIRD_PARTY] = True
        given = said.fields.get("meta")
        return added | (given or {}) if added and isinstance(given, dict | None) else given

    def _account(self, draft: Draft) -> None:
        report = self.ledger.report
        self.ledger.note_format(self.file.format.name)
        while self.drafter.warnings:
            self.ledger.warn(f"{self.file.name}, {self.drafter.warnings.pop(0)}")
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
