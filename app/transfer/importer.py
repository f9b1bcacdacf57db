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
from app.transfer.drafting import FileDrafter, PendingItem
from app.transfer.files import TextFile, Unpacker
from app.transfer.local_ids import settle_ids
from app.transfer.reading import ReadFile, UploadReader
from app.transfer.reporter import Reporter
from app.transfer.restore import Restorer, Stores
from app.transfer.schemas import ImportOptions, ImportProgress, ImportReport

_BATCH_ITEMS, _BATCH_CHARS = 500, MIB
_READING_SECONDS = 2
_CLASH_ADVICE = "To store it anew, undo its first import. If the file's ids are not unique, use --id-field none."

Result = TypeVar("Result")
Upload = tuple[str, IO[bytes] | Path]  # A name, and a file that can seek or a folder.
OnProgress = Callable[[ImportProgress], None]


class Importer:
    """Starts imports, and limits how many run at once."""

    def __init__(self, stores: Stores, settings: Settings, tally: Tally) -> None:
        self._stores = stores
        self._settings = settings
        self._user_locks = KeyedLocks()
        limit = settings.max_concurrent_imports
        refusal = "Too many imports are running, in all or for this user (QUOTH_MAX_CONCURRENT_IMPORTS)."
        # A quarter of the slots, rounded down, is kept from any one user.
        self._slots = Slots(tally, "import", limit, refusal, most_for_one=limit - limit // 4)

    @asynccontextmanager
    async def admitted(self, user_id: AuthorisedId) -> AsyncIterator["Import"]:
        """Reserves a slot for an import, and yields the import to run.

        Enter this before the file is received. An erasure from then on stops the import.
        """
        check_id_length(user_id, "user_id", self._settings)
        with self._slots.taken(user_id):
            import_id = uuid4()
            watch = await self._stores.transactions.watch(ErasureTarget("import", str(import_id)))
            yield Import(self._stores, self._settings, user_id, import_id, watch, self._user_locks)


class Import:
    """One import for one user."""

    def __init__(
        self,
        stores: Stores,
        settings: Settings,
        user_id: AuthorisedId,
        import_id: UUID,
        watch: ErasureWatch,
        user_locks: KeyedLocks,
    ) -> None:
        self._user_locks = user_locks
        self._working = threading.Lock()
        self._stores = stores
        self._settings = settings
        self._user_id = user_id
        self._import_id = import_id
        self._watch = watch

    async def run(
        self, uploads: Sequence[Upload], options: ImportOptions, on_progress: OnProgress | None = None
    ) -> ImportReport:
        """Reads all the uploads, then stores their records, and returns the report."""
        reporter = Reporter(options.dry_run)
        reporter.report.import_id = None if options.dry_run else str(self._import_id)
        with ExitStack() as stack:
            files = await self._unpacked(stack, uploads, reporter)
            upload = UploadReader(files, options, self._settings, reporter)
            progress = _Progress(upload, sum(file.size for file in files), reporter, on_progress)
            try:
                reading = upload.read()
                while await self._run_in_thread(partial(_work_a_while, reading)):
                    progress.send("")
                for file in upload.read_files:
                    await self._store_file(upload, file, options, reporter, progress)
            except sqlite3.OperationalError as error:
                raise Unavailable(f"The upload cannot be kept ({error}). Free some space in TMPDIR.") from None
            finally:
                await self._run_in_thread(upload.staging.close)
        return _check_report(reporter.report)

    async def _unpacked(self, stack: ExitStack, uploads: Sequence[Upload], reporter: Reporter) -> list[TextFile]:
        unpacker = Unpacker(stack, self._settings.max_import_bytes)
        for name, data in uploads:
            add = partial(unpacker.add_folder, data) if isinstance(data, Path) else partial(unpacker.add, name, data)
            await asyncio.to_thread(add)
        unpacker.drop_all_but_chats()
        if not unpacker.files:
            raise InvalidArgument(f"{uploads[0][0]}: it holds no conversations.json, and no other JSON, CSV or text.")
        for skipped in unpacker.skipped:
            reporter.skip(skipped)
        return unpacker.files

    async def _store_file(
        self, upload: UploadReader, file: ReadFile, options: ImportOptions, reporter: Reporter, progress: "_Progress"
    ) -> None:
        redacts_by_default = file.format.holds_secrets and self._settings.redact is None
        redacts = redacts_by_default if options.redact is None else options.redact
        drafter = self._stores.appender.drafter(self._user_id, redacts=redacts)
        drafting = FileDrafter(upload, file, drafter, reporter)
        pending = drafting.pending()
        restorer = Restorer(self._stores, self._settings, self._user_id, self._watch, options.dry_run, self._import_id)
        try:
            while batch := await self._run_in_thread(partial(_next_batch, pending)):
                await self._store_messages(file, batch, reporter)
                await _store_revisions(file.name, batch, restorer, reporter)
                progress.send(file.name, file.record_numbers.start + drafting.records_done)
        except ErasedMeanwhile as error:
            stopped = f"{error.message} The import stopped, so that it would not bring that back."
            raise ErasedMeanwhile(stopped, {"import_id": reporter.report.import_id}) from None
        reporter.report.masked += drafter.masked

    async def _run_in_thread(self, work: Callable[[], Result]) -> Result:
        """Runs blocking work in a thread, one step at a time for each user.

        It avoids the threads that requests share, since one step may read a whole file.
        """

        def locked_work() -> Result:
            with self._working:  # The step of a cancelled request may still be running.
                return work()

        async with self._user_locks.taken(self._user_id):
            return await asyncio.to_thread(locked_work)

    async def _store_messages(self, file: ReadFile, batch: list[PendingItem], reporter: Reporter) -> None:
        if not (dated := [(pending.item, pending.is_dated) for pending in batch if isinstance(pending.item, Draft)]):
            return
        appender, user_id, report = self._stores.appender, self._user_id, reporter.report
        if not file.format.has_global_ids:
            await settle_ids(self._stores.db, user_id, dated)
        drafts = [draft for draft, _ in dated]
        outcome = await (
            appender.preview(user_id, drafts)
            if report.dry_run
            else appender.store(user_id, drafts, self._watch, self._import_id)
        )
        report.inserted += len(outcome.new)
        report.ignored += len(drafts) - len(outcome.new) - len(outcome.clashes)
        for draft, problem in outcome.clashes:
            reporter.fail(file.name, draft.place, f"{problem}. {_CLASH_ADVICE}")
        for warning in outcome.warnings:
            reporter.warn(f"{file.name}, {warning}")


@dataclass(frozen=True)
class _Progress:
    """Tells the caller how far the import is.

    Reading counts as the first half of the bytes, and storing as the second.
    """

    upload: UploadReader
    bytes_total: int
    reporter: Reporter
    on_progress: OnProgress | None

    def send(self, file: str, records_stored: int = 0) -> None:
        stored = self.bytes_total * records_stored // (self.upload.staging.count or 1)
        done, report = (self.upload.bytes_read + stored) // 2, self.reporter.report
        if self.on_progress:
            messages = report.inserted + report.ignored
            self.on_progress(
                ImportProgress(file=file, bytes_read=done, bytes_total=self.bytes_total, messages=messages)
            )


def _work_a_while(steps: Iterator[None]) -> bool:
    """Runs steps for a couple of seconds, and returns whether there may be more."""
    deadline = time.monotonic() + _READING_SECONDS
    return any(time.monotonic() > deadline for _ in steps)


async def _store_revisions(name: str, batch: list[PendingItem], restorer: Restorer, reporter: Reporter) -> None:
    for pending in batch:
        if isinstance(pending.item, Draft):
            continue
        try:
            is_new = await restorer.restore(pending.item)
        except ErasedMeanwhile:
            raise
        except (InvalidArgument, Conflict, NotFound, TooLarge) as error:
            reporter.fail(name, pending.position, error.message)
        else:
            reporter.report.revisions_inserted += is_new
            reporter.report.revisions_ignored += not is_new


def _next_batch(pending: Iterator[PendingItem]) -> list[PendingItem]:
    batch, size = [], 0
    for entry in pending:
        batch.append(entry)
        size += entry.item.size if isinstance(entry.item, Draft) else len(str(entry.item))
        if len(batch) == _BATCH_ITEMS or size > _BATCH_CHARS:
            break
    return batch


def _check_report(report: ImportReport) -> ImportReport:
    """Returns the report, or raises if no record at all could be read, which more likely means the wrong file."""
    if report.failed and not report.formats:
        first = report.problems[0]
        details = {"problems": [problem.model_dump() for problem in report.problems[:20]], "failed": report.failed}
        raise InvalidArgument(f"No record could be read. {first.file}, {first.position}: {first.message}", details)
    return report
