"""The chance that a hit is evidence. A score only compares hits, and some hit is always the least bad.

`python -m experiments.fit_ranking` writes the weights.
"""

import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from app.search.ranking.echoes import telling_messages
from app.search.ranking.ordering import MeasuredCandidates
from app.search.ranking.pool import Floats
from app.search.ranking.scorer import Scorer

RELEVANCE_FILE = Path(__file__).with_name("relevance.json")

# The signals that mean the same for every question, or that say what a message is.
_GROUPS = ("need.", "kind.", "asked.", "date.")
_SIGNALS = (
    "answer.to_matching_question",
    "words.bm25",
    "words.share_of_all",
    "meaning.best_chunk",
    "role.not_user",
    "form.length",
)
_WIDEST_GAP = 12
_LARGE_HISTORY = 2000
_CHANCE_OF_EARLIER_MESSAGE = 0.1  # Not fitted: no labelled follow-up is answered by the message before it.


def chances(measured: MeasuredCandidates, order: NDArray[np.intp], scores: Floats, scorer: Scorer) -> Floats:
    """For each place in `order`, the chance that its message is evidence."""
    if measured.candidates.question.is_open:  # It has no topic, so whatever was said then is what it asks for.
        return (~measured.echoes[order]).astype(float)
    logits = scorer.score(scorer.columns(features(measured, order, scores)))
    likely: Floats = ~measured.echoes[order] / (1 + np.exp(-logits))
    if measured.candidates.question.earlier_seqs:
        likely[telling_messages(measured.candidates.pool, measured.candidates.question)[order]] = (
            _CHANCE_OF_EARLIER_MESSAGE
        )
    return likely


def features(measured: MeasuredCandidates, order: NDArray[np.intp], scores: Floats) -> dict[str, Floats]:
    """What the chances are worked out from: some of the signals, and how each hit compares with the best one."""
    pool = measured.candidates.pool
    values = {
        name: signal[order] for name, signal in measured.signals.items() if name in _SIGNALS or name.startswith(_GROUPS)
    }
    gap = np.clip(scores[order] - scores[order[0]], -_WIDEST_GAP, 0)
    odds = np.exp(gap)
    values |= {"score.gap": gap / 4, "score.share": odds / odds.sum(), "score.rank": 1 / np.arange(1, len(order) + 1)}
    if pool.meanings:
        values["similarity"] = np.nan_to_num(pool.meanings.similarity[order], nan=0.3)
    for name in values.keys() & {"score.share", "similarity", "words.share_of_all", "need.sentence"}:
        values[f"best.{name}"] = np.full(len(order), values[name][0])
    if pool.sentences:
        values["later_update"] = values["kind.update"] * (pool.seconds[order] > pool.seconds[order[0]])
        values["before_update"] = values["kind.update"][0] * (pool.seconds[order] < pool.seconds[order[0]])
    # The more was said, the better the best chance match.
    values["history.size"] = np.full(len(order), math.log(1 + min(measured.candidates.chunks, _LARGE_HISTORY)) / 4)
    return values | {"constant": np.ones(len(order))}
