"""A lookup in a large history must read only what it returns, whatever the planner believes about that user.

Prepared statements are planned for an average user, and statistics know nothing of one who was just imported.
Rows are counted, so nothing here is timed.
"""

from collections import Counter

import pytest

from tests.support.quoth import running_quoth

SIZE, FEW = 3000, 1500
TABLES = ("messages", "terms", "vectors", "embedding_gaps", "profile_marks")
_ROWS_READ = """
SELECT relname, seq_tup_read + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE relid = t.relid)::bigint
FROM pg_stat_user_tables t
"""


def talk(first, count):
    return [
        {
            "message_id": f"m{number}",
            "content": f"Item {number} is {'here' if number % 100 else 'a walnut'}. I am allergic to dye {number}.",
            "conversation_id": f"c{number // 20}",
            "ts": 1_700_000_000 + 60 * number,
        }
        for number in range(first, first + count)
    ]


async def rows_read(db):
    await db.fetch("SELECT pg_stat_force_next_flush()")
    return Counter(dict(map(tuple, await db.fetch(_ROWS_READ))))


async def build_segments(user):
    while await user.quoth.service.segments.build_next(user.id):
        pass


def calls(user, first):
    """Each call's name, the call, and the tables that it may read whole, once."""
    quote = [{"message_id": "m7", "quote": "Item 7"}]
    yield "append", lambda: user.say(*talk(first, 120)), ()
    yield "embed", lambda: user.quoth.service.embeddings.embed_for(user.id, 60), ()
    yield "mark", lambda: user.quoth.service.marker.mark_for(user.id, 60), ()
    yield "build segments", lambda: build_segments(user), ("messages", "terms", "vectors")
    yield "profile", lambda: user.get("/profile"), ()
    yield "context with no query", lambda: user.context(None), ()
    yield "message", lambda: user.get("/messages/m1500"), ()
    yield "range", lambda: user.get("/messages"), ()
    yield "range of a conversation", lambda: user.get("/messages", conversation_id="c70"), ()
    yield "neighbours", lambda: user.get("/messages/m1500/neighbors", after=5), ()
    yield "neighbours in a conversation", lambda: user.get("/messages/m1500/neighbors", scope="conversation"), ()
    yield "lexical", lambda: user.lexical("walnut"), ("terms",)
    yield "ranked", lambda: user.search("walnut"), ()
    yield "context", lambda: user.context("c70", query="walnut"), ()
    yield "citation", lambda: user.send("POST", "/notes", {"content": f"Note {first}", "evidence": quote}), ()
    yield "erase a message", lambda: user.erase(f"/messages/m{first}"), ()


async def add_users(db, count, size):
    users = "SELECT 'other' || n, gen_random_uuid() FROM generate_series(1, $1) n"
    await db.fetch(f"INSERT INTO quoth.users (user_id, epoch) {users}", count)
    await db.fetch(
        """INSERT INTO quoth.messages (user_id, seq, message_id, ts, utc_offset, role, content, conversation_id)
        SELECT user_id, n, 'm' || n, to_timestamp(1700000000 + n), 0, 'user', 'Hello', 'c' || n / 20
        FROM quoth.users, generate_series(1, $1) n ORDER BY 1, 2""",
        size,
    )
    await db.fetch("ANALYZE quoth.messages")


@pytest.mark.parametrize(("others", "their_size"), [(3, 15_000), (4500, 10)])
async def test_lookups_read_few_rows(databases, embeddings, others, their_size):
    if await databases.citus_workers():
        pytest.skip("rows are counted on the workers")
    settings = {"database_pool_size": 1, "run_worker": False, "embedding_batch_size": 64, **embeddings.settings}
    async with running_quoth(await databases.migrated(), **settings) as quoth:
        db, user, too_many = quoth.service.db, quoth.user(), []
        for table in TABLES:
            await db.fetch(f"ALTER TABLE quoth.{table} SET (autovacuum_enabled = false)")
        await add_users(db, others, their_size)
        for first in range(0, SIZE, 1000):
            await user.say(*talk(first, 1000))
        await quoth.service.embeddings.embed_for(user.id, 60)
        await quoth.service.marker.mark_for(user.id, 60)
        assert await db.fetchval("SELECT count(*) FROM quoth.profile_marks") > FEW
        await db.fetch("VACUUM quoth.embedding_gaps")
        for first_new, mode in ((SIZE, "custom"), (2 * SIZE, "generic")):
            await db.fetch(f"SET plan_cache_mode = force_{mode}_plan")
            for name, call, scanned in calls(user, first_new):
                before = await rows_read(db)
                await call()
                read = await rows_read(db) - before
                for table in TABLES:
                    if read[table] > (FEW + SIZE if table in scanned else FEW):
                        too_many.append(f"{name}, in a {mode} plan, read {read[table]} rows of {table}")
    assert not too_many, "\n".join(too_many)
