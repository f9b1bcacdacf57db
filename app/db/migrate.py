"""Brings a database to the schema of this release."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import asyncpg

from app.db import citus
from app.db.address import Address, Connection
from app.errors import SetupError
from app.settings import bundled

if TYPE_CHECKING:
    import sqlalchemy

logger = logging.getLogger(__name__)

Work = Callable[["sqlalchemy.Connection"], None]

_LOCK = int.from_bytes(b"quoth", "big")  # The advisory lock that lets one process at a time change the schema.
# The extensions that Quoth needs, each with the package that provides it.
_PACKAGES = {"vector": "pgvector 0.7 or later", "btree_gin": "PostgreSQL's contrib package"}


@cache
def known_revisions() -> list[str]:
    return sorted(path.name.partition("_")[0] for path in bundled("migrations").glob("versions/[0-9]*.py"))


async def current_revision(connection: Connection) -> str | None:
    if not await connection.fetchval("SELECT to_regclass('quoth.alembic_version') IS NOT NULL"):
        return None
    revision: str | None = await connection.fetchval("SELECT version_num FROM quoth.alembic_version")
    return revision


async def migrate(address: Address) -> None:
    connection = await address.connect_at_start()
    try:
        revision = await current_revision(connection)
    except asyncpg.PostgresError as error:
        raise _refused(error) from None
    finally:
        await connection.close()
    if revision:
        check_known(revision, "database")
    if revision != known_revisions()[-1]:
        async with schema_change(address) as change:
            await _catch_up(change)


def check_known(revision: str, holder: str) -> None:
    """Raise SetupError if this release does not know the revision. `holder` is what the message says has it."""
    if revision not in known_revisions():
        raise SetupError(f"The {holder} has schema {revision[:40]}, from a newer release. Upgrade Quoth.")


async def distribute_tables(address: Address, shards: int | None) -> citus.Distribution:
    await migrate(address)
    async with schema_change(address) as change:
        return await citus.distribute(change.connection, shards)


@dataclass(frozen=True)
class SchemaChange:
    """One transaction, which both asyncpg and SQLAlchemy can work in."""

    connection: Connection
    run: Callable[[Work], Awaitable[None]]  # Calls a function with the same connection, as SQLAlchemy wraps it.


@asynccontextmanager
async def schema_change(address: Address) -> AsyncIterator[SchemaChange]:
    """A transaction for changing the schema, which only one process has at a time.

    The extensions and the schema `quoth` exist when it begins. On Citus, the tables that it adds are distributed.
    """
    # SQLAlchemy and Alembic are slow to import, and a start with nothing to migrate needs neither.
    from sqlalchemy import NullPool
    from sqlalchemy.exc import DBAPIError
    from sqlalchemy.ext.asyncio import create_async_engine

    driver = await address.connect_at_start()

    async def reuse_driver() -> Connection:
        return driver

    engine = create_async_engine("postgresql+asyncpg://", async_creator=reuse_driver, poolclass=NullPool)
    try:
        async with engine.begin() as connection:
            await connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_LOCK})")
            await _prepare(driver)
            if is_distributed := await citus.shard_count(driver):
                await citus.allow_schema_changes(driver)
            yield SchemaChange(driver, connection.run_sync)
            if is_distributed:
                await citus.distribute(driver, None)
    except (DBAPIError, asyncpg.PostgresError) as error:
        raise _refused(getattr(error, "orig", error)) from None
    finally:
        await driver.close()


def upgrade_to(revision: str) -> Work:
    def upgrade(connection: "sqlalchemy.Connection") -> None:
        from alembic import command
        from alembic.config import Config

        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(bundled("migrations")).replace("%", "%%"))
        command.upgrade(config, revision)

    return upgrade


async def _catch_up(change: SchemaChange) -> None:
    """Migrate to the latest schema, if that is still needed.

    Another process may have migrated while this one waited for the lock, even to a later schema.
    """
    if revision := await current_revision(change.connection):
        check_known(revision, "database")
    if revision != (latest := known_revisions()[-1]):
        logger.info("Migrating the database to schema %s", latest)
        await change.run(upgrade_to("head"))


async def _prepare(connection: Connection) -> None:
    if (encoding := await connection.fetchval("SHOW server_encoding")) != "UTF8":
        raise SetupError(f"The database's encoding is {encoding}. Create one with ENCODING 'UTF8'.")
    for extension in _PACKAGES:
        await _create_extension(connection, extension)
    if not await connection.fetchval("SELECT to_regtype('halfvec') IS NOT NULL"):
        raise SetupError(
            "The vector extension has no halfvec type here. Update pgvector to 0.7 or later "
            "(ALTER EXTENSION vector UPDATE), and keep its schema on the search_path."
        )
    # IF NOT EXISTS would ask for the right to create schemas even when there is nothing to create.
    if not await connection.fetchval("SELECT to_regnamespace('quoth') IS NOT NULL"):
        await connection.execute("CREATE SCHEMA quoth")


async def _create_extension(connection: Connection, name: str) -> None:
    # Citus would pass IF NOT EXISTS on to its workers, which only the extension's owner may do.
    if await connection.fetchval("SELECT true FROM pg_extension WHERE extname = $1", name):
        return
    try:
        await connection.execute(f"CREATE EXTENSION {name}")
    except asyncpg.InsufficientPrivilegeError:
        raise SetupError(
            f"This database role may not create the {name} extension. "
            f"Have an administrator run: CREATE EXTENSION {name};"
        ) from None
    except (asyncpg.FeatureNotSupportedError, asyncpg.UndefinedFileError):
        raise SetupError(
            f"The database server lacks the {name} extension. Install {_PACKAGES[name]} on it, "
            "or unset DATABASE_URL to use the embedded database."
        ) from None


def _refused(error: BaseException) -> SetupError:
    # SQLAlchemy puts `<class '...'>: ` before the driver's message.
    cause = str(error).splitlines()[0].rpartition(">: ")[2]
    is_about_rights = getattr(error, "sqlstate", None) == asyncpg.InsufficientPrivilegeError.sqlstate
    remedy = "Use a role that owns the schema quoth." if is_about_rights else "Nothing was changed."
    return SetupError(f"The database's schema cannot be changed: {cause}. {remedy}")
