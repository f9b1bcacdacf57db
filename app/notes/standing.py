"""The notes that every context holds: all of tier L0, and the newest of L1."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from app.db.pool import Database, Params
from app.notes.schemas import NoteFilter
from app.notes.selection import Selection, in_conflict

_MOST = {"L0": 1000, "L1": 30}


class Standing(NamedTuple):
    note_id: str
    number: int
    content: str
    in_conflict: bool


@dataclass(frozen=True)
class Shelf:
    has_notes: bool
    rules: list[Standing]
    index: list[Standing]
    more_rules: int = 0


async def read_standing(db: Database, user_id: str, as_of: datetime | None) -> Shelf:
    """One statement, since it runs before every turn. A row with no tier says that the user has notes."""
    params = Params()
    tiers = [
        f"""(SELECT tier, note_id, number, content, {"false" if as_of else in_conflict("$1")}, count(*) OVER ()
        {Selection(user_id, NoteFilter(as_of=as_of)).source(params)} AND tier = '{tier}'
        ORDER BY number DESC LIMIT {most})"""
        for tier, most in _MOST.items()
    ]
    any_note = "SELECT NULL, NULL, NULL, NULL, NULL, NULL FROM quoth.users WHERE user_id = $1 AND note_seq > 0"
    rows = await db.fetch(" UNION ALL ".join([*tiers, any_note]), *params)
    rules, index = ([row for row in rows if row[0] == tier] for tier in _MOST)
    more = rules[0][5] - len(rules) if rules else 0
    return Shelf(bool(rows), [Standing(*row[1:5]) for row in rules], [Standing(*row[1:5]) for row in index], more)
