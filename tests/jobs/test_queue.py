import asyncio

import pytest

from app.jobs.queue import BACKLOG
from app.jobs.worker import Worker
from tests.support.commands import Commands
from tests.support.quoth import eventually


@pytest.fixture
async def service(start):
    async with start(embedding_model="none") as quoth:
        yield quoth.service


async def request(service, *users, **options):
    async with service.db.transaction() as connection:
        await service.queue.request(connection, "chore", users, **options)


async def test_each_job_is_claimed_once_and_fresh_ones_first(service):
    await request(service, *"abcde", priority=BACKLOG)
    await request(service, "new")
    assert (await service.queue.claim(["chore"])).user_id == "new"
    jobs = await asyncio.gather(*(service.queue.claim(["chore"]) for _ in range(8)))
    assert sorted(job.user_id for job in jobs if job) == list("abcde")


async def test_a_request_during_a_run_is_not_lost(service):
    await request(service, "a")
    job = await service.queue.claim(["chore"])
    await request(service, "a")
    assert await service.queue.claim(["chore"]) is None
    await service.queue.finish(job)
    await service.queue.finish(await service.queue.claim(["chore"]))
    assert await service.db.fetchval("SELECT count(*) FROM quoth.jobs") == 0


async def test_a_lost_lease_passes_the_job_on(service):
    await request(service, "a")
    first = await service.queue.claim(["chore"])
    await service.db.fetch("UPDATE quoth.jobs SET leased_until = now()")
    second = await service.queue.claim(["chore"])
    await service.queue.finish(first)
    assert await service.db.fetchval("SELECT lease FROM quoth.jobs") == second.lease


async def test_a_bug_in_a_handler_is_retried_and_its_message_is_not_logged(service, caplog):
    attempts, secret = [], "a user's words"

    async def handler(job):
        attempts.append(job.attempts)
        if len(attempts) == 1:
            raise KeyError(secret)

    async def done():
        return not await service.db.fetchval("SELECT count(*) FROM quoth.jobs")

    await request(service, "a")
    worker = asyncio.create_task(Worker(service.queue, {"chore": handler}).run())
    try:
        await eventually(done)
    finally:
        worker.cancel()
    assert attempts == [0, 1] and "KeyError" in caplog.text and secret not in caplog.text


async def test_a_job_that_always_meets_a_bug_is_parked_and_reported(start, embeddings, monkeypatch):
    monkeypatch.setattr("app.jobs.worker._MAX_BACKOFF_SECONDS", 0)
    doctor = Commands(start.url, QUOTH_EMBEDDING_BASE_URL=embeddings.url, QUOTH_EMBEDDING_MODEL="scripted")
    async with start(**embeddings.settings) as quoth:
        user, tries = quoth.user(), []

        async def broken(*_, **__):
            tries.append(1)
            raise KeyError

        async def is_parked():
            return "parked" in ((await user.status())["error"] or "")

        quoth.service.model.embed_texts = broken
        await user.say("I keep bees")
        await eventually(is_parked)
        await user.say("And hens")
        code, report = await doctor.run("doctor")
        assert code == 1 and "1 jobs are parked" in report and len(tries) == 5
        assert 'quoth_jobs{kind="embed",state="parked"} 1' in (await quoth.http.get("/metrics")).text
    async with start(**embeddings.settings) as quoth:
        assert (await quoth.user().embedded())["error"] is None


async def test_a_write_wakes_the_worker_of_another_process(start, embeddings, monkeypatch):
    for name in ("_POLL_SECONDS", "_LONGEST_WAIT_SECONDS"):
        monkeypatch.setattr(f"app.jobs.worker.{name}", 3600)
    async with start(**embeddings.settings) as working, start(run_worker=False, **embeddings.settings) as serving:
        bell = working.service.queue.bell
        for text in ("I keep bees", "And hens"):
            await eventually(lambda: asyncio.sleep(0.2, bell.hears_others), seconds=20)
            await serving.user().say(text)
            await serving.user().embedded()
            listener = "FROM pg_stat_activity WHERE query LIKE 'LISTEN%' AND datname = current_database()"
            assert await serving.service.db.fetchval(f"SELECT count(pg_terminate_backend(pid)) {listener}") == 1


async def test_a_worker_that_hears_nothing_polls(start, embeddings, monkeypatch):
    monkeypatch.setattr("app.jobs.bell.JobBell._notify", lambda *_: asyncio.sleep(0))  # As behind a pooler.
    monkeypatch.setattr("app.jobs.worker._LONGEST_WAIT_SECONDS", 3600)
    async with start(**embeddings.settings), start(run_worker=False, **embeddings.settings) as serving:
        await asyncio.sleep(0.3)
        await serving.user().say("I keep bees")
        assert (await serving.user().embedded())["embeddings"] == 1
