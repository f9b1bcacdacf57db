"""Scores for answers, and their summary."""

from collections import Counter
from typing import Any

import numpy as np
from pydantic import BaseModel

from app.text.analysis import tokenize
from experiments.histories import UNANSWERABLE
from experiments.retrieval import interval

_ARTICLES = frozenset(["a", "an", "the", "and"])


class Prediction(BaseModel):
    key: str
    category: str
    question: str
    gold_answer: str | None
    gold_evidence: list[str]
    answer: str | None = None
    status: str | None = None
    cited: list[str] = []
    usage: dict[str, int] = {}
    label: str | None = None
    reason: str | None = None
    error: str | None = None


def token_f1(answer: str, gold: str) -> float:
    """The F1 of the answer's tokens against the gold ones: stemmed words without articles, or Chinese characters."""
    given, wanted = (
        Counter(token.terms[0] for token in tokenize(text) if token.terms[0] not in _ARTICLES)
        for text in (answer, gold)
    )
    return 2 * (given & wanted).total() / (given.total() + wanted.total() or 1)


def summarise(predictions: list[Prediction]) -> dict[str, Any]:
    """The figures of a run. An error counts as a wrong answer, and as a failure to abstain."""
    answerable = [prediction for prediction in predictions if prediction.category != UNANSWERABLE]
    abstained = [
        not prediction.error and not prediction.answer
        for prediction in predictions
        if prediction.category == UNANSWERABLE
    ]
    hits = [
        cited in prediction.gold_evidence
        for prediction in answerable
        if prediction.gold_evidence
        for cited in prediction.cited
    ]
    categories = sorted({prediction.category for prediction in answerable})
    return {
        **_accuracy(answerable),
        "categories": {
            name: _accuracy([prediction for prediction in answerable if prediction.category == name])
            for name in categories
        },
        "citations_on_labelled_evidence": _mean(hits),
        "unanswerable": {"questions": len(abstained), "abstained": _mean(abstained)},
        "errors": sum(bool(prediction.error) for prediction in predictions),
        "mean_prompt_tokens": _mean(
            [prediction.usage["prompt_tokens"] for prediction in predictions if prediction.usage]
        ),
        "mean_model_calls": _mean([prediction.usage["model_calls"] for prediction in predictions if prediction.usage]),
    }


def _accuracy(predictions: list[Prediction]) -> dict[str, Any]:
    correct = [float(prediction.label == "CORRECT") for prediction in predictions]
    return {
        "questions": len(predictions),
        "f1": _mean([token_f1(prediction.answer or "", prediction.gold_answer or "") for prediction in predictions]),
        "judge": _mean(correct),
        "judge_interval": interval(correct) if correct else None,
    }


def _mean(values: list[Any]) -> float | None:
    return round(float(np.mean(values)), 3) if values else None
