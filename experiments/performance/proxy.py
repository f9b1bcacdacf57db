"""What the proxy adds to the time until a reply's first token, beside a context call. Each has a new question."""

import asyncio
import statistics
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import uvicorn
from starlette.responses import Response

from app.access.grant import OPERATOR
from experiments.performance.bench import Bench, report
from experiments.performance.users import sized_user

_CONVERSATION = "through-the-proxy"
_WARM_UP = 8
# It never finishes, so no turn is stored and each call meets the same conversation.
_FIRST_TOKEN = 'data: {"choices": [{"index": 0, "delta": {"content": "Hello"}}]}\n\n'


@asynccontextmanager
async def scripted_upstream() -> AsyncIterator[str]:
    """A model on loopback that answers at once. Yields its URL."""
    answer = Response(_FIRST_TOKEN, media_type="text/event-stream")
    server = uvicorn.Server(uvicorn.Config(answer, port=0, log_level="error", lifespan="off"))
    serving = asyncio.create_task(server.serve())
    while not server.started:
        await asyncio.sleep(0.01)
    try:
        yield f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}/v1"
    finally:
        server.should_exit = True
        await serving


async def measure_proxy(bench: Bench, upstream: str) -> None:
    user = sized_user(min(bench.sizes))
    print("Added time to the first token / a context call")
    for length in (0, 20, 200):
        roles = ("user", "assistant")
        history = [{"role": roles[at % 2], "content": bench.corpus[at]["content"]} for at in range(length)]
        items = [message | {"conversation_id": _CONVERSATION} for message in history]
        await bench.timed("POST", f"/v1/users/{user}/messages:batch", json={"items": items})
        await bench.core.embeddings.embed_for(OPERATOR.authorise(user), 120)
        for label, headers in (("named", {"X-Conversation-Id": _CONVERSATION}), ("found", {})):
            times = [
                await _compare(bench, upstream, {"X-User-Id": user, **headers}, history)
                for _ in range(_WARM_UP + len(bench.questions))
            ]
            added, context = zip(*times[_WARM_UP:], strict=True)
            report(f"{length} messages sent, conversation {label}", *map(statistics.median, (added, context)))
        await bench.core.eraser.conversation(OPERATOR.authorise(user), _CONVERSATION)


async def _compare(
    bench: Bench, upstream: str, headers: dict[str, str], history: list[dict[str, Any]]
) -> tuple[float, float]:
    question = next(bench.new_questions)
    body = {"model": "m", "stream": True, "messages": [*history, {"role": "user", "content": question}]}
    proxied = await _first_token(bench, "/v1/chat/completions", headers, body)
    direct = await _first_token(bench, f"{upstream}/chat/completions", {}, body)
    asking = {"conversation_id": _CONVERSATION, "query": next(bench.new_questions)}
    return proxied - direct, await bench.timed("POST", "/v1/context", headers["X-User-Id"], json=asking)


async def _first_token(bench: Bench, url: str, headers: dict[str, str], body: dict[str, Any]) -> float:
    began = time.perf_counter()
    async with bench.http.stream("POST", url, headers=headers, json=body) as response:
        arrivals = [time.perf_counter() async for _ in response.aiter_raw()]
    if not response.is_success or response.headers.get("x-quoth-memory") == "failed":
        raise SystemExit(f"{url} answered {response.status_code} {response.headers.get('x-quoth-memory-error', '')}")
    return 1000 * (arrivals[0] - began)
