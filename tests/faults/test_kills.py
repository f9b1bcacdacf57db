"""SIGKILL at random moments, under writers that never pause."""

import asyncio
import signal
import time
from collections import Counter
from contextlib import ExitStack, suppress

import httpx
import psutil

from app.db.locate import locate_database
from app.settings import Settings
from tests.support.processes import Server, postgres_processes, wait_for
from tests.support.quoth import refused
from tests.support.writers import Writers, audit


class Site:
    """A server and a worker. To them the database is someone else's, so it stays away until the test starts it."""

    def __init__(self, stack, folder, address, variables):
        self._stack, self._folder, self._address = stack, folder, address
        self._variables = {"DATABASE_URL": address.dsn, "QUOTH_RUN_WORKER": "false", **variables}
        self.processes, self.urls, self.recoveries = [], [""], []

    async def start(self):
        self._worker = self._run("worker")
        await self._start_server()

    async def kill_server(self, rng):
        self._server.stop(signal.SIGKILL)
        await self._start_server()

    async def kill_worker(self, rng):
        await asyncio.to_thread(self._worker.working)
        await asyncio.sleep(rng.uniform(0, 0.5))
        self._worker.stop(signal.SIGKILL)
        self._worker = self._run("worker")

    async def kill_postgres(self, rng):
        """Either its first process, whose children then end by themselves, or all at once."""
        await asyncio.to_thread(self._worker.working)  # One that is starting would rightly give up.
        everyone = postgres_processes(self._folder / "data")
        for process in rng.choice([everyone[:1], everyone]):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        await asyncio.to_thread(wait_for, lambda: not any(map(_is_alive, everyone)))
        async with httpx.AsyncClient(base_url=self.urls[0], trust_env=False) as http:
            for path in ("/readyz", "/v1/users/ada/messages"):
                assert "database" in refused(await http.get(path), 503)
            await asyncio.sleep(rng.uniform(0, 1))
            await self._address.revive()
            began = time.monotonic()
            while (await http.get("/v1/users/ada/messages")).status_code == 503:
                assert time.monotonic() - began < 30
            self.recoveries.append(time.monotonic() - began)
        assert self._server.process.poll() is None and self._worker.process.poll() is None

    async def _start_server(self):
        self._server = await asyncio.to_thread(self._run("serve").ready)
        self.urls[0] = self._server.url

    def _run(self, command):
        self.processes.append(self._stack.enter_context(Server(self._folder, "quoth", command, **self._variables)))
        return self.processes[-1]


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


async def test_nothing_acknowledged_is_lost_to_kills(open_folder, models, embeddings, rng, full, pause):
    victims = (["server", "worker", "postgres"] * 17)[: 50 if full else 3]
    rng.shuffle(victims)
    async with locate_database(Settings(data_dir=open_folder / "data")) as address:
        with ExitStack() as stack:
            await (site := Site(stack, open_folder, address, models)).start()
            async with Writers(site.urls, rng, pause).running() as writers:
                for victim in victims:
                    await asyncio.sleep(rng.uniform(0, 1))
                    await getattr(site, f"kill_{victim}")(rng)
                    await writers.progress()
            figures = await audit(address.dsn, writers.ledger, embeddings)
    assert not [
        line for process in site.processes for line in process.output.splitlines() if '"level": "error"' in line
    ]
    print(f"\nKilled {dict(Counter(victims))}: {figures}")
    print(f"Once PostgreSQL was back, a read succeeded within {max(site.recoveries):.2f} s")
