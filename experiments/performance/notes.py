"""A user with many notes, each a sentence of the corpus. Calls are compared with listing a page."""

import asyncio
import random
import statistics
from typing import Any

from app.text.chunking import sentences
from experiments.driver import progress
from experiments.performance.bench import Bench, report

_TAGS = ("work", "family", "health", "travel", "food", "money", "sport", "home")
_DREAMS = 5


async def measure_notes(bench: Bench, count: int) -> None:
    texts = dict.fromkeys(
        span.of(message["content"]) for message in bench.corpus for span in sentences(message["content"], 60)
    )
    chosen, rng = [text for text in texts if len(text) > 30][: count + len(bench.questions)], random.Random(0)
    notes = [{"note_id": str(at), "content": text, "tags": rng.sample(_TAGS, 1)} for at, text in enumerate(chosen)]
    path = f"/v1/users/notes-{count}/notes"
    await _store(bench, path, notes[: -len(bench.questions)])
    calls: dict[str, list[tuple[str, Any]]] = {
        "search": [(f"{path}:search", {"query_text": question}) for question in bench.questions],
        "dream, as a dry run": [(f"{path}:dream", {"dry_run": True})] * _DREAMS,
        "write": [(path, note) for note in notes[-len(bench.questions) :]],
    }
    for name, requests in calls.items():
        pairs = [(await bench.timed("POST", url, json=body), await bench.timed("GET", path)) for url, body in requests]
        own, listing = map(statistics.median, zip(*pairs, strict=True))
        report(f"{name} / a list of 50", own, listing)
    for note in notes[-len(bench.questions) :]:
        await bench.timed("DELETE", f"{path}/{note['note_id']}?erase=true")


async def _store(bench: Bench, path: str, notes: list[Any]) -> None:
    done = (await bench.http.get(f"{path}:status")).json()["total"]
    with progress() as bar:
        for note in bar.track(notes[done:], description="Writing notes"):
            await bench.timed("POST", path, json=note)
    while (status := (await bench.http.get(f"{path}:status")).json())["pending"]:
        await asyncio.sleep(1)
    print(f"A user with {status['total']} notes")
