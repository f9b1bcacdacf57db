"""Shares a budget of tokens among the parts of a prompt."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple, Protocol


class Part(Protocol):
    """A part of a prompt that can be fitted, again and again, to any room.

    What it offers may depend on what the parts before it show.
    """

    def wanted(self, most: int) -> int:
        """The tokens that would hold all of it, or `most` if that is less."""

    def fit(self, room: int) -> int:
        """Chooses what to show. Returns its tokens."""


class Demand(NamedTuple):
    part: Part
    priority: int  # Parts with a lower number are served first.
    share: int = 1  # Against the others of its priority, when they cannot all have what they want.


def allocate(demands: Sequence[Demand], budget: int) -> None:
    """Fits every part, in order of priority, so that together they keep within `budget`."""
    # If some of the last messages are cut, observations and evidence want more room to cover for them. So a cut
    # calls for a second pass.
    for _ in range(2):
        room, all_fitted = budget, True
        for _, group in groupby(sorted(demands, key=lambda demand: demand.priority), lambda demand: demand.priority):
            equals = list(group)
            wants = [demand.part.wanted(room + 1) for demand in equals]
            used = _fit_each(equals, fair_shares(wants, [demand.share for demand in equals], room), room)
            if sum(wants) > room:
                # A part shows only whole lines, and so may not use all its room. Fitting again hands that to others.
                all_fitted, used = False, _fit_each(equals, used, room)
            room -= sum(used)
        if all_fitted:
            return


def fair_shares(wants: Sequence[int], shares: Sequence[int], room: int) -> list[int]:
    """Divides the room in proportion to the shares. What one does not want goes to the others."""
    grants, unserved = [0] * len(wants), sum(shares)
    for index in sorted(range(len(wants)), key=lambda index: wants[index] / shares[index]):
        grants[index] = min(wants[index], room * shares[index] // unserved)
        room, unserved = room - grants[index], unserved - shares[index]
    return grants


def _fit_each(demands: Sequence[Demand], grants: Sequence[int], room: int) -> list[int]:
    """Fits each part to all the room that is not granted to a later one. Returns the tokens that each used."""
    used: list[int] = []
    for index, demand in enumerate(demands):
        used.append(demand.part.fit(room - sum(used) - sum(grants[index + 1 :])))
    return used
