"""The candidates for one question, as arrays. Their number is bounded, however long the history is."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.text.chunking import Span

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]


@dataclass(frozen=True)
class Words:
    weights: dict[str, float]  # The IDF of each column of `by_term`.
    by_term: Floats  # Each term's BM25 in each message.
    bm25: Floats  # Of each message's best chunk.
    spans: dict[int, Span]


@dataclass(frozen=True)
class Meanings:
    cosine: Floats  # Of each message's nearest chunk. NaN where it has no vector yet.
    opening_cosine: Floats
    # The cosines of the user's messages at large. They make one model's scale like another's.
    usual: float
    spread: float
    spans: dict[int, Span]


@dataclass(frozen=True)
class Pool:
    """One entry a message, by conversation and then by time."""

    seqs: list[int]
    conversations: NDArray[Any]
    seconds: Floats
    names: list[str | None]
    roles: NDArray[Any]
    follows: Bools  # It comes straight after the entry before it, with no visible message between.
    opens: Bools  # Nothing visible comes before it in its conversation.
    length: Floats
    traits: NDArray[np.int64]
    refers: Floats  # Two columns: the first and last day that it refers to, or NaN.
    words: Words
    meanings: Meanings | None
