"""Measures how much of the labelled evidence each search finds, over HTTP and with no LLM.

python -m experiments.retrieval FILE [--url URL] [--strip] [--folds FOLDER] [--out SUMMARY]
"""

import argparse
import asyncio
import json
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from app.text.tokens import count_tokens
from experiments.driver import Driver, add_service_options, connect, progress
from experiments.histories import History, Question, load

CUTS = (5, 10, 20, 50)
_DEPTH = max(CUTS)
_FUSION_DAMPING = 60
_RESAMPLES = 2000


@dataclass(frozen=True)
class Trial:
    method: str
    category: str
    recalls: list[float]  # At each of CUTS.
    tokens: int  # In the first ten messages.
    ms: float | None


def recall_at(ranking: Sequence[str], evidence: Sequence[str], k: int) -> float:
    return len(set(ranking[:k]) & set(evidence)) / len(set(evidence))


def fuse(*rankings: Sequence[str]) -> list[str]:
    """Reciprocal rank fusion, which is what "hybrid search" usually means."""
    votes: defaultdict[str, float] = defaultdict(float)
    for ranking in rankings:
        for rank, message_id in enumerate(ranking, 1):
            votes[message_id] += 1 / (_FUSION_DAMPING + rank)
    return sorted(votes, key=lambda message_id: -votes[message_id])


def interval(values: Sequence[float]) -> list[float]:
    """The 95% bootstrap interval of a mean, resampling questions."""
    means = np.random.default_rng(0).choice(values, (_RESAMPLES, len(values))).mean(axis=1)
    return [round(float(bound), 3) for bound in np.quantile(means, [0.025, 0.975])]


async def _ask(driver: Driver, user: str, history: History, question: Question, has_vectors: bool) -> list[Trial]:
    text = question.question
    # Quotation marks and dashes are operators to the lexical route, and would handicap it.
    plain = text.translate(str.maketrans(dict.fromkeys('"“”「」-', " "))).replace(" AND ", " ").replace(" OR ", " ")
    requests: dict[str, tuple[str, dict[str, Any]]] = {
        "ranked": ("search", {"query_text": text, "top_k": _DEPTH, "now": history.now(question)}),
        "lexical": ("lexical_search", {"query_text": plain, "page_size": _DEPTH}),
    }
    if has_vectors:
        requests["semantic"] = ("semantic_search", {"query_text": text, "top_k": _DEPTH})
    rankings, times = {}, {}
    contents: dict[str, str] = {}
    for method, (route, body) in requests.items():
        began = time.perf_counter()
        items = (await driver.call("POST", f"/v1/messages/{route}", json={"user_id": user, **body}))["items"]
        times[method] = 1000 * (time.perf_counter() - began)
        rankings[method] = [item["message_id"] for item in items]
        contents |= {item["message_id"]: item["content"] for item in items}
    if has_vectors:
        rankings["fusion"] = fuse(rankings["lexical"], rankings["semantic"])
    return [
        Trial(
            method,
            question.category,
            [recall_at(ids, question.evidence, k) for k in CUTS],
            sum(count_tokens(contents[message_id]) for message_id in ids[:10]),
            times.get(method),
        )
        for method, ids in rankings.items()
    ]


async def run(driver: Driver, histories: list[History], wait: bool = True) -> list[Trial]:
    users = await driver.store(histories, wait)
    has_vectors = (
        bool(users) and (await driver.call("GET", f"/v1/users/{users[0]}/embeddings/status"))["embeddings"] > 0
    )
    asked = [
        (user, history, question)
        for user, history in zip(users, histories, strict=True)
        for question in history.answerable
    ]
    with progress() as bar:
        return [
            trial
            for user, history, question in bar.track(asked, description="Asking")
            for trial in await _ask(driver, user, history, question, has_vectors)
        ]


def summarise(trials: list[Trial]) -> dict[str, Any]:
    summary = {}
    for method in dict.fromkeys(trial.method for trial in trials):
        method_trials = [trial for trial in trials if trial.method == method]
        categories = sorted({trial.category for trial in method_trials})
        times = [trial.ms for trial in method_trials if trial.ms]
        summary[method] = {
            **_figures(method_trials),
            "tokens_at_10": round(np.mean([trial.tokens for trial in method_trials])),
            "median_ms": round(float(np.median(times)), 1) if times else None,
            "categories": {
                name: _figures([trial for trial in method_trials if trial.category == name]) for name in categories
            },
        }
    return summary


def _figures(trials: list[Trial]) -> dict[str, Any]:
    columns = dict(zip(CUTS, np.array([trial.recalls for trial in trials]).T.tolist(), strict=True))
    return {
        "questions": len(trials),
        "recall": {str(k): round(float(np.mean(values)), 3) for k, values in columns.items()},
        "interval": {str(k): interval(values) for k, values in columns.items()},
    }


def report(summary: dict[str, Any]) -> None:
    def line(label: str, figures: dict[str, Any], rest: str = "") -> None:
        recalls = "  ".join(f"{value:.3f}" for value in figures["recall"].values())
        low, high = figures["interval"]["10"]
        print(f"{label:28}{figures['questions']:5}  {recalls}  {low:.3f}-{high:.3f}{rest}")

    print(f"{'':28}{'n':>5}  " + "  ".join(f"{f'@{k}':>5}" for k in CUTS) + "  95% at 10    tokens      ms")
    for method, figures in summary.items():
        line(method, figures, f"{figures['tokens_at_10']:8}{figures['median_ms'] or '':>8}")
    for category, figures in summary["ranked"]["categories"].items():
        line(f"  {category}"[:27], figures)


async def measure(options: argparse.Namespace) -> list[Trial]:
    histories = [history for history in load(options.file) if options.all or not history.fit]
    if options.strip:
        histories = [history.without("name", "conversation_id") for history in histories]
    if not options.folds:
        async with connect(options.url) as driver:
            return await run(driver, histories, wait=not options.no_wait)
    trials = []
    for weights in sorted(options.folds.glob("fold-*.json")):
        held_out = json.loads(weights.read_bytes())["held_out"]
        async with connect(None, QUOTH_RANKING_WEIGHTS=str(weights.resolve())) as driver:
            trials += await run(
                driver, [history for history in histories if history.id in held_out], wait=not options.no_wait
            )
    return trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path, help="LoCoMo, or labelled histories as JSON Lines")
    parser.add_argument("--all", action="store_true", help="include the LoCoMo conversations that were fitted on")
    parser.add_argument("--strip", action="store_true", help="leave out name and conversation_id")
    parser.add_argument("--no-wait", action="store_true", help="ask at once, while vectors may be pending")
    parser.add_argument(
        "--folds", type=Path, help="weights from `fit_ranking --folds`, each for its held-out histories"
    )
    parser.add_argument("--out", type=Path, help="also write the figures as JSON")
    add_service_options(parser)
    options = parser.parse_args()
    if options.folds and options.url:
        parser.error("--folds starts a service for each fold, so it cannot be used with --url")
    if not (trials := asyncio.run(measure(options))):
        raise SystemExit("There was no question with evidence to ask.")
    report(summary := summarise(trials))
    if options.out:
        options.out.write_text(json.dumps(summary, indent=1) + "\n")


if __name__ == "__main__":
    main()
