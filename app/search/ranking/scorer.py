"""Turns signals into a score: a weighted sum, plus one small hidden layer for how they act together.

`python -m experiments.fit_ranking` writes the weights.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any

import numpy as np

from app.errors import SetupError
from app.search.ranking.pool import Floats

WEIGHTS_FILE = Path(__file__).with_name("weights.json")


@dataclass(frozen=True)
class Scorer:
    signals: list[str]
    direct: Floats  # One weight for each signal.
    hidden: Floats  # A row for each signal, and a column for each hidden unit.
    bias: Floats
    output: Floats

    def columns(self, values: Mapping[str, Floats]) -> Floats:
        """The signals as a matrix, with a row for each candidate.

        Weights that were fitted for another release may name a signal that is gone. Its column is zero.
        """
        nothing = np.zeros(len(next(iter(values.values()))))
        return np.array([values.get(name, nothing) for name in self.signals]).T

    def score(self, rows: Floats) -> Floats:
        scores: Floats = rows @ self.direct + np.maximum(rows @ self.hidden + self.bias, 0) @ self.output
        return scores

    def shares(self, rows: Floats, average: Floats) -> Floats:
        """For each row, what each signal adds to its score over that of the `average` row.

        A unit's change is divided among the signals as its input's change is, so the shares add up exactly.
        """
        inputs, usual = rows @ self.hidden + self.bias, average @ self.hidden + self.bias
        change = np.maximum(inputs, 0) - np.maximum(usual, 0)
        slopes = np.divide(change, inputs - usual, out=np.zeros_like(change), where=inputs != usual)
        shares: Floats = (rows - average) * (self.direct + (slopes * self.output) @ self.hidden.T)
        return shares

    def to_json(self) -> dict[str, Any]:
        rows = np.column_stack([self.direct, self.hidden]).astype(float).round(3).tolist()
        layer = {name: getattr(self, name).astype(float).round(3).tolist() for name in ("bias", "output")}
        return {"signals": dict(zip(self.signals, rows, strict=True)), **layer}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Scorer":
        rows = np.array(list(stored["signals"].values()), dtype=float)
        return cls(
            signals=list(stored["signals"]),
            direct=rows[:, 0],
            hidden=rows[:, 1:],
            bias=np.array(stored["bias"]),
            output=np.array(stored["output"]),
        )


class RankingMode(Enum):
    """What a ranking has to go on. Each has weights of its own, under the key that is its value."""

    KEYWORDS = "keywords_only"
    VECTORS = "with_vectors"
    TUNED = "tuned"


class Scorers(dict[RankingMode, Scorer]):
    @property
    def richest_mode(self) -> RankingMode:
        """The richest mode that has weights. Weights fitted without the tuned model go on ranking without it."""
        return RankingMode.TUNED if RankingMode.TUNED in self else RankingMode.VECTORS

    @classmethod
    def load(cls, path: Path | None) -> "Scorers":
        try:
            stored = json.loads((path or WEIGHTS_FILE).read_bytes())
            present = [mode for mode in RankingMode if mode is not RankingMode.TUNED or mode.value in stored]
            return cls({mode: Scorer.from_json(stored[mode.value]) for mode in present})
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise SetupError(
                f"{path} holds no ranking weights ({type(error).__name__}). Refit it, or unset QUOTH_RANKING_WEIGHTS."
            ) from None
