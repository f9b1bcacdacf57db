"""The first tests hold the migrated schema to Citus's rules. The others need TEST_DATABASE_URL to be a coordinator."""

import asyncio

import pytest

from app.db.address import Address
from app.db.catalog import stored_tables
from app.db.migrate import schema_change
from tests.support.commands import Commands
from tests.support.databases import run_sql
from tests.support.quoth import contents, running_quoth

LOCAL_TABLES = {"instance", "jobs", "api_keys", "erasures"}
_BROKEN_RULES = """
WITH spread AS (
    SELECT c.oid, relname, attnum AS user_column FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
    WHERE relnamespace = 'quoth'::regnamespace AND relkind = 'r' AND attname = 'user_id' AND relname <> 'jobs'
)
SELECT 'an index that does not begin with the user', relname
    FROM spread JOIN pg_index ON indrelid = spread.oid WHERE indkey[0] <> user_column
UNION ALL SELECT 'a foreign key that leaves its user, or does more than cascade a deletion', conname
    FROM pg_constraint LEFT JOIN spread child ON child.oid = conrelid LEFT JOIN spread parent ON parent.oid = confrelid
    WHERE contype = 'f' AND connamespace = 'quoth'::regnamespace AND (conkey[1] = child.user_column
        AND confkey[1] = parent.user_column AND confdeltype = 'c' AND confupdtype = 'a') IS NOT TRUE
UNION ALL SELECT 'a trigger that may not be safe on a shard', tgname FROM spread JOIN pg_trigger ON tgrelid = spread.oid
    WHERE NOT tgisinternal AND tgfoid <> 'quoth.refuse_update'::regproc
UNION ALL SELECT 'a sequence', relname FROM pg_class WHERE relnamespace = 'quoth'::regnamespace AND relkind = 'S'
UNION ALL SELECT 'a user column that cannot be co-located', relname
    FROM spread JOIN pg_attribute ON attrelid = spread.oid AND attnum = user_column
    WHERE atttypid <> 'text'::regtype OR attcollation <> '"C"'::regcollation
"""


async def test_the_schema_keeps_to_citus_rules(start):
    connection = await Address.from_url(start.url).connect()
    assert {table.name for table in await stored_tables(connection) if not table.is_per_user} == LOCAL_TABLES
    assert await connection.fetch(_BROKEN_RULES) == []
    await connection.execute("BEGIN; CREATE TABLE quoth.bad (id serial PRIMARY KEY, user_id text)")
    assert len(await connection.fetch(_BROKEN_RULES)) == 3
    await connection.close()


async def test_without_citus_the_command_says_so(databases, start):
    if await databases.citus_workers():
        pytest.skip("this server has Citus")
    code, message = await Commands(start.url).run("db", "distribute")
    assert code == 1 and "has no Citus" in message


@pytest.fixture
async def coordinator(databases):
    if not await databases.citus_workers():
        pytest.skip("set TEST_DATABASE_URL to a Citus coordinator with workers")
    return await databases.create()


async def test_a_live_database_is_distributed_and_keeps_no_copy_on_the_coordinator(coordinator):
    async with running_quoth(coordinator, embedding_model="none") as quoth:
        users, rounds = [quoth.user(f"user-{n}") for n in range(6)], 0
        await asyncio.gather(*(user.say("from before") for user in users))
        distributing = asyncio.create_task(Commands(coordinator).json("db", "distribute", "--shards", 8))
        while not distributing.done():
            await asyncio.gather(*(user.say(f"number {rounds}") for user in users))
            await asyncio.gather(*(user.search("number") for user in users))
            rounds += 1
        assert (await distributing).items() >= {"shards": 8, "nodes": 2}.items()
        for user in users:
            assert contents(await user.lexical("before")) == ["from before"]
            assert (await user.erase())["messages"] == rounds + 1
    assert (await run_sql(coordinator, "SELECT pg_relation_size('quoth.messages')"))[0][0] == 0
    assert (await Commands(coordinator).json("db", "distribute"))["newly_distributed"] == []


async def test_a_later_migration_applies_and_its_table_is_distributed(coordinator):
    await Commands(coordinator)("db", "distribute", "--shards", 4)
    async with schema_change(Address.from_url(coordinator)) as change:
        for statement in (
            "ALTER TABLE quoth.messages ADD later integer NOT NULL DEFAULT 0",
            "CREATE INDEX messages_later ON quoth.messages (user_id, later)",
            """CREATE TABLE quoth.later (user_id text COLLATE "C", seq bigint, PRIMARY KEY (user_id, seq),
                FOREIGN KEY (user_id, seq) REFERENCES quoth.messages ON DELETE CASCADE)""",
            "CREATE TRIGGER fixed BEFORE UPDATE ON quoth.later FOR EACH ROW EXECUTE FUNCTION quoth.refuse_update()",
            "INSERT INTO quoth.later SELECT user_id, seq FROM quoth.messages",
        ):
            await change.connection.execute(statement)
    sql = "SELECT count(DISTINCT colocationid), bool_or(logicalrelid = 'quoth.later'::regclass) FROM pg_dist_partition"
    assert tuple((await run_sql(coordinator, sql))[0]) == (1, True)
