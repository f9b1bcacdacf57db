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
from app.notes.storage.provenance import withdrawn_sources
from app.notes.storage.selection import NoteSelection
from app.offload import in_thread
from app.text import analysis
from app.text.tsvector import term_chunks

CITATIONS = CitationTable("note_citations", "note_id")
ANY_STATUS = NoteFilter(status="all")
_COLUMNS = """note_id, version, operation, number, seq, content, type, tags, confidence, source, tier, state,
    reinforced, sources, settled, cited, created_at, updated_at"""
# Every statement in this module that reads evidence has the user as its first parameter.
_READ = f"SELECT {_COLUMNS}, state AS status, {CITATIONS.column('$1', 'n')}"
_BYTES = f"octet_length(content) + {CITATIONS.size('$1', 'chosen')}"
# Citus lets an UPDATE apply only immutable functions to a column. Adding the interval in UTC makes the sum immutable.
_JUST_AFTER = "timezone('UTC', timezone('UTC', updated_at) + interval '1 microsecond')"


async def read_notes(db: Fetcher, selection: NoteSelection) -> list[Note]:
    """The selected notes, the newest first. It is meant for a few that are named by id, since it has no pages."""
    notes, _ = await read_page(db, selection)
    return notes


async def read_page(
    db: Fetcher, selection: NoteSelection, below: int | None = None, limit: int | None = None
) -> tuple[list[Note], int]:
    """The newest notes numbered under `below` that fit in one reply, and how many there are up to `limit`."""
    params, is_present = Params(), not selection.filter.as_of
    user = params(selection.user_id)  # It must come first, because the SQL of citations takes $1 for the user.
    source = selection.source(params) + (f" AND number < {params(below)}" if below else "")
    page = leading_rows(f"SELECT * {source} ORDER BY number DESC LIMIT {params(limit)}", _BYTES, "number DESC")
    withdrawn = f", {withdrawn_sources(user)} AS withdrawn_sources" if is_present else ""
    rows = await db.fetch(f"{_READ}, selected{withdrawn} FROM ({page}) n ORDER BY number DESC", *params)
    notes = [Note(**with_losses(dict(row))) for row in rows]
    if notes and is_present:
        await _mark_conflicts(db, selection.user_id, notes)
    return notes, rows[0]["selected"] if rows else 0


async def read_revision(db: Fetcher, user_id: AuthorisedId, note_id: str, version: int) -> NoteRevision | None:
    chosen = "SELECT * FROM quoth.note_revisions WHERE user_id = $1 AND note_id = $2 AND version = $3"
    revisions = await _fetch_revisions(db, chosen, user_id, note_id, version)
    return revisions[0] if revisions else None


async def read_previous(db: Fetcher, user_id: AuthorisedId, note_id: str, version: int) -> NoteRevision | None:
    """The last revision before `version` that is not a deletion."""
    chosen = """SELECT * FROM quoth.note_revisions WHERE user_id = $1 AND note_id = $2 AND version < $3
        AND state <> 'deleted' ORDER BY version DESC LIMIT 1"""
    revisions = await _fetch_revisions(db, chosen, user_id, note_id, version)
    return revisions[0] if revisions else None


async def read_history(
    db: Fetcher, user_id: AuthorisedId, note_id: str, last_version: int, limit: int
) -> list[NoteRevision]:
    """The revisions from `last_version` backwards, as far as they fit in one reply."""
    chosen = """SELECT * FROM quoth.note_revisions WHERE user_id = $1 AND note_id = $2 AND version <= $3
        ORDER BY version DESC LIMIT $4"""
    return await _fetch_revisions(db, chosen, user_id, note_id, last_version, limit)


async def _fetch_revisions(db: Fetcher, chosen: str, user_id: AuthorisedId, *args: object) -> list[NoteRevision]:
    """The revisions that the statement `chosen` selects, with their evidence: the newest first, as far as they fit."""
    sql = f"{_READ} FROM ({leading_rows(chosen, _BYTES, 'version DESC')}) n ORDER BY version DESC"
    return [NoteRevision(**with_losses(dict(row))) for row in await db.fetch(sql, user_id, *args)]


async def next_seq(connection: Connection, user_id: AuthorisedId) -> int:
    """Take the next number for a text.

    Each text that a note has had gets its own, which its terms and vectors carry.
    """
    sql = "UPDATE quoth.users SET note_seq = note_seq + 1 WHERE user_id = $1 RETURNING note_seq"
    seq: int = await connection.fetchval(sql, user_id)
    return seq


async def insert(
    connection: Connection, user_id: AuthorisedId, fields: Mapping[str, Any], sources: Sequence[CitedSpan]
) -> None:
    """Store a note's first revision. For a note that is being restored, `fields` overrides the defaults too."""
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
    params = Params()
    values = ", ".join(params(value) for value in (user_id, *row.values()))
    await connection.execute(f"INSERT INTO quoth.notes (user_id, {', '.join(row)}) VALUES ({values})", *params)
    await _copy_to_revisions(connection, user_id, [row["note_id"]])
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
    params = Params()
    chosen = f"user_id = {params(user_id)} AND note_id = ANY({params(note_ids)})"
    sets = {name: params(value) for name, value in {"operation": operation, **changes}.items()}
    if "updated_at" not in sets:
        sets["updated_at"] = f"greatest({params(next_moment(None))}, {_JUST_AFTER})"
    assignments = ", ".join(f"{name} = {value}" for name, value in sets.items())
    await connection.execute(f"UPDATE quoth.notes SET version = version + 1, {assignments} WHERE {chosen}", *params)
    await _copy_to_revisions(connection, user_id, note_ids)
    if keep_evidence:
        await connection.execute(_CARRY_EVIDENCE, user_id, note_ids)
    if changes.keys() & {"state", "seq"}:
        await mark_current(connection, user_id, note_ids)


async def mark_current(connection: Connection, user_id: AuthorisedId, note_ids: Sequence[str]) -> None:
    """Flag the terms and vectors of each active note's present text as current, and all its others as not."""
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


async def _copy_to_revisions(connection: Connection, user_id: AuthorisedId, note_ids: Sequence[str]) -> None:
    await connection.execute(
        f"""INSERT INTO quoth.note_revisions (user_id, {_COLUMNS})
        SELECT user_id, {_COLUMNS} FROM quoth.notes WHERE user_id = $1 AND note_id = ANY($2)""",
        user_id,
        note_ids,
    )


async def _mark_conflicts(db: Fetcher, user_id: AuthorisedId, notes: list[Note]) -> None:
    """Fill in the status, the rivals and the suggested winner of those of `notes` that are in conflict."""
    rows = await db.fetch(
        """
        SELECT this_id, rival_id, rival.source, rival.seq FROM quoth.note_relations,
            LATERAL (VALUES (from_id, to_id), (to_id, from_id)) ends (this_id, rival_id),
            LATERAL (SELECT source, seq FROM quoth.notes WHERE user_id = $1 AND note_id = rival_id OFFSET 0) rival
        WHERE user_id = $1 AND kind = 'contradiction' AND (from_id = ANY($2) OR to_id = ANY($2)) AND this_id = ANY($2)
        ORDER BY rival.seq
        """,
        user_id,
        [note.note_id for note in notes],
    )
    for note in notes:
        if rivals := [row for row in rows if row["this_id"] == note.note_id]:
            note.status, note.conflicts_with = "conflict", [row["rival_id"] for row in rivals]
            precedence = {note.note_id: _precedence(note.source, note.seq)}
            precedence |= {row["rival_id"]: _precedence(row["source"], row["seq"]) for row in rivals}
            note.suggested_winner = max(precedence, key=lambda note_id: precedence[note_id])


def _precedence(source: str, seq: int) -> tuple[bool, int]:
    """A sort key for the sides of a conflict: the user's own word beats an inference, and then the later text wins."""
    return source == USER_EXPLICIT, seq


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
