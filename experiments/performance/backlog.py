"""Embedding an import: how long it takes, how soon the user's own words are done, and what queries suffer."""

import asyncio
import time
from itertools import cycle, islice
from typing import Any

from experiments.performance.bench import Bench, Server, p95, report
from experiments.performance.users import Corpus, history, sized_user

_USER = "importer"
_LINES_IN_A_REPLY = 12  # So the user's own words are 8% of the text, as they are in long chats with an assistant.
_POLL_SECONDS = 0.2
_QUERY_PAUSE_SECONDS = 0.2


async def measure_backlog(bench: Bench, earlier: Server) -> None:
    size = min(600, len(bench.corpus) // _LINES_IN_A_REPLY)
    long_chats = _assistant_chats(bench.corpus, size)
    for label, items in (("assistant chats", long_chats), ("short messages", list(history(bench.corpus, size)))):
        theirs = await _seconds_to_embed(earlier, items)
        ours = await _seconds_to_embed(bench, items)
        report(f"embedding a backlog of {label}", len(items) / ours, len(items) / theirs, "a sec")
    await _own_words_first(bench, long_chats)
    await _queries_meanwhile(bench, long_chats)
    await bench.erase(_USER)


async def wait_until_embedded(server: Server, user: str) -> None:
    while (await server.http.get(f"/v1/users/{user}/embeddings/status")).json()["pending"]:
        await asyncio.sleep(_POLL_SECONDS)


def _assistant_chats(corpus: Corpus, size: int) -> list[dict[str, Any]]:
    lines = cycle(message["content"] for message in corpus)
    turns = islice(cycle([("user", 1), ("assistant", _LINES_IN_A_REPLY)]), size)
    return list(history([{"role": role, "content": " ".join(islice(lines, count))} for role, count in turns], size))


async def _store(server: Server, items: list[dict[str, Any]]) -> float:
    """Returns the time at which it began."""
    await server.timed("DELETE", f"/v1/users/{_USER}")
    began = time.perf_counter()
    await server.timed("POST", f"/v1/users/{_USER}/messages:batch", json={"items": items})
    return began


async def _seconds_to_embed(server: Server, items: list[dict[str, Any]]) -> float:
    began = await _store(server, items)
    await wait_until_embedded(server, _USER)
    return time.perf_counter() - began


async def _own_words_first(bench: Bench, items: list[dict[str, Any]]) -> None:
    began, own = await _store(bench, items), sum(item["role"] == "user" for item in items)
    for table in ("vectors", "sentences") if bench.core.model.is_tuned else ("vectors",):
        done = f"SELECT count(DISTINCT seq) FROM quoth.{table} WHERE user_id = $1 AND role = 'user'"
        while await bench.core.db.fetchval(done, _USER) < own:
            await asyncio.sleep(_POLL_SECONDS)
    own_seconds = time.perf_counter() - began
    await wait_until_embedded(bench, _USER)
    report("embedding the user's own words / everything", own_seconds, time.perf_counter() - began, "s")


async def _queries_meanwhile(bench: Bench, items: list[dict[str, Any]]) -> None:
    """Another user's searches. They pause between them, or they would leave the backlog no time to run."""
    questions = bench.new_questions

    async def search() -> float:
        await asyncio.sleep(_QUERY_PAUSE_SECONDS)
        return await bench.ranked(sized_user(bench.sizes[0]), next(questions))

    idle = [await search() for _ in range(2 * len(bench.questions))]
    await _store(bench, items)
    embedding, busy = asyncio.create_task(wait_until_embedded(bench, _USER)), [await search(), await search()]
    while not embedding.done():
        busy.append(await search())
    report(f"p95 of {len(busy)} ranked searches meanwhile / idle", p95(busy), p95(idle))
