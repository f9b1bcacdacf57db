"""One PostgreSQL data directory and its server process. server.py lets only one caller at a time in."""

import asyncio
import hashlib
import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import psutil

from app.db.embedded.account import Account
from app.db.embedded.programs import MAJOR
from app.db.processes import ChildFailed, run_child
from app.errors import SetupError

_INITDB_OPTIONS = (
    "--username=postgres",
    "--auth-local=trust",  # The socket's folder is private, and there is no TCP port.
    "--auth-host=reject",
    "--encoding=UTF8",
    "--locale=C",
    "--locale-provider=builtin",
    "--builtin-locale=C.UTF-8",
)
_SERVER_OPTIONS = (
    "listen_addresses=",
    "port=5432",
    "unix_socket_permissions=0700",
    "fsync=on",
    "jit=off",
    "max_connections=200",
    "autovacuum_naptime=10s",  # Plans made for empty tables last until they are analysed.
    "log_checkpoints=off",
    "log_error_verbosity=terse",  # An error's DETAIL line can quote a row.
)
_MAX_SOCKET_FOLDER_BYTES = 85
_START_SECONDS = 300
_ORPHAN_SECONDS = 20
_STOP_SECONDS = 60
# Lines of postmaster.pid, counted from 0.
_PID, _SOCKET_FOLDER, _STATUS = 0, 4, 7


class Cluster:
    def __init__(self, folder: Path, programs: Path, account: Account) -> None:
        self._folder = folder
        self._programs = programs
        self._account = account
        self._log = folder.with_name("postgres.log")
        self._child: subprocess.Popen[Any] | None = None
        self._used_server: psutil.Process | None = None

    async def ensure_running(self, may_create: bool) -> str:
        """Create, start or find the server, and return its DSN."""
        if not self._folder.exists():
            if not may_create:
                raise SetupError("The database's folder is gone from QUOTH_DATA_DIR. Put it back, or restore a backup.")
            await self._create()
        self._check_version()
        began = time.monotonic()
        while not (self._find_server() and self._pid_line(_STATUS) == "ready"):
            if time.monotonic() - began > _START_SECONDS:
                raise SetupError(f"The embedded PostgreSQL is still not ready. See {self._log}.")
            if not self._find_server():
                await self._start(may_retry=time.monotonic() - began < _ORPHAN_SECONDS)
            await asyncio.sleep(0.02)
        self._used_server = self._find_server()
        socket_folder = self._pid_line(_SOCKET_FOLDER)
        if not self._is_our_socket_folder(Path(socket_folder)) and not Path(socket_folder).exists():
            raise SetupError(
                f"{self._folder.parent} was moved while Quoth was running. Stop that Quoth, and then start again."
            )
        return f"postgresql://postgres@/postgres?host={quote(socket_folder)}&port=5432"

    def stop(self) -> None:
        """Stop the server that this process used, even if the folder has been moved from under it."""
        socket_folder = self._pid_line(_SOCKET_FOLDER)
        server = self._used_server if self._used_server and _alive(self._used_server) else self._find_server()
        if server:
            with suppress(psutil.NoSuchProcess):
                server.send_signal(signal.SIGINT)  # PostgreSQL's "fast" shutdown.
            deadline = time.monotonic() + _STOP_SECONDS
            while _alive(server) and time.monotonic() < deadline:
                time.sleep(0.02)
        self._reap()
        if socket_folder:
            with suppress(OSError):
                Path(socket_folder).rmdir()

    async def _create(self) -> None:
        # Made under another name and then renamed, so an interruption leaves no half cluster.
        draft = self._folder.with_suffix(".new")
        shutil.rmtree(draft, ignore_errors=True)
        self._account.make_private(draft)
        options = {"stderr": subprocess.STDOUT, **self._account.process_options()}
        try:
            await run_child(self._programs / "initdb", "-D", draft, "--no-clean", *_INITDB_OPTIONS, **options)
            draft.rename(self._folder)
        except ChildFailed as error:
            raise SetupError(
                f"The embedded database could not be created ({error}). Check the free space in "
                f"{self._folder.parent}, or set DATABASE_URL."
            ) from None
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def _check_version(self) -> None:
        version_file = self._folder / "PG_VERSION"
        if not version_file.exists() or version_file.read_text().strip() != MAJOR:
            raise SetupError(
                f"{self._folder} is not a PostgreSQL {MAJOR} data directory. Set QUOTH_DATA_DIR elsewhere."
            )

    async def _start(self, may_retry: bool) -> None:
        """Start the server and wait until it is ready.

        With `may_retry`, it returns with no server if an earlier one's memory is still in use, so that the caller can
        try again.
        """
        self._remove_stale_files()
        sockets = str(self._socket_folder()).replace('"', '""')
        options = [*_SERVER_OPTIONS, f'unix_socket_directories="{sockets}"']
        command = [str(self._programs / "postgres"), "-D", str(self._folder), *(f"--{option}" for option in options)]
        with open(self._log, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as log:
            self._child = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **self._account.process_options()
            )
        while self._child.poll() is None:
            if self._pid_line(_STATUS) == "ready":
                return
            await asyncio.sleep(0.02)
        output = self._log.read_text(errors="replace")
        # The backends of a killed server take a moment to notice, and hold its memory until then.
        if not (may_retry and "still in use" in output):
            lines = [line for line in output.splitlines() if "FATAL" in line] or output.splitlines() or [""]
            raise SetupError(f"The embedded PostgreSQL did not start ({lines[-1]}). See {self._log}.")
        await asyncio.sleep(0.3)

    def _remove_stale_files(self) -> None:
        # PostgreSQL trusts any live pid in these, even a zombie or a stranger that reused the number.
        if self._is_our_socket_folder(socket_folder := Path(self._pid_line(_SOCKET_FOLDER))):
            shutil.rmtree(socket_folder, ignore_errors=True)
        # A copy made while serving has the original's lock in it.
        shutil.rmtree(self._folder.with_name("socket"), ignore_errors=True)
        (self._folder / "postmaster.pid").unlink(missing_ok=True)

    def _is_our_socket_folder(self, folder: Path) -> bool:
        # A copied data folder names the socket of the original, which may be in use.
        return folder == self._folder.with_name("socket") or folder.name.startswith(self._temporary_prefix())

    def _temporary_prefix(self) -> str:
        return f"quoth-{hashlib.sha256(bytes(self._folder)).hexdigest()[:10]}-"

    def _socket_folder(self) -> Path:
        folder = self._folder.with_name("socket")
        # A socket's path has a limit of about 100 bytes, and drivers read a comma as a list of hosts.
        if len(bytes(folder)) > _MAX_SOCKET_FOLDER_BYTES or "," in str(folder):
            folder = Path(tempfile.mkdtemp(prefix=self._temporary_prefix(), dir="/tmp"))
        self._account.make_private(folder)
        return folder

    def _find_server(self) -> psutil.Process | None:
        """The running server of this folder, whichever process started it."""
        self._reap()
        try:
            process = psutil.Process(int(self._pid_line(_PID)))
            return process if _alive(process) and self._serves_this_folder(process) else None
        except (ValueError, psutil.Error):
            return None

    def _serves_this_folder(self, process: psutil.Process) -> bool:
        if process.name() != "postgres":
            return False
        try:
            return self._folder.samefile(process.cwd())
        except (psutil.AccessDenied, OSError):  # Root in a container may not look into other accounts.
            return str(self._folder) in " ".join(process.cmdline())

    def _reap(self) -> None:
        """Forget a server that this process started and that has ended.

        Polling it also keeps it from staying a zombie.
        """
        if self._child and self._child.poll() is not None:
            self._child = None

    def _pid_line(self, number: int) -> str:
        """One line of postmaster.pid, or "" if it is not there."""
        try:
            return (self._folder / "postmaster.pid").read_text().splitlines()[number].strip()
        except (FileNotFoundError, IndexError):
            return ""


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
