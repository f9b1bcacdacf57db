"""Keeps several worker processes serving on one port. It serves nothing itself."""

import asyncio
import gc
import logging
import os
import socket
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

from app.access.throttle import Tally
from app.cli.running import run_until_stopped
from app.cli.server.listener import announce, for_workers
from app.db.address import Address
from app.db.locate import locate_database
from app.errors import SetupError
from app.metrics import SHARED_FOLDER_VARIABLE
from app.settings import Settings

logger = logging.getLogger(__name__)

_RESTART_SECONDS = 1
_STOP_SECONDS = 30
_SPARE_CONNECTIONS = 20  # For the job worker's own, and for commands that are run beside the server.


def supervise(settings: Settings, listener: socket.socket, count: int, demo: bool) -> None:
    if os.name != "posix":
        raise SetupError("Several workers need Linux or macOS. Leave out --workers.")
    gc.enable()
    with tempfile.TemporaryDirectory(prefix="quoth-workers-") as folder:
        supervisor = _Supervisor(settings, for_workers(listener, count), Path(folder))
        run_until_stopped(settings, supervisor.run(demo), is_service=True)


class _Supervisor:
    def __init__(self, settings: Settings, listeners: list[socket.socket], shared_folder: Path) -> None:
        self._settings = settings
        self._listeners = listeners
        self._shared_folder = shared_folder
        self._tally_file = shared_folder / "limits.sqlite"

    async def run(self, demo: bool) -> None:
        # This process keeps the embedded database running while workers come and go.
        async with locate_database(self._settings) as address:
            if not self._settings.database_url:
                await _check_connections(address, len(self._listeners), self._settings.database_pool_size)
            Tally(self._tally_file).close()  # Creates the file, so that the workers do not race to.
            try:
                async with asyncio.TaskGroup() as workers:
                    ready = [asyncio.Event() for _ in self._listeners]
                    for number, is_ready in enumerate(ready):
                        workers.create_task(self._keep_running(number, is_ready, demo and number == 0))
                        await ready[0].wait()  # The first starts alone: it may have to migrate, and to fetch the model.
                    await asyncio.gather(*(is_ready.wait() for is_ready in ready))
                    announce(self._listeners[0], self._settings)
            except* SetupError as failures:
                raise failures.exceptions[0] from None

    async def _keep_running(self, number: int, was_ready: asyncio.Event, demo: bool) -> None:
        """Run a worker, and replace it whenever it ends. Raises SetupError if it ends before it was ever ready."""
        while True:
            async with self._worker(number, demo and not was_ready.is_set()) as (process, channel):
                if await asyncio.get_running_loop().sock_recv(channel, 1):
                    was_ready.set()
                status = await process.wait()
            if not was_ready.is_set():
                raise SetupError(f"A worker could not start (exit status {status}).")
            logger.warning("Worker %s ended with status %s. Another takes its place.", process.pid, status)
            with closing(Tally(self._tally_file)) as tally:
                tally.free_slots_of(process.pid)
            await asyncio.sleep(_RESTART_SECONDS)

    @asynccontextmanager
    async def _worker(self, number: int, demo: bool) -> AsyncIterator[tuple[asyncio.subprocess.Process, socket.socket]]:
        """Start a worker. Yields it, and the channel on which it says that it is ready. Closing that stops it."""
        channel, far_end = socket.socketpair()
        channel.setblocking(False)
        inherited = [self._listeners[number].fileno(), far_end.fileno()]
        arguments = [*map(str, inherited), str(self._tally_file), *(["--demo"] if demo else [])]
        with far_end:
            # In a session of its own, Ctrl-C does not reach it as a second request to stop, which would cut it short.
            process = await asyncio.create_subprocess_exec(
                *[sys.executable, "-P", "-m", "app.cli.server.worker", *arguments],
                pass_fds=inherited,
                env=self._environment(number),
                start_new_session=True,
            )
        try:
            yield process, channel
        finally:
            channel.close()
            await _wait_or_kill(process)

    def _environment(self, number: int) -> dict[str, str]:
        """A worker's environment. Only the first runs jobs, since one process embeds on several cores."""
        jobs = {"QUOTH_RUN_WORKER": "false"} if number > 0 else {}
        return {**os.environ, SHARED_FOLDER_VARIABLE: str(self._shared_folder), **jobs}


async def _wait_or_kill(process: asyncio.subprocess.Process) -> None:
    try:
        await asyncio.wait_for(process.wait(), _STOP_SECONDS)
    except TimeoutError:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


async def _check_connections(address: Address, workers: int, pool_size: int) -> None:
    connection = await address.connect_at_start()
    try:
        available = int(await connection.fetchval("SHOW max_connections")) - _SPARE_CONNECTIONS
    finally:
        await connection.close()
    if workers * pool_size > available:
        raise SetupError(
            f"{workers} workers with {pool_size} connections each need more than the {available} that the embedded "
            "database has for them. Lower --workers or QUOTH_DATABASE_POOL_SIZE, or set DATABASE_URL."
        )
