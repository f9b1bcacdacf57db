"""Whether a sentence states something lasting about its speaker, and on what subject.

There are two models. The first judges by words and needs no embedder. The second, where the tuned model has read the
sentence, judges by that reading and by the first one's score.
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
    SUBJECT_BUCKETS,
    WORD_BUCKETS,
    SentenceVector,
    feature_value,
    hashed,
    sentence_features,
    tuned_features,
    words_and_pairs,
)
from app.profile.subjects import SUBJECTS
from app.text.chunking import Span
from app.text.traits import QUESTION_MARK

WEIGHTS_FILE = Path(__file__).with_name("classifier.safetensors")

_SUBJECT_NAMES = list(SUBJECTS)
# A sentence may hold several facts. If a vital subject is at least this probable, it wins over a likelier one.
_MAY_BE_VITAL = 0.3
_VITAL_INDEXES = [index for index, subject in enumerate(SUBJECTS.values()) if subject.is_vital]
# In choosing a subject, the scores by words are added to those by vector with this weight.
_WORD_SCORE_WEIGHT = 0.5


class SentenceVerdict(NamedTuple):
    span: Span
    chance: float  # The probability that it states something lasting about its speaker.
    subject: str
    is_update: bool

    def with_doubt(self, log_odds: float) -> "SentenceVerdict":
        """The same verdict, with its chance lowered by `log_odds`."""
        return self._replace(chance=self.chance / (self.chance + (1 - self.chance) * math.exp(log_odds)))


@dataclass(frozen=True)
class Classifier:
    weights: dict[str, Vector]
    version: str

    def judge(self, content: str, span: Span, vectors: Mapping[Span, SentenceVector]) -> SentenceVerdict:
        """Judges the sentence at `span`. `vectors` has the readings of the message's sentences, if there are any."""
        text = span.of(content)
        cue_flags = cues(content, span)
        lasting_score = self._by_words("lasting", hashed(sentence_features(content, span), WORD_BUCKETS))
        lasting_score += cue_flags @ self.weights["lasting.cues"]
        subject_scores = self._by_words("subject", hashed(words_and_pairs(text), SUBJECT_BUCKETS))
        is_update = bool(CHANGE.search(text)) and not QUESTION_MARK.search(text)
        if vector := vectors.get(span):
            features = np.append(tuned_features(span, vectors, float(lasting_score[0])), cue_flags)
            lasting_score = self._by_vector("lasting", features)
            subject_scores = self._by_vector("subject", vector.statement) + _WORD_SCORE_WEIGHT * subject_scores
            is_update = is_update or bool(vector.kinds[Kind.UPDATE] > 0.5)
        chance = float(1 / (1 + np.exp(-lasting_score[0])))
        return SentenceVerdict(span, chance, _choose_subject(subject_scores), is_update)

    def _by_words(self, output: str, buckets: list[int]) -> Vector:
        total = self.weights[f"{output}.words"][buckets].sum(axis=0)
        scores: Vector = total * feature_value(len(buckets)) + self.weights[f"{output}.words.bias"]
        return scores

    def _by_vector(self, output: str, features: Vector) -> Vector:
        scores: Vector = features @ self.weights[f"{output}.tuned"] + self.weights[f"{output}.tuned.bias"]
        return scores


@cache
def shipped_classifier() -> Classifier:
    data = WEIGHTS_FILE.read_bytes()
    weights = {name: tensor.astype(np.float32) for name, tensor in load(data).items()}
    return Classifier(weights, hashlib.sha256(data).hexdigest()[:8])


def _choose_subject(scores: Vector) -> str:
    """The likeliest subject, unless a vital one is likely enough."""
    odds = np.exp(scores - scores.max())
    likeliest_vital = max(_VITAL_INDEXES, key=lambda index: odds[index])
    if odds[likeliest_vital] >= _MAY_BE_VITAL * odds.sum():
        return _SUBJECT_NAMES[likeliest_vital]
    return _SUBJECT_NAMES[int(scores.argmax())]
