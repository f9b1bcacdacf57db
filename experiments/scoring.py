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
    """Over stemmed words without articles, and over characters in Chinese."""
    given, wanted = (
        Counter(token.terms[0] for token in tokenize(text) if token.terms[0] not in _ARTICLES)
        for text in (answer, gold)
    )
    return 2 * (given & wanted).total() / (given.total() + wanted.total() or 1)


def summarise(predictions: list[Prediction]) -> dict[str, Any]:
    """An error counts as a wrong answer, and as a failure to abstain."""
    answerable = [each for each in predictions if each.category != UNANSWERABLE]
    abstained = [not each.error and not each.answer for each in predictions if each.category == UNANSWERABLE]
    hits = [cited in each.gold_evidence for each in answerable if each.gold_evidence for cited in each.cited]
    categories = sorted({each.category for each in answerable})
    return {
        **_accuracy(answerable),
        "categories": {name: _accuracy([each for each in answerable if each.category == name]) for name in categories},
        "citations_on_labelled_evidence": _mean(hits),
        "unanswerable": {"questions": len(abstained), "abstained": _mean(abstained)},
        "errors": sum(bool(each.error) for each in predictions),
        "mean_prompt_tokens": _mean([each.usage["prompt_tokens"] for each in predictions if each.usage]),
        "mean_model_calls": _mean([each.usage["model_calls"] for each in predictions if each.usage]),
    }


def _accuracy(predictions: list[Prediction]) -> dict[str, Any]:
    correct = [float(each.label == "CORRECT") for each in predictions]
    return {
        "questions": len(predictions),
        "f1": _mean([token_f1(each.answer or "", each.gold_answer or "") for each in predictions]),
        "judge": _mean(correct),
        "judge_interval": interval(correct) if correct else None,
    }


def _mean(values: list[Any]) -> float | None:
    return round(float(np.mean(values)), 3) if values else None
