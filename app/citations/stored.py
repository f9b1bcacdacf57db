"""Evidence that a caller attaches to what it stores. It passes recall's check, and is kept without its text."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, Field

from app.access.authorised import AuthorisedId
from app.citations.quotes import Quotable
from app.citations.schemas import Citation
from app.db.address import Connection
from app.db.pool import Fetcher
from app.errors import InvalidArgument
from app.log.fields import Id, Request, Text
from app.log.visibility import is_retracted
from app.offload import in_thread

_CITED_MESSAGE = f"""SELECT seq, content, {is_retracted("$1", "m")} AS retracted FROM quoth.messages m
    WHERE user_id = $1 AND message_id = $2"""


class GivenCitation(Request):
    message_id: Id
    quote: Text
    start: int = Field(0, ge=0, lt=2**31, description="Chooses among several places of the quote.")
    end: int | None = Field(None, description="Ignored. It lets a citation from a view be sent as it stands.")
    retracted: bool | None = Field(None, description="Ignored, for the same reason.")


GivenEvidence = Annotated[list[GivenCitation], Field(max_length=50)]


class Cited(BaseModel):
    evidence: list[Citation] = []
    erased_citations: int = Field(0, description="Citations that were lost when their messages were erased.")

    @property
    def evidence_retracted(self) -> bool:
        return any(citation.retracted for citation in self.evidence)


class CitedSpan(NamedTuple):
    seq: int
    start: int
    end: int


async def check_evidence(
    connection: Connection, user_id: AuthorisedId, given: Sequence[GivenCitation], may_be_retracted: bool = False
) -> list[CitedSpan]:
    """Returns where each quote lies, or raises InvalidArgument.

    Call this while writing, so that no cited message is erased before the commit.
    """
    sources: dict[int, CitedSpan] = {}
    for message_id in dict.fromkeys(citation.message_id for citation in given):
        citations = {index: citation for index, citation in enumerate(given) if citation.message_id == message_id}
        field = f"evidence[{min(citations)}].message_id"
        if not (row := await connection.fetchrow(_CITED_MESSAGE, user_id, message_id)):
            raise InvalidArgument(f"{field}: this user has no message '{message_id[:300]}'")
        if row["retracted"] and not may_be_retracted:
            raise InvalidArgument(f"{field}: '{message_id}' was retracted, and is no evidence until it is reinstated")
        sources |= await in_thread(len(row["content"]), partial(_find_quotes, row["seq"], row["content"], citations))
    return list(dict.fromkeys(sources[index] for index in sorted(sources)))


def _find_quotes(seq: int, content: str, citations: Mapping[int, GivenCitation]) -> dict[int, CitedSpan]:
    text, sources = Quotable(content), {}
    for index, citation in citations.items():
        if not (span := text.find(citation.quote, citation.start)):
            raise InvalidArgument(f"evidence[{index}].quote: is not in that message. Copy whole words of it exactly.")
        sources[index] = CitedSpan(seq, *span)
    return sources


async def read_citations(db: Fetcher, user_id: AuthorisedId, sources: Sequence[CitedSpan]) -> dict[CitedSpan, Citation]:
    """Reads only the quotes, however long their messages. Spans of erased messages are absent from the result."""
    if not sources:
        return {}
    rows = await db.fetch(
        """SELECT source.seq, start, "end", cited.*
        FROM unnest($2::bigint[], $3::int[], $4::int[]) source (seq, start, "end"),
        LATERAL (SELECT message_id, substr(content, start + 1, "end" - start) AS quote FROM quoth.messages
            WHERE user_id = $1 AND seq = source.seq OFFSET 0) cited""",
        user_id,
        *zip(*sources, strict=True),
    )
    return {CitedSpan(row["seq"], row["start"], row["end"]): Citation(**row) for row in rows}


class CitationTable:
    """The citations of a table of revisions, whose key is `(user_id, <owner>, version)`."""

    def __init__(self, name: str, owner: str) -> None:
        self._name = name
        self._owner = owner

    def column(self, user: str, alias: str) -> str:
        """SQL for the `evidence` of the revision `alias`. `user` is SQL for the user's id."""
        return f"""CASE WHEN {alias}.cited = 0 THEN '[]' ELSE (
            SELECT coalesce(json_agg(json_build_object(
                'message_id', m.message_id, 'start', c.span_start, 'end', c.span_end,
                'retracted', {is_retracted(user, "m")},
                'quote', substr(m.content, c.span_start + 1, c.span_end - c.span_start)
            ) ORDER BY c.place), '[]')
            FROM quoth.{self._name} c JOIN quoth.messages m USING (user_id, seq)
            WHERE user_id = {user} AND c.{self._owner} = {alias}.{self._owner} AND c.version = {alias}.version
        ) END AS evidence"""

    def size(self, user: str, alias: str) -> str:
        """SQL for the length of that evidence, which it does not read. `user` is SQL for the user's id."""
        return f"""CASE WHEN {alias}.cited = 0 THEN 0 ELSE (
            SELECT coalesce(sum(span_end - span_start), 0) FROM quoth.{self._name} c
            WHERE user_id = {user} AND c.{self._owner} = {alias}.{self._owner} AND c.version = {alias}.version
        ) END"""

    async def insert(self, connection: Connection, key: tuple[str, str, int], sources: Sequence[CitedSpan]) -> None:
        if sources:
            await connection.execute(
                f"""INSERT INTO quoth.{self._name} (user_id, {self._owner}, version, seq, span_start, span_end, place)
                SELECT $1, $2, $3, * FROM unnest($4::bigint[], $5::int[], $6::int[]) WITH ORDINALITY""",
                *key,
                *zip(*sources, strict=True),
            )

    async def sources(self, connection: Connection, key: tuple[str, str, int]) -> list[CitedSpan]:
        rows = await connection.fetch(
            f"""SELECT seq, span_start, span_end FROM quoth.{self._name}
            WHERE user_id = $1 AND {self._owner} = $2 AND version = $3 ORDER BY place""",
            *key,
        )
        return [CitedSpan(row["seq"], row["span_start"], row["span_end"]) for row in rows]


def with_losses(row: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a revision's row with `erased_citations`: how many it was stored with, less those that remain."""
    return {**row, "erased_citations": row["cited"] - len(row["evidence"])}
