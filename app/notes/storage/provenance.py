"""What a reflection owes to the notes that it was drawn from."""

from app.access.authorised import AuthorisedId
from app.db.address import Connection
from app.notes.dreams.patterns import quotes_sources


def withdrawn_sources(user: str) -> str:
    """SQL for the ids of those sources of the note `n` that no longer stand behind it. `user` is a placeholder.

    A rejected source counts for any note. A deleted or reworded one counts only if the note quotes it, since a caller
    may well sum notes up and then delete them. None counts if the note was given a new text afterwards.
    """
    note_worded_at, source_worded_at = _worded_at(user, "n"), _worded_at(user, "source")
    return f"""CASE WHEN n.sources = '{{}}' THEN '{{}}' ELSE ARRAY(
        SELECT source.note_id FROM quoth.notes source
        WHERE source.user_id = {user} AND source.note_id = ANY(n.sources) AND (
            (source.state = 'rejected' OR (source.state = 'deleted' AND n.quotes_sources))
                AND ({note_worded_at} = n.created_at OR {note_worded_at} < source.updated_at)
            OR n.quotes_sources AND {note_worded_at} < {source_worded_at}
        ) ORDER BY source.number
    ) END"""


def _worded_at(user: str, alias: str) -> str:
    """SQL for the time when the note `alias` first had its present text."""
    return f"""(SELECT min(updated_at) FROM quoth.note_revisions
        WHERE user_id = {user} AND note_id = {alias}.note_id AND content = {alias}.content)"""


async def record_quoting(
    connection: Connection, user_id: AuthorisedId, note_id: str, content: str, source_ids: list[str]
) -> None:
    """Flag the note if this text quotes its sources.

    Call this with each text that a note gets. The flag is never cleared, because the text stays in the note's history.
    """
    if not source_ids:
        return
    sql = "SELECT note_id, content FROM quoth.notes WHERE user_id = $1 AND note_id = ANY($2)"
    texts = {row["note_id"]: row["content"] for row in await connection.fetch(sql, user_id, source_ids)}
    if quotes_sources(note_id, content, {source_id: texts.get(source_id, "") for source_id in source_ids}):
        sql = "UPDATE quoth.notes SET quotes_sources = true WHERE user_id = $1 AND note_id = $2"
        await connection.execute(sql, user_id, note_id)


async def erase_with_quotations(connection: Connection, user_id: AuthorisedId, note_id: str) -> None:
    """Erase the note, and every note that quotes it, since Quoth put those words there."""
    await connection.execute(
        "DELETE FROM quoth.notes WHERE user_id = $1 AND (note_id = $2 OR (quotes_sources AND $2 = ANY(sources)))",
        user_id,
        note_id,
    )
