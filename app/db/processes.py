"""Child processes and file locks for first-start work, which Ctrl-C must be able to interrupt."""

import asyncio
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from filelock import AsyncFileLock


class ChildFailed(Exception):
    """A child process ended with an error. The message is the last line that it printed."""


async def run_child(*command: str | Path, **options: Any) -> None:
    """Run a command in a session of its own. If the caller is cancelled, all of that session is ended."""
    # asyncio's subprocesses are not used, because under uvloop they cannot run as another account.
    with tempfile.TemporaryFile() as output:
        options["start_new_session"] = True
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, **options)
        try:
            while child.poll() is None:
                await asyncio.sleep(0.02)
        finally:
            if child.poll() is None:
                _kill_session(child)
        output.seek(0)
        lines = output.read().decode(errors="replace").strip().splitlines()
    if child.returncode:
        raise ChildFailed(lines[-1] if lines else f"exit status {child.returncode}")


def _kill_session(child: subprocess.Popen[Any]) -> None:
    if os.name == "posix":
        os.killpg(child.pid, signal.SIGKILL)
    child.kill()
    child.wait()


async def run_module(module: str, *args: str | Path) -> None:
    """Run one of Quoth's modules apart, so that its libraries and peak memory never enter the server.

    Its progress bars go to our standard error. It reports a failure on its standard output.
    """
    # -P keeps an `app` package in the working folder from standing in for ours.
    await run_child(sys.executable, "-P", "-m", module, *args)


@asynccontextmanager
async def locked(path: Path) -> AsyncIterator[None]:
    """Exclude other processes. The system frees the lock if this one dies."""
    async with AsyncFileLock(path):
        yield
