"""The SQL of notes and their revisions. Writes need the user's lock.

`notes` holds each note as it is now. A change updates that row and then copies it to `note_revisions`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from app.citations.stored import CitationTable, Source, with_losses
from app.db.address import Connection
from app.db.pool import Fetcher, Params
from app.log.users import next_moment
from app.notes.schemas import USER_EXPLICIT, Note, NoteFilter, NoteRevision, Operation
from app.notes.selection import Selection
from app.text import analysis
from app.text.tsvector import term_chunks

CITATIONS = CitationTable("note_citations", "note_id")
ANY_STATUS = NoteFilter(status="all")
COLUMNS = """note_id, version, operation, number, seq, content, type, tags, confidence, source, tier, state,
    reinforced, sources, settled, cited, created_at, updated_at"""
_READ = f"SELECT {COLUMNS}, state AS status, {CITATIONS.column('n')}"
# By way of UTC the sum is immutable, as Citus wants of whatever an UPDATE makes of a column.
_JUST_AFTER = "timezone('UTC', timezone('UTC', updated_at) + interval '1 microsecond')"
_CHOSEN = "user_id = $1 AND note_id = ANY($2)"


async def read_notes(
    db: Fetcher, selection: Selection, below: int | None = None, limit: int | None = None
) -> list[Note]:
    """The newest first."""
    params = Params()
    source = selection.source(params) + (f" AND number < {params(below)}" if below else "")
    page = f"SELECT * {source} ORDER BY number DESC LIMIT {params(limit)}"
    rows = await db.fetch(f"{_READ} FROM ({page}) n ORDER BY number DESC", *params)
    notes = [Note(**with_losses(dict(row))) for row in rows]
    if notes and not selection.filter.as_of:
        await _mark_conflicts(db, selection.user_id, notes)
    return notes


async def read_revisions(db: Fetcher, user_id: str, note_id: str, test: str, *args: object) -> list[NoteRevision]:
    """`test` is the rest of the statement, whose arguments begin at $3."""
    sql = f"{_READ} FROM quoth.note_revisions n WHERE user_id = $1 AND note_id = $2 AND {test}"
    return [NoteRevision(**with_losses(dict(row))) for row in await db.fetch(sql, user_id, note_id, *args)]


async def next_seq(connection: Connection, user_id: str) -> int:
    """Each text that a note has had gets a number of its own, which its terms and vectors carry."""
    sql = "UPDATE quoth.users SET note_seq = note_seq + 1 WHERE user_id = $1 RETURNING note_seq"
    seq: int = await connection.fetchval(sql, user_id)
    return seq


async def insert(connection: Connection, user_id: str, fields: Mapping[str, Any], sources: Sequence[Source]) -> None:
    """`fields` may also hold those that are otherwise a new note's, for a note that is being restored."""
    now, seq = next_moment(None), await next_seq(connection, user_id)
    first = {"version": 1, "operation": "create", "state": "active", "reinforced": 0, "settled": []}
    row: dict[str, Any] = first | {
        "cited": len(sources),
        "created_at": now,
        "updated_at": now,
        **fields,
        "number": seq,
        "seq": seq,
    }
    params = Params([user_id])
    values = ", ".join(params(value) for value in row.values())
    await connection.execute(f"INSERT INTO quoth.notes (user_id, {', '.join(row)}) VALUES ($1, {values})", *params)
    await _record(connection, user_id, [row["note_id"]])
    await CITATIONS.insert(connection, (user_id, row["note_id"], 1), sources)
    await index_text(connection, user_id, row["note_id"], seq, row["content"])


async def revise(
    connection: Connection,
    user_id: str,
    note_ids: Sequence[str],
    operation: Operation,
    changes: Mapping[str, Any],
    keep_evidence: bool = True,
) -> None:
    """A new version of each note, with the same `changes` to its columns."""
    params = Params([user_id, note_ids])
    sets = {name: params(value) for name, value in {"operation": operation, **changes}.items()}
    if "updated_at" not in sets:
        sets["updated_at"] = f"greatest({params(next_moment(None))}, {_JUST_AFTER})"
    assignments = ", ".join(f"{name} = {value}" for name, value in sets.items())
    await connection.execute(f"UPDATE quoth.notes SET version = version + 1, {assignments} WHERE {_CHOSEN}", *params)
    await _record(connection, user_id, note_ids)
    if keep_evidence:
        await connection.execute(_CARRY_EVIDENCE, user_id, note_ids)
    if changes.keys() & {"state", "seq"}:
        await mark_current(connection, user_id, note_ids)


async def mark_current(connection: Connection, user_id: str, note_ids: Sequence[str]) -> None:
    for table in (Selection.terms_table, Selection.vectors_table):
        await connection.execute(_MARK_CURRENT.format(table), user_id, note_ids)


async def index_text(connection: Connection, user_id: str, note_id: str, seq: int, content: str) -> None:
    await connection.executemany(
        f"""INSERT INTO quoth.note_terms
            (user_id, note_id, seq, span_start, span_end, length, terms, analyser, is_current)
        VALUES ($1, $2, $3, $4, $5, $6, $7::text::tsvector, {analysis.VERSION}, true)""",
        [(user_id, note_id, seq, *chunk) for chunk in term_chunks(content)],
    )


async def _record(connection: Connection, user_id: str, note_ids: Sequence[str]) -> None:
    await connection.execute(
        f"""INSERT INTO quoth.note_revisions (user_id, {COLUMNS})
        SELECT user_id, {COLUMNS} FROM quoth.notes WHERE {_CHOSEN}""",
        user_id,
        note_ids,
    )


async def _mark_conflicts(db: Fetcher, user_id: str, notes: list[Note]) -> None:
    rows = await db.fetch(
        """
        SELECT own, other, rival.source, rival.seq FROM quoth.note_relations,
            LATERAL (VALUES (from_id, to_id), (to_id, from_id)) ends (own, other),
            LATERAL (SELECT source, seq FROM quoth.notes WHERE user_id = $1 AND note_id = other OFFSET 0) rival
        WHERE user_id = $1 AND kind = 'contradiction' AND (from_id = ANY($2) OR to_id = ANY($2)) AND own = ANY($2)
        ORDER BY rival.seq
        """,
        user_id,
        [note.note_id for note in notes],
    )
    for note in notes:
        if rivals := [row for row in rows if row["own"] == note.note_id]:
            note.status, note.conflicts_with = "conflict", [row["other"] for row in rivals]
            sides = [
                (note.source, note.seq, note.note_id),
                *((row["source"], row["seq"], row["other"]) for row in rivals),
            ]
            note.suggested_winner = max(sides, key=lambda side: (side[0] == USER_EXPLICIT, side[1]))[2]


_CARRY_EVIDENCE = """
INSERT INTO quoth.note_citations (user_id, note_id, version, place, seq, span_start, span_end)
SELECT n.user_id, n.note_id, n.version, c.* FROM quoth.notes n, LATERAL (
    SELECT place, seq, span_start, span_end FROM quoth.note_citations
    WHERE user_id = $1 AND user_id = n.user_id AND note_id = n.note_id AND version = n.version - 1 OFFSET 0
) c
WHERE n.user_id = $1 AND n.note_id = ANY($2) AND n.cited > 0
"""
_MARK_CURRENT = """
UPDATE {} p SET is_current = NOT is_current
WHERE user_id = $1 AND note_id = ANY($2) AND is_current <> (
    SELECT state = 'active' AND n.seq = p.seq FROM quoth.notes n WHERE n.user_id = $1 AND n.note_id = p.note_id)
"""
