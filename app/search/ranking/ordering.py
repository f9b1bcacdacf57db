"""Puts a question's candidates in order."""

from collections import Counter
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
from numpy.typing import NDArray

from app.search.ranking.candidates import Candidates
from app.search.ranking.echoes import find_echoes, telling_turns
from app.search.ranking.pool import Bools, Floats
from app.search.ranking.scorer import Scorer
from app.search.ranking.signals import DAY_SECONDS, measure

_BEST_FEW = 3


@dataclass(frozen=True)
class MeasuredCandidates:
    """All that is known of the candidates before any weights are applied."""

    found: Candidates
    echoes: Bools
    signals: dict[str, Floats]

    @classmethod
    def of(cls, found: Candidates) -> "MeasuredCandidates":
        echoes = find_echoes(found.pool, found.question)
        return cls(found, echoes, measure(found, echoes))

    @property
    def eligible(self) -> Bools:
        """ "What did I say yesterday?" asks for nothing but its day. An empty message is never a hit."""
        has_words, question = self.found.pool.length > 0, self.found.question
        if question.is_open and question.periods:
            return has_words & (self.signals["date.said_then"] + self.signals["date.refers_to_then"] > 0)
        return has_words


def in_order(measured: MeasuredCandidates, scorer: Scorer) -> tuple[NDArray[np.intp], Floats]:
    """The places in the pool of the possible hits, best first, and the scores of the whole pool."""
    pool, question = measured.found.pool, measured.found.question
    scores = scorer.score(scorer.columns(measured.signals))
    # Echoes come last. Of equal scores the later message wins, since it may be a correction.
    order = np.lexsort((np.array(pool.seqs), pool.seconds, scores.round(9), ~measured.echoes))[::-1]
    order = order[measured.eligible[order]]
    if question.earlier_seqs:  # Their match says nothing, so they are given a place behind the best few.
        is_telling = telling_turns(pool, question)[order]
        order = np.insert(order[~is_telling], min(_BEST_FEW, int(np.sum(~is_telling))), order[is_telling])
    if question.is_open and question.periods:
        days = (pool.seconds + (question.now.utcoffset() or timedelta()).total_seconds()) // DAY_SECONDS
        order = order[np.lexsort((np.array(_repeats_so_far(days[order])), measured.echoes[order]))]
    return order, scores


def _repeats_so_far(days: Floats) -> list[int]:
    """Sorted by this, every day has its best message before any day has its second."""
    seen: Counter[float] = Counter()
    counts = []
    for day in days:
        counts.append(seen[day])
        seen[day] += 1
    return counts
