"""Spreading the per-user tables over a Citus cluster. All of one user's rows lie in one group of shards."""

import asyncpg
from pydantic import BaseModel

from app.db.address import Connection
from app.db.catalog import stored_tables
from app.errors import SetupError

_LOCK_TIMEOUT, _LOCK_ATTEMPTS = "300ms", 200


class Distribution(BaseModel):
    tables: list[str]
    newly_distributed: list[str]
    shards: int
    nodes: int


async def shard_count(connection: Connection) -> int:
    """The number of shards that Quoth's tables have, or 0 if they are not distributed."""
    if not await _has_citus(connection):
        return 0
    sql = "SELECT count(*) FROM pg_dist_shard WHERE logicalrelid = to_regclass('quoth.users')"
    count: int = await connection.fetchval(sql)
    return count


async def allow_schema_changes(connection: Connection) -> None:
    """Set what Citus needs in order to change distributed tables, for the rest of this transaction."""
    # The only triggers refuse an UPDATE, and read no other row, so they are safe on a shard.
    await connection.execute("SET LOCAL citus.enable_unsafe_triggers = on")
    # Several changes to related tables in one transaction must share one connection to each node.
    await connection.execute("SET LOCAL citus.multi_shard_modify_mode = sequential")


async def distribute(connection: Connection, shards: int | None) -> Distribution:
    """Distribute the per-user tables that are not distributed yet. Call this inside a transaction."""
    await _require_citus(connection)
    if (present_shards := await shard_count(connection)) and shards not in (None, present_shards):
        raise SetupError(f"The tables already have {present_shards} shards. Leave out --shards.")
    await allow_schema_changes(connection)
    tables = [table.name for table in await stored_tables(connection) if table.is_per_user]
    distributed = {row["name"] for row in await connection.fetch(_DISTRIBUTED)}
    if remaining := [name for name in tables if name not in distributed]:
        await _distribute_tables(connection, remaining, shards)
    nodes = await connection.fetchval(_NODES)
    return Distribution(tables=tables, newly_distributed=remaining, shards=await shard_count(connection), nodes=nodes)


async def _distribute_tables(connection: Connection, names: list[str], shards: int | None) -> None:
    await _lock_all(connection, names)
    for name in names:
        if name == "users":
            sql = (
                "SELECT create_distributed_table('quoth.users', 'user_id', colocate_with => 'none', shard_count => $1)"
            )
            await connection.execute(sql, shards)
        else:
            sql = "SELECT create_distributed_table($1::text::regclass, 'user_id', colocate_with => 'quoth.users')"
            await connection.execute(sql, f"quoth.{name}")
    # Citus leaves the old rows on the coordinator, out of sight, where no erasure would reach them.
    for name in names:
        sql = "SELECT truncate_local_data_after_distributing_table($1::text::regclass)"
        await connection.execute(sql, f"quoth.{name}")


async def _lock_all(connection: Connection, names: list[str]) -> None:
    """Lock all the tables, or raise SetupError.

    A request may lock them in another order. So each attempt gives up before PostgreSQL would see a deadlock, and end
    that request.
    """
    locking = f"SET LOCAL lock_timeout = '{_LOCK_TIMEOUT}'; LOCK {', '.join(f'quoth.{name}' for name in names)}"
    for _ in range(_LOCK_ATTEMPTS):
        await connection.execute("SAVEPOINT locking")
        try:
            await connection.execute(f"{locking}; SET LOCAL lock_timeout TO DEFAULT; RELEASE locking")
            return
        except asyncpg.LockNotAvailableError:
            await connection.execute("ROLLBACK TO locking; RELEASE locking")
    raise SetupError("Other transactions keep using the tables. Try again when less is running.")


async def _has_citus(connection: Connection) -> bool:
    return bool(await connection.fetchval("SELECT true FROM pg_extension WHERE extname = 'citus'"))


async def _require_citus(connection: Connection) -> None:
    try:
        if not await _has_citus(connection):
            await connection.execute("CREATE EXTENSION citus")
    except asyncpg.PostgresError as error:
        raise SetupError(
            f"This database has no Citus ({error.message}). "
            "Point DATABASE_URL at a Citus coordinator, and have an administrator run: CREATE EXTENSION citus;"
        ) from None


_DISTRIBUTED = """
SELECT relname::text AS name FROM pg_dist_partition JOIN pg_class c ON c.oid = logicalrelid
WHERE relnamespace = 'quoth'::regnamespace
"""
_NODES = """
SELECT count(DISTINCT groupid) FROM pg_dist_placement JOIN pg_dist_shard USING (shardid)
WHERE logicalrelid = 'quoth.users'::regclass
"""
