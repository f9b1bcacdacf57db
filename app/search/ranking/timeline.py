"""Where the candidates stand in their conversations, so that one's score can speak for those near it.

A sitting is a conversation, or a stretch of messages that name no conversation and have no long pause between them.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.search.ranking.pool import Floats, Pool

# Without a conversation_id, a pause this long ends a sitting.
_SITTING_GAP_SECONDS = 24 * 3600
_SLOW_SECONDS = 15 * 60
_REACH = 8
_UNKNOWN_DISTANCE = 4  # Assumed between two candidates of one sitting with unread messages between them.
_FADING = np.array([0 if step == 0 else np.exp(-abs(step) / 4) for step in range(-_REACH, _REACH + 1)])


class Timeline:
    """Lays the pool out on a line, with room left for what was not read and between sittings."""

    def __init__(self, pool: Pool) -> None:
        gaps = np.diff(pool.seconds, prepend=-np.inf)
        same = np.r_[False, pool.conversations[1:] == pool.conversations[:-1]]
        unnamed = np.array([conversation is None for conversation in pool.conversations])
        # Messages that usually come hours apart are jottings and not a dialogue, so a pause ends no sitting there.
        is_slow = bool(pool.follows.any() and np.median(gaps[pool.follows]) > _SLOW_SECONDS)
        is_break = ~pool.follows if is_slow else gaps > _SITTING_GAP_SECONDS
        begins = ~same | (unnamed & is_break)
        steps = np.where(begins, _REACH + 1, np.where(pool.follows, 1, _UNKNOWN_DISTANCE))
        self._places = np.cumsum(steps)
        self._starts = np.flatnonzero(begins)
        self._sitting = np.cumsum(begins) - 1
        first = self._starts[self._sitting]
        known_start = (pool.opens | pool.follows)[first]
        # 1 for the message that opens a sitting, and less for later ones. 0 if the opening was not read.
        self.earliness: Floats = known_start / (1 + (self._places - self._places[first]) / 2)

    def shifted(self, values: Floats, step: int) -> Floats:
        """Each message's neighbour's value, `step` messages on. 0 where there is none."""
        shifted: Floats = self._line(values)[self._places + step]
        return shifted

    def nearby(self, values: Floats) -> Floats:
        """The sum of the neighbours' values, fading with distance."""
        total: Floats = np.convolve(self._line(values), _FADING, "same")[self._places]
        return total

    def sitting_best(self, values: Floats) -> Floats:
        best: Floats = np.maximum.reduceat(values, self._starts)[self._sitting]
        return best

    def sitting_sum(self, values: Floats) -> Floats:
        total: Floats = np.add.reduceat(values, self._starts)[self._sitting]
        return total

    def _line(self, values: Floats) -> NDArray[Any]:
        line = np.zeros((self._places[-1] + _REACH + 1, *values.shape[1:]))
        line[self._places] = values
        return line
