"""What Quoth needs from anything that turns text into vectors."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from app.errors import Unavailable

Vector = NDArray[np.float32]


class EmbedderError(Unavailable):
    """There is no vector to be had."""


class EmbedderDown(EmbedderError):
    """The embedder cannot serve any text just now."""


class EmbeddingFailed(EmbedderError):
    """The embedder failed on these texts. It may do better with others."""


class Embedder(Protocol):
    provider: str
    name: str
    batch_size: int  # The most texts in one call of `embed`.
    chunk_tokens: int  # Known after `load`.
    max_retry_seconds: float  # How long a failed `load` may wait for its next try.

    async def load(self) -> None: ...

    async def embed(self, texts: Sequence[str], *, urgent: bool) -> list[Vector]:
        """One vector for each text, in order. `urgent` means that a caller is waiting."""
        ...

    async def close(self) -> None: ...


def unit_vector(values: Sequence[float] | Vector, dimensions: int) -> Vector:
    """Scale to length 1, so that an inner product is a cosine. Raises ValueError."""
    vector = np.asarray(values, dtype=np.float64)
    if vector.shape != (dimensions,):
        raise ValueError(f"has {vector.size} dimensions, and the model has {dimensions}")
    if not np.isfinite(vector).all():
        raise ValueError("holds NaN or Infinity")
    if not vector.any():
        raise ValueError("is all zero, so it has no direction")
    vector = vector / np.abs(vector).max()  # Squares of very large or small values would overflow.
    return np.asarray(vector / np.linalg.norm(vector), dtype=np.float32)
