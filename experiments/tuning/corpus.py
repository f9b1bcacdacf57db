"""Reads the tuning text. `experiments/corpus/README.md` describes its lines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from app.models.kinds import Kind
from experiments.histories import CORPUS

_TAG = re.compile(r"\s+@([a-z-]+)")
_SEPARATOR = "||"
# Labels that the model need not tell apart share a kind.
_KINDS = {kind.name.lower(): kind for kind in Kind} | {"passing": Kind.SAID, "note": Kind.SAID}


@dataclass(eq=False)
class Text:
    text: str
    kind: Kind
    topic: str | None = None  # The heading that it stands under.
    topics: frozenset[str] = frozenset()  # That heading, and the topics that its tags name.
    # A specific question is answered only by its own statements, and those need not answer any other question.
    is_specific: bool = False
    answers: list["Text"] = field(default_factory=list)
    near_misses: list["Text"] = field(default_factory=list)


Line = list[Text]  # The texts of one line, which are trained on together.


def read_lines() -> list[Line]:
    """Each line once, however often it was written."""
    files = sorted([*CORPUS.glob("topics/*.txt"), *CORPUS.glob("speech/*.txt")])
    lines = (line for file in files for line in _read_file(file))
    return list({tuple(text.text for text in line): line for line in lines}.values())


def _read_file(file: Path) -> Iterator[Line]:
    topic = None
    for number, row in enumerate(file.read_text(encoding="utf-8").splitlines(), 1):
        if row.startswith("["):
            topic = row.strip("[] ")
        elif row.strip():
            try:
                yield _read_line(row, topic)
            except (KeyError, ValueError):
                raise SystemExit(f"{file}, line {number}: not a line of the corpus") from None


def _read_line(row: str, topic: str | None) -> Line:
    label, written = row.split(": ", 1)
    topics = frozenset([topic, *_TAG.findall(written)] if topic else [])
    written = _TAG.sub("", written).strip().replace("\\n", "\n")

    def text(words: str, kind: Kind) -> Text:
        return Text(words.strip(), kind, topic, topics)

    def specific(words: str, kind: Kind) -> Text:
        return Text(words.strip(), kind, topic, topics, is_specific=True)

    match label, written.split(_SEPARATOR):
        case "pair", [question, answer, near_miss]:
            line = [specific(question, Kind.ASK), specific(answer, Kind.SAID), specific(near_miss, Kind.SAID)]
            line[0].answers, line[0].near_misses = [line[1]], [line[2]]
        case "need", [request, statement]:
            line = [specific(request, Kind.REQUEST), text(statement, Kind.SAID)]
            line[0].answers = line[1:]
        case "find", [question, statement]:
            line = [specific(question, Kind.ASK), specific(statement, Kind.SAID)]
            line[0].answers = line[1:]
        case "change", [question, old, new]:
            line = [specific(question, Kind.ASK), text(old, Kind.SAID), specific(new, Kind.UPDATE)]
            line[0].answers = line[1:]
        case "followup", [previous, question, answer]:
            together = f"{previous.strip()} {question.strip()}"
            line = [specific(together, Kind.ASK), specific(answer, Kind.SAID), specific(question, Kind.FOLLOWUP)]
            line[0].answers = [line[1]]
        case _:
            line = [text(written, _KINDS[label])]
    return line
