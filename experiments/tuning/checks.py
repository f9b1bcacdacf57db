"""How well the tuned model alone finds what a question needs. No server and no ranker take part."""

import zlib

import numpy as np
from torch import Tensor

from app.models.kinds import Kind
from app.text.embedded_spans import sentence_spans
from experiments.histories import History
from experiments.tuning import batches
from experiments.tuning.corpus import Line
from experiments.tuning.network import Network

_TOP = 3


def is_left_out(line: Line) -> bool:
    """Whether the line is in the fixed seventh of the topics that a check does not train on."""
    return bool(line[0].topic) and zlib.crc32(str(line[0].topic).encode()) % 7 == 0


def on_topics(network: Network, lines: list[Line]) -> float:
    """Among the statements of these lines, the share of questions whose nearest is one that they need."""
    texts = [text for line in lines for text in line]
    queries = [text for text in texts if text.kind in (Kind.ASK, Kind.REQUEST) and not text.is_specific]
    statements = [text for text in texts if text.kind in (Kind.SAID, Kind.UPDATE)]
    cosines = _cosines(network, [query.text for query in queries], [statement.text for statement in statements])
    labels = batches.labels(queries, statements)
    nearest = np.where(labels == batches.UNKNOWN, -1, cosines.numpy()).argmax(axis=1)
    return float(np.mean(labels[np.arange(len(queries)), nearest] == batches.NEEDED))


def on_histories(network: Network, histories: list[History]) -> dict[str, float]:
    """Recall@3 among the user's own messages, for all questions and for each category."""
    recalls: dict[str, list[float]] = {"all": []}
    for history in histories:
        user_messages = [message for message in history.messages if message["role"] == "user"]
        sentences = [
            (message["message_id"], span.of(message["content"]))
            for message in user_messages
            for span in sentence_spans(message["content"])
        ]
        questions = [" ".join([*question.previous[:1], question.question]) for question in history.answerable]
        cosines = _cosines(network, questions, [text for _, text in sentences])
        message_ids = [message_id for message_id, _ in sentences]
        for question, row in zip(history.answerable, cosines, strict=True):
            top_ids = list(dict.fromkeys(message_ids[index] for index in row.argsort(descending=True).tolist()))[:_TOP]
            for name in ("all", question.category):
                recalls.setdefault(name, []).append(float(np.isin(question.evidence, top_ids).mean()))
    return {name: float(np.mean(values)) for name, values in recalls.items()}


def _cosines(network: Network, questions: list[str], statements: list[str]) -> Tensor:
    as_question, _, _ = network.read(questions)
    _, as_statement, _ = network.read(statements)
    return as_question @ as_statement.T
