"""What every measurement has at hand: a server, the same core in this process, and the questions."""

import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import psutil

from app.access.grant import OPERATOR
from app.service import Service
from experiments.driver import key_header, own_service
from experiments.performance.floors import Floors

SIZES = (600, 20_000, 200_000)


@dataclass(frozen=True)
class Server:
    http: httpx.AsyncClient
    process: psutil.Process

    async def timed(self, method: str, path: str, user: str = "", **options: Any) -> float:
        """Milliseconds from sending until the whole body is here."""
        request = self.http.build_request(method, path, headers={"X-User-Id": user}, **options)
        began = time.perf_counter()
        response = await self.http.send(request)
        if not response.is_success:
            raise SystemExit(f"{method} {path} answered {response.status_code}: {response.text[:300]}")
        return 1000 * (time.perf_counter() - began)

    async def ranked(self, user: str, question: str) -> float:
        return await self.timed("POST", "/v1/messages/search", json={"user_id": user, "query_text": question})


@dataclass(frozen=True)
class Bench(Server):
    core: Service
    floors: Floors
    corpus: list[dict[str, Any]]
    questions: list[str]
    all_questions: list[str]
    # A server remembers its model's output for a minute, so a repeated question would be timed without the model.
    new_questions: Iterator[str]
    sizes: list[int]
    others: int

    async def erase(self, user: str) -> None:
        await self.core.eraser.user(OPERATOR.authorise(user))


@asynccontextmanager
async def started(variables: dict[str, str], source: Path | None = None) -> AsyncIterator[Server]:
    with own_service(variables, source) as (url, process):
        async with httpx.AsyncClient(base_url=url, headers=key_header(), timeout=600, trust_env=False) as http:
            yield Server(http, process)


async def milliseconds(work: Awaitable[object]) -> float:
    began = time.perf_counter()
    await work
    return 1000 * (time.perf_counter() - began)


def p95(times: list[float]) -> float:
    return statistics.quantiles(times, n=20, method="inclusive")[-1]


def report(label: str, value: float, base: float, unit: str = "ms") -> None:
    print(f"  {label:52}{value:10.1f}{base:10.1f} {unit:6}{value / base:7.2f}x", flush=True)
