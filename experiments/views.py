"""Measures the views of `/v1/recall` and the search behind them, over HTTP and with no chat model.

python -m experiments.views [FILE] [--url URL]

Without a file, it takes the held-out histories of everyday questions.
"""

import argparse
import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from experiments.driver import Driver, add_service_options, connect, progress
from experiments.histories import CORPUS, History, Question, load
from experiments.retrieval import interval, recall_at
from experiments.variants import with_conversations

REQUESTS = ("request", "implicit")  # The categories of requests that need a stated preference.


@dataclass(frozen=True)
class Trial:
    question: Question
    searched: list[str]
    quoted: list[str]
    status: str
    match: str | None

    @property
    def holds_all(self) -> bool:
        return set(self.question.evidence) <= set(self.quoted)


async def run(driver: Driver, histories: list[History], store_questions: bool = False) -> list[Trial]:
    histories = [with_conversations(history, store_questions) for history in histories]
    asked = [
        (user, history, question)
        for user, history in zip(await driver.store(histories), histories, strict=True)
        for question in [*history.answerable, *history.unanswerable(for_fitting=False)]
    ]
    with progress() as bar:
        return [
            await _ask(driver, user, history, question)
            for user, history, question in bar.track(asked, description="Asking")
        ]


async def _ask(driver: Driver, user: str, history: History, question: Question) -> Trial:
    text, now = question.question, history.now(question)
    hits = await driver.call("POST", "/v1/messages/search", json={"user_id": user, "query_text": text, "now": now})
    body = {"question": text, "now": now, "mode": "extractive", "conversation_id": question.conversation_id}
    view = await driver.call("POST", "/v1/recall", json=body, headers={"X-User-Id": user})
    searched = [hit["message_id"] for hit in hits["items"]]
    quoted = [message["message_id"] for message in view["evidence"]]
    return Trial(question, searched, quoted, view["status"], view["match"])


def summarise(trials: list[Trial], after_storing: Sequence[Trial] = ()) -> dict[str, list[float]]:
    """Each measure's value for each question that it applies to."""
    answerable = [trial for trial in trials if trial.question.evidence]
    unanswerable = [trial for trial in trials if not trial.question.evidence]
    requests = [trial for trial in answerable if trial.question.category in REQUESTS]
    stored = [trial for trial in after_storing if trial.question.evidence]
    measures: dict[str, tuple[list[Trial], Callable[[Trial], float]]] = {
        "Search, recall@3": (answerable, _recall_at_3),
        "Search, recall@3 of requests": (requests, _recall_at_3),
        "The view holds all the evidence": (answerable, lambda trial: trial.holds_all),
        "The same, after the questions were stored": (stored, lambda trial: trial.holds_all),
        "The view holds some of the evidence": (answerable, _holds_some),
        "Messages quoted in a view": (answerable, lambda trial: len(trial.quoted)),
        "Answerable, but no_evidence": (answerable, lambda trial: trial.status == "no_evidence"),
        "Answerable, and strong": (answerable, lambda trial: trial.match == "strong"),
        "Never discussed, and not strong": (unanswerable, lambda trial: trial.match != "strong"),
        "Never discussed, and no_evidence": (unanswerable, lambda trial: trial.status == "no_evidence"),
    }
    return {name: [float(measure(trial)) for trial in subset] for name, (subset, measure) in measures.items() if subset}


def _recall_at_3(trial: Trial) -> float:
    return recall_at(trial.searched, trial.question.evidence, 3)


def _holds_some(trial: Trial) -> bool:
    return not set(trial.question.evidence).isdisjoint(trial.quoted)


def report(trials: list[Trial], after_storing: Sequence[Trial]) -> None:
    print(f"{'':44}{'n':>5}   mean  95% interval")
    for name, values in summarise(trials, after_storing).items():
        print("{:44}{:5}  {:5.3f}  {:.3f}-{:.3f}".format(name, len(values), float(np.mean(values)), *interval(values)))
    print(f"\n{'':44}{'n':>5}  recall@3  holds all")
    answerable = [trial for trial in trials if trial.question.evidence]
    for category in sorted({trial.question.category for trial in answerable}):
        rows = [(_recall_at_3(trial), trial.holds_all) for trial in answerable if trial.question.category == category]
        print("  {:42}{:5}  {:8.3f}  {:9.3f}".format(category[:41], len(rows), *np.mean(rows, axis=0)))


async def measure(path: Path, url: str | None) -> None:
    histories = [history for history in load(path) if not history.fit]
    async with connect(url) as driver:
        trials = await run(driver, histories)
        everyday = [history for history in histories if history.never_discussed]
        report(trials, await run(driver, everyday, store_questions=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path, nargs="?", default=CORPUS / "check", help="labelled histories")
    add_service_options(parser)
    options = parser.parse_args()
    asyncio.run(measure(options.file, options.url))


if __name__ == "__main__":
    main()
