"""How well the tuned model alone finds what a question needs. No server and no ranker take part."""

import zlib

import numpy as np

from app.models.kinds import Kind
from app.text.embedded_spans import sentence_spans
from experiments.histories import History
from experiments.tuning import batches
from experiments.tuning.corpus import Line
from experiments.tuning.network import Network

_TOP = 3


def is_left_out(line: Line) -> bool:
    """A fixed seventh of the topics."""
    return bool(line[0].topic) and zlib.crc32(str(line[0].topic).encode()) % 7 == 0


def on_topics(network: Network, lines: list[Line]) -> float:
    """Among the statements of these lines, the share of questions whose nearest is one that they need."""
    texts = [text for line in lines for text in line]
    queries = [text for text in texts if text.kind in (Kind.ASK, Kind.REQUEST) and not text.is_specific]
    statements = [text for text in texts if text.kind in (Kind.SAID, Kind.UPDATE)]
    cosines = network.read([each.text for each in queries])[0] @ network.read([each.text for each in statements])[1].T
    labels = batches.labels(queries, statements)
    nearest = np.where(labels == batches.UNKNOWN, -1, cosines.numpy()).argmax(axis=1)
    return float(np.mean(labels[np.arange(len(queries)), nearest] == batches.NEEDED))


def on_histories(network: Network, histories: list[History]) -> dict[str, float]:
    """Recall@3 among the user's own messages, for all questions and for each category."""
    recalls: dict[str, list[float]] = {"all": []}
    for history in histories:
        own = [message for message in history.messages if message["role"] == "user"]
        parts = [
            (each["message_id"], span.of(each["content"])) for each in own for span in sentence_spans(each["content"])
        ]
        questions = [" ".join([*each.previous[:1], each.question]) for each in history.answerable]
        cosines = network.read(questions)[0] @ network.read([text for _, text in parts])[1].T
        for question, row in zip(history.answerable, cosines, strict=True):
            found = list(dict.fromkeys(parts[place][0] for place in row.argsort(descending=True).tolist()))[:_TOP]
            for name in ("all", question.category):
                recalls.setdefault(name, []).append(float(np.isin(question.evidence, found).mean()))
    return {name: float(np.mean(values)) for name, values in recalls.items()}
