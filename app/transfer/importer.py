"""An import. All of it is read first, so that a refusal stores nothing, and then it is stored batch by batch.

Every id follows from the file, so an import that was interrupted is simply run again.
"""

import asyncio
import sqlite3
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, TypeVar
from uuid import UUID, uuid4

from app.access.authorised import AuthorisedId
from app.access.throttle import Slots, Tally
from app.errors import Conflict, ErasedMeanwhile, InvalidArgument, NotFound, TooLarge, Unavailable
from app.keyed_locks import KeyedLocks
from app.log.drafts import Draft
from app.log.erasures import ErasureTarget
from app.log.fields import check_id_length
from app.log.transactions import ErasureWatch
from app.settings import MIB, Settings
from app.transfer.drafting import FileDrafter, Pending
from app.transfer.files import TextFile, Unpacker
from app.transfer.ledger import Ledger
from app.transfer.local_ids import settle_ids
from app.transfer.reading import ReadFile, UploadReader
from app.transfer.restore import Restorer, Stores
from app.transfer.schemas import ImportOptions, ImportProgress, ImportReport

_BATCH_ITEMS, _BATCH_CHARS = 500, MIB
_READING_SECONDS = 2
_CLASH_ADVICE = "To store it anew, undo its first import. If the file's ids are not unique, use --id-field none."

Result = TypeVar("Result")
Upload = tuple[str, IO[bytes] | Path]  # A name, and a file that can seek or a folder.
OnProgress = Callable[[ImportProgress], None]


class Importer:
    def __init__(self, stores: Stores, settings: Settings, tally: Tally) -> None:
        self._stores = stores
        self._settings = settings
        self._readers = KeyedLocks()
        most = settings.max_concurrent_imports
        refusal = "Too many imports are running, in all or for this user (QUOTH_MAX_CONCURRENT_IMPORTS)."
        # One user cannot take them all, unless there are very few.
        self._slots = Slots(tally, "import", most, refusal, most_for_one=most - most // 4)

    @asynccontextmanager
    async def admitted(self, user_id: AuthorisedId) -> AsyncIterator["Import"]:
        """Enter this before the file is received. An erasure from then on stops the import."""
        check_id_length(user_id, "user_id", self._settings)
        with self._slots.taken(user_id):
            import_id = uuid4()
            watch = await self._stores.transactions.watch(ErasureTarget("import", str(import_id)))
            yield Import(self._stores, self._settings, user_id, import_id, watch, self._readers)


class Import:
    def __init__(
        self,
        stores: Stores,
        settings: Settings,
        user_id: AuthorisedId,
        import_id: UUID,
        watch: ErasureWatch,
        readers: KeyedLocks,
    ) -> None:
        self._readers = readers
        self._working = threading.Lock()
        self._stores = stores
        self._settings = settings
        self._user_id = user_id
        self._import_id = import_id
        self._watch = watch

    async def run(
        self, uploads: Sequence[Upload], options: ImportOptions, on_progress: OnProgress | None = None
    ) -> ImportReport:
        ledger = Ledger(options.dry_run)
        ledger.report.import_id = None if options.dry_run else str(self._import_id)
        with ExitStack() as stack:
            files = await self._unpacked(stack, uploads, ledger)
            upload = UploadReader(files, options, self._settings, ledger)
            progress = _Progress(upload, sum(file.size for file in files), ledger, on_progress)
            try:
                reading = upload.read()
                while await self._in_turn(partial(_work_a_while, reading)):
                    progress.tell("")
                for file in upload.read_files:
                    await self._store_file(upload, file, options, ledger, progress)
            except sqlite3.OperationalError as error:
                raise Unavailable(f"The upload cannot be kept ({error}). Free some space in TMPDIR.") from None
            finally:
                await self._in_turn(upload.staging.close)
        return _finished(ledger.report)

    async def _unpacked(self, stack: ExitStack, uploads: Sequence[Upload], ledger: Ledger) -> list[TextFile]:
        unpacker = Unpacker(stack, self._settings.max_import_bytes)
        for name, data in uploads:
            add = partial(unpacker.add_folder, data) if isinstance(data, Path) else partial(unpacker.add, name, data)
            await asyncio.to_thread(add)
        unpacker.drop_all_but_chats()
        if not unpacker.files:
            raise InvalidArgument(f"{uploads[0][0]}: it holds no conversations.json, and no other JSON, CSV or text.")
        for skipped in unpacker.skipped:
            ledger.skip(skipped)
        return unpacker.files

    async def _store_file(
        self, upload: UploadReader, file: ReadFile, options: ImportOptions, ledger: Ledger, progress: "_Progress"
    ) -> None:
        by_default = file.format.holds_secrets and self._settings.redact is None
        redacts = by_default if options.redact is None else options.redact
        drafter = self._stores.appender.drafter(self._user_id, redacts=redacts)
        drafting = FileDrafter(upload, file, drafter, ledger)
        pending = drafting.pending()
        restorer = Restorer(self._stores, self._settings, self._user_id, self._watch, options.dry_run, self._import_id)
        try:
            while batch := await self._in_turn(partial(_next_batch, pending)):
                await self._store_messages(file, batch, ledger)
                await _store_revisions(file.name, batch, restorer, ledger)
                progress.tell(file.name, file.numbers.start + drafting.done)
        except ErasedMeanwhile as error:
            stopped = f"{error.message} The import stopped, so that it would not bring that back."
            raise ErasedMeanwhile(stopped, {"import_id": ledger.report.import_id}) from None
        ledger.report.masked += drafter.masked

    async def _in_turn(self, work: Callable[[], Result]) -> Result:
        """One user's imports take turns. They use no shared thread, since one step may read a whole file."""

        def alone() -> Result:
            with self._working:  # A step goes on after its request was cancelled.
                return work()

        async with self._readers.taken(self._user_id):
            return await asyncio.to_thread(alone)

    async def _store_messages(self, file: ReadFile, batch: list[Pending], ledger: Ledger) -> None:
        if not (dated := [(each.item, each.is_dated) for each in batch if isinstance(each.item, Draft)]):
            return
        appender, user_id, report = self._stores.appender, self._user_id, ledger.report
        if not file.format.has_global_ids:
            await settle_ids(self._stores.db, user_id, dated)
        drafts = [draft for draft, _ in dated]
        done = await (
            appender.preview(user_id, drafts)
            if report.dry_run
            else appender.store(user_id, drafts, self._watch, self._import_id)
        )
        report.inserted += len(done.new)
        report.ignored += len(drafts) - len(done.new) - len(done.clashes)
        for draft, problem in done.clashes:
            ledger.fail(file.name, draft.place, f"{problem}. {_CLASH_ADVICE}")
        for warning in done.warnings:
            ledger.warn(f"{file.name}, {warning}")


@dataclass(frozen=True)
class _Progress:
    """Reading counts as the first half of the bytes, and storing as the second."""

    upload: UploadReader
    bytes_total: int
    ledger: Ledger
    on_progress: OnProgress | None

    def tell(self, file: str, records_stored: int = 0) -> None:
        stored = self.bytes_total * records_stored // (self.upload.staging.count or 1)
        done, report = (self.upload.bytes_read + stored) // 2, self.ledger.report
        if self.on_progress:
            messages = report.inserted + report.ignored
            self.on_progress(
                ImportProgress(file=file, bytes_read=done, bytes_total=self.bytes_total, messages=messages)
            )


def _work_a_while(steps: Iterator[None]) -> bool:
    """Whether there is more."""
    deadline = time.monotonic() + _READING_SECONDS
    return any(time.monotonic() > deadline for _ in steps)


async def _store_revisions(name: str, batch: list[Pending], restorer: Restorer, ledger: Ledger) -> None:
    for position, fields, _ in batch:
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


def _finished(report: ImportReport) -> ImportReport:
    """A file in which nothing at all could be read is more likely the wrong file than a file of bad records."""
    if report.failed and not report.formats:
        first = report.problems[0]
        details = {"problems": [each.model_dump() for each in report.problems[:20]], "failed": report.failed}
        raise InvalidArgument(f"No record could be read. {first.file}, {first.position}: {first.message}", details)
    return report
