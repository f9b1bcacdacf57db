"""The connection pool. Features write their own SQL and run it here."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, Protocol

import asyncpg
from pgvector.asyncpg import register_vector

from app.db.address import Address, Connection
from app.errors import SetupError, Unavailable

_ACQUIRE_TIMEOUT_SECONDS = 30
_POSTGRES_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_AWAY = (
    OSError,
    SetupError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
)

dump_json = partial(json.dumps, ensure_ascii=False, separators=(",", ":"))


class Params(list[Any]):
    """Collects a statement's arguments while its text is put together: `f"seq > {params(3)}"`."""

    def __call__(self, value: object) -> str:
        self.append(value)
        return f"${len(self)}"


class Fetcher(Protocol):
    """The pool, or the connection of a transaction, which must not wait for a second one."""

    async def fetch(self, sql: str, /, *args: object) -> list[asyncpg.Record]: ...


class _Undo(Exception):
    pass


class Database:
    def __init__(self, pool: "asyncpg.Pool[asyncpg.Record]") -> None:
        self._pool = pool

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        try:
            async with self._pool.acquire(timeout=_ACQUIRE_TIMEOUT_SECONDS) as connection:
                yield connection
        except _AWAY as error:
            if isinstance(error, ValueError):  # An argument that the driver cannot encode is our bug.
                raise
            raise Unavailable(f"The database is unavailable ({type(error).__name__}). Try again.") from error

    @asynccontextmanager
    async def transaction(self, dry_run: bool = False) -> AsyncIterator[Connection]:
        with suppress(_Undo):
            async with self.connection() as connection, connection.transaction():
                yield connection
                if dry_run:
                    raise _Undo

    async def fetch(self, sql: str, *args: object) -> list[asyncpg.Record]:
        async with self.connection() as connection:
            return await connection.fetch(sql, *args)

    async def fetchrow(self, sql: str, *args: object) -> asyncpg.Record | None:
        async with self.connection() as connection:
            return await connection.fetchrow(sql, *args)

    async def fetchval(self, sql: str, *args: object) -> Any:
        async with self.connection() as connection:
            return await connection.fetchval(sql, *args)


@asynccontextmanager
async def open_database(address: Address, size: int) -> AsyncIterator[Database]:
    async def connect(*_: object, **options: Any) -> Any:
        return await address.connect(**options)

    pool = await asyncpg.create_pool(min_size=1, max_size=size, connect=connect, init=_init, reset=_keep)
    try:
        yield Database(pool)
    finally:
        pool.terminate()


async def _init(connection: Any) -> None:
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


async def _keep(_: Any) -> None:
    """Quoth sets no session state, so the driver's reset would be a wasted round trip on every use."""
