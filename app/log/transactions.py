"""The one owner of a user's transactions. A feature says what it is doing, and takes no lock of its own.

Each user has two locks. Writers take one, so `seq` follows commit order. Those who derive data take the other, so they
and writers never wait for each other. Erasing and rebuilding take both.

A lock is taken twice. First it is taken in this process, where waiting holds no connection. Then it is taken in the
database, against other processes. That wait is cut short and tried again, so it holds a connection only briefly.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from hashlib import blake2b
from typing import Literal
from uuid import UUID, uuid4

import asyncpg

from app.access.authorised import AuthorisedId
from app.db.address import Connection
from app.db.pool import Database, Fetcher
from app.errors import ErasedMeanwhile, Unavailable
from app.jobs.queue import Queue
from app.keyed_locks import KeyedLocks
from app.log.erasures import WHOLE_USER, Erasures, ErasureTarget
from app.log.users import user_state
from app.settings import Settings

_WRITE, _DERIVE = "write", "derive"
_LOCK_TIMEOUT = "500ms"
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.05, 1.0
# Users' transactions may hold this share of the pool. The rest is kept for reads and health checks.
_SHARE_OF_POOL = 0.7
_LARGE_WRITES_AT_ONCE = 2


@dataclass(frozen=True)
class LogChange:
    kind: Literal["append", "retraction", "reinstatement", "erasure", "reanalysis"]
    user_id: AuthorisedId
    seqs: Sequence[int]
    conversations: Sequence[str]  # The conversations that those messages are in.
    erased_whole: ErasureTarget | None = None  # The user or conversation that is going, with all else that it has.


# A feature's reaction to a change of the log. It runs in the change's transaction, so that the jobs it requests and the
# text it removes commit with the change. It runs before an erasure deletes its messages, so it can still read them.
Dependant = Callable[[Connection, LogChange], Awaitable[None]]


@dataclass(frozen=True)
class ErasureWatch:
    """What a long write, such as an import, must not bring back if it is erased after `began`."""

    began: datetime
    targets: Sequence[ErasureTarget] = (WHOLE_USER,)

    def also(self, conversations: Iterable[str | None]) -> "ErasureWatch":
        """A copy that watches these conversations too."""
        added = [
            ErasureTarget("conversation", conversation_id) for conversation_id in set(conversations) if conversation_id
        ]
        return ErasureWatch(self.began, [*self.targets, *added])


class UserTransactions:
    def __init__(self, db: Database, queue: Queue, erasures: Erasures, settings: Settings) -> None:
        self.dependants: list[Dependant] = []
        self._db = db
        self._queue = queue
        self._erasures = erasures
        self._patience_seconds = settings.statement_timeout_seconds
        self._in_process = KeyedLocks()
        self._connections = asyncio.Semaphore(max(1, int(_SHARE_OF_POOL * settings.database_pool_size)))
        self._large_writes = asyncio.Semaphore(_LARGE_WRITES_AT_ONCE)

    async def watch(self, *targets: ErasureTarget) -> ErasureWatch:
        """Begin to watch for an erasure of the user or of `targets`, from now by the database's clock."""
        return ErasureWatch(await self._db.fetchval("SELECT clock_timestamp()"), [WHOLE_USER, *targets])

    async def check(self, db: Fetcher, user_id: AuthorisedId, watch: ErasureWatch) -> None:
        """Raise ErasedMeanwhile if something that is watched was erased after the watch began."""
        if erased := await self._erasures.find(db, user_id, watch.targets, watch.began):
            name = f" '{erased.id}'" if erased.kind == "conversation" else ""
            kind = "message" if erased.kind == "last words" else erased.kind
            raise ErasedMeanwhile(f"The {kind}{name} was erased meanwhile.", {"erased": kind})

    @asynccontextmanager
    async def writing(
        self,
        user_id: AuthorisedId,
        watch: ErasureWatch | None = None,
        *,
        is_large: bool = False,
        dry_run: bool = False,
        retracts: bool = False,
    ) -> AsyncIterator[Connection]:
        """A transaction that adds to the record. It creates the user if need be.

        Only a few large writes run at once. A write that also `retracts` takes both locks, as `exclusive` does.
        """
        locks = [_WRITE, _DERIVE] if retracts else [_WRITE]
        async with self._locked(user_id, locks, is_large, dry_run) as connection:
            if watch:
                await self.check(connection, user_id, watch)
            create = "INSERT INTO quoth.users (user_id, epoch) VALUES ($1, $2) ON CONFLICT DO NOTHING"
            await connection.execute(create, user_id, uuid4())
            yield connection

    @asynccontextmanager
    async def deriving(self, user_id: AuthorisedId, epoch: UUID | None = None) -> AsyncIterator[Connection]:
        """A transaction that stores derived data.

        Given the `epoch` at which its sources were read, it raises ErasedMeanwhile if that user is gone.
        """
        async with self._locked(user_id, [_DERIVE]) as connection:
            await _check_epoch(connection, user_id, epoch)
            yield connection

    @asynccontextmanager
    async def exclusive(self, user_id: AuthorisedId, epoch: UUID | None = None) -> AsyncIterator[Connection]:
        """A transaction in which nothing else of the user's changes, for one short step of erasing or rebuilding.

        It creates no user. `epoch` is checked as in `deriving`.
        """
        async with self._locked(user_id, [_WRITE, _DERIVE]) as connection:
            await _check_epoch(connection, user_id, epoch)
            yield connection

    async def tell(self, connection: Connection, change: LogChange) -> None:
        """Let each feature that depends on the log react to a change, inside the change's transaction."""
        for dependant in self.dependants:
            await dependant(connection, change)

    @asynccontextmanager
    async def _locked(
        self, user_id: AuthorisedId, locks: list[str], is_large: bool = False, dry_run: bool = False
    ) -> AsyncIterator[Connection]:
        async with AsyncExitStack() as stack:
            for lock in locks:
                await stack.enter_async_context(self._in_process.taken((lock, user_id)))
            if is_large:
                await stack.enter_async_context(self._large_writes)
            yield await self._begin(stack, _locking_sql(user_id, locks), dry_run)
        if _WRITE in locks:
            self._queue.bell.ring()  # Any job that the transaction requested can be seen now.

    async def _begin(self, stack: AsyncExitStack, locking_sql: str, dry_run: bool) -> Connection:
        """Open a transaction on `stack` and take its locks, trying again while another process holds them."""
        deadline, pause = time.monotonic() + self._patience_seconds, _FIRST_PAUSE_SECONDS
        while time.monotonic() < deadline:
            try:
                return await stack.enter_async_context(self._transaction(locking_sql, dry_run))
            except asyncpg.LockNotAvailableError:
                await asyncio.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
        raise Unavailable("Another process is busy with this user's data (QUOTH_STATEMENT_TIMEOUT_SECONDS). Try again.")

    @asynccontextmanager
    async def _transaction(self, locking_sql: str, dry_run: bool) -> AsyncIterator[Connection]:
        async with self._connections, self._db.transaction(dry_run, locking_sql) as connection:
            yield connection


def _locking_sql(user_id: AuthorisedId, locks: list[str]) -> str:
    """SQL that takes the user's locks until the transaction ends.

    They are advisory locks, since a user who is not stored yet has no row to lock. On Citus the coordinator holds them.
    """
    digests = (blake2b(f"{lock}:{user_id}".encode(), digest_size=7).digest() for lock in locks)
    taking = "".join(f"SELECT pg_advisory_xact_lock({int.from_bytes(digest)}); " for digest in digests)
    return f"SET LOCAL lock_timeout = '{_LOCK_TIMEOUT}'; {taking}SET LOCAL lock_timeout TO DEFAULT"


async def _check_epoch(connection: Connection, user_id: AuthorisedId, epoch: UUID | None) -> None:
    """Raise ErasedMeanwhile if the user was erased since `epoch` was read. Their seqs may be other messages now."""
    if epoch and (await user_state(connection, user_id)).epoch != epoch:
        raise ErasedMeanwhile("The user was erased meanwhile.")
