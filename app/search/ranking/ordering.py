"""Puts a question's candidates in order."""

from collections import Counter
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
from numpy.typing import NDArray

from app.search.ranking.candidates import Candidates
from app.search.ranking.echoes import find_echoes, telling_messages
from app.search.ranking.pool import Bools, Floats
from app.search.ranking.scorer import Scorer
from app.search.ranking.signals import DAY_SECONDS, measure

_BEST_FEW = 3


@dataclass(frozen=True)
class MeasuredCandidates:
    """All that is known of the candidates before any weights are applied."""

    candidates: Candidates
    echoes: Bools
    signals: dict[str, Floats]

    @classmethod
    def of(cls, candidates: Candidates) -> "MeasuredCandidates":
        echoes = find_echoes(candidates.pool, candidates.question)
        return cls(candidates, echoes, measure(candidates, echoes))

    @property
    def eligible(self) -> Bools:
        """Which candidates may be hits: no empty one, and for "What did I say yesterday?" only those of that day."""
        has_words, question = self.candidates.pool.length > 0, self.candidates.question
        if question.is_open and question.periods:
            return has_words & (self.signals["date.said_then"] + self.signals["date.refers_to_then"] > 0)
        return has_words


def in_order(measured: MeasuredCandidates, scorer: Scorer) -> tuple[NDArray[np.intp], Floats]:
    """The places in the pool of the possible hits, best first, and the scores of the whole pool."""
    pool, question = measured.candidates.pool, measured.candidates.question
    scores = scorer.score(scorer.columns(measured.signals))
    # Echoes come last. Of equal scores the later message wins, since it may be a correction.
    order = np.lexsort((np.array(pool.seqs), pool.seconds, scores.round(9), ~measured.echoes))[::-1]
    order = order[measured.eligible[order]]
    if question.earlier_seqs:
        # The messages that a follow-up was read with match it by construction, so their scores say nothing. Those
        # that may answer it are put just behind the best few hits.
        is_telling = telling_messages(pool, question)[order]
        order = np.insert(order[~is_telling], min(_BEST_FEW, int(np.sum(~is_telling))), order[is_telling])
    if question.is_open and question.periods:
        days = (pool.seconds + (question.now.utcoffset() or timedelta()).total_seconds()) // DAY_SECONDS
        order = order[np.lexsort((np.array(_repeats_so_far(days[order])), measured.echoes[order]))]
    return order, scores


def _repeats_so_far(days: Floats) -> list[int]:
    """For each entry, how many before it have the same day.

    Sorted by this, every day has its best message before any day has its second.
    """
    seen: Counter[float] = Counter()
    counts = []
    for day in days:
        counts.append(seen[day])
        seen[day] += 1
    return counts
