"""An import, batch by batch. Every id follows from the file, so one that was interrupted is simply run again."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from typing import IO
from uuid import UUID, uuid4

from app.access.authorised import AuthorisedId
from app.access.throttle import Slots
from app.errors import Conflict, ErasedMeanwhile, InvalidArgument, NotFound, TooLarge
from app.keyed_locks import KeyedLocks
from app.log.drafts import Draft
from app.log.erasures import Target
from app.log.fields import check_id_length
from app.log.transactions import Watch
from app.settings import MIB, Settings
from app.transfer.files import TextFile, Unpacker
from app.transfer.reading import FileReader, Ledger, Pending
from app.transfer.restore import Restorer, Stores
from app.transfer.schemas import ImportOptions, ImportProgress, ImportReport

_BATCH_ITEMS, _BATCH_CHARS = 500, MIB

OnProgress = Callable[[ImportProgress], None]


class Importer:
    def __init__(self, stores: Stores, settings: Settings) -> None:
        self._stores = stores
        self._settings = settings
        self._readers = KeyedLocks()
        most = settings.max_concurrent_imports
        refusal = "Too many imports are running, in all or for this user (QUOTH_MAX_CONCURRENT_IMPORTS)."
        # One user cannot take them all, unless there are very few.
        self._slots = Slots(most, refusal, most_for_one=most - most // 4)

    @asynccontextmanager
    async def admitted(self, user_id: AuthorisedId) -> AsyncIterator["Import"]:
        """Enter this before the file is received. An erasure from then on stops the import."""
        check_id_length(user_id, "user_id", self._settings)
        with self._slots.taken(user_id):
            import_id = uuid4()
            watch = await self._stores.transactions.watch(Target("import", str(import_id)))
            yield Import(self._stores, self._settings, user_id, import_id, watch, self._readers)


class Import:
    def __init__(
        self,
        stores: Stores,
        settings: Settings,
        user_id: AuthorisedId,
        import_id: UUID,
        watch: Watch,
        readers: KeyedLocks,
    ) -> None:
        self._readers = readers
        self._stores = stores
        self._settings = settings
        self._user_id = user_id
        self._import_id = import_id
        self._watch = watch

    async def run(
        self, uploads: Sequence[tuple[str, IO[bytes]]], options: ImportOptions, on_progress: OnProgress | None = None
    ) -> ImportReport:
        """`uploads` are names, and files that can seek."""
        ledger = Ledger(options.dry_run)
        ledger.report.import_id = None if options.dry_run else str(self._import_id)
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
                await self._import_file(file, options, ledger, lambda: _tell(on_progress, files, ledger))
        return _finished(ledger.report)

    async def _import_file(
        self, file: TextFile, options: ImportOptions, ledger: Ledger, tell: Callable[[], None]
    ) -> None:
        drafter, report = self._stores.appender.drafter(self._user_id), ledger.report
        pending = FileReader(file, drafter, options, self._settings, ledger).read()
        restorer = Restorer(self._stores, self._settings, self._user_id, self._watch, options.dry_run)
        try:
            while batch := await self._read(pending):
                await self._store_messages(file.name, batch, ledger)
                await _store_revisions(file.name, batch, restorer, ledger)
                tell()
        except ErasedMeanwhile as error:
            stopped = f"{error.message} The import stopped, so that it would not bring that back."
            raise ErasedMeanwhile(stopped, {"import_id": report.import_id}) from None
        except InvalidArgument as error:
            if report.inserted and not options.dry_run:
                partly = f"{error.message} {report.inserted} messages before it were stored."
                raise InvalidArgument(partly, {"import_id": report.import_id}) from None
            raise

    async def _read(self, pending: Iterator[Pending]) -> list[Pending]:
        """One user's imports take turns. They use no shared thread, since one step may read a whole file."""
        async with self._readers.taken(self._user_id):
            return await asyncio.to_thread(_next_batch, pending)

    async def _store_messages(self, name: str, batch: list[Pending], ledger: Ledger) -> None:
        if not (drafts := [each.item for each in batch if isinstance(each.item, Draft)]):
            return
        appender, user_id, report = self._stores.appender, self._user_id, ledger.report
        done = await (
            appender.preview(user_id, drafts)
            if report.dry_run
            else appender.store(user_id, drafts, self._watch, self._import_id)
        )
        report.inserted += len(done.new)
        report.ignored += len(drafts) - len(done.new) - len(done.clashes)
        for draft, problem in done.clashes:
            ledger.fail(name, draft.place, f"{problem}. If its ids are not unique, rename the file's id column.")
        for warning in done.warnings:
            ledger.warn(f"{name}, {warning}")


async def _store_revisions(name: str, batch: list[Pending], restorer: Restorer, ledger: Ledger) -> None:
    for position, fields in batch:
        if isinstance(fields, Draft):
            continue
        try:
            is_new = await restorer.restore(fields)
        except ErasedMeanwhile:
            raise
        except (InvalidArgument, Conflict, NotFound, TooLarge) as error:
            ledger.fail(name, position, error.message)
        else:
            ledger.report.revisions_inserted += is_new
            ledger.report.revisions_ignored += not is_new


def _next_batch(pending: Iterator[Pending]) -> list[Pending]:
    batch, size = [], 0
    for each in pending:
        batch.append(each)
        size += each.item.size if isinstance(each.item, Draft) else len(str(each.item))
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
