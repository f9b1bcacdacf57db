"""Reads and searches at each size, and their plans."""

import statistics
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from app.access.authorised import AuthorisedId
from app.access.grant import OPERATOR
from app.context.schemas import ContextRequest
from app.recall.schemas import RecallRequest
from app.search.schemas import LexicalRequest, RankedRequest, SemanticRequest
from experiments.performance.bench import Bench, report
from experiments.performance.floors import Recording
from experiments.performance.users import Builder, sized_user

_WARM_UP = 8  # PostgreSQL settles on a prepared statement's plan after five runs.
_FRESH_SIZE = 20_000


class Search(NamedTuple):
    path: str
    body: dict[str, Any]
    in_process: Callable[[], Awaitable[object]]


async def _searches(bench: Bench, user: AuthorisedId) -> dict[str, Search]:
    """One search of each kind. Each has a new question of its own, so none reuses the model's work for another."""
    core, questions = bench.core, bench.new_questions
    by_words, by_text = ({"user_id": user, "query_text": next(questions)} for _ in range(2))
    by_vector = {"user_id": user, "query_embedding": (await core.model.embed_query(user, next(questions))).tolist()}
    recall = {"question": next(questions), "mode": "extractive"}
    context = {"conversation_id": "c1", "query": next(questions)}
    return {
        "lexical search": Search(
            "messages/lexical_search",
            by_words,
            lambda: core.lexical_search(user, LexicalRequest.model_validate(by_words)),
        ),
        "semantic search by vector": Search(
            "messages/semantic_search",
            by_vector,
            lambda: core.semantic_search(user, SemanticRequest.model_validate(by_vector)),
        ),
        "ranked search": Search(
            "messages/search", by_text, lambda: core.search(user, RankedRequest.model_validate(by_text))
        ),
        "extractive recall": Search("recall", recall, lambda: core.recall(user, RecallRequest.model_validate(recall))),
        "context with a query": Search(
            "context", context, lambda: core.context(user, ContextRequest.model_validate(context), OPERATOR)
        ),
    }


async def _positions(bench: Bench, size: int) -> None:
    path, times = f"/v1/users/{sized_user(size)}/messages", defaultdict(list)
    for at in range(4 * len(bench.questions)):
        calls = {"health": "/healthz", "range of 50": path, "20 neighbours": f"{path}/m{7919 * at % size}/neighbors"}
        for name, url in calls.items():
            times[name].append(await bench.timed("GET", url))
    health = statistics.median(times.pop("health"))
    for name, durations in times.items():
        report(f"{name} / health", statistics.median(durations), health)


async def _compare(bench: Bench, user: str, name: str, searches: list[Search]) -> None:
    """A call and its floor take turns, so that a noisy moment slows both."""
    pairs = [(search, await bench.floors.record(search.in_process)) for search in searches]
    with_health, times, floors = name.startswith(("lexical", "semantic")), [], []
    for search, recording in pairs:
        times.append(await bench.timed("POST", f"/v1/{search.path}", user, json=search.body))
        health = await bench.timed("GET", "/healthz") if with_health else 0
        floors.append(await bench.floors.replay(recording) + health)
    label = f"{name} / floor{' + health' * with_health}"
    report(label, statistics.median(times[_WARM_UP:]), statistics.median(floors[_WARM_UP:]))


async def measure_reads(bench: Bench) -> None:
    for size in bench.sizes:
        print(f"A user with {size} messages")
        await _positions(bench, size)
        searches = [await _searches(bench, sized_user(size)) for _ in range(_WARM_UP + len(bench.questions))]
        for name in searches[0]:
            await _compare(bench, sized_user(size), name, [by_name[name] for by_name in searches])
    await _beside_simpler_calls(bench, sized_user(bench.sizes[0]))


async def _beside_simpler_calls(bench: Bench, user: str) -> None:
    turns = [
        (
            await bench.ranked(user, next(bench.new_questions)),
            await _semantic_by_text(bench, user, next(bench.new_questions)),
            await bench.timed("POST", "/v1/context", user, json={"conversation_id": "c1"}),
            await bench.timed("GET", f"/v1/users/{user}/messages"),
        )
        for _ in bench.questions
    ]
    ranked, semantic, context, listing = map(statistics.median, zip(*turns, strict=True))
    print("The smallest user")
    report("ranked search / semantic search by text", ranked, semantic)
    report("context without a query / range of 50", context, listing)


async def _semantic_by_text(bench: Bench, user: str, question: str) -> float:
    return await bench.timed("POST", "/v1/messages/semantic_search", json={"user_id": user, "query_text": question})


async def measure_plans(bench: Bench) -> None:
    """The statements of all searches, without the embedder."""
    print("Plans")
    for size in bench.sizes:
        recordings = await _statements(bench, sized_user(size))
        generic, custom = [await _replayed(bench, recordings, f"force_{kind}_plan") for kind in ("generic", "custom")]
        report(f"{size}: generic plans / custom plans", generic, custom)
    builder, tables = Builder(bench.core, bench.corpus), ("messages", "terms", "vectors", "sentences")
    await bench.erase("fresh")
    await builder.analyse()
    try:
        for table in tables:
            await bench.floors.connection.execute(f"ALTER TABLE quoth.{table} SET (autovacuum_enabled = false)")
        await builder.add(fresh := OPERATOR.authorise("fresh"), size := min(_FRESH_SIZE, max(bench.sizes)))
        recordings = await _statements(bench, fresh)
        stale = await _replayed(bench, recordings, "auto")
    finally:
        for table in tables:
            await bench.floors.connection.execute(f"ALTER TABLE quoth.{table} RESET (autovacuum_enabled)")
    await builder.analyse()
    report(f"{size}: just after a bulk load / once analysed", stale, await _replayed(bench, recordings, "auto"))
    await bench.erase("fresh")


async def _statements(bench: Bench, user: AuthorisedId) -> list[Recording]:
    searches = [search for _ in range(_WARM_UP) for search in (await _searches(bench, user)).values()]
    return [Recording((await bench.floors.record(search.in_process)).statements) for search in searches]


async def _replayed(bench: Bench, recordings: list[Recording], plan_cache_mode: str) -> float:
    """The mean, in which one bad plan shows."""
    await bench.floors.connection.execute(f"SET plan_cache_mode = {plan_cache_mode}")
    times = [await bench.floors.replay(recording) for recording in recordings]
    await bench.floors.connection.execute("RESET plan_cache_mode")
    return statistics.mean(times)
