"""What a reflection owes to the notes that it was drawn from."""

from app.access.authorised import AuthorisedId
from app.db.address import Connection
from app.notes.dreams.patterns import quotes_sources


def _text_since(alias: str) -> str:
    return f"""(SELECT min(updated_at) FROM quoth.note_revisions
        WHERE user_id = $1 AND note_id = {alias}.note_id AND content = {alias}.content)"""


# SQL for the sources of the note `n` that no longer stand behind it. The statement's $1 must be the user.
# A rejected source counts for any note. A deleted or reworded one counts only if the note quotes it, since a caller may
# well sum notes up and then delete them. Giving the note new words afterwards answers for all that.
WITHDRAWN_SOURCES = f"""CASE WHEN n.sources = '{{}}' THEN '{{}}' ELSE ARRAY(
    SELECT source.note_id FROM quoth.notes source
    WHERE source.user_id = $1 AND source.note_id = ANY(n.sources) AND (
        (source.state = 'rejected' OR (source.state = 'deleted' AND n.quotes_sources))
            AND ({_text_since("n")} = n.created_at OR {_text_since("n")} < source.updated_at)
        OR n.quotes_sources AND {_text_since("n")} < {_text_since("source")}
    ) ORDER BY source.number
) END"""


async def record_quoting(
    connection: Connection, user_id: AuthorisedId, note_id: str, content: str, source_ids: list[str]
) -> None:
    """Call this with each text that a note gets. The mark stays, as the text does in the note's history."""
    if not source_ids:
        return
    sql = "SELECT note_id, content FROM quoth.notes WHERE user_id = $1 AND note_id = ANY($2)"
    texts = {row["note_id"]: row["content"] for row in await connection.fetch(sql, user_id, source_ids)}
    if quotes_sources(note_id, content, {source_id: texts.get(source_id, "") for source_id in source_ids}):
        sql = "UPDATE quoth.notes SET quotes_sources = true WHERE user_id = $1 AND note_id = $2"
        await connection.execute(sql, user_id, note_id)


async def erase_with_quotations(connection: Connection, user_id: AuthorisedId, note_id: str) -> None:
    """A note that quotes the erased one goes with it, since Quoth put those words there."""
    await connection.execute(
        "DELETE FROM quoth.notes WHERE user_id = $1 AND (note_id = $2 OR (quotes_sources AND $2 = ANY(sources)))",
        user_id,
        note_id,
    )
