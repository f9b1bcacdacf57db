"""The notes that every context holds: all of tier L0, and the newest of L1."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from asyncpg import Record

from app.access.authorised import AuthorisedId
from app.db.budget import leading_rows
from app.db.pool import Database, Params
from app.log.visibility import is_retracted
from app.notes.schemas import NoteFilter
from app.notes.storage.provenance import withdrawn_sources
from app.notes.storage.selection import NoteSelection, in_conflict
from app.settings import MIB

_MOST_NOTES = {"L0": 1000, "L1": 30}
_MOST_BYTES = 4 * MIB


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
    """Read both tiers in one statement, since this runs before every turn."""
    params, selection = Params(), NoteSelection(user_id, NoteFilter(as_of=as_of))
    user = params(user_id)
    sql = " UNION ALL ".join(_select_tier(params, user, selection, tier) for tier in _MOST_NOTES)
    rows = await db.fetch(sql, *params)
    rules, more_rules = _of_tier(rows, "L0")
    index, more_in_index = _of_tier(rows, "L1")
    return StandingNotes(rules, index, more_rules, more_in_index)


def _of_tier(rows: list[Record], tier: str) -> tuple[list[StandingNote], int]:
    """The tier's notes among the rows, and how many more it has that were not read."""
    tier_rows = [row for row in rows if row["tier"] == tier]
    notes = [
        StandingNote(row["note_id"], row["number"], row["content"], row["in_conflict"], row["retracted"])
        for row in tier_rows
    ]
    return notes, tier_rows[0]["total"] - len(notes) if notes else 0


def _select_tier(params: Params, user: str, selection: NoteSelection, tier: str) -> str:
    """SQL for a tier's newest notes. Conflicts and withdrawn sources have no history: as of a time there are none."""
    is_present = not selection.filter.as_of
    stands = f"AND cardinality({withdrawn_sources(user)}) = 0" if is_present else ""
    newest = f"""SELECT tier, note_id, number, content, {in_conflict(user) if is_present else "false"} AS in_conflict,
        {_cites_retracted(user)} AS retracted, count(*) OVER () AS total
        {selection.source(params)} AND tier = '{tier}' {stands}
        ORDER BY number DESC LIMIT {_MOST_NOTES[tier]}"""
    fitting = leading_rows(newest, "octet_length(content)", "number DESC", _MOST_BYTES)
    columns = "tier, note_id, number, content, in_conflict, retracted, total"
    return f"(SELECT {columns} FROM ({fitting}) notes ORDER BY number DESC)"


def _cites_retracted(user: str) -> str:
    """SQL for whether the note `n` cites a message that is retracted."""
    return f"""n.cited > 0 AND EXISTS (SELECT FROM quoth.note_citations c
        WHERE user_id = {user} AND c.note_id = n.note_id AND c.version = n.version AND {is_retracted(user, "c")}
        OFFSET 0)"""
