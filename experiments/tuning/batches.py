"""Deals the corpus into training batches, and says which text of such a batch answers which."""

import random
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from app.models.kinds import Kind
from experiments.tuning.corpus import Line, Text

NEEDED, NOT_NEEDED, UNKNOWN = 1, -1, 0

_LINES_PER_GROUP = 7
_GROUPS_PER_BATCH = 24
_QUESTIONS = (Kind.ASK, Kind.REQUEST)
_STATEMENTS = (Kind.SAID, Kind.UPDATE)


def one_pass(lines: list[Line], rng: random.Random) -> Iterator[list[Text]]:
    """Yields training batches that together have each line once.

    Lines of a topic come in small groups, so that a question meets some of its answers.
    """
    by_topic = defaultdict(list)
    for line in rng.sample(lines, len(lines)):
        by_topic[line[0].topic].append(line)
    groups = []
    for topic_lines in by_topic.values():
        topic_lines.sort(key=lambda line: (line[0].kind, len(line)))  # Dealt in this order, each group gets every kind.
        count = max(1, len(topic_lines) // _LINES_PER_GROUP)
        groups += [topic_lines[first::count] for first in range(count)]
    rng.shuffle(groups)
    count = max(1, len(groups) // _GROUPS_PER_BATCH)
    for first in range(count):
        yield [text for group in groups[first::count] for line in group for text in line]


def is_query(text: Text) -> bool:
    """Whether the text is asked in training. Trivia and tasks are, so the model learns to match them with nothing."""
    return text.kind in (*_QUESTIONS, Kind.GENERAL)


def labels(queries: list[Text], texts: list[Text]) -> NDArray[np.int8]:
    """NEEDED, NOT_NEEDED or UNKNOWN for each pair, with a row for each query and a column for each text."""
    return np.array([[_label(query, text) for text in texts] for query in queries], dtype=np.int8)


def _label(query: Text, text: Text) -> int:
    if text in query.answers:
        return NEEDED
    if text in query.near_misses:
        return NOT_NEEDED
    if text is query or text.kind is Kind.REPLY:
        return UNKNOWN
    if text.kind in _STATEMENTS:
        return _label_statement(query, text)
    # "My boss has a Porsche" is not about my car, but may well answer a question about my boss.
    return UNKNOWN if text.kind is Kind.OTHER and text.topic != query.topic else NOT_NEEDED


def _label_statement(query: Text, statement: Text) -> int:
    if not statement.topic or (not query.topic and query.kind in _QUESTIONS):
        return UNKNOWN
    if query.topics.isdisjoint(statement.topics):
        return NOT_NEEDED
    is_same_topic = query.topic in statement.topics or statement.topic in query.topics
    is_generic = not (query.is_specific or statement.is_specific)
    return NEEDED if is_same_topic and is_generic and query.kind in _QUESTIONS else UNKNOWN
