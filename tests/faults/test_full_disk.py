"""The embedded database on a small tmpfs of the test's own."""

import asyncio
import os
import shutil
import subprocess

import pytest

from app.db.locate import locate_database
from app.settings import MIB, Settings
from tests.support.processes import Server, postgres_processes
from tests.support.quoth import eventually
from tests.support.writers import Writers, audit


@pytest.fixture
def disk(open_folder):
    (folder := open_folder / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=400m,mode=711", "tmpfs", folder]
    if os.geteuid() != 0 or not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


async def test_a_full_disk_loses_nothing(disk, open_folder, models, embeddings, rng, full):
    ballast = disk / "ballast"
    with Server(open_folder, QUOTH_DATA_DIR=disk / "data", **models) as server:
        await asyncio.to_thread(server.ready)
        async with Writers([server.url], rng, pause=0, words=150).running() as writers:
            for turn in range(10 if full else 1):
                await writers.progress(10)
                with ballast.open("wb") as file:
                    os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(disk).free - MIB)
                enough = writers.ledger.outcomes[503] + (200 if full else 10)

                async def refusing(enough=enough):
                    return writers.ledger.outcomes[503] > enough

                await eventually(refusing)
                if turn % 2:  # Its recovery then has no room either.
                    for process in postgres_processes(disk)[:1]:
                        process.kill()
                    await asyncio.sleep(rng.uniform(0, 2))
                ballast.unlink()
            await writers.progress(10)
        async with locate_database(Settings(data_dir=disk / "data")) as address:
            print(f"\nA full disk: {await audit(address.dsn, writers.ledger, embeddings)}")
        assert server.process.poll() is None
