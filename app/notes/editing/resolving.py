"""Which notes a resolution changes. It touches none that its caller has not seen."""

from app.access.authorised import AuthorisedId
from app.db.address import Connection
from app.errors import Conflict, InvalidArgument
from app.notes.relations import links
from app.notes.schemas import Note, NoteRevision, Resolution
from app.notes.storage import store
from app.notes.storage.selection import NoteSelection


async def keep_all(connection: Connection, user_id: AuthorisedId, note: Note, request: Resolution) -> None:
    """End every conflict within the note's group, those among its rivals too."""
    group = [note.note_id, *note.conflicts_with]
    await _check_seen(connection, user_id, note, group, request)
    for note_id in group:
        [member] = await store.read_notes(connection, NoteSelection(user_id, note_ids=[note_id]))
        if rivals := [rival for rival in member.conflicts_with if rival in group]:
            await store.revise(connection, user_id, [note_id], "resolve", {"settled": [*member.settled, *rivals]})
            await links.end_conflicts(connection, user_id, note_id, rivals)


async def settled_with(
    connection: Connection, user_id: AuthorisedId, note: Note, target: NoteRevision
) -> list[tuple[Note, list[str]]]:
    """If reverting `note` undoes a `keep_all`: the rivals that it changed too, each with what it had settled before."""
    group = [rival for rival in note.settled if rival not in target.settled] if note.operation == "resolve" else []
    return [
        (rival, [other for other in rival.settled if other not in group])
        for rival in await store.read_notes(connection, NoteSelection(user_id, note_ids=group))
        if rival.operation == "resolve" and rival.updated_at >= note.updated_at and set(rival.settled) & set(group)
    ]


async def losers(connection: Connection, user_id: AuthorisedId, note: Note, request: Resolution) -> list[str]:
    """The notes to reject: the winner's rivals, or with `keep: false` the note itself.

    A rival that is not in conflict with this note counts only if the caller named its version.
    """
    group = [note.note_id, *note.conflicts_with]
    if request.keep is False:
        await _check_seen(connection, user_id, note, [note.note_id], request)
        return [note.note_id]
    winner_id = note.note_id if request.keep is True else request.keep
    if winner_id not in group:
        raise InvalidArgument("keep: must be true, false, both, or the id of a note in this conflict")
    [winner] = await store.read_notes(connection, NoteSelection(user_id, note_ids=[winner_id]))
    await _check_seen(connection, user_id, note, [winner_id, *winner.conflicts_with], request)
    return [rival for rival in winner.conflicts_with if rival in group or request.expected_versions is not None]


async def _check_seen(
    connection: Connection, user_id: AuthorisedId, note: Note, involved: list[str], request: Resolution
) -> None:
    """Raise Conflict unless the request names every note involved, each at its present version.

    It checks nothing without `expected_versions`. The note itself need not be named, since the request is about it.
    """
    if request.expected_versions is None:
        return
    seen = {note.note_id: note.version} | request.expected_versions
    sql = "SELECT note_id, version FROM quoth.notes WHERE user_id = $1 AND note_id = ANY($2)"
    versions = {row["note_id"]: row["version"] for row in await connection.fetch(sql, user_id, [*involved, *seen])}
    if unseen := [note_id for note_id in [*involved, *seen] if seen.get(note_id) != versions.get(note_id)]:
        how = "is at another version now" if unseen[0] in seen else "is part of this conflict, and was not named"
        raise Conflict(
            f"expected_versions: note '{unseen[0][:300]}' {how}. Read the notes again, and retry.",
            {"versions": versions},
        )
