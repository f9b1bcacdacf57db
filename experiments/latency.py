"""Times ranked search, the context call and notes over HTTP, each beside a simpler call of the same run.

python -m experiments.latency FILE [--notes 10000] [--url URL]

FILE supplies real text: LoCoMo, or labelled histories as JSON Lines.
"""

import argparse
import asyncio
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from app.text.chunking import sentences
from experiments.driver import Driver, add_service_options, connect, progress
from experiments.histories import History, load

Call = tuple[str, str, Any]  # A method, a path and a body.

_MESSAGES = 600
_ROUNDS = 100
_TAGS = ("work", "family", "health", "travel", "food", "money", "sport", "home")


async def compare(driver: Driver, user: str, rounds: Sequence[Mapping[str, Call]]) -> None:
    """The calls take turns, so that a noisy moment slows all alike. Ratios are to the first."""
    times = defaultdict(list)
    for calls in rounds:
        for name, (method, path, body) in calls.items():
            began = time.perf_counter()
            await driver.call(method, path, json=body, headers={"X-User-Id": user})
            times[name].append(1000 * (time.perf_counter() - began))
    medians = {name: statistics.median(each) for name, each in times.items()}
    for name, median in medians.items():
        print(f"  {name:28}{median:9.1f} ms {median / next(iter(medians.values())):7.2f}x", flush=True)


async def time_messages(driver: Driver, history: History) -> None:
    [user] = await driver.store([history.model_copy(update={"messages": history.messages[:_MESSAGES]})])
    path, conversation = f"/v1/users/{user}", history.messages[0].get("conversation_id")
    await driver.call("PUT", f"{path}/working-memory", json={"content": "- Name:\n- Goal:"})
    print(f"A user with {min(_MESSAGES, len(history.messages))} messages")
    searches = [
        {
            name: ("POST", f"/v1/messages/{route}", {"user_id": user, "query_text": each.question})
            for name, route in (("semantic search", "semantic_search"), ("ranked search", "search"))
        }
        for each in history.questions[:_ROUNDS]
    ]
    await compare(driver, user, searches)
    reads: dict[str, Call] = {
        "range read": ("GET", f"{path}/messages", None),
        "context without a query": ("POST", "/v1/context", {"conversation_id": conversation}),
    }
    await compare(driver, user, [reads] * _ROUNDS)


async def time_notes(driver: Driver, histories: list[History], count: int) -> None:
    contents = (message["content"] for history in histories for message in history.messages)
    texts = list(dict.fromkeys(span.of(text) for text in contents for span in sentences(text, 60)))
    texts = [text for text in texts if len(text) > 30][: count + _ROUNDS // 2]
    rng, user = random.Random(0), f"bench-notes-{count}"
    notes = [{"note_id": str(at), "content": text, "tags": rng.sample(_TAGS, 1)} for at, text in enumerate(texts)]
    stored, fresh, path = notes[: -_ROUNDS // 2], notes[-_ROUNDS // 2 :], f"/v1/users/{user}/notes"
    done = (await driver.call("GET", f"{path}:status"))["total"]
    with progress() as bar:
        for note in bar.track(stored[done:], description="Writing notes"):
            await driver.call("POST", path, json=note)
    while (status := await driver.call("GET", f"{path}:status"))["pending"]:
        await asyncio.sleep(1)
    print(f"A user with {status['total']} notes, and {status['open_conflicts']} open conflicts")
    questions = [each.question for history in histories for each in history.questions][: _ROUNDS // 2]
    base: dict[str, Call] = {"list 50 notes": ("GET", path, None)}
    await compare(driver, user, [base | {"search": ("POST", f"{path}:search", {"query_text": q})} for q in questions])
    await compare(driver, user, [base | {"dream": ("POST", f"{path}:dream", {"dry_run": True})}] * 5)
    writes = [
        base | {"write": ("POST", path, each), "erase": ("DELETE", f"{path}/{each['note_id']}?erase=true", None)}
        for each in fresh
    ]
    await compare(driver, user, writes)


async def measure(options: argparse.Namespace) -> None:
    histories = load(options.file)
    async with connect(options.url) as driver:
        await time_messages(driver, max(histories, key=lambda history: len(history.messages)))
        if options.notes:
            await time_notes(driver, histories, options.notes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--notes", type=int, default=0, help="also time a user with this many notes")
    add_service_options(parser)
    asyncio.run(measure(parser.parse_args()))


if __name__ == "__main__":
    main()
