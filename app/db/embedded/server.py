"""Shares one embedded PostgreSQL between processes: the first to come starts it, the last stops it.

Each process holds a shared lock on `members.lock` while it needs the server. Whoever can turn that
into an exclusive lock is the last. The system frees the locks of a killed process, so there is no
count to go stale. Coming and going happen under `control.lock`, so nobody joins a stopping server.
"""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path
from typing import IO

from app.db.address import Address
from app.db.embedded.account import choose_account
from app.db.embedded.cluster import Cluster
from app.db.embedded.programs import ensure_programs
from app.db.processes import locked
from app.errors import SetupError


class EmbeddedServer:
    def __init__(self, data_dir: Path, cache_dir: Path) -> None:
        self._data_dir = data_dir
        self._cache_dir = cache_dir
        self._control = data_dir / "control.lock"

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Address]:
        try:
            cluster = await self._prepare()
            members = (self._data_dir / "members.lock").open("ab")
        except OSError as error:
            raise SetupError(
                f"Cannot use {error.filename}: {error.strerror}. "
                "Set QUOTH_DATA_DIR and QUOTH_CACHE_DIR to folders that you can write."
            ) from None

        async def join(may_create: bool = False) -> str:
            async with locked(self._control):
                fcntl.flock(members, fcntl.LOCK_SH)
                return await cluster.ensure_running(may_create)

        def check_in_place() -> None:
            if not self._is_in_place(members):
                raise SetupError(
                    "The database's folder was moved, replaced or removed while Quoth was running. "
                    "Put it back, or stop Quoth and set QUOTH_DATA_DIR to where it is now."
                )

        try:
            yield Address(await join(may_create=True), revive=join, check=check_in_place)
        finally:
            await asyncio.shield(self._leave(cluster, members))

    async def _prepare(self) -> Cluster:
        folder = self._data_dir / "postgres"
        account = choose_account(folder)
        account.prepare(self._data_dir, "QUOTH_DATA_DIR")
        account.prepare(self._cache_dir, "QUOTH_CACHE_DIR")
        return Cluster(folder, await ensure_programs(self._cache_dir), account)

    def _is_in_place(self, members: IO[bytes]) -> bool:
        """Whether the data folder still holds the lock file that this process opened. If not, it was moved."""
        try:
            return os.path.samestat(os.fstat(members.fileno()), (self._data_dir / "members.lock").stat())
        except OSError:
            return False

    async def _leave(self, cluster: Cluster, members: IO[bytes]) -> None:
        """Give up this process's share of the server, and stop the server if no other process has one."""
        # Taking the lock of a folder that was moved would make the folder anew.
        async with locked(self._control) if self._is_in_place(members) else nullcontext():
            with members:
                try:
                    fcntl.flock(members, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    return
                cluster.stop()
