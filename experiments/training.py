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
_LEAST_STEPS = 600  # Few examples are given more epochs, to take about this many steps.
_MINIBATCH_EXAMPLES = 64
_DECAY = 4e-4
_RATE = 0.02


@dataclass(frozen=True)
class Example:
    signals: dict[str, Array]
    target: Array  # Each candidate's share of the labelled evidence. It sums to under 1 if some was not gathered.
    weight: float = 1


def fit(examples: list[Example], signals: list[str], units: int = _UNITS, absolute: bool = False) -> Scorer:
    """Fits a Scorer on the named signals. By default a score only compares one question's candidates.

    If `absolute`, each target is 0 or 1, and a score is the log of the odds that it is 1.
    """
    matrices = [np.column_stack([example.signals[name] for name in signals]).astype(np.float32) for example in examples]
    # A Scorer has no constant term, so centring, which shifts every score alike, is only for comparing scores.
    mean = np.zeros(len(signals), np.float32) if absolute else np.concatenate(matrices).mean(axis=0)
    centred = [matrix - mean for matrix in matrices]
    members = [_train(centred, examples, units, seed, absolute) for seed in range(_MEMBERS)]
    direct, hidden, bias, output = zip(*members, strict=True)
    return Scorer(
        signals=signals,
        direct=np.mean(direct, axis=0),
        hidden=np.hstack(hidden),
        bias=np.hstack(bias) - mean @ np.hstack(hidden),
        output=np.hstack(output) / _MEMBERS,
    )


def _train(matrices: list[Array], examples: list[Example], units: int, seed: int, absolute: bool) -> list[Array]:
    """Trains one network by Adam, with a rate that falls to zero. `matrices` has each example's signals."""
    rng, width = np.random.default_rng(seed), matrices[0].shape[1]
    initial = (np.zeros(width), rng.normal(0, 0.3, (width, units)), np.zeros(units), rng.normal(0, 0.1, units))
    weights = [array.astype(np.float32) for array in initial]
    first_moment = [np.zeros_like(array) for array in weights]
    second_moment = [np.zeros_like(array) for array in weights]
    example_weights = [example.weight for example in examples]
    importance = np.array(example_weights) / np.mean(example_weights)
    per_epoch = max(1, len(examples) // _MINIBATCH_EXAMPLES)
    epochs = max(_EPOCHS, _LEAST_STEPS // per_epoch)
    plan = [indexes for _ in range(epochs) for indexes in np.array_split(rng.permutation(len(examples)), per_epoch)]
    for step, indexes in enumerate(plan, 1):
        minibatch = [(matrices[index], examples[index].target, importance[index] / len(indexes)) for index in indexes]
        for part, gradient in enumerate(_gradients(weights, minibatch, absolute)):
            first_moment[part] = 0.9 * first_moment[part] + 0.1 * gradient
            second_moment[part] = 0.99 * second_moment[part] + 0.01 * gradient**2
            move = first_moment[part] / (1 - 0.9**step) / (np.sqrt(second_moment[part] / (1 - 0.99**step)) + 1e-6)
            weights[part] -= _RATE * (1 - step / len(plan)) * move
    return weights


def _gradients(weights: list[Array], minibatch: list[tuple[Array, Array, float]], absolute: bool) -> list[Array]:
    matrices, targets, importance = zip(*minibatch, strict=True)
    direct, hidden, bias, output = weights
    inputs, target, sizes = np.concatenate(matrices), np.concatenate(targets), [len(matrix) for matrix in matrices]
    active = np.maximum(inputs @ hidden + bias, 0)
    scores = inputs @ direct + active @ output
    expected = 1 / (1 + np.exp(-scores)) if absolute else _expected_shares(scores, target, sizes)
    error = ((expected - target) * np.repeat(importance, sizes)).astype(np.float32)
    hidden_error = error[:, None] * output * (active > 0)
    return [
        error @ inputs + _DECAY * direct,
        inputs.T @ hidden_error + _DECAY * hidden,
        hidden_error.sum(axis=0),
        error @ active + _DECAY * output,
    ]


def _expected_shares(scores: Array, target: Array, sizes: list[int]) -> Array:
    """Each question's evidence, divided among its candidates by a softmax of their scores."""
    starts = np.cumsum([0, *sizes[:-1]])
    odds = np.exp(scores - np.repeat(np.maximum.reduceat(scores, starts), sizes))
    shares: Array = odds * np.repeat(np.add.reduceat(target, starts) / np.add.reduceat(odds, starts), sizes)
    return shares
