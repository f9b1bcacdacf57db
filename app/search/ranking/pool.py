"""The candidates for one question, as arrays. Their number is bounded, however long the history is."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.models.kinds import Kind
from app.models.tuning import LIKELY_COSINE
from app.text.chunking import Span
from app.text.traits import Trait

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Bools = NDArray[np.bool_]

_SHORT_ANSWER_TOKENS = 9


@dataclass(frozen=True)
class Pieces:
    """Chunks or sentences of the candidates, each with a score. They are sorted by message, and then best first."""

    owners: Integers  # Each one's message, as its place in the pool.
    starts: Integers
    ends: Integers
    scores: Floats

    def of(self, place: int) -> range:
        """The indexes of one message's pieces."""
        return range(*self.owners.searchsorted([place, place + 1]).tolist())

    def span(self, index: int) -> Span:
        return Span(int(self.starts[index]), int(self.ends[index]))

    @cached_property
    def firsts(self) -> Integers:
        """The index of the best piece of each message that has any."""
        return np.flatnonzero(np.diff(self.owners, prepend=-1))


@dataclass(frozen=True)
class Words:
    """How the candidates match the question's terms."""

    weights: dict[str, float]  # The IDF of each column of `by_term`.
    by_term: Floats  # Each term's BM25 in each message.
    bm25: Floats  # Of each message's best chunk.
    chunks: Pieces
    chunk_terms: Bools  # Which terms each of those chunks holds.

    def telling_chunks(self, place: int) -> list[Span]:
        """A message's best chunk, and then those that hold terms which the better ones lack."""
        spans, seen = [], set[int]()
        for index in self.chunks.of(place):
            terms = set(np.flatnonzero(self.chunk_terms[index]).tolist())
            if not terms <= seen:
                spans.append(self.chunks.span(index))
                seen |= terms
        return spans


@dataclass(frozen=True)
class Meanings:
    """How near the candidates' plain vectors are to the question's."""

    cosine: Floats  # Of each message's nearest chunk. NaN where it has no vector yet.
    similarity: Floats  # The same on a scale that holds across models: 0 is unrelated, and 1 the same.
    opening_cosine: Floats  # Of each message's first chunk.
    # The mean and the standard deviation of the cosines of the user's messages at large.
    # They make one model's scale like another's.
    usual: float
    spread: float
    chunks: Pieces

    def nearest_chunk(self, place: int) -> Span | None:
        return next(map(self.chunks.span, self.chunks.of(place)), None)


@dataclass(frozen=True)
class Sentences:
    """What the tuned model made of each message. A message that it has not read yet has NaN and no kinds."""

    cosine: Floats  # Of the sentence that the question needs most.
    best_kinds: Floats  # The probability of each `Kind`, for that sentence.
    mean_kinds: Floats  # The same, over all the sentences.
    states: Floats  # The probability that it states a fact about someone, by the sentence that most probably does.
    pieces: Pieces

    def needed(self, place: int) -> list[Span]:
        """The sentences of a message that the question probably needs, best first."""
        return [self.pieces.span(index) for index in self.pieces.of(place) if self.pieces.scores[index] > LIKELY_COSINE]

    def of_best(self, *kinds: Kind) -> Floats:
        """For each message, the probability that its most needed sentence is of one of these kinds."""
        total: Floats = self.best_kinds[:, kinds].sum(axis=1)
        return total

    def of_all(self, *kinds: Kind) -> Floats:
        """For each message, the mean probability that its sentences are of one of these kinds."""
        total: Floats = self.mean_kinds[:, kinds].sum(axis=1)
        return total


@dataclass(frozen=True)
class Pool:
    """Each array has one entry for each message. They are sorted by conversation and then by time."""

    seqs: list[int]
    conversations: NDArray[Any]
    seconds: Floats  # Its `ts`, as a Unix time.
    names: list[str | None]
    roles: NDArray[Any]
    follows: Bools  # It comes straight after the entry before it, with no visible message between.
    opens: Bools  # Nothing visible comes before it in its conversation.
    length: Floats  # The tokens of its first chunk.
    traits: Integers
    refers: Floats  # Two columns: the first and last day that it refers to, or NaN.
    words: Words
    meanings: Meanings | None
    sentences: Sentences | None

    def has(self, trait: Trait) -> Bools:
        return (self.traits & trait.value) > 0

    @cached_property
    def replies(self) -> Bools:
        """Whether each message comes straight after one by someone else."""
        speakers = list(zip(self.roles, self.names, strict=True))
        is_new_speaker = np.array([False, *(before != after for before, after in pairwise(speakers))])
        is_reply: Bools = self.follows & is_new_speaker
        return is_reply

    @cached_property
    def short_answers(self) -> Bools:
        """Whether each message replies to a question in a few words, and so says little without that question."""
        answers: Bools = self.replies & np.roll(self.has(Trait.ASKS), 1) & (self.length <= _SHORT_ANSWER_TOKENS)
        return answers
