"""What the classifier sees of a sentence: its words, how its message frames it, and the tuned model's reading."""

import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from app.models.embedder import Vector
from app.text.analysis import terms_by_position
from app.text.chunking import Span

# Words are hashed into this many places, which spares a vocabulary.
WORD_PLACES, SUBJECT_PLACES = 2**16, 2**14

_LOOKED_BACK_CHARS = 3000
_FRAME_CHARS, _FRAME_WORDS = 200, 12
_LEAST_PROBABILITY = 1 / 255  # The step in which kinds are stored.
_LEAD_IN = re.compile(r"[:：](?![/\d])")
_SIGN = re.compile(r"""[?？!！:："“「`{}=<>()\[\]_]""")


class SentenceVector(NamedTuple):
    statement: Vector
    kinds: Vector


def own_words(text: str) -> list[str]:
    words = _words(text)
    return [*words, *map(" ".join, pairwise(["^", *words, "$"]))]


def sentence_features(content: str, span: Span) -> list[str]:
    """Pasted text and role-play look like anyone's own words. It is the rest of the message that gives them away."""
    text = span.of(content)
    signs = [f"sign {sign}" for sign in _SIGN.findall(text)]
    sizes = [f"size {len(text.encode()).bit_length()}", f"message size {min(12, len(content).bit_length())}"]
    return [*own_words(text), *signs, *sizes, *_frame(content, span)]


def hashed(features: Iterable[str], places: int) -> list[int]:
    return list({zlib.crc32(feature.encode()) % places for feature in features})


def feature_value(count: int) -> float:
    """Each of a sentence's features has this value, so that a long sentence is not judged more surely."""
    return float(max(1, count) ** -0.5)


def tuned_features(span: Span, vectors: Mapping[Span, SentenceVector], word_score: float) -> Vector:
    """`vectors` has all the sentences of the message, and the others say what sort of message it is."""
    own, in_order = vectors[span], [vectors[key] for key in sorted(vectors, key=lambda key: (key.end, -key.start))]
    others = [vector.statement for key, vector in vectors.items() if key != span] or [np.zeros_like(own.statement)]
    kinds = np.array([vector.kinds for vector in in_order])
    odds = np.log(np.concatenate([own.kinds, kinds[0], kinds[-1]]) + _LEAST_PROBABILITY) / 5
    # With no other sentence to frame it, what a sentence says counts for more.
    alone = np.concatenate([own.statement, own.kinds, [1]]) * (len(vectors) == 1)
    parts = [own.statement, alone, np.mean(others, axis=0), own.kinds, kinds.max(axis=0), kinds.mean(axis=0), odds]
    return np.concatenate([*parts, [word_score / 3]]).astype(np.float32)


def _frame(content: str, span: Span) -> Iterator[str]:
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
