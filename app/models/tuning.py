"""The small difference that tunes the default embedder. `python -m experiments.tuning` writes it."""

import hashlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from safetensors import safe_open

from app.models.embedder import Vector

TUNING_FILE = Path(__file__).with_name("tuning.safetensors")
# Tuning pulls a statement towards this cosine with the questions that need it, and pushes it below with all others.
BORDER_COSINE = 0.4
# On text that it was not tuned on, a statement is probably needed from this cosine on.
LIKELY_COSINE = 0.3
# A text is cut to this many of the model's tokens. It was tuned on nothing longer.
MAX_TOKENS = 64

# Any further training changes this tensor, so it tells the default model from its relatives.
_IDENTIFYING_TENSOR = "encoder.layer.0.attention.self.query.weight"


@dataclass(frozen=True)
class Reading:
    """What the tuned model makes of a text. A question needs the statements that its vector is near."""

    as_question: Vector
    as_statement: Vector
    kinds: Vector  # The probability of each `Kind`.


@dataclass(frozen=True)
class Tuning:
    tensors: dict[str, Vector]
    base_model: str  # The `identify` of the weights that it applies to.

    @classmethod
    def load(cls) -> "Tuning":
        with safe_open(TUNING_FILE, "np") as file:
            tensors = {name: file.get_tensor(name).astype(np.float32) for name in file.keys()}  # noqa: SIM118
            return cls(tensors, file.metadata()["base_model"])

    @property
    def first_layer(self) -> int:
        """The layers below this one are the same in the plain and in the tuned model."""
        return min(int(name.split(".")[2]) for name in self.tensors if name.startswith("encoder.layer."))

    def change(self, layer: str) -> Vector:
        """What is added to the weights of a linear layer."""
        return self.tensors[f"{layer}.up"] @ self.tensors[f"{layer}.down"]


@cache
def tuning_digest() -> str:
    """Names the tuning in the cache folder and on stored vectors, so that a new one renews both."""
    return hashlib.sha256(TUNING_FILE.read_bytes()).hexdigest()[:8]


def identify(weights: Path) -> str | None:
    """A digest that tells these weights from any other model's, or None if they are not a BERT encoder's."""
    with safe_open(weights, "np") as file:
        if _IDENTIFYING_TENSOR not in file.keys():  # noqa: SIM118
            return None
        return hashlib.sha256(file.get_tensor(_IDENTIFYING_TENSOR).tobytes()).hexdigest()
