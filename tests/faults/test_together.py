"""Two servers and two workers on one database."""

import asyncio
from contextlib import ExitStack

from tests.support.commands import Commands
from tests.support.databases import run_sql
from tests.support.processes import Server
from tests.support.quoth import refused
from tests.support.writers import Writers, audit


async def test_they_migrate_once_and_store_each_result_once(databases, tmp_path, models, embeddings, rng, full):
    variables = {"DATABASE_URL": (url := await databases.create()), **models}
    with ExitStack() as stack:
        everyone = [
            stack.enter_context(Server(tmp_path, "quoth", command, **variables)) for command in ["serve", "worker"] * 2
        ]
        servers = [await asyncio.to_thread(process.ready) for process in everyone[::2]]
        for worker in everyone[1::2]:
            await asyncio.to_thread(worker.working)
        assert sum(process.output.count("Migrating the database") for process in everyone) == 1
        async with Writers([server.url for server in servers], rng, pause=0).running() as writers:
            await writers.progress(2000 if full else 50)
        print(f"\nTwo servers and two workers: {await audit(url, writers.ledger, embeddings)}")
        assert not writers.ledger.outcomes[503]
        assert not [line for process in everyone for line in process.output.splitlines() if '"level": "error"' in line]

        await run_sql(url, "UPDATE quoth.alembic_version SET version_num = '9999'")
        assert "9999" in refused(servers[0].http.get("/readyz"), 503)
    code, message = await Commands(url).run("messages")
    assert code == 1 and "newer release" in message
