"""Fits the test that decides between an extractive view and `no_evidence`.

python -m experiments.fit_relevance FILE...
"""

import argparse
import asyncio
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from app.log.visibility import Filter, Visibility
from app.recall.relevance import WEIGHTS_FILE, features
from app.search.ranking.ranker import Ranker
from app.text.times import parse_time
from experiments.abstention import is_for_checking, unrelated_questions
from experiments.fitting import SAMPLE, open_core, write_weights
from experiments.histories import History, load

# How much worse it is to refuse an answerable question than to answer an unrelated one. Keywords alone
# tell the two apart less well, so that test refuses only the clearest cases.
_REFUSAL_COST, _KEYWORD_REFUSAL_COST = 4, 10
_SMALL_HISTORIES = 4


@dataclass
class Case:
    group: str
    answerable: bool
    values: dict[str, float]


async def cases_of(ranker: Ranker, source: str, user: str, history: History) -> list[Case]:
    """Questions put to the whole history, and to single conversations, which stand in for new users."""
    conversation = {each["message_id"]: each.get("conversation_id") for each in history.messages}
    small = list(dict.fromkeys(conversation.values()))[:_SMALL_HISTORIES]
    asked = [(each.question, True, None) for each in history.answerable]
    for each in history.answerable:
        if len(homes := {conversation[message_id] for message_id in each.evidence}) == 1:
            asked.append((each.question, True, homes.pop()))
    asked += [(text, False, within) for text in unrelated_questions(history, True) for within in [None, *small]]
    cases, now = [], parse_time(history.messages[-1]["ts"])
    for text, answerable, within in asked:
        ranking = await ranker.rank(Visibility(user).narrowed(Filter(conversation_id=within)), text, 1, now)
        cases.append(Case(f"{source} {'small' if within else 'whole'}", answerable, features(ranking.support)))
    return cases


def fit(cases: list[Case], names: list[str], refusal_cost: float) -> dict[str, float]:
    """Logistic regression in which every group counts alike, whatever its size."""
    x = np.array([[case.values[name] for name in names] for case in cases])
    y = np.array([case.answerable for case in cases])
    groups = np.array([case.group for case in cases])
    sizes = np.array([np.sum((groups == case.group) & (y == case.answerable)) for case in cases])
    w = _newton(x, y, np.where(y, refusal_cost, 1) / sizes)
    for name in sorted(set(groups)):
        refused = [np.mean((x @ w)[(groups == name) & (y == side)] < 0) for side in (True, False)]
        print(f"  {name}: refuses {refused[0]:.1%} of answerable and {refused[1]:.1%} of unrelated (in sample)")
    return dict(zip(names, w.tolist(), strict=True))


def _newton(x: NDArray[np.float64], y: NDArray[np.bool_], weight: NDArray[np.float64]) -> NDArray[np.float64]:
    w, ridge = np.zeros(x.shape[1]), 1e-3 * np.eye(x.shape[1])
    for _ in range(30):
        p = 1 / (1 + np.exp(-x @ w))
        w -= np.linalg.solve((x.T * (weight * p * (1 - p))) @ x + ridge, x.T @ (weight * (p - y)) + ridge @ w)
    return w


async def refit(paths: list[Path]) -> None:
    cases: list[Case] = []
    async with open_core() as (service, driver):
        for path in [*paths, SAMPLE]:
            histories = [each for at, each in enumerate(load(path)) if path == SAMPLE or not is_for_checking(each, at)]
            for user, history in zip(await driver.store(histories), histories, strict=True):
                cases += await cases_of(service.ranker, path.stem, user, history)
    names = list(cases[0].values)
    keywords = [name for name in names if "similarity" not in name]
    with_vectors, keywords_only = fit(cases, names, _REFUSAL_COST), fit(cases, keywords, _KEYWORD_REFUSAL_COST)
    write_weights(WEIGHTS_FILE, {"with_vectors": with_vectors, "keywords_only": keywords_only})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+", help="LoCoMo, or labelled histories as JSON Lines")
    asyncio.run(refit(parser.parse_args().files))


if __name__ == "__main__":
    main()
