"""Turns signals into a score: a weighted sum, plus one small hidden layer for how they act together.

`python -m experiments.fit_ranking` writes the weights.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from app.errors import SetupError
from app.search.ranking.pool import Floats

WEIGHTS_FILE = Path(__file__).with_name("weights.json")


@dataclass(frozen=True)
class Scorer:
    signals: list[str]
    direct: Floats  # One weight a signal.
    hidden: Floats  # Signals by units.
    bias: Floats
    output: Floats

    def score(self, x: Floats) -> Floats:
        scores: Floats = x @ self.direct + np.maximum(x @ self.hidden + self.bias, 0) @ self.output
        return scores

    def shares(self, x: Floats, average: Floats) -> Floats:
        """For each row, what each signal adds to its score over that of the `average` row.

        A unit's change is divided among the signals as its input's change is, so the shares add up exactly.
        """
        inputs, usual = x @ self.hidden + self.bias, average @ self.hidden + self.bias
        change = np.maximum(inputs, 0) - np.maximum(usual, 0)
        slopes = np.divide(change, inputs - usual, out=np.zeros_like(change), where=inputs != usual)
        shares: Floats = (x - average) * (self.direct + (slopes * self.output) @ self.hidden.T)
        return shares

    def to_json(self) -> dict[str, Any]:
        rows = np.column_stack([self.direct, self.hidden]).astype(float).round(3).tolist()
        layer = {name: getattr(self, name).astype(float).round(3).tolist() for name in ("bias", "output")}
        return {"signals": dict(zip(self.signals, rows, strict=True)), **layer}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Scorer":
        rows = np.array(list(stored["signals"].values()), dtype=float)
        return cls(
            list(stored["signals"]), rows[:, 0], rows[:, 1:], np.array(stored["bias"]), np.array(stored["output"])
        )


@dataclass(frozen=True)
class Scorers:
    with_vectors: Scorer
    keywords_only: Scorer

    @classmethod
    def load(cls, path: Path | None) -> "Scorers":
        try:
            stored = json.loads((path or WEIGHTS_FILE).read_bytes())
            return cls(Scorer.from_json(stored["with_vectors"]), Scorer.from_json(stored["keywords_only"]))
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise SetupError(
                f"{path} holds no ranking weights ({type(error).__name__}). Refit it, or unset QUOTH_RANKING_WEIGHTS."
            ) from None
