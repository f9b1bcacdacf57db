"""The SQL of notes and their revisions. Writes belong in one of the user's transactions.

`notes` holds each note as it is now. A change updates that row and then copies it to `note_revisions`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from app.access.authorised import AuthorisedId
from app.citations.stored import CitationTable, CitedSpan, with_losses
from app.db.address import Connection
from app.db.budget import leading_rows
from app.db.pool import Fetcher, Params
from app.log.users import next_moment
from app.notes.schemas import USER_EXPLICIT, Note, NoteFilter, NoteRevision, Operation
from app.notes.storage.provenance import WITHDRAWN_SOURCES
from app.notes.storage.selection import NoteSelection
from app.offload import in_thread
from app.text import analysis
from app.text.tsvector import term_chunks

CITATIONS = CitationTable("note_citations", "note_id")
ANY_STATUS = NoteFilter(status="all")
COLUMNS = """note_id, version, operation, number, seq, content, type, tags, confidence, source, tier, state,
    reinforced, sources, settled, cited, created_at, updated_at"""
_READ = f"SELECT {COLUMNS}, state AS status, {CITATIONS.column('n')}"
_BYTES = f"octet_length(content) + {CITATIONS.size('chosen')}"
# By way of UTC the sum is immutable, as Citus wants of whatever an UPDATE makes of a column.
_JUST_AFTER = "timezone('UTC', timezone('UTC', updated_at) + interval '1 microsecond')"
_CHOSEN = "user_id = $1 AND note_id = ANY($2)"


async def read_notes(db: Fetcher, selection: NoteSelection) -> list[Note]:
    """For a few notes that are named by id. The newest first."""
    return (await read_some(db, selection))[0]


async def read_some(
    db: Fetcher, selection: NoteSelection, below: int | None = None, limit: int | None = None
) -> tuple[list[Note], int]:
    """The newest notes as far as they fit in one reply, and how many there would be otherwise."""
    params, is_present = Params(), not selection.filter.as_of
    source = selection.source(params) + (f" AND number < {params(below)}" if below else "")
    page = leading_rows(f"SELECT * {source} ORDER BY number DESC LIMIT {params(limit)}", _BYTES, "number DESC")
    withdrawn = f", {WITHDRAWN_SOURCES} AS withdrawn_sources" if is_present else ""
    rows = await db.fetch(f"{_READ}, selected{withdrawn} FROM ({page}) n ORDER BY number DESC", *params)
    notes = [Note(**with_losses(dict(row))) for row in rows]
    if notes and is_present:
        await _mark_conflicts(db, selection.user_id, notes)
    return notes, rows[0]["selected"] if rows else 0


async def read_revisions(
    db: Fetcher, user_id: AuthorisedId, note_id: str, test: str, *args: object
) -> list[NoteRevision]:
    """The newest first, as far as they fit in one reply. `test` ends the statement, and its arguments begin at $3."""
    chosen = f"SELECT * FROM quoth.note_revisions WHERE user_id = $1 AND note_id = $2 AND {test}"
    sql = f"{_READ} FROM ({leading_rows(chosen, _BYTES, 'version DESC')}) n ORDER BY version DESC"
    return [NoteRevision(**with_losses(dict(row))) for row in await db.fetch(sql, user_id, note_id, *args)]


async def next_seq(connection: Connection, user_id: AuthorisedId) -> int:
    """Each text that a note has had gets a number of its own, which its terms and vectors carry."""
    sql = "UPDATE quoth.users SET note_seq = note_seq + 1 WHERE user_id = $1 RETURNING note_seq"
    seq: int = await connection.fetchval(sql, user_id)
    return seq


async def insert(
    connection: Connection, user_id: AuthorisedId, fields: Mapping[str, Any], sources: Sequence[CitedSpan]
) -> None:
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
    user_id: AuthorisedId,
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


async def mark_current(connection: Connection, user_id: AuthorisedId, note_ids: Sequence[str]) -> None:
    for table in (NoteSelection.terms_table, NoteSelection.vectors_table):
        await connection.execute(_MARK_CURRENT.format(table), user_id, note_ids)


async def index_text(connection: Connection, user_id: AuthorisedId, note_id: str, seq: int, content: str) -> None:
    chunks = await in_thread(len(content), lambda: list(term_chunks(content)))
    await connection.executemany(
        f"""INSERT INTO quoth.note_terms
            (user_id, note_id, seq, span_start, span_end, length, terms, analyser, is_current)
        VALUES ($1, $2, $3, $4, $5, $6, $7::text::tsvector, {analysis.VERSION}, true)""",
        [(user_id, note_id, seq, *chunk) for chunk in chunks],
    )


async def _record(connection: Connection, user_id: AuthorisedId, note_ids: Sequence[str]) -> None:
    await connection.execute(
        f"""INSERT INTO quoth.note_revisions (user_id, {COLUMNS})
        SELECT user_id, {COLUMNS} FROM quoth.notes WHERE {_CHOSEN}""",
        user_id,
        note_ids,
    )


async def _mark_conflicts(db: Fetcher, user_id: AuthorisedId, notes: list[Note]) -> None:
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
