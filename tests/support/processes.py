"""The installed `quoth` command, run as a user would run it."""

import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

BIN = Path(sys.executable).parent
ROOT = Path(__file__).parents[2]


def environment(**variables):
    return {**os.environ, "PORT": "0", **{name: str(value) for name, value in variables.items()}}


def run(*command, cwd, **variables):
    command = [BIN / command[0], *command[1:]]
    return subprocess.run(command, cwd=cwd, env=environment(**variables), capture_output=True, text=True, timeout=120)


class Server:
    def __init__(self, folder, *command, **variables):
        self._log = folder / f"server-{time.monotonic_ns()}.log"
        command = command or ("quoth", "serve")
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [BIN / command[0], *command[1:]], cwd=folder, env=environment(**variables), stdout=log, stderr=log
            )

    @property
    def output(self):
        return self._log.read_text()

    def ready(self):
        wait_for(lambda: self.url or self.process.poll() is not None, 300)
        assert self.url, self.output
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=60)
        return self

    def working(self):
        wait_for(lambda: "worker is running" in self.output or self.process.poll() is not None, 300)
        assert self.process.poll() is None, self.output
        return self

    def stop(self, signal_number):
        self.process.send_signal(signal_number)
        return self.process.wait(60)

    @property
    def url(self):
        match = re.search(r"(?:serving|running) on (http://\S+)", self.output)
        return match and match[1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            self.process.terminate()
            self.process.wait(60)


def postgres_processes(data_dir):
    """The live processes of the embedded server in `data_dir`."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.name() in ("postgres", "initdb") and str(data_dir) in " ".join(process.cmdline()):
                found += [process, *process.children()]
    return found


def wait_for(check, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result
