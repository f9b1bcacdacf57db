"""Reads the marks that a profile is chosen from. Their number is bounded, however long the history."""

from datetime import datetime, timedelta
from typing import NamedTuple

from app.db.pool import Fetcher, Params
from app.log.visibility import Visibility
from app.profile.subjects import SUBJECTS, Topic
from app.text.chunking import Span

# How many of a subject's newest marks are read: one for this many tokens of the budget, within these bounds.
_TOKENS_PER_MARK, _LEAST_DEPTH, _MOST_DEPTH = 100, 6, 50
_VITAL_DEPTH_FACTOR = 3


class Mark(NamedTuple):
    seq: int
    span_start: int
    span_end: int
    subject: str
    chance: float
    is_update: bool
    quote: str
    tokens: int
    message_id: str
    ts: datetime
    utc_offset: int
    name: str | None

    @property
    def topic(self) -> Topic:
        return SUBJECTS[self.subject].topic

    @property
    def span(self) -> Span:
        return Span(self.span_start, self.span_end)

    @property
    def order(self) -> tuple[datetime, int, int]:
        return self.ts, self.seq, self.span_start

    @property
    def day(self) -> str:
        """The date on which it was said, by the speaker's own clock."""
        return (self.ts + timedelta(seconds=self.utc_offset)).date().isoformat()


async def read_marks(db: Fetcher, visible: Visibility, max_tokens: int) -> list[Mark]:
    """For each subject: its newest marks, half as many of its surest, and half as many of its oldest.

    The surest and the oldest are read because later talk on the subject would otherwise bury them.
    """
    depth = max(_LEAST_DEPTH, min(_MOST_DEPTH, max_tokens // _TOKENS_PER_MARK))
    depths = [depth * (_VITAL_DEPTH_FACTOR if subject.is_vital else 1) for subject in SUBJECTS.values()]
    params = Params()
    of_subject = f"""SELECT {", ".join(Mark._fields)} FROM quoth.profile_marks p
        WHERE {visible.on_passages(params, "p")} AND p.subject = wanted.subject"""
    rows = await db.fetch(
        f"""SELECT marks.*
        FROM unnest({params(list(SUBJECTS))}::text[], {params(depths)}::int[]) wanted (subject, depth),
        LATERAL (
            ({of_subject} ORDER BY ts DESC, seq DESC LIMIT depth)
            UNION ({of_subject} ORDER BY ts, seq LIMIT depth / 2)
            UNION ({of_subject} ORDER BY chance DESC LIMIT depth / 2)
        ) marks""",
        *params,
    )
    return [Mark(**row) for row in rows]
