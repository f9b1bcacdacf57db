"""What the classifier sees of a sentence: its words, how its message frames it, and the tuned model's reading."""

import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from app.models.embedder import Vector
from app.search.sentences import KIND_LEVELS
from app.text.analysis import terms_by_position
from app.text.chunking import Span

# Words are hashed into this many buckets, so that no vocabulary has to be stored.
WORD_BUCKETS, SUBJECT_BUCKETS = 2**16, 2**14

_LOOKED_BACK_CHARS = 3000
_FRAME_CHARS, _FRAME_WORDS = 200, 12
_LEAST_PROBABILITY = 1 / KIND_LEVELS  # The smallest that can be stored, apart from zero.
_LEAD_IN = re.compile(r"[:：](?![/\d])")
_PUNCTUATION = re.compile(r"""[?？!！:："“「`{}=<>()\[\]_]""")


class SentenceVector(NamedTuple):
    """The tuned model's reading of a sentence: its vector as a statement, and the probability of each `Kind`."""

    statement: Vector
    kinds: Vector


def words_and_pairs(text: str) -> list[str]:
    """Each word, and each pair of neighbouring words. `^` and `$` stand for the start and the end."""
    words = _words(text)
    return [*words, *map(" ".join, pairwise(["^", *words, "$"]))]


def sentence_features(content: str, span: Span) -> list[str]:
    """The names of a sentence's features: its words, punctuation and size, and how its message frames it.

    Pasted text and role-play look like anyone's own words. It is the rest of the message that gives them away.
    """
    text = span.of(content)
    signs = [f"sign {sign}" for sign in _PUNCTUATION.findall(text)]
    sizes = [f"size {len(text.encode()).bit_length()}", f"message size {min(12, len(content).bit_length())}"]
    return [*words_and_pairs(text), *signs, *sizes, *_frame(content, span)]


def hashed(features: Iterable[str], buckets: int) -> list[int]:
    """The distinct buckets that the features fall into."""
    return list({zlib.crc32(feature.encode()) % buckets for feature in features})


def feature_value(count: int) -> float:
    """The value of each of a sentence's `count` features. It shrinks, so a long sentence is not judged more surely."""
    return float(max(1, count) ** -0.5)


def tuned_features(span: Span, vectors: Mapping[Span, SentenceVector], word_score: float) -> Vector:
    """The input of the model that judges by vectors. The shipped weights depend on the order and scale of its parts.

    `vectors` has all the sentences of the message, since the others show what sort of message it is.
    """
    sentence = vectors[span]
    others = [vector.statement for other, vector in vectors.items() if other != span]
    mean_of_others = np.mean(others or [np.zeros_like(sentence.statement)], axis=0)
    spans_in_order = sorted(vectors, key=lambda other: (other.end, -other.start))
    kinds = np.array([vectors[other].kinds for other in spans_in_order])
    log_kinds = np.log(np.concatenate([sentence.kinds, kinds[0], kinds[-1]]) + _LEAST_PROBABILITY) / 5
    # With no other sentence to frame it, what a sentence says counts for more. Otherwise this part is all zeros.
    is_alone = len(vectors) == 1
    if_alone = np.concatenate([sentence.statement, sentence.kinds, [1]]) * is_alone
    statement_parts = [sentence.statement, if_alone, mean_of_others]
    kind_parts = [sentence.kinds, kinds.max(axis=0), kinds.mean(axis=0), log_kinds]
    return np.concatenate([*statement_parts, *kind_parts, [word_score / 3]]).astype(np.float32)


def _frame(content: str, span: Span) -> Iterator[str]:
    """The features of the text around a sentence: how the message opens and closes, and where the sentence stands."""
    before = content[max(0, span.start - _LOOKED_BACK_CHARS) : span.start]
    opening = _words(content[: min(span.start, _FRAME_CHARS)])[:_FRAME_WORDS]
    closing = _words(content[max(span.end, len(content) - _FRAME_CHARS) :])[-_FRAME_WORDS:]
    yield from (f"opens {word}" for word in opening)
    yield from (f"closes {word}" for word in closing)
    conditions = {
        "is first": not opening,
        "is last": not closing,
        "in quotes": before.count('"') % 2 or sum(map(before.count, "“「")) > sum(map(before.count, "”」")),
        "in a fence": before.count("```") % 2,
        "after a line break": "\n" in before,
        "after a colon": _LEAD_IN.search(before),
    }
    yield from (name for name, holds in conditions.items() if holds)
    # The words before a colon say whose text follows: "Proofread this:" or "About me:".
    if colon := _LEAD_IN.search(content, 0, min(span.end, _FRAME_CHARS)):
        yield from (f"lead {word}" for word in _words(content[: colon.start()])[-_FRAME_WORDS:])


def _words(text: str) -> list[str]:
    return [terms[0] for terms in terms_by_position(text)]
