"""The notes that every context holds: all of tier L0, and the newest of L1."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from app.access.authorised import AuthorisedId
from app.db.budget import leading_rows
from app.db.pool import Database, Params
from app.log.visibility import is_retracted
from app.notes.schemas import NoteFilter
from app.notes.storage.provenance import WITHDRAWN_SOURCES
from app.notes.storage.selection import NoteSelection, in_conflict
from app.settings import MIB

_MOST = {"L0": 1000, "L1": 30}
_MOST_BYTES = 4 * MIB
_EVIDENCE_RETRACTED = f"""n.cited > 0 AND EXISTS (SELECT FROM quoth.note_citations c
    WHERE user_id = $1 AND c.note_id = n.note_id AND c.version = n.version AND {is_retracted("$1", "c")} OFFSET 0)"""


class StandingNote(NamedTuple):
    note_id: str
    number: int
    content: str
    in_conflict: bool
    evidence_retracted: bool


@dataclass(frozen=True)
class StandingNotes:
    rules: list[StandingNote]
    index: list[StandingNote]
    more_rules: int
    more_in_index: int


async def read_standing(db: Database, user_id: AuthorisedId, as_of: datetime | None) -> StandingNotes:
    """One statement, since it runs before every turn."""
    params = Params()
    tiers = [_tier(NoteSelection(user_id, NoteFilter(as_of=as_of)), params, tier) for tier in _MOST]
    rows = await db.fetch(" UNION ALL ".join(tiers), *params)
    rules, index = ([row for row in rows if row[0] == tier] for tier in _MOST)
    more = (tier[0]["total"] - len(tier) if tier else 0 for tier in (rules, index))
    return StandingNotes([StandingNote(*row[1:6]) for row in rules], [StandingNote(*row[1:6]) for row in index], *more)


def _tier(selection: NoteSelection, params: Params, tier: str) -> str:
    """Conflicts and withdrawn sources are derived and have no history, so as of a time there are none."""
    is_present = not selection.filter.as_of
    stands = f"AND cardinality({WITHDRAWN_SOURCES}) = 0" if is_present else ""
    newest = f"""SELECT tier, note_id, number, content, {in_conflict("$1") if is_present else "false"} AS in_conflict,
        {_EVIDENCE_RETRACTED} AS retracted, count(*) OVER () AS total
        {selection.source(params)} AND tier = '{tier}' {stands}
        ORDER BY number DESC LIMIT {_MOST[tier]}"""
    fitting = leading_rows(newest, "octet_length(content)", "number DESC", _MOST_BYTES)
    columns = "tier, note_id, number, content, in_conflict, retracted, total"
    return f"(SELECT {columns} FROM ({fitting}) notes ORDER BY number DESC)"
