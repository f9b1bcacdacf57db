"""Whether a sentence states something lasting about its speaker, and on what subject.

It has one model of words, which needs no embedder, and one on top of that and of the tuned vectors.
`python -m experiments.fit_profile` writes the weights.
"""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load

from app.models.embedder import Vector
from app.models.kinds import Kind
from app.profile.cues import CHANGE, cues
from app.profile.features import (
    SUBJECT_PLACES,
    WORD_PLACES,
    SentenceVector,
    feature_value,
    hashed,
    own_words,
    sentence_features,
    tuned_features,
)
from app.profile.subjects import SUBJECTS
from app.text.chunking import Span
from app.text.traits import QUESTION_MARK

WEIGHTS_FILE = Path(__file__).with_name("classifier.safetensors")

_NAMES = list(SUBJECTS)
# A sentence may hold several facts. With this probability, the one that could do harm decides where it goes.
_MAY_BE_VITAL = 0.3
_VITAL_PLACES = [place for place, subject in enumerate(SUBJECTS.values()) if subject.is_vital]
_WORDS_BESIDE_VECTOR = 0.5


class SentenceVerdict(NamedTuple):
    span: Span
    chance: float
    subject: str
    is_update: bool

    def doubted(self, log_odds: float) -> "SentenceVerdict":
        return self._replace(chance=self.chance / (self.chance + (1 - self.chance) * math.exp(log_odds)))


@dataclass(frozen=True)
class Classifier:
    weights: dict[str, Vector]
    version: str

    def judge(self, content: str, span: Span, vectors: Mapping[Span, SentenceVector]) -> SentenceVerdict:
        """`vectors` has the tuned readings of the message's sentences, if there are any."""
        lasting = self._by_words("lasting", hashed(sentence_features(content, span), WORD_PLACES))
        found = cues(content, span)
        lasting += found @ self.weights["lasting.cues"]
        subjects = self._by_words("subject", hashed(own_words(span.of(content)), SUBJECT_PLACES))
        if vector := vectors.get(span):
            lasting = self._by_vector("lasting", np.append(tuned_features(span, vectors, float(lasting[0])), found))
            subjects = self._by_vector("subject", vector.statement) + _WORDS_BESIDE_VECTOR * subjects
        is_worded_so = CHANGE.search(text := span.of(content)) and not QUESTION_MARK.search(text)
        is_update = bool(is_worded_so or (vector and vector.kinds[Kind.UPDATE] > 0.5))
        return SentenceVerdict(span, float(1 / (1 + np.exp(-lasting[0]))), _likeliest(subjects), is_update)

    def _by_words(self, output: str, places: list[int]) -> Vector:
        total = self.weights[f"{output}.words"][places].sum(axis=0)
        scores: Vector = total * feature_value(len(places)) + self.weights[f"{output}.words.bias"]
        return scores

    def _by_vector(self, output: str, features: Vector) -> Vector:
        scores: Vector = features @ self.weights[f"{output}.tuned"] + self.weights[f"{output}.tuned.bias"]
        return scores


@cache
def shipped_classifier() -> Classifier:
    data = WEIGHTS_FILE.read_bytes()
    weights = {name: tensor.astype(np.float32) for name, tensor in load(data).items()}
    return Classifier(weights, hashlib.sha256(data).hexdigest()[:8])


def _likeliest(scores: Vector) -> str:
    odds = np.exp(scores - scores.max())
    vital = max(_VITAL_PLACES, key=lambda place: odds[place])
    return _NAMES[vital if odds[vital] >= _MAY_BE_VITAL * odds.sum() else int(scores.argmax())]
