"""Reads a labelled history that is written as a transcript. `experiments/corpus/README.md` describes the form."""

import re
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

_MESSAGE = re.compile(r"(?P<role>user|assistant)(?P<star>\*)?(?:#(?P<tag>[\w-]+))?: (?P<content>.*)")
_SECONDS_BETWEEN_MESSAGES = 40


def read_transcript(path: Path) -> dict[str, Any]:
    """The history as a line of JSON Lines would have it."""
    messages: list[dict[str, Any]] = []
    questions, about_user = [], []
    moment, conversation = None, 0
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        if line.startswith("== "):
            moment, conversation = datetime.fromisoformat(f"{line[3:].strip()}Z"), conversation + 1
        elif line.startswith("? ") and moment:
            questions.append(_question(line[2:], moment + timedelta(days=1)))
        elif (match := _MESSAGE.fullmatch(line)) and moment:
            moment += timedelta(seconds=_SECONDS_BETWEEN_MESSAGES)
            messages.append(
                {
                    "message_id": match["tag"] or f"line-{number}",
                    "ts": moment.isoformat(),
                    "role": match["role"],
                    "content": match["content"].replace("\\n", "\n"),
                    "conversation_id": f"chat-{conversation}",
                }
            )
            if match["star"]:
                about_user.append(messages[-1]["message_id"])
        elif line.strip():
            raise SystemExit(f"{path}, line {number}: not a line of a transcript")
    return {
        "id": f"{path.parent.name}/{path.stem}",
        "messages": messages,
        "questions": questions,
        "about_user": about_user,
    }


def _question(line: str, now: datetime) -> dict[str, Any]:
    category, question, evidence, *previous = (part.strip() for part in line.split("|"))
    return {
        "category": category,
        "question": question,
        "evidence": evidence.split(),
        "previous": [turn for turn in previous if turn],
        "now": now.isoformat(),
    }
