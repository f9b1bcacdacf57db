"""Fits a Scorer to the labels of each question's candidates."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.search.ranking.scorer import Scorer

Array = NDArray[Any]

_UNITS = 24
_MEMBERS = 3  # Networks from different starts are averaged, which steadies a fit on so few questions.
_EPOCHS = 12
_BATCH = 64
_DECAY = 4e-4
_RATE = 0.02


@dataclass(frozen=True)
class Example:
    signals: dict[str, Array]
    target: Array  # Each candidate's share of the labelled evidence. It sums to under 1 if some was not gathered.
    weight: float = 1


def fit(examples: list[Example], signals: list[str], units: int = _UNITS, absolute: bool = False) -> Scorer:
    """By default a score only compares one question's candidates.

    If `absolute`, each target is 0 or 1, and a score is the log of the odds that it is 1.
    """
    rows = [np.column_stack([each.signals[name] for name in signals]).astype(np.float32) for each in examples]
    # A Scorer has no constant term, so centring, which shifts every score alike, is only for comparing scores.
    mean = np.concatenate(rows).mean(axis=0) * (not absolute)
    centred = [each - mean for each in rows]
    members = [_train(centred, examples, units, seed, absolute) for seed in range(_MEMBERS)]
    direct, hidden, bias, output = zip(*members, strict=True)
    return Scorer(
        signals=signals,
        direct=np.mean(direct, axis=0),
        hidden=np.hstack(hidden),
        bias=np.hstack(bias) - mean @ np.hstack(hidden),
        output=np.hstack(output) / _MEMBERS,
    )


def _train(rows: list[Array], examples: list[Example], units: int, seed: int, absolute: bool) -> list[Array]:
    """Adam, with a rate that falls to zero."""
    rng, width = np.random.default_rng(seed), rows[0].shape[1]
    initial = (np.zeros(width), rng.normal(0, 0.3, (width, units)), np.zeros(units), rng.normal(0, 0.1, units))
    weights = [each.astype(np.float32) for each in initial]
    first, second = ([np.zeros_like(each) for each in weights] for _ in range(2))
    importance = np.array([each.weight for each in examples]) / np.mean([each.weight for each in examples])
    per_epoch = max(1, len(rows) // _BATCH)
    epochs = max(_EPOCHS, 600 // per_epoch)
    batches = [batch for _ in range(epochs) for batch in np.array_split(rng.permutation(len(rows)), per_epoch)]
    for step, batch in enumerate(batches, 1):
        own = [(rows[at], examples[at].target, importance[at] / len(batch)) for at in batch]
        for index, gradient in enumerate(_gradients(weights, own, absolute)):
            first[index] = 0.9 * first[index] + 0.1 * gradient
            second[index] = 0.99 * second[index] + 0.01 * gradient**2
            move = first[index] / (1 - 0.9**step) / (np.sqrt(second[index] / (1 - 0.99**step)) + 1e-6)
            weights[index] -= _RATE * (1 - step / len(batches)) * move
    return weights


def _gradients(weights: list[Array], batch: list[tuple[Array, Array, float]], absolute: bool) -> list[Array]:
    rows, targets, importance = zip(*batch, strict=True)
    direct, hidden, bias, output = weights
    x, target, sizes = np.concatenate(rows), np.concatenate(targets), [len(each) for each in rows]
    active = np.maximum(x @ hidden + bias, 0)
    scores = x @ direct + active @ output
    expected = 1 / (1 + np.exp(-scores)) if absolute else _shared_out(scores, target, sizes)
    error = ((expected - target) * np.repeat(importance, sizes)).astype(np.float32)
    back = error[:, None] * output * (active > 0)
    return [
        error @ x + _DECAY * direct,
        x.T @ back + _DECAY * hidden,
        back.sum(axis=0),
        error @ active + _DECAY * output,
    ]


def _shared_out(scores: Array, target: Array, sizes: list[int]) -> Array:
    """Each question's evidence, divided among its candidates by a softmax of their scores."""
    starts = np.cumsum([0, *sizes[:-1]])
    odds = np.exp(scores - np.repeat(np.maximum.reduceat(scores, starts), sizes))
    shares: Array = odds * np.repeat(np.add.reduceat(target, starts) / np.add.reduceat(odds, starts), sizes)
    return shares
