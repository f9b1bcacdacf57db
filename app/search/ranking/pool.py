"""The candidates for one question, as arrays. Their number is bounded, however long the history is."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.models.kinds import Kind
from app.text.chunking import Span
from app.text.traits import Trait

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]

_SHORT_ANSWER_TOKENS = 9


@dataclass(frozen=True)
class Words:
    weights: dict[str, float]  # The IDF of each column of `by_term`.
    by_term: Floats  # Each term's BM25 in each message.
    bm25: Floats  # Of each message's best chunk.
    spans: dict[int, list[Span]]  # A message's best chunk, and then those that hold terms which that one lacks.


@dataclass(frozen=True)
class Meanings:
    cosine: Floats  # Of each message's nearest chunk. NaN where it has no vector yet.
    similarity: Floats  # The same on a scale that holds across models: 0 is unrelated, and 1 the same.
    opening_cosine: Floats
    # The cosines of the user's messages at large. They make one model's scale like another's.
    usual: float
    spread: float
    spans: dict[int, Span]


@dataclass(frozen=True)
class Sentences:
    """What the tuned model made of each message. A message that it has not read yet has NaN and no kinds."""

    cosine: Floats  # Of the sentence that the question needs most.
    best_kinds: Floats  # The probability of each `Kind`, for that sentence.
    mean_kinds: Floats  # The same, over all the sentences.
    states: Floats  # The probability that it states a fact about someone, by the sentence that most probably does.
    spans: dict[int, list[Span]]  # The best sentence, and then any others that the question needs.

    def of_best(self, *kinds: Kind) -> Floats:
        total: Floats = self.best_kinds[:, kinds].sum(axis=1)
        return total

    def of_all(self, *kinds: Kind) -> Floats:
        total: Floats = self.mean_kinds[:, kinds].sum(axis=1)
        return total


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
    sentences: Sentences | None

    def has(self, trait: Trait) -> Bools:
        return self.traits & trait.value > 0

    @cached_property
    def replies(self) -> Bools:
        """It comes straight after a message by someone else."""
        speakers = list(zip(self.roles, self.names, strict=True))
        marked: Bools = self.follows & np.array([False, *(before != after for before, after in pairwise(speakers))])
        return marked

    @cached_property
    def short_answers(self) -> Bools:
        """It replies to a question in a few words, and so says little without that question."""
        answers: Bools = self.replies & np.roll(self.has(Trait.ASKS), 1) & (self.length <= _SHORT_ANSWER_TOKENS)
        return answers
