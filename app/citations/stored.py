"""Evidence that a caller attaches to what it stores. It passes recall's check, and is kept without its text."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, Field

from app.citations.quotes import find_quote
from app.citations.schemas import Citation
from app.db.address import Connection
from app.errors import InvalidArgument
from app.log.fields import Id, Request, Text


class GivenCitation(Request):
    message_id: Id
    quote: Text
    start: int = Field(0, ge=0, lt=2**31, description="Chooses among several places of the quote.")
    end: int | None = Field(None, description="Ignored. It lets a citation from a view be sent as it stands.")


GivenEvidence = Annotated[list[GivenCitation], Field(max_length=50)]


class Cited(BaseModel):
    evidence: list[Citation] = []
    erased_citations: int = Field(0, description="Citations that were lost when their messages were erased.")


class Source(NamedTuple):
    seq: int
    start: int
    end: int


async def check_evidence(connection: Connection, user_id: str, given: Sequence[GivenCitation]) -> list[Source]:
    """Call this under the user's lock, so that no cited message is erased before the commit."""
    sources = []
    for index, each in enumerate(given):
        row = await connection.fetchrow(
            "SELECT seq, content FROM quoth.messages WHERE user_id = $1 AND message_id = $2", user_id, each.message_id
        )
        if not row:
            raise InvalidArgument(f"evidence[{index}].message_id: this user has no message '{each.message_id[:300]}'")
        if not (span := await asyncio.to_thread(find_quote, row["content"], each.quote, each.start)):
            raise InvalidArgument(f"evidence[{index}].quote: is not in that message. Copy whole words of it exactly.")
        sources.append(Source(row["seq"], *span))
    return list(dict.fromkeys(sources))


class CitationTable:
    """The citations of a table of revisions, whose key is `(user_id, <owner>, version)`."""

    def __init__(self, name: str, owner: str) -> None:
        self._name = name
        self._owner = owner

    def column(self, alias: str) -> str:
        """SQL for the `evidence` of the revision `alias`. The statement's $1 must be the user."""
        return f"""CASE WHEN {alias}.cited = 0 THEN '[]' ELSE (
            SELECT coalesce(json_agg(json_build_object(
                'message_id', m.message_id, 'start', c.span_start, 'end', c.span_end,
                'quote', substr(m.content, c.span_start + 1, c.span_end - c.span_start)
            ) ORDER BY c.place), '[]')
            FROM quoth.{self._name} c JOIN quoth.messages m USING (user_id, seq)
            WHERE user_id = $1 AND c.{self._owner} = {alias}.{self._owner} AND c.version = {alias}.version
        ) END AS evidence"""

    async def insert(self, connection: Connection, key: tuple[str, str, int], sources: Sequence[Source]) -> None:
        if sources:
            await connection.execute(
                f"""INSERT INTO quoth.{self._name} (user_id, {self._owner}, version, seq, span_start, span_end, place)
                SELECT $1, $2, $3, * FROM unnest($4::bigint[], $5::int[], $6::int[]) WITH ORDINALITY""",
                *key,
                *zip(*sources, strict=True),
            )

    async def sources(self, connection: Connection, key: tuple[str, str, int]) -> list[Source]:
        rows = await connection.fetch(
            f"""SELECT seq, span_start, span_end FROM quoth.{self._name}
            WHERE user_id = $1 AND {self._owner} = $2 AND version = $3 ORDER BY place""",
            *key,
        )
        return [Source(*row) for row in rows]


def with_losses(row: Mapping[str, Any]) -> dict[str, Any]:
    """A revision's row as the fields of a `Cited`. It knows how many citations it began with."""
    return {**row, "erased_citations": row["cited"] - len(row["evidence"])}
