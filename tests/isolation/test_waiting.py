"""Whoever waits for one user holds nothing that other users need. Nothing here is timed."""

import asyncio
from contextlib import AsyncExitStack

from tests.support.databases import run_sql
from tests.support.quoth import eventually, ok, refused

SMALL_POOL = {"embedding_model": "none", "database_pool_size": 4}


def writes(user):
    for n in range(4):
        yield user.say(f"message {n}")
        yield user.send("POST", "/notes", {"content": f"Note {n}"})
        yield user.send("PUT", "/working-memory", {"content": f"version {n}"}, conversation_id=n)


async def others_are_served(quoth):
    async with asyncio.timeout(20):
        await quoth.user("bob").say("I keep bees")
        assert (await quoth.user("bob").search("bees"))["items"]
        ok(await quoth.http.get("/readyz"))


async def test_a_users_writers_wait_without_a_connection(start):
    async with start(**SMALL_POOL) as quoth:
        async with quoth.service.transactions.exclusive("ada"):
            waiting = asyncio.gather(*writes(quoth.user()))
            await asyncio.sleep(0.3)
            await others_are_served(quoth)
            assert not waiting.done() and not await run_sql(start.url, "SELECT FROM pg_locks WHERE NOT granted")
        await waiting


async def test_users_who_are_busy_in_another_process_do_not_use_up_this_ones_pool(start):
    users = [f"busy-{n}" for n in range(5)]
    async with start(embedding_model="none") as other, start(**SMALL_POOL) as quoth:
        async with AsyncExitStack() as stack:
            for user_id in users:
                await stack.enter_async_context(other.service.transactions.writing(user_id))
            waiting = asyncio.gather(*(quoth.user(user_id).say("later") for user_id in users))
            await asyncio.sleep(0.3)
            await others_are_served(quoth)
            assert not waiting.done()
        await waiting


async def test_a_wait_for_another_process_ends_with_a_503(start):
    async with (
        start(embedding_model="none") as other,
        start(embedding_model="none", statement_timeout_seconds=2) as quoth,
        other.service.transactions.writing("ada"),
    ):
        assert "busy" in refused(await quoth.user().try_say("later"), 503)


async def test_a_users_writes_go_on_between_the_steps_of_an_erasure(start, monkeypatch):
    monkeypatch.setattr("app.log.erase._STEP_MESSAGES", 5)
    async with start(**SMALL_POOL) as quoth:
        user = quoth.user()
        await user.say(*({"content": f"line {n}", "ts": "2001-01-01"} for n in range(1000)))
        erasing, seen = asyncio.create_task(user.erase("/messages", until="2002-01-01")), []
        while not erasing.done():
            await user.say("meanwhile")
            seen.append((await user.status())["messages"] - len(seen) - 1)
        assert erasing.result()["messages"] == 1000 and len({left for left in seen if 0 < left < 1000}) > 3
        assert (await user.status())["messages"] == len(seen)


async def test_imports_past_the_cap_get_429_and_one_user_cannot_take_them_all(start):
    line = b'{"role": "user", "content": "hello"}\n'
    async with start(embedding_model="none") as quoth:
        finish = asyncio.Event()

        async def slow_upload():
            yield line
            await finish.wait()

        async def is_refused(user_id):
            response = await quoth.user(user_id).try_load(line)
            return response.status_code == 429 and response.headers["Retry-After"]

        running = [asyncio.create_task(quoth.user().load(slow_upload())) for _ in range(3)]
        await asyncio.sleep(0.3)
        await eventually(lambda: is_refused("ada"))
        assert not await is_refused("bob")
        running.append(asyncio.create_task(quoth.user("bob").load(slow_upload())))
        await asyncio.sleep(0.3)
        await eventually(lambda: is_refused("cy"))
        finish.set()
        await asyncio.gather(*running)
        assert not await is_refused("ada")
