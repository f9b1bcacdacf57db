"""The waits that users feel most, each as a ratio from one run. An earlier release runs beside this one."""

import asyncio
import io
import statistics
import subprocess
import tarfile
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from itertools import cycle, islice
from pathlib import Path
from unittest.mock import patch

from app.search.schemas import RankedRequest
from app.settings import MIB
from experiments.performance import backlog
from experiments.performance.bench import Bench, Server, report, started
from experiments.performance.users import batches, sized_user

FIRST_RELEASE = "67671be"

_CLIENTS = 8
_ROUNDS = 4  # The two servers take turns, so that a noisy moment slows both.


async def measure_headlines(bench: Bench, release: str) -> None:
    async with _release_server(bench, release) as earlier:
        print(f"Headlines. Where a row names no other base, it is release {release}")
        await _contexts(bench, earlier)
        await _growth(bench)
        await backlog.measure_backlog(bench, earlier)
        ours, theirs = (server.process.memory_info().rss / MIB for server in (bench, earlier))
        report("resident memory, after all of the above", ours, theirs, "MiB")


@asynccontextmanager
async def _release_server(bench: Bench, commit: str) -> AsyncIterator[Server]:
    """With a database of its own, which holds the smallest user."""
    archive = subprocess.run(["git", "archive", commit], cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        raise SystemExit(f"The release {commit} is not in this checkout's history. Name another with --release.")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        Path(folder).chmod(0o711)  # For the account that runs PostgreSQL under root.
        files.extractall(source := Path(folder, "source"), filter="data")
        async with started({"QUOTH_DATA_DIR": f"{folder}/data"}, source) as server:
            user = sized_user(bench.sizes[0])
            for items in batches(bench.corpus, bench.sizes[0]):
                await server.timed("POST", f"/v1/users/{user}/messages:batch", json={"items": items})
            await backlog.wait_until_embedded(server, user)
            yield server


async def _contexts(bench: Bench, earlier: Server) -> None:
    """A server remembers what its model made of the last minute's queries, so new and repeated ones are apart."""
    user, count = sized_user(bench.sizes[0]), 3 * len(bench.questions)
    new, repeated = bench.new_questions, cycle(bench.questions)
    servers = (bench, earlier)
    for server in servers:
        await _rate(server, user, islice(repeated, count))
    for label, questions in (("new", new), ("repeated", repeated)):
        rounds = [list(islice(questions, count)) for _ in range(_ROUNDS)]
        rates = [[await _rate(server, user, iter(asked)) for server in servers] for asked in rounds]
        ours, theirs = map(statistics.mean, zip(*rates, strict=True))
        report(f"contexts by {_CLIENTS} clients, {label} questions", ours, theirs, "a sec")
        times = [[await _context(server, user, asked) for server in servers] for asked in islice(questions, count)]
        ours, theirs = map(statistics.median, zip(*times, strict=True))
        report(f"a context for one client, {label} questions", ours, theirs)


async def _context(server: Server, user: str, question: str) -> float:
    return await server.timed("POST", "/v1/context", user, json={"conversation_id": "c1", "query": question})


async def _rate(server: Server, user: str, questions: Iterator[str]) -> float:
    async def client() -> int:
        return len([await _context(server, user, question) for question in questions])

    began = time.perf_counter()
    served = sum(await asyncio.gather(*(client() for _ in range(_CLIENTS))))
    return served / (time.perf_counter() - began)


async def _growth(bench: Bench) -> None:
    smaller, larger = bench.sizes[-2:] if len(bench.sizes) > 1 else 2 * bench.sizes
    first = [await bench.ranked(sized_user(size), "What is new?") for size in (larger, smaller)]
    questions = bench.all_questions[-3 * len(bench.questions) :]
    times = [[await bench.ranked(sized_user(size), question) for size in (larger, smaller)] for question in questions]
    at_larger, at_smaller = map(statistics.median, zip(*times, strict=True))
    report(f"ranked search at {larger} / at {smaller}", at_larger, at_smaller)
    report(f"the first one at {larger} / a later one", first[0], at_larger)
    for size in (smaller, larger):
        shares = [await _share_of_exact(bench, size, question) for question in questions]
        print(f"  at {size} it found {statistics.mean(shares):.1%} of the top ten that reading every row gives")


async def _share_of_exact(bench: Bench, size: int, question: str) -> float:
    body = {"user_id": sized_user(size), "query_text": question, "top_k": 10}
    found = {hit["message_id"] for hit in (await bench.http.post("/v1/messages/search", json=body)).json()["items"]}
    with patch("app.search.segments.store.LONG_HISTORY", size + 1):
        exact = (await bench.core.search(sized_user(size), RankedRequest.model_validate(body))).items
    return statistics.mean(hit.message_id in found for hit in exact) if exact else 1
