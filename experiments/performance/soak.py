"""Many clients at once, with mixed work, while the server's memory is watched."""

import asyncio
import random
import time
from collections import Counter
from typing import Any

import httpx

from app.settings import MIB
from experiments.performance.bench import Bench, p95
from experiments.performance.users import other_user, sized_user

_CLIENTS = 64
_SAMPLES = 10


def _next_call(bench: Bench, own: str, rng: random.Random) -> tuple[str, str, str, Any]:
    """A method, a path, a user and a body. Clients write under their own user, and read any."""
    user = rng.choice([own, other_user(rng.randrange(bench.others)), *(sized_user(size) for size in bench.sizes[:2])])
    question, said = rng.choice(bench.all_questions), rng.choice(bench.corpus)["content"]
    search, turn = {"user_id": user, "query_text": question}, {"role": "user", "content": said, "conversation_id": "c1"}
    return rng.choice(
        [
            ("POST", f"users/{own}/messages:batch", own, {"items": [turn]}),
            ("POST", f"users/{own}/notes", own, {"content": said[:500] or "Empty"}),
            ("PUT", f"users/{own}/working-memory", own, {"content": said[:500]}),
            ("GET", f"users/{user}/messages", user, None),
            *(("POST", f"messages/{route}", user, search) for route in ("search", "lexical_search", "semantic_search")),
            ("POST", "recall", user, {"question": question}),
            ("POST", "context", user, {"conversation_id": "c1", "query": question}),
        ]
    )


async def measure_soak(bench: Bench, seconds: float) -> None:
    deadline, outcomes, times = time.monotonic() + seconds, Counter[object](), []

    async def client(own: str) -> None:
        rng = random.Random(own)
        async with httpx.AsyncClient(
            base_url=bench.http.base_url, headers=bench.http.headers, timeout=60, verify=False
        ) as http:
            while (began := time.monotonic()) < deadline:
                method, path, user, body = _next_call(bench, own, rng)
                try:
                    response = await http.request(method, f"/v1/{path}", json=body, headers={"X-User-Id": user})
                    outcomes[response.status_code] += 1
                except httpx.HTTPError as error:
                    outcomes[type(error).__name__] += 1
                times.append(1000 * (time.monotonic() - began))

    users, memory = [f"client-{number}" for number in range(_CLIENTS)], []
    async with asyncio.TaskGroup() as group:
        for user in users:
            group.create_task(client(user))
        for _ in range(_SAMPLES):
            await asyncio.sleep(seconds / _SAMPLES)
            memory.append(bench.process.memory_info().rss // MIB)
    print(
        f"{_CLIENTS} clients for {seconds:g} s: {len(times) / seconds:.0f} requests a second, p95 {p95(times):.0f} ms"
    )
    print(f"  outcomes: {dict(outcomes)}\n  resident MiB at each tenth: {memory}", flush=True)
    for user in users:
        await bench.erase(user)
