"""What a dream knows of a note, and how it scores the note for the long term."""

import math
from datetime import datetime
from typing import NamedTuple

from app.notes.schemas import USER_EXPLICIT

WEIGHTS = {"frequency": 0.24, "relevance": 0.30, "diversity": 0.15, "recency": 0.15, "reinforcement": 0.16}
THRESHOLD = 0.55

_MANY_HITS, _MANY_QUERIES = 10, 5
_HALF_LIFE_DAYS = 14  # A lasting type, high confidence and the user's own word each double it.
_LASTING_TYPES = frozenset(["identity", "constraint", "decision", "relationship"])


class NoteWithUsage(NamedTuple):
    """An active note, and how searches have used it. The defaults are those of a note that none has used."""

    note_id: str
    number: int
    content: str
    type: str | None
    tags: list[str]
    confidence: str
    source: str
    tier: str
    reinforced: int
    in_conflict: bool
    updated_at: datetime
    hits: int = 0
    relevance: float = 0  # The mean score of its hits.
    queries: int = 0  # How many different queries found it.
    used_at: datetime | None = None

    def idle_days(self, now: datetime) -> float:
        return max(0, (now - max(self.updated_at, self.used_at or self.updated_at)).total_seconds() / 86_400)


def signals(note: NoteWithUsage, now: datetime) -> dict[str, float]:
    """The measures that `WEIGHTS` weighs, each from 0 to 1."""
    importance = (note.type in _LASTING_TYPES) + (note.confidence == "high") + (note.source == USER_EXPLICIT)
    return {
        "frequency": min(1, math.log1p(note.hits) / math.log1p(_MANY_HITS)),
        "relevance": note.relevance,
        "diversity": min(1, note.queries / _MANY_QUERIES),
        "recency": 0.5 ** (note.idle_days(now) / (_HALF_LIFE_DAYS * 2**importance)),
        "reinforcement": 1 - 0.5**note.reinforced,
    }


def score(values: dict[str, float]) -> float:
    return sum(weight * values[name] for name, weight in WEIGHTS.items())
