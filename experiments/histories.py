"""Labelled histories: LoCoMo as published, JSON Lines with one history a line, or a folder of transcripts."""

import json
import random
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from app.errors import invalid_fields
from app.text.analysis import is_chinese
from experiments.transcripts import read_transcript

CORPUS = Path(__file__).with_name("corpus")
# Weights are fitted on these. LoCoMo's other five conversations are kept for checking.
LOCOMO_FIT = frozenset(["conv-26", "conv-41", "conv-43", "conv-47", "conv-49"])
_FEW_UNRELATED = 3
UNANSWERABLE = "adversarial"
_LOCOMO_CATEGORIES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop", 5: UNANSWERABLE}
_TURN_ID = re.compile(r"D:?(\d+):(\d+)")


class Question(BaseModel, coerce_numbers_to_str=True):
    question: str
    evidence: list[str]
    category: str = "all"
    answer: str | None = None
    now: str | None = None
    conversation_id: str | None = None  # Where it is asked.
    previous: list[str] = []  # For a follow-up, the turns before it: the user's first, and then in turn.


class History(BaseModel, coerce_numbers_to_str=True):
    id: str
    messages: list[dict[str, Any]]
    questions: list[Question]
    about_user: list[str] | None = None  # The messages that state something lasting of the user, if that is labelled.
    fit: bool | None = None  # Whether it may be fitted on. None where the data has no fixed split.

    @property
    def answerable(self) -> list[Question]:
        return [question for question in self.questions if question.evidence and question.category != UNANSWERABLE]

    @property
    def never_discussed(self) -> list[Question]:
        """The questions that the history cannot answer.

        Data with a fixed split, which is LoCoMo, has none: there a question without evidence only lacks its label.
        """
        return [question for question in self.questions if not question.evidence] if self.fit is None else []

    def unanswerable(self, for_fitting: bool) -> list[Question]:
        """The questions that were never discussed, or else some unrelated ones.

        A fit gets a few unrelated ones in any case, so that it learns what trivia is like.
        """
        if not self.never_discussed:
            return self._unrelated(for_fitting)
        return self.never_discussed + (self.few_unrelated(for_fitting) if for_fitting else [])

    def few_unrelated(self, for_fitting: bool) -> list[Question]:
        return random.Random(self.id).sample(self._unrelated(for_fitting), _FEW_UNRELATED)

    def _unrelated(self, for_fitting: bool) -> list[Question]:
        """Unrelated questions in the language of the history's own. Half are for fitting, and half for checking."""
        chinese = is_chinese(" ".join(question.question for question in self.questions))
        lines = Path(__file__).with_name("unrelated.txt").read_text(encoding="utf-8").splitlines()
        unrelated = [line for line in lines if not line.startswith("#") and is_chinese(line) == chinese]
        half = unrelated[::2] if for_fitting else unrelated[1::2]
        return [Question(question=line, evidence=[], category="unrelated") for line in half]

    def now(self, question: Question) -> Any:
        """The time at which a question is asked: its own, or else that of the history's last message."""
        return question.now or self.messages[-1].get("ts") or datetime.now(UTC).isoformat()

    def without(self, *fields: str) -> "History":
        messages = [{key: value for key, value in message.items() if key not in fields} for message in self.messages]
        return self.model_copy(update={"messages": messages})


def load(path: Path) -> list[History]:
    if path.is_dir():
        histories = [_history(read_transcript(file), str(file)) for file in sorted(path.glob("*.txt"))]
    else:
        histories = [_history(record, place) for place, record in _records(_read(path), path)]
    if not histories:
        raise SystemExit(f"{path}: holds no history")
    return histories


def _read(path: Path) -> str:
    try:
        data = path.read_bytes()
        return data.decode(json.detect_encoding(data)).strip()
    except (OSError, UnicodeError) as error:
        raise SystemExit(f"{path}: cannot be read as UTF-8 or UTF-16 ({error})") from None


def _records(text: str, path: Path) -> Iterator[tuple[str, Any]]:
    """Each value of a JSON array, or of a run of JSON values, with where it stands."""
    decoder, position = json.JSONDecoder(), 0
    while match := re.compile(r"\S").search(text, position):
        place = f"{path}, line {text.count(chr(10), 0, match.start()) + 1}"
        try:
            value, position = decoder.raw_decode(text, match.start())
        except json.JSONDecodeError as error:
            raise SystemExit(f"{path}: not JSON ({error})") from None
        yield from ((place, record) for record in (value if isinstance(value, list) else [value]))


def _history(record: Any, place: str) -> History:
    if isinstance(record, dict) and {"conversation", "qa", "sample_id"} <= record.keys():
        return _from_locomo(record)
    try:
        history = History.model_validate(record)
    except ValidationError as error:
        raise SystemExit(f"{place}: {invalid_fields(error.errors()).message}") from None
    known = {str(message.get("message_id")) for message in history.messages}
    if unknown := {message_id for question in history.questions for message_id in question.evidence} - known:
        raise SystemExit(f"{place}: evidence names no message: {', '.join(sorted(unknown)[:5])}")
    return history


def _from_locomo(sample: dict[str, Any]) -> History:
    messages = list(_locomo_turns(sample["conversation"]))
    known = {message["message_id"] for message in messages}
    questions = [
        Question(
            question=entry["question"],
            evidence=[turn for turn in _turn_ids(entry.get("evidence", [])) if turn in known],
            category=_LOCOMO_CATEGORIES[entry["category"]],
            answer=entry.get("answer"),
        )
        for entry in sample["qa"]
    ]
    name = sample["sample_id"]
    return History(id=name, messages=messages, questions=questions, fit=name in LOCOMO_FIT)


def _locomo_turns(conversation: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Only what was said, captions included. The authors' summaries and image queries stay out."""
    sittings = [key for key in conversation if re.fullmatch(r"session_\d+", key)]
    for sitting in sorted(sittings, key=lambda key: int(key.partition("_")[2])):
        began = datetime.strptime(conversation[f"{sitting}_date_time"], "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
        for turn in conversation[sitting]:
            caption = f" [shares {turn['blip_caption']}]" if turn.get("blip_caption") else ""
            yield {
                "message_id": turn["dia_id"],
                "ts": began.isoformat(),
                "role": "user",  # Both speakers are people.
                "name": turn["speaker"],
                "content": turn["text"] + caption,
                "conversation_id": sitting,
            }


def _turn_ids(labels: list[str]) -> list[str]:
    """The distinct ids in LoCoMo's evidence labels, mending slips such as `D8:6; D9:17`, `D:11:26` and `D30:05`."""
    numbers = _TURN_ID.findall(" ".join(labels))
    return list(dict.fromkeys(f"D{int(sitting)}:{int(turn)}" for sitting, turn in numbers))
