"""Fits the ranking's weights on labelled histories.

python -m experiments.fit_ranking FILE... [--out WEIGHTS] [--folds FOLDER] [--ablate]
"""

import argparse
import asyncio
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from app.log.visibility import Visibility
from app.search.ranking.candidates import Gatherer
from app.search.ranking.scorer import WEIGHTS_FILE, Scorer
from app.search.ranking.signals import measure
from app.text.times import parse_time
from experiments.driver import progress
from experiments.fitting import open_core
from experiments.histories import History, load
from experiments.training import Example, fit

FOLDS = 5
# Added after the fit. Few labelled questions turn on a date or a name alone, so the fit gives them too little to
# decide between two messages that are otherwise alike, as a person who names a day expects.
_PRIORS = {"date.said_then": 1.5, "date.refers_to_then": 3.0, "speaker.named": 0.75}
Examples = dict[str, list[Example]]  # For `with_vectors` and for `keywords_only`.


def variants(history: History) -> Iterator[tuple[str, History]]:
    """The same chat as different callers would send it, so that no weight leans on one way of sending."""
    yield "as given", history
    yield "stripped", history.without("name", "conversation_id")
    names = list(dict.fromkeys(each.get("name") for each in history.messages))
    if len(names) == 2 and all(each["role"] == "user" for each in history.messages):
        messages = [
            {**each, "role": "user" if each.get("name") == names[0] else "assistant"} for each in history.messages
        ]
        as_roles = history.model_copy(update={"messages": messages})
        yield "as roles", as_roles
        yield "as roles, stripped", as_roles.without("name", "conversation_id")


async def collect(paths: list[Path]) -> Examples:
    examples: Examples = defaultdict(list)
    async with open_core() as (service, driver):
        for path in paths:
            versions = [each for history in load(path) if history.fit is not False for each in variants(history)]
            users = await driver.store([history for _, history in versions])
            with progress() as bar:
                for user, (variant, history) in bar.track(
                    list(zip(users, versions, strict=True)), description=path.name
                ):
                    for model in ("with_vectors", "keywords_only"):
                        found = await _examples(service.ranker.gatherer, user, history, model == "with_vectors")
                        examples[model] += [Example(path.stem, variant, history.id, *each) for each in found]
    return {model: _balanced(each) for model, each in examples.items()}


async def _examples(gatherer: Gatherer, user: str, history: History, vectors: bool) -> list[tuple[Any, Any]]:
    seqs = {str(message.get("message_id")): seq for seq, message in enumerate(history.messages, 1)}
    examples = []
    for each in history.answerable:
        found = await gatherer.gather(Visibility(user), each.question, parse_time(history.now(each)), 10, vectors)
        if found.pool.seqs:
            target = np.isin(found.pool.seqs, [seqs[name] for name in each.evidence]) / len(each.evidence)
            signals = {name: values.astype(np.float32) for name, values in measure(found.pool, found.question).items()}
            examples.append((signals, target))
    return examples


def _balanced(examples: list[Example]) -> list[Example]:
    """A file counts by the square root of its questions, so that the largest does not drown the others."""
    questions = Counter(each.source for each in examples if each.variant == "as given")
    sizes = Counter(each.source for each in examples)
    return [replace(each, weight=questions[each.source] ** 0.5 / sizes[each.source]) for each in examples]


def folds(examples: list[Example]) -> list[set[str]]:
    """The histories to hold out in turn. Each fold has a part of every file."""
    histories = list(dict.fromkeys((each.source, each.history) for each in examples))
    return [held for fold in range(FOLDS) if (held := {history for _, history in histories[fold::FOLDS]})]


def with_priors(scorer: Scorer) -> Scorer:
    return replace(scorer, direct=scorer.direct + np.array([_PRIORS.get(name, 0) for name in scorer.signals]))


def write(path: Path, examples: Examples, held_out: set[str]) -> None:
    stored: dict[str, Any] = {"held_out": sorted(held_out)} if held_out else {}
    for model, all_examples in examples.items():
        kept = [each for each in all_examples if each.history not in held_out]
        stored[model] = with_priors(fit(kept, list(kept[0].signals))).to_json()
    # One line a signal.
    text = re.sub(r"\[[^\[\]{}]*\]", lambda row: "".join(row[0].split()), json.dumps(stored, indent=1))
    path.write_text(text + "\n")
    print(f"Wrote {path}")


def cross_validate(label: str, examples: list[Example], signals: list[str], **options: int) -> None:
    recalls = defaultdict(list)
    for held_out in folds(examples):
        scorer = fit([each for each in examples if each.history not in held_out], signals, **options)
        for each in examples:
            if each.history in held_out and each.variant == "as given":
                recalls[each.source].append(each.recall(scorer))
    print(f"{label:24}", *(f"{source} {np.mean(values):.3f}" for source, values in recalls.items()), flush=True)


def ablate(examples: list[Example]) -> None:
    signals = list(examples[0].signals)
    cross_validate("All signals", examples, signals)
    cross_validate("No hidden layer", examples, signals, units=0)
    for group in dict.fromkeys(name.partition(".")[0] for name in signals):
        cross_validate(f"Without {group}", examples, [name for name in signals if not name.startswith(f"{group}.")])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+", help="LoCoMo, or labelled histories as JSON Lines")
    parser.add_argument("--out", type=Path, default=WEIGHTS_FILE, help="by default, the weights that Quoth ships")
    parser.add_argument("--folds", type=Path, help="also write weights that each leave out a fifth of the histories")
    parser.add_argument("--ablate", action="store_true", help="only print cross-validated recall@10 without each group")
    options = parser.parse_args()
    examples = asyncio.run(collect(options.files))
    if options.ablate:
        return ablate(examples["with_vectors"])
    write(options.out, examples, set())
    if options.folds:
        options.folds.mkdir(parents=True, exist_ok=True)
        for number, held_out in enumerate(folds(examples["with_vectors"])):
            write(options.folds / f"fold-{number}.json", examples, held_out)
    return None


if __name__ == "__main__":
    main()
