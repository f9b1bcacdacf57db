"""Drives a Quoth service over HTTP: one that is running, or one started for the occasion."""

import argparse
import asyncio
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

import httpx
import psutil
from rich.console import Console
from rich.progress import Progress

from app.errors import load_settings
from experiments.histories import History

_BATCH_MESSAGES = 200


def add_service_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--url", help="a running service; without it, one is started with your settings")


def progress() -> Progress:
    return Progress(console=Console(stderr=True), transient=True)


class Driver:
    def __init__(self, http: httpx.AsyncClient) -> None:
        self.http = http

    async def call(self, method: str, path: str, **options: Any) -> Any:
        response = await self.http.request(method, path, **options)
        if not response.is_success:
            raise SystemExit(f"{method} {path} answered {response.status_code}: {response.text[:500]}")
        return response.json()

    async def store(self, histories: list[History], wait: bool = True) -> list[str]:
        """Store each history under a user of its own, and return the users. A repeat adds nothing."""
        users = [_user_id(history) for history in histories]
        for user, history in zip(users, histories, strict=True):
            for start in range(0, len(history.messages), _BATCH_MESSAGES):
                batch = {"items": history.messages[start : start + _BATCH_MESSAGES]}
                key = {"Idempotency-Key": str(start)}
                await self.call("POST", f"/v1/users/{user}/messages:batch", json=batch, headers=key)
        if wait:
            await self._wait_for_vectors(users, sum(len(history.messages) for history in histories))
        return users

    async def _wait_for_vectors(self, users: list[str], total: int) -> None:
        with progress() as bar:
            task = bar.add_task("Embedding", total=total)
            for user in users:
                done = bar.tasks[task].completed
                while True:
                    status = await self.call("GET", f"/v1/users/{user}/embeddings/status")
                    bar.update(task, completed=done + status["embeddings"], description=status["error"] or "Embedding")
                    if not (status["enabled"] and status["pending"]):
                        break
                    await asyncio.sleep(0.3)


def _user_id(history: History) -> str:
    return "bench-" + hashlib.sha256(json.dumps([history.id, history.messages]).encode()).hexdigest()[:16]


def key_header() -> dict[str, str]:
    key = load_settings().api_key
    return {"Authorization": f"Bearer {key.get_secret_value()}"} if key else {}


@asynccontextmanager
async def connect(url: str | None, **variables: str) -> AsyncIterator[Driver]:
    with ExitStack() as stack:
        base_url = url or stack.enter_context(own_service(variables))[0]
        async with httpx.AsyncClient(base_url=base_url, headers=key_header(), timeout=600) as http:
            try:
                yield Driver(http)
            except httpx.ConnectError:
                raise SystemExit(f"No service answers at {base_url}.") from None


def bench_variables() -> dict[str, str]:
    """The settings that keep the benchmarks' data apart from yours. It stays there, so a second run embeds nothing.

    Each embedder has its own folder, or a run would be scored on the profile that another embedder had made.
    """
    settings = load_settings()
    embedder = hashlib.sha256(settings.embedding_model.encode()).hexdigest()[:8]
    return {"QUOTH_DATA_DIR": str(settings.cache_dir / f"benchmarks-{embedder}")}


@contextmanager
def own_service(variables: dict[str, str], source: Path | None = None) -> Iterator[tuple[str, psutil.Process]]:
    """Starts a service, and yields its URL and its process.

    The process's log has a line for each request, as in production, and is shown only if it fails to start.
    `source` is the folder of another release, which is then run in place of this one.
    """
    command = [str(Path(sys.executable).with_name("quoth")), "serve", "--host", "127.0.0.1", "--port", "0"]
    environment = {**os.environ, **bench_variables(), **variables, **({"PYTHONPATH": str(source)} if source else {})}
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=log, text=True) as server,
    ):
        try:
            assert server.stdout
            if not (match := re.search(r"http://\S+", server.stdout.readline())):
                log.seek(0)
                raise SystemExit(f"The service did not start.\n{log.read()[-2000:]}")
            yield match[0], psutil.Process(server.pid)
        finally:
            server.terminate()
