"""An import, batch by batch. Every id follows from the file, so one that was interrupted is simply run again."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import IO

from app.db.pool import Database
from app.errors import Conflict, InvalidArgument, TooLarge
from app.log.append import Appender
from app.log.drafts import Draft
from app.log.fields import check_id_length
from app.notes.notebook import Notebook
from app.settings import MIB, Settings
from app.transfer.files import TextFile, Unpacker
from app.transfer.reading import FileReader, Ledger, Pending
from app.transfer.restore import Restorer
from app.transfer.schemas import ImportOptions, ImportProgress, ImportReport

_BATCH_ITEMS, _BATCH_CHARS = 500, MIB

OnProgress = Callable[[ImportProgress], None]


class Importer:
    def __init__(self, db: Database, settings: Settings, appender: Appender, notebook: Notebook) -> None:
        self._db = db
        self._settings = settings
        self._appender = appender
        self._notebook = notebook

    async def run(
        self,
        user_id: str,
        uploads: Sequence[tuple[str, IO[bytes]]],
        options: ImportOptions,
        on_progress: OnProgress | None = None,
    ) -> ImportReport:
        """`uploads` are names, and files that can seek."""
        check_id_length(user_id, "user_id", self._settings)
        ledger = Ledger(options.dry_run)
        with ExitStack() as stack:
            unpacker = Unpacker(stack, self._settings.max_import_bytes)
            for name, data in uploads:
                await asyncio.to_thread(unpacker.add, name, data)
            unpacker.drop_all_but_chats()
            if not (files := unpacker.files):
                raise InvalidArgument(
                    f"{uploads[0][0]}: the archive holds no conversations.json, and no other JSON or CSV."
                )
            for each in unpacker.skipped:
                ledger.skip(each)
            for file in files:
                await self._import_file(user_id, file, options, ledger, lambda: _tell(on_progress, files, ledger))
        return _finished(ledger.report)

    async def _import_file(
        self, user_id: str, file: TextFile, options: ImportOptions, ledger: Ledger, tell: Callable[[], None]
    ) -> None:
        pending = FileReader(file, user_id, options, self._settings, ledger).read()
        restorer = Restorer(self._db, self._notebook, self._settings, user_id, options.dry_run)
        try:
            while batch := await asyncio.to_thread(_next_batch, pending):
                await self._store(user_id, file.name, batch, restorer, ledger)
                tell()
        except InvalidArgument as error:
            if ledger.report.inserted and not options.dry_run:
                raise InvalidArgument(
                    f"{error.message} {ledger.report.inserted} messages before it were stored."
                ) from None
            raise

    async def _store(self, user_id: str, name: str, batch: list[Pending], restorer: Restorer, ledger: Ledger) -> None:
        report = ledger.report
        if drafts := [each.item for each in batch if isinstance(each.item, Draft)]:
            inserted, clashes, warnings = await self._appender.append_each(user_id, drafts, report.dry_run)
            report.inserted += inserted
            report.ignored += len(drafts) - inserted - len(clashes)
            for draft, problem in clashes:
                ledger.fail(name, draft.place, f"{problem}. If its ids are not unique, rename the file's id column.")
            for warning in warnings:
                ledger.warn(f"{name}, {warning}")
        for position, fields in batch:
            if not isinstance(fields, Draft):
                try:
                    is_new = await restorer.restore(fields)
                except (InvalidArgument, Conflict, TooLarge) as error:
                    ledger.fail(name, position, error.message)
                else:
                    report.revisions_inserted += is_new
                    report.revisions_ignored += not is_new


def _next_batch(pending: Iterator[Pending]) -> list[Pending]:
    batch, size = [], 0
    for each in pending:
        batch.append(each)
        size += (
            len(each.item.content) + len(str(each.item.extra or ""))
            if isinstance(each.item, Draft)
            else len(str(each.item))
        )
        if len(batch) == _BATCH_ITEMS or size > _BATCH_CHARS:
            break
    return batch


def _tell(on_progress: OnProgress | None, files: list[TextFile], ledger: Ledger) -> None:
    if on_progress:
        read, total = sum(each.bytes_read for each in files), sum(each.size for each in files)
        name = next((each.name for each in reversed(files) if each.bytes_read), "")
        messages = ledger.report.inserted + ledger.report.ignored
        on_progress(ImportProgress(file=name, bytes_read=read, bytes_total=total, messages=messages))


def _finished(report: ImportReport) -> ImportReport:
    """A file in which nothing at all could be read is more likely the wrong file than a file of bad records."""
    if report.failed and not report.formats:
        first = report.problems[0]
        details = {"problems": [each.model_dump() for each in report.problems[:20]], "failed": report.failed}
        raise InvalidArgument(f"No record could be read. {first.file}, {first.position}: {first.message}", details)
    return report
