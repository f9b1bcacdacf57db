"""Fits the ranking's weights on labelled histories, and with the shipped ones also those that tell strong from weak.

python -m experiments.fit_ranking FILE... [--out WEIGHTS] [--folds FOLDER] [--ablate] [--transfer]
"""

import argparse
import asyncio
import json
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from app.search.ranking.ordering import in_order
from app.search.ranking.relevance import RELEVANCE_FILE, features
from app.search.ranking.scorer import WEIGHTS_FILE, RankingMode, Scorer
from experiments.cases import Case, collect
from experiments.training import Example, fit

FOLDS = 5
# Added after the fit. Few labelled questions turn on one of these alone, so the fit gives them too little to
# decide between two messages that are otherwise alike, as a person who names a day or a word expects.
_PRIORS = {
    "date.said_then": 1.5,
    "date.refers_to_then": 3.0,
    "speaker.named": 0.75,
    "need.when_requested": 2.0,
    "words.earlier_turns": 2.0,
    "words.share_of_all": 1.0,
    "answer.to_matching_question": 1.5,
}
# Everyday questions avoid their answers' words, so plain vectors learn to distrust a match. Without this, the only
# message that holds all of a question's words can rank below its unrelated neighbours.
_PRIORS_WITH_VECTORS = {"words.rare_full_match": 6.0}
_HITS_JUDGED = 20
_RELEVANCE_UNITS = 6
# No labelled request goes unanswered, so some questions are also asked with their evidence withheld.
_WITHHELD_EVERY = 10
# Only histories of everyday questions have near misses, which are what tells strong from weak.
_EVERYDAY_WEIGHT, _UNANSWERABLE_WEIGHT = 4, 2


def fit_ranking(cases: list[Case], without: str | None = None, **options: Any) -> Scorer:
    """Fits the weights that put candidates in order. `without` names a group of signals to leave out."""
    cases = [case for case in _teachable(cases) if case.is_evidence.any()]
    examples = []
    for case, weight in zip(cases, _weights(cases), strict=True):
        rivals = ~case.measured.echoes | (case.is_evidence > 0)  # Echoes come last whatever their score.
        signals = {name: values[rivals] for name, values in case.measured.signals.items()}
        examples.append(Example(signals, case.is_evidence[rivals] / len(case.question.evidence), weight))
    scorer = fit(examples, [name for name in examples[0].signals if not name.startswith(f"{without}.")], **options)
    priors = _PRIORS | (_PRIORS_WITH_VECTORS if cases[0].measured.candidates.mode is RankingMode.VECTORS else {})
    return replace(scorer, direct=scorer.direct + np.array([priors.get(name, 0) for name in scorer.signals]))


def fit_relevance(cases: list[Case], rankings: Mapping[str, Scorer]) -> Scorer:
    """Fits the weights that tell strong hits from weak ones.

    `rankings` has for each history weights that were fitted without it. Others would make every hit look sure.
    """
    cases = _teachable(cases)
    answerable = [case for case in cases if case.variant == "as given" and case.is_evidence.any()]
    cases = [*cases, *(case.withheld() for case in answerable[::_WITHHELD_EVERY])]
    everyday = _everyday_sources(cases)
    examples = []
    for case, weight in zip(cases, _weights(cases), strict=True):
        if case.source in everyday:
            weight *= _EVERYDAY_WEIGHT * (1 if case.question.evidence else _UNANSWERABLE_WEIGHT)
        order, scores = in_order(case.measured, rankings[case.history])
        judged = min(_HITS_JUDGED, sum(~case.measured.echoes))
        if judged and not case.measured.candidates.question.is_open:
            values = {name: column[:judged] for name, column in features(case.measured, order, scores).items()}
            examples.append(Example(values, case.is_evidence[order[:judged]], weight))
    return fit(examples, list(examples[0].signals), _RELEVANCE_UNITS, absolute=True)


def _everyday_sources(cases: list[Case]) -> set[str]:
    return {case.source for case in cases if case.variant == "questions stored"}


def _teachable(cases: list[Case]) -> list[Case]:
    """The cases to fit on. For keywords alone, that leaves out everyday questions that match none of their evidence.

    Everyday questions avoid their answers' words, so most would only teach that a match is bad.
    """
    if cases[0].measured.candidates.mode is not RankingMode.KEYWORDS:
        return cases
    everyday = _everyday_sources(cases)
    return [
        case
        for case in cases
        if case.source not in everyday
        or not case.question.evidence
        or (case.is_evidence * case.measured.candidates.pool.words.bm25).any()
    ]


def _weights(cases: list[Case]) -> list[float]:
    """Each case's weight. A file counts by the square root of its questions, so the largest does not drown the rest."""
    questions = Counter(case.source for case in cases if case.variant == "as given")
    sizes = Counter(case.source for case in cases)
    return [questions[case.source] ** 0.5 / sizes[case.source] for case in cases]


def folds(cases: list[Case]) -> list[set[str]]:
    """The histories to hold out in turn. Each fold has a part of every file."""
    histories = list(dict.fromkeys((case.source, case.history) for case in cases))
    return [held_out for fold in range(FOLDS) if (held_out := {history for _, history in histories[fold::FOLDS]})]


def write(path: Path, scorers: Mapping[RankingMode, Scorer], **extra_fields: Any) -> None:
    stored = extra_fields | {mode.value: scorer.to_json() for mode, scorer in scorers.items()}
    # Each innermost list is put on one line, which gives a line to each signal.
    text = re.sub(r"\[[^\[\]{}]*\]", lambda row: "".join(row[0].split()), json.dumps(stored, indent=1))
    path.write_text(text + "\n")
    print(f"Wrote {path}")


def report(label: str, trials: list[tuple[Case, Scorer]]) -> None:
    """Recall at 3 and at 10 for each file, of each case under the weights that it is paired with."""
    recalls = defaultdict(list)
    for case, scorer in trials:
        if case.variant == "as given" and case.question.evidence:
            shares = case.is_evidence[in_order(case.measured, scorer)[0]] / len(case.question.evidence)
            recalls[case.source].append((shares[:3].sum(), shares[:10].sum()))
    figures = ("{} {:.3f}/{:.3f}".format(source, *np.mean(values, axis=0)) for source, values in recalls.items())
    print(f"{label:28}", *figures, flush=True)


def cross_validate(label: str, cases: list[Case], source: str | None = None, **options: Any) -> None:
    """Prints the recall on held-out histories. With a `source`, only that file is fitted on."""
    trials = []
    for held_out in folds(cases):
        kept = [case for case in cases if case.history not in held_out and source in (None, case.source)]
        scorer = fit_ranking(kept, **options)
        trials += [(case, scorer) for case in cases if case.history in held_out]
    report(label, trials)


def ablate(cases: list[Case]) -> None:
    cross_validate("All signals", cases)
    cross_validate("No hidden layer", cases, units=0)
    for group in dict.fromkeys(name.partition(".")[0] for name in cases[0].measured.signals):
        cross_validate(f"Without {group}", cases, without=group)


def transfer(by_mode: dict[RankingMode, list[Case]], cases: list[Case]) -> None:
    """How the ranking does with less to go on, and on a kind of chat that its weights have never seen."""
    for mode, mode_cases in by_mode.items():
        cross_validate(mode.value, mode_cases)
    sources = list(dict.fromkeys(case.source for case in cases))
    unseen = {source: fit_ranking([case for case in cases if case.source != source]) for source in sources}
    report("Each file left out", [(case, unseen[case.source]) for case in cases])
    cross_validate(f"Fitted on {sources[0]} alone", cases, sources[0])


def fit_folds(cases: list[Case], held_out_by_fold: list[set[str]]) -> list[Scorer]:
    return [fit_ranking([case for case in cases if case.history not in held_out]) for held_out in held_out_by_fold]


def refit(cases: dict[RankingMode, list[Case]], out: Path, fold_folder: Path | None) -> None:
    """Writes the ranking's weights, those of each fold if asked, and with the shipped ones those of relevance."""
    write(out, {mode: fit_ranking(cases[mode]) for mode in cases})
    if not (fold_folder or out == WEIGHTS_FILE):
        return
    held_out_by_fold = folds(cases[RankingMode.VECTORS])
    fold_scorers = {mode: fit_folds(cases[mode], held_out_by_fold) for mode in cases}
    if fold_folder:
        fold_folder.mkdir(parents=True, exist_ok=True)
        for number, held_out in enumerate(held_out_by_fold):
            rankings = {mode: scorers[number] for mode, scorers in fold_scorers.items()}
            write(fold_folder / f"fold-{number}.json", rankings, held_out=sorted(held_out))
    if out == WEIGHTS_FILE:
        relevance = {
            mode: fit_relevance(cases[mode], by_history(held_out_by_fold, fold_scorers[mode])) for mode in cases
        }
        write(RELEVANCE_FILE, relevance)


def by_history(held_out_by_fold: list[set[str]], rankings: list[Scorer]) -> dict[str, Scorer]:
    return {
        history: ranking for held_out, ranking in zip(held_out_by_fold, rankings, strict=True) for history in held_out
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+", help="LoCoMo, JSON Lines, or a folder of transcripts")
    parser.add_argument("--out", type=Path, default=WEIGHTS_FILE, help="by default, the weights that Quoth ships")
    parser.add_argument("--folds", type=Path, help="also write weights that each leave out a fifth of the histories")
    parser.add_argument("--ablate", action="store_true", help="only print recall without each group of signals")
    parser.add_argument("--transfer", action="store_true", help="only print recall by mode, and on files left out")
    options = parser.parse_args()
    cases = asyncio.run(collect(options.files))
    best = cases.get(RankingMode.TUNED) or cases[RankingMode.VECTORS]
    if options.ablate:
        ablate(best)
    if options.transfer:
        transfer(cases, best)
    if not (options.ablate or options.transfer):
        refit(cases, options.out, options.folds)


if __name__ == "__main__":
    main()
