"""A stored message, and how to read one from a row."""

from collections.abc import AsyncIterator, Sequence
from datetime import datetime, timedelta, timezone
from typing import Any

from pydantic import BaseModel, Field, TypeAdapter

from app.db.pool import Database, among
from app.log.fields import StoredRole

COLUMNS = "message_id, ts, user_id, role, content, meta, conversation_id, name, extra, seq, utc_offset"


class Message(BaseModel):
    message_id: str = Field(examples=["m1"])
    # Plain types, with nothing that calls back into Python: a row is already valid, and in UTC.
    ts: datetime = Field(examples=["2026-02-02T08:00:00Z"])
    user_id: str = Field(examples=["ada"])
    role: StoredRole
    content: str = Field(examples=["I am allergic to peanuts."])
    meta: dict[str, Any] | None = Field(description="What the caller attached.", examples=[{"app": "chef"}])
    conversation_id: str | None = Field(examples=["dinner"])
    name: str | None = Field(description="The speaker.", examples=["Ada"])
    extra: dict[str, Any] | None = Field(
        description="The rest of an OpenAI chat message, such as `tool_calls`.", examples=[None]
    )
    seq: int = Field(exclude=True)
    utc_offset: int = Field(exclude=True)

    @property
    def order(self) -> tuple[datetime, int]:
        return self.ts, self.seq

    @property
    def local_time(self) -> datetime:
        """The time on the speaker's clock, which decides what day "yesterday" was."""
        offset = timedelta(seconds=self.utc_offset)
        return (self.ts + offset).replace(tzinfo=timezone(offset))


_MESSAGES = TypeAdapter(list[Message])


def from_rows(rows: Sequence[Any]) -> list[Message]:
    return _MESSAGES.validate_python([dict(row.items()) for row in rows])


async def by_seq(db: Database, user_id: str, seqs: Sequence[int]) -> dict[int, Message]:
    """The messages that a search found. One that was erased meanwhile is absent."""
    if not seqs:
        return {}
    sql = f"SELECT {COLUMNS} FROM quoth.messages WHERE user_id = $1 AND seq = {among('$2')}"
    return {message.seq: message for message in from_rows(await db.fetch(sql, user_id, seqs))}


async def read_in_order(db: Database, user_id: str, last_seq: int) -> AsyncIterator[list[Message]]:
    """All of a user's messages by arrival, in pages of a bounded size."""
    after = 0
    while seqs := [row[0] for row in await db.fetch(_NEXT_PAGE, user_id, after, last_seq)]:
        found, after = await by_seq(db, user_id, seqs), seqs[-1]
        yield [found[seq] for seq in seqs if seq in found]


_NEXT_PAGE = """
SELECT seq FROM (
    SELECT seq, sum(size) OVER (ORDER BY seq) - size AS before FROM (
        SELECT seq, octet_length(content) + coalesce(pg_column_size(extra), 0) AS size FROM quoth.messages
        WHERE user_id = $1 AND seq > $2 AND seq <= $3 ORDER BY seq LIMIT 1000
    ) sized
) summed WHERE before < 2000000 ORDER BY seq
"""
