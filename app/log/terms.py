"""The search terms of messages: stored with each append, and rebuilt from the record on demand."""

import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import datetime
from functools import partial
from typing import IO, Literal, NamedTuple

from app.access.authorised import AuthorisedId
from app.db.address import Connection
from app.db.budget import groups
from app.db.pool import Database, among
from app.errors import Unavailable
from app.log.loading import load_whole, rows_by_seq, seqs_in_pages
from app.log.message import Message
from app.log.transactions import LogChange, UserTransactions
from app.log.users import user_state
from app.log.visibility import is_retracted
from app.offload import LONG, in_process, in_thread, total_chars
from app.settings import MIB
from app.text import analysis
from app.text.indexing import IndexRow, Text, index_texts, unpack

# A migration requests it for every user when the analyser has changed.
REINDEX_JOB = "reindex_terms"
# SQL for the rows of the user $1 whose seqs are in $2.
CHOSEN = f"user_id = $1 AND seq = {among('$2')}"

_CHARS_AT_ONCE = 250_000
_KEPT_IN_MEMORY_BYTES = 4 * MIB


class Owner(NamedTuple):
    """The columns of a message that its terms repeat."""

    seq: int
    ts: datetime
    role: str
    conversation_id: str | None


class Analysis:
    """The terms of some texts. They can be eight times the size of the texts, so a large batch's wait in a file."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._lengths: list[int] = []

    def add(self, slices: list[bytes]) -> None:
        try:
            self._lengths += [self._spool.write(packed) for packed in slices]
            self._spool.flush()
        except OSError as error:
            raise Unavailable(f"The batch cannot be indexed ({error.strerror}). Free some space in TMPDIR.") from None

    def slices(self) -> Iterator[list[IndexRow]]:
        self._spool.seek(0)
        return (unpack(self._spool.read(length)) for length in self._lengths)


@asynccontextmanager
async def analysed(texts: Sequence[Text]) -> AsyncIterator[Analysis]:
    """Call it before the transaction, since it can take seconds."""
    with tempfile.SpooledTemporaryFile(_KEPT_IN_MEMORY_BYTES) as spool:
        result = Analysis(spool)
        for group in groups(texts, lambda text: len(text.content) + len(text.tool_text), _CHARS_AT_ONCE):
            chars = total_chars(part for text in group for part in (text.content, text.tool_text))
            result.add(await in_process(chars, index_texts, group))
        yield result


async def insert_terms(
    connection: Connection, user_id: AuthorisedId, terms: Analysis, owners: Mapping[str, Owner]
) -> None:
    """`owners` has the messages whose terms are wanted, by id."""
    for found in terms.slices():
        if rows := [(*owners[key], *chunk, *traits) for key, chunk, traits in found if key in owners]:
            await connection.execute(_INSERT_TERMS, user_id, *zip(*rows, strict=True))
    await count_terms(connection, user_id, [owner.seq for owner in owners.values()], +1)


async def count_terms(connection: Connection, user_id: AuthorisedId, seqs: Sequence[int], sign: Literal[1, -1]) -> None:
    """Add these messages to the user's BM25 statistics, or take them out. Retracted ones are passed over."""
    await connection.execute(
        f"""UPDATE quoth.users
        SET chunk_count = chunk_count + $3 * counted.chunks, token_count = token_count + $3 * counted.tokens
        FROM ({_COUNT} AND {CHOSEN}) counted WHERE user_id = $1""",
        user_id,
        seqs,
        sign,
    )


async def still_stored(connection: Connection, user_id: AuthorisedId, seqs: Sequence[int]) -> set[int]:
    return {
        row["seq"] for row in await connection.fetch(f"SELECT seq FROM quoth.messages WHERE {CHOSEN}", user_id, seqs)
    }


async def rebuild_terms(db: Database, transactions: UserTransactions, user_id: AuthorisedId) -> int:
    """A page at a time, so that search and writes go on meanwhile. Returns the number of messages."""
    user, done = await user_state(db, user_id), 0
    async for seqs in seqs_in_pages(db, user_id, user.last_seq):
        messages = await load_whole(db, await rows_by_seq(db, user_id, seqs))
        texts = await in_thread(LONG, partial(_texts, messages))
        async with (
            analysed(texts) as terms,
            transactions.exclusive(user_id, user.epoch) as connection,
        ):
            left = await still_stored(connection, user_id, seqs)
            owners = {
                message.message_id: Owner(message.seq, message.ts, message.role, message.conversation_id)
                for message in messages
                if message.seq in left
            }
            await count_terms(connection, user_id, seqs, -1)
            await connection.execute(f"DELETE FROM quoth.terms WHERE {CHOSEN}", user_id, seqs)
            await insert_terms(connection, user_id, terms, owners)
            await transactions.tell(connection, LogChange("reanalysis", user_id, seqs, conversations=[]))
        done += len(left)
    async with transactions.exclusive(user_id) as connection:
        await connection.execute(_RECOUNT, user_id)
    return done


def _texts(messages: Sequence[Message]) -> list[Text]:
    return [Text(each.message_id, each.content, each.tool_text, each.local_time.date()) for each in messages]


_COUNT = f"""
SELECT count(*) AS chunks, coalesce(sum(length), 0) AS tokens FROM quoth.terms t
WHERE user_id = $1 AND NOT {is_retracted("$1", "t")}
"""
_RECOUNT = f"""
UPDATE quoth.users SET chunk_count = counted.chunks, token_count = counted.tokens
FROM ({_COUNT}) counted WHERE user_id = $1
"""
_INSERT_TERMS = f"""
INSERT INTO quoth.terms (
    user_id, analyser, seq, ts, role, conversation_id, span_start, span_end, length, terms,
    traits, refers_first, refers_last
)
SELECT $1, {analysis.VERSION}, * FROM unnest(
    $2::bigint[], $3::timestamptz[], $4::text[], $5::text[], $6::int[], $7::int[], $8::smallint[],
    $9::text[]::tsvector[], $10::smallint[], $11::int[], $12::int[]
)
"""
