"""Measures extractive recall: does it cite the labelled evidence, and does it know when to say nothing?

python -m experiments.abstention FILE [--url URL]
"""

import argparse
import asyncio
from collections import Counter
from pathlib import Path

from app.text.analysis import is_chinese
from experiments.driver import add_service_options, connect, progress
from experiments.histories import History, load


def unrelated_questions(history: History, for_fitting: bool) -> list[str]:
    """One half of the list, in the language of the history's own questions."""
    lines = Path(__file__).with_name("unrelated.txt").read_text().splitlines()
    chinese = is_chinese(" ".join(each.question for each in history.questions))
    questions = [line for line in lines if not line.startswith("#") and is_chinese(line) == chinese]
    return questions[0::2] if for_fitting else questions[1::2]


def is_for_checking(history: History, place: int) -> bool:
    return place % 2 == 1 if history.fit is None else not history.fit


async def measure(path: Path, url: str | None, everything: bool) -> None:
    histories = [each for place, each in enumerate(load(path)) if everything or is_for_checking(each, place)]
    counts: Counter[str] = Counter()
    async with connect(url) as driver:
        users = await driver.store(histories)
        with progress() as bar:
            for user, history in bar.track(list(zip(users, histories, strict=True)), description="Asking"):
                asked = [(each.question, each.evidence) for each in history.answerable]
                for question, evidence in asked + [(each, []) for each in unrelated_questions(history, False)]:
                    body = {"question": question, "mode": "extractive", "now": history.messages[-1].get("ts")}
                    result = await driver.call("POST", "/v1/recall", json=body, headers={"X-User-Id": user})
                    kind = "answerable" if evidence else "unrelated"
                    counts[kind] += 1
                    counts[f"{kind} refused"] += result["status"] == "no_evidence"
                    counts["cited"] += any(each["message_id"] in evidence for each in result["evidence"])
    for label, part, whole in [
        ("Answerable, with a labelled message among the evidence", "cited", "answerable"),
        ("Answerable, but no_evidence", "answerable refused", "answerable"),
        ("Unrelated, and no_evidence", "unrelated refused", "unrelated"),
    ]:
        print(f"{label}: {counts[part] / max(1, counts[whole]):.1%} ({counts[part]} of {counts[whole]})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path, help="LoCoMo, or labelled histories as JSON Lines")
    parser.add_argument("--all", action="store_true", help="use every history, not only the half kept for checking")
    add_service_options(parser)
    options = parser.parse_args()
    asyncio.run(measure(options.file, options.url, options.all))


if __name__ == "__main__":
    main()
