"""The connection pool. Features write their own SQL and run it here."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Any, Protocol

import asyncpg
from pgvector.asyncpg import register_vector

from app.db.address import Address, Connection
from app.errors import SetupError, Unavailable
from app.settings import Settings
from app.text.json_text import dump_json

# For the few statements that touch all of a user's rows, and must finish however many there are.
BULK_SECONDS = 3600

_ACQUIRE_TIMEOUT_SECONDS = 30
_ROLLBACK_SECONDS = 5
_POSTGRES_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_OUTAGE_ERRORS = (
    OSError,
    SetupError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.TransactionRollbackError,  # A deadlock, or on Citus a lost worker.
    asyncpg.ReadOnlySQLTransactionError,  # After a failover.
    asyncpg.PostgresSystemError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
)


class Params(list[Any]):
    """Collects a statement's arguments while its text is put together: `f"seq > {params(3)}"`."""

    def __call__(self, value: object) -> str:
        self.append(value)
        return f"${len(self)}"


def among(array: str, kind: str = "bigint") -> str:
    """SQL to follow `key =`, which matches any value in the array whose placeholder is `array`.

    The subquery hides how many values there are. If it saw hundreds, the planner would scan all of the user's rows.
    """
    return f"ANY((SELECT {array}::{kind}[])::{kind}[])"


def only_seqs(params: Params, seqs: list[int] | None) -> str:
    """An SQL condition that keeps the rows of these seqs, or all rows."""
    return "true" if seqs is None else f"seq = {among(params(seqs))}"


class Fetcher(Protocol):
    """The pool or one connection. Code inside a transaction passes its connection, so as not to wait for a second."""

    async def fetch(self, sql: str, /, *args: object) -> list[asyncpg.Record]: ...


class Database:
    def __init__(self, pool: "asyncpg.Pool[asyncpg.Record]", address: Address) -> None:
        self._pool = pool
        self._address = address

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        with _reporting_outages():
            # The pool's own timeout is not used, because it starts a task each time.
            async with asyncio.timeout(_ACQUIRE_TIMEOUT_SECONDS):
                connection = await self._pool.acquire()
            try:
                yield connection
            finally:
                await self._pool.release(connection, timeout=_ROLLBACK_SECONDS)

    @asynccontextmanager
    async def listening(self, channel: str, on_notification: Callable[[str], None]) -> AsyncIterator[asyncio.Event]:
        """Passes on each payload, from a connection of its own. The event is set if that connection is lost."""
        lost = asyncio.Event()

        def pass_on(_connection: object, _pid: int, _channel: str, payload: object) -> None:
            on_notification(str(payload))

        with _reporting_outages():
            try:
                connection = await self._address.connect(command_timeout=_ACQUIRE_TIMEOUT_SECONDS)
            except asyncpg.PostgresError as error:
                raise Unavailable(f"The database refused a connection ({type(error).__name__}).") from error
            try:
                connection.add_termination_listener(lambda _: lost.set())
                with suppress(asyncpg.FeatureNotSupportedError):  # Then nothing is heard, which the caller allows for.
                    await connection.add_listener(channel, pass_on)
                yield lost
            finally:
                connection.terminate()

    @asynccontextmanager
    async def transaction(self, dry_run: bool = False, opening: str = "") -> AsyncIterator[Connection]:
        """A transaction that commits at its end, unless it raises or is a `dry_run`.

        `opening` is SQL without parameters to run first. It shares the round trip of BEGIN.
        """
        async with self.connection() as connection:
            try:
                await connection.execute(f"BEGIN; {opening}")
                yield connection
            except BaseException:
                await _roll_back(connection)
                raise
            await connection.execute("ROLLBACK" if dry_run else "COMMIT")

    async def fetch(self, sql: str, *args: object) -> list[asyncpg.Record]:
        async with self.connection() as connection:
            return await connection.fetch(sql, *args)

    async def fetchrow(self, sql: str, *args: object) -> asyncpg.Record | None:
        return rows[0] if (rows := await self.fetch(sql, *args)) else None

    async def fetchval(self, sql: str, *args: object) -> Any:
        return rows[0][0] if (rows := await self.fetch(sql, *args)) else None


@contextmanager
def _reporting_outages() -> Iterator[None]:
    """Turn the driver's errors that mean "try again later" into Unavailable."""
    try:
        yield
    except TimeoutError as error:
        raise Unavailable("The database did not answer in time (QUOTH_STATEMENT_TIMEOUT_SECONDS).") from error
    except _OUTAGE_ERRORS as error:
        if isinstance(error, ValueError):  # An argument that the driver cannot encode is our bug.
            raise
        if isinstance(error, SetupError):
            raise Unavailable(error.message) from error
        raise Unavailable(f"The database is unavailable ({type(error).__name__}). Try again.") from error


async def _roll_back(connection: Connection) -> None:
    """Roll back, or else drop the connection. The driver would wait for ever for a server that does not answer."""
    try:
        async with asyncio.timeout(_ROLLBACK_SECONDS):
            await connection.execute("ROLLBACK")
    except _OUTAGE_ERRORS:
        with suppress(asyncpg.InterfaceError):  # The pool has already taken back one that was lost.
            connection.terminate()


@asynccontextmanager
async def open_database(address: Address, settings: Settings) -> AsyncIterator[Database]:
    async def connect(*_: object, **options: Any) -> Any:
        return await address.connect(**options)

    pool = await asyncpg.create_pool(
        min_size=1,
        max_size=settings.database_pool_size,
        # The driver cancels the statement. The server's own setting would not pass through a pooler.
        command_timeout=settings.statement_timeout_seconds,
        connect=connect,
        init=_set_codecs,
        reset=_skip_reset,
    )
    try:
        yield Database(pool, address)
    finally:
        pool.terminate()


async def _set_codecs(connection: Any) -> None:
    for name in ("json", "jsonb"):
        await connection.set_type_codec(name, schema="pg_catalog", encoder=dump_json, decoder=json.loads)
    # The driver's own codec turns the first instant of year 1 into -infinity.
    await connection.set_type_codec(
        "timestamptz",
        schema="pg_catalog",
        encoder=lambda moment: ((moment - _POSTGRES_EPOCH) // _MICROSECOND,),
        decoder=lambda stored: _POSTGRES_EPOCH + stored[0] * _MICROSECOND,
        format="tuple",
    )
    schema = await connection.fetchval(
        "SELECT nspname FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace WHERE extname = 'vector'"
    )
    await register_vector(connection, schema=schema)


async def _skip_reset(_: Any) -> None:
    """Does nothing. Quoth sets no session state, so the driver's reset would waste a round trip on every use."""
