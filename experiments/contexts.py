"""Measures the default context and the profile, over HTTP and with no chat model.

python -m experiments.contexts [FILE] [--url URL]

Each history is first buried in 240 turns of unrelated chat. Without a file, it takes the held-out histories.
"""

import argparse
import asyncio
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from app.text.analysis import is_chinese
from experiments.driver import Driver, add_service_options, connect, progress
from experiments.histories import CORPUS, History, Question, load
from experiments.retrieval import interval
from experiments.variants import buried, with_conversations
from experiments.views import REQUESTS

Measures = defaultdict[str, list[float]]


def bury_each(histories: list[History], part: str) -> list[History]:
    """Buries each history in unrelated chat of its own language. `part` is `check` or `fit`."""
    unrelated = {history.id.rpartition("/")[2]: history for history in load(CORPUS / "unrelated")}
    languages = (
        "zh" if is_chinese(" ".join(message["content"] for message in history.messages)) else "en"
        for history in histories
    )
    return [
        buried(history, unrelated[f"{part}-{language}"]) for history, language in zip(histories, languages, strict=True)
    ]


async def run(driver: Driver, histories: list[History]) -> Measures:
    histories, measures = [with_conversations(history) for history in histories], Measures(list)
    users = await driver.store(histories)
    with progress() as bar:
        for user, history in bar.track(list(zip(users, histories, strict=True)), description="Asking"):
            await _measure_queries(driver, user, history, measures)
            await _measure_profile(driver, user, history, measures)
    return measures


async def _measure_queries(driver: Driver, user: str, history: History, measures: Measures) -> None:
    for question in history.answerable:
        context = await _context(driver, user, history, question)
        measures["The default context holds all the evidence"].append(set(question.evidence) <= _ids(context))
        measures["Its tokens"].append(context["tokens"])
    for question in [*history.never_discussed, *history.few_unrelated(for_fitting=False)]:
        sections = {
            section["name"]: section for section in (await _context(driver, user, history, question))["sections"]
        }
        name = "an unrelated question" if question.category == "unrelated" else "a near miss or a subject never raised"
        measures[f"Tokens of evidence for {name}"].append(sections["semantic_recall"]["tokens"])


async def _measure_profile(driver: Driver, user: str, history: History, measures: Measures) -> None:
    context = await _context(driver, user, history, None)
    for question in history.answerable:
        if question.category in REQUESTS:
            measures["With no query, it holds what a request needs"].append(set(question.evidence) <= _ids(context))
    measures["Tokens with no query"].append(context["tokens"])
    for item in (await driver.call("GET", f"/v1/users/{user}/profile"))["items"]:
        measures["Profile lines from the unrelated chat"].append(item["message_id"].startswith("unrelated-"))
        # The turns before a follow-up have no label.
        if history.about_user is not None and not item["message_id"].startswith("asked-"):
            measures["Profile lines that are about the user"].append(item["message_id"] in history.about_user)


async def _context(driver: Driver, user: str, history: History, question: Question | None) -> Any:
    """Gets the default context in a new conversation, unless the question follows turns of its own."""
    body: dict[str, Any] = {"conversation_id": (question and question.conversation_id) or "new"}
    body |= {"query": question.question, "now": history.now(question)} if question else {}
    return await driver.call("POST", "/v1/context", json=body, headers={"X-User-Id": user})


def _ids(context: Any) -> set[str]:
    return {message_id for section in context["sections"] for message_id in section["ids"]}


def report(measures: Measures) -> None:
    print(f"{'':64}{'n':>5}      mean  95% interval")
    for name, values in measures.items():
        print("{:64}{:5}  {:8.3f}  {:.3f}-{:.3f}".format(name, len(values), float(np.mean(values)), *interval(values)))


async def measure(path: Path, url: str | None) -> None:
    histories = bury_each(
        [history for history in load(path) if not history.fit], "fit" if path.name == "fit" else "check"
    )
    async with connect(url) as driver:
        report(await run(driver, histories))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path, nargs="?", default=CORPUS / "check", help="labelled histories")
    add_service_options(parser)
    options = parser.parse_args()
    asyncio.run(measure(options.file, options.url))


if __name__ == "__main__":
    main()
