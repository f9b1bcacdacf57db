"""Measures the rules that find conflicts between notes, by writing each labelled pair over HTTP.

python -m experiments.conflicts [FILE] [--url URL]
"""

import argparse
import asyncio
import json
import uuid
from collections import Counter
from pathlib import Path

from experiments.driver import Driver, add_service_options, connect

PAIRS = Path(__file__).with_name("note_pairs")


async def count(driver: Driver, path: Path) -> Counter[tuple[str, bool, bool]]:
    """Pairs by their kind, their label, and whether they were flagged."""
    counts: Counter[tuple[str, bool, bool]] = Counter()
    for pair in map(json.loads, path.read_text("utf-8-sig").splitlines()):
        user = f"/v1/users/bench-{uuid.uuid4().hex}"
        for text in (pair["a"], pair["b"]):
            note = await driver.call("POST", f"{user}/notes", json={"content": text})
        counts[pair.get("kind", "all"), pair["conflict"], note["status"] == "conflict"] += 1
        await driver.call("DELETE", user)
    return counts


def precision_and_recall(counts: Counter[tuple[str, bool, bool]]) -> tuple[float, float]:
    conflicts = flagged = flagged_conflicts = 0
    for (_, is_conflict, is_flagged), pairs in counts.items():
        if is_conflict:
            conflicts += pairs
        if is_flagged:
            flagged += pairs
        if is_conflict and is_flagged:
            flagged_conflicts += pairs
    return flagged_conflicts / max(1, flagged), flagged_conflicts / max(1, conflicts)


async def measure(path: Path, url: str | None) -> None:
    async with connect(url, QUOTH_EMBEDDING_MODEL="none", QUOTH_LLM_MODEL="none") as driver:
        counts = await count(driver, path)
    for label, is_conflict in (("conflict", True), ("none", False)):
        for kind in sorted({kind for kind, labelled_conflict, _ in counts if labelled_conflict == is_conflict}):
            flagged = counts[kind, is_conflict, True]
            print(f"{label:9}{kind:18} flagged {flagged} of {flagged + counts[kind, is_conflict, False]}")
    print("Precision {:.3f}, recall {:.3f}, on {} pairs".format(*precision_and_recall(counts), counts.total()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path, nargs="?", default=PAIRS / "check.jsonl", help="lines of {a, b, conflict}")
    add_service_options(parser)
    options = parser.parse_args()
    asyncio.run(measure(options.file, options.url))


if __name__ == "__main__":
    main()
