"""Fits the classifier of the profile on Quoth's own corpus, and rewrites the shipped weights.

python -m experiments.fit_profile

It needs scikit-learn: pip install ".[tune]". Run it again after each new tuning of the embedder.
"""

import asyncio
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save_file
from scipy.sparse import csr_matrix, hstack
from sklearn.linear_model import LogisticRegression

from app.errors import load_settings
from app.models.local import LocalEmbedder
from app.profile import features
from app.profile.classifier import WEIGHTS_FILE
from app.profile.cues import cues
from app.profile.features import SentenceVector
from app.profile.subjects import SUBJECTS
from app.settings import DEFAULT_EMBEDDING_MODEL
from app.text.chunking import Span
from experiments.driver import progress
from experiments.profile_text import Label, LabelledText, messages, tuning_text

Array = NDArray[Any]
Example = tuple[LabelledText, Label]
Vectors = dict[str, SentenceVector]  # By the text of a sentence.

_FOLDS = 5
_SOURCE_WEIGHTS = {"tuning": 0.05, "framed": 0.3, "introduction": 1.5}  # The others count 1.
# Most of what people type states nothing lasting, unlike most of this corpus.
_NONE_WEIGHT = 2.0
_LASTING_WEIGHTS = {"history": 2, "plain": 2}  # These are nearest to what people type.
_SUBJECT_NUMBERS = {name: number for number, name in enumerate(SUBJECTS)}


def _sparse(rows: Sequence[list[int]], buckets: int) -> Any:
    values = [features.feature_value(len(row)) for row in rows for _ in row]
    starts = np.cumsum([0, *map(len, rows)])
    return csr_matrix((values, [bucket for row in rows for bucket in row], starts), shape=(len(rows), buckets))


def _weights(examples: Sequence[Example]) -> Array:
    by_source = np.array([_SOURCE_WEIGHTS.get(text.source, 1) for text, _ in examples])
    if_lasting = [_LASTING_WEIGHTS.get(text.source, 1) for text, _ in examples]
    weights: Array = by_source * np.where(_targets(examples), if_lasting, _NONE_WEIGHT)
    return weights


def _tensors(name: str, model: Any) -> dict[str, Array]:
    return {name: model.coef_.T, f"{name}.bias": model.intercept_}


def _cross_validated_scores(inputs: Any, examples: Sequence[Example], strength: float) -> Array:
    """Each message's scores from a model that did not see it, which is how they will be in use."""
    numbers: dict[str, int] = {}
    folds = np.array([numbers.setdefault(text.content, len(numbers)) % _FOLDS for text, _ in examples])
    targets, weights, scores = _targets(examples), _weights(examples), np.zeros(len(examples))
    for fold in range(_FOLDS):
        model = _logistic(strength).fit(inputs[folds != fold], targets[folds != fold], weights[folds != fold])
        scores[folds == fold] = model.decision_function(inputs[folds == fold])
    return scores


def _targets(examples: Sequence[Example]) -> Array:
    return np.array([label.is_lasting for _, label in examples])


def _logistic(strength: float) -> Any:
    return LogisticRegression(C=strength, max_iter=1000)


def fit_lasting(examples: list[Example], vectors: Vectors) -> dict[str, Array]:
    rows = [features.sentence_features(text.content, label.span) for text, label in examples]
    words = _sparse([features.hashed(row, features.WORD_BUCKETS) for row in rows], features.WORD_BUCKETS)
    cue_flags = np.array([cues(text.content, label.span) for text, label in examples])
    words = hstack([words, cue_flags], format="csr")
    word_scores = _cross_validated_scores(words, examples, 20)
    # The tuned model was trained on the tuning text and is too sure of it, so the model on its vectors leaves that out.
    unseen = [index for index, (text, _) in enumerate(examples) if text.source != "tuning"]
    unseen_examples = [examples[index] for index in unseen]
    tuned = np.array(
        [
            features.tuned_features(label.span, _vectors_of(text, vectors), score)
            for (text, label), score in zip(unseen_examples, word_scores[unseen], strict=True)
        ]
    )
    tuned = np.hstack([tuned, cue_flags[unseen]])
    _report("By words", unseen_examples, word_scores[unseen])
    _report("With the tuned model", unseen_examples, _cross_validated_scores(tuned, unseen_examples, 5))
    by_words = _logistic(20).fit(words, _targets(examples), _weights(examples))
    by_vector = _logistic(5).fit(tuned, _targets(unseen_examples), _weights(unseen_examples))
    tensors = _tensors("lasting.words", by_words) | _tensors("lasting.tuned", by_vector)
    tensors["lasting.words"], tensors["lasting.cues"] = np.split(tensors["lasting.words"], [features.WORD_BUCKETS])
    return tensors


def fit_subjects(examples: list[Example], vectors: Vectors) -> dict[str, Array]:
    texts = [label.span.of(text.content) for text, label in examples]
    rows = [features.hashed(features.words_and_pairs(text), features.SUBJECT_BUCKETS) for text in texts]
    targets = [_SUBJECT_NUMBERS[label.subject or ""] for _, label in examples]
    weights = [0.4 if text.source == "tuning" else 1 for text, _ in examples]
    by_words = _logistic(60).fit(_sparse(rows, features.SUBJECT_BUCKETS), targets, weights)
    by_vector = _logistic(10).fit([vectors[text].statement for text in texts], targets, weights)
    return _tensors("subject.words", by_words) | _tensors("subject.tuned", by_vector)


def _vectors_of(text: LabelledText, vectors: Vectors) -> dict[Span, SentenceVector]:
    return {span: vectors[span.of(text.content)] for span in text.spans}


def _report(title: str, examples: Sequence[Example], scores: Array) -> None:
    print(f"{title}: the share of sentences that are marked, by cross-validation")
    groups = np.array([f"{text.source}, {'lasting' if label.is_lasting else 'not'}" for text, label in examples])
    for group in sorted(set(groups)):
        print(f"  {group:20}{np.sum(groups == group):6}  {np.mean(scores[groups == group] > 0):.3f}")


async def read_vectors(texts: list[str]) -> Vectors:
    embedder = LocalEmbedder(DEFAULT_EMBEDDING_MODEL, load_settings().cache_dir, threads=2)
    await embedder.load()
    vectors: Vectors = {}
    with progress() as bar:
        for start in bar.track(range(0, len(texts), 100), description="Reading"):
            part = texts[start : start + 100]
            readings = await embedder.read(part, urgent=True)
            vectors |= {
                text: SentenceVector(reading.as_statement, reading.kinds)
                for text, reading in zip(part, readings, strict=True)
            }
    await embedder.close()
    return vectors


def main() -> None:
    whole_messages = list(messages())
    examples = [(text, label) for text in [*whole_messages, *tuning_text()] for label in text.labels]
    with_subject = [(text, label) for text, label in examples if label.subject]
    texts = {span.of(text.content) for text in whole_messages for span in text.spans}
    texts |= {label.span.of(text.content) for text, label in with_subject}
    vectors = asyncio.run(read_vectors(sorted(texts)))
    tensors = fit_lasting(examples, vectors) | fit_subjects(with_subject, vectors)
    save_file({name: np.ascontiguousarray(tensor, np.float16) for name, tensor in tensors.items()}, WEIGHTS_FILE)


if __name__ == "__main__":
    main()
