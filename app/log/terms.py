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

# A migration requests this job for every user when the analyser has changed.
REINDEX_JOB = "reindex_terms"

_CHARS_AT_ONCE = 250_000
_KEPT_IN_MEMORY_BYTES = 4 * MIB


class MessageColumns(NamedTuple):
    """The columns of a message that each row of its terms repeats."""

    seq: int
    ts: datetime
    role: str
    conversation_id: str | None


class Analysis:
    """The terms of some texts. They can be eight times the size of the texts, so a large batch's are kept in a file."""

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
    """Work out the terms of the texts. Enter this before the transaction, since it can take seconds."""
    with tempfile.SpooledTemporaryFile(_KEPT_IN_MEMORY_BYTES) as spool:
        result = Analysis(spool)
        for group in groups(texts, lambda text: len(text.content) + len(text.tool_text), _CHARS_AT_ONCE):
            chars = total_chars(part for text in group for part in (text.content, text.tool_text))
            result.add(await in_process(chars, index_texts, group))
        yield result


async def insert_terms(
    connection: Connection, user_id: AuthorisedId, terms: Analysis, messages: Mapping[str, MessageColumns]
) -> None:
    """Store and count the terms of `messages`, which are keyed by id. Those of other texts in `terms` are skipped."""
    for index_rows in terms.slices():
        # The fields of the three tuples are in the order of the arrays in `_INSERT_TERMS`.
        rows = [
            (*messages[message_id], *chunk, *traits)
            for message_id, chunk, traits in index_rows
            if message_id in messages
        ]
        if rows:
            await connection.execute(_INSERT_TERMS, user_id, *zip(*rows, strict=True))
    await count_terms(connection, user_id, [message.seq for message in messages.values()], +1)


async def count_terms(connection: Connection, user_id: AuthorisedId, seqs: Sequence[int], sign: Literal[1, -1]) -> None:
    """Add these messages to the user's BM25 statistics, or take them out. Retracted ones are passed over."""
    await connection.execute(
        f"""UPDATE quoth.users
        SET chunk_count = chunk_count + $3 * counted.chunks, token_count = token_count + $3 * counted.tokens
        FROM ({_term_counts("$1")} AND seq = {among("$2")}) counted WHERE user_id = $1""",
        user_id,
        seqs,
        sign,
    )


async def _still_stored(connection: Connection, user_id: AuthorisedId, seqs: Sequence[int]) -> set[int]:
    sql = f"SELECT seq FROM quoth.messages WHERE user_id = $1 AND seq = {among('$2')}"
    return {row["seq"] for row in await connection.fetch(sql, user_id, seqs)}


async def rebuild_terms(db: Database, transactions: UserTransactions, user_id: AuthorisedId) -> int:
    """Make a user's terms again from the record, and return the number of messages.

    It works a page at a time, so that search and writes go on meanwhile.
    """
    user, rebuilt = await user_state(db, user_id), 0
    async for seqs in seqs_in_pages(db, user_id, user.last_seq):
        messages = await load_whole(db, await rows_by_seq(db, user_id, seqs))
        texts = await in_thread(LONG, partial(_texts_of, messages))
        async with (
            analysed(texts) as terms,
            transactions.exclusive(user_id, user.epoch) as connection,
        ):
            stored_seqs = await _still_stored(connection, user_id, seqs)
            columns = {
                message.message_id: MessageColumns(message.seq, message.ts, message.role, message.conversation_id)
                for message in messages
                if message.seq in stored_seqs
            }
            await count_terms(connection, user_id, seqs, -1)
            delete = f"DELETE FROM quoth.terms WHERE user_id = $1 AND seq = {among('$2')}"
            await connection.execute(delete, user_id, seqs)
            await insert_terms(connection, user_id, terms, columns)
            await transactions.tell(connection, LogChange("reanalysis", user_id, seqs, conversations=[]))
        rebuilt += len(stored_seqs)
    async with transactions.exclusive(user_id) as connection:
        await connection.execute(_RECOUNT, user_id)
    return rebuilt


def _texts_of(messages: Sequence[Message]) -> list[Text]:
    return [
        Text(message.message_id, message.content, message.tool_text, message.local_time.date()) for message in messages
    ]


def _term_counts(user: str) -> str:
    """SQL that counts the chunks and tokens of messages that are not retracted. `user` is the id's placeholder."""
    return f"""SELECT count(*) AS chunks, coalesce(sum(length), 0) AS tokens FROM quoth.terms t
        WHERE user_id = {user} AND NOT {is_retracted(user, "t")}"""


_RECOUNT = f"""
UPDATE quoth.users SET chunk_count = counted.chunks, token_count = counted.tokens
FROM ({_term_counts("$1")}) counted WHERE user_id = $1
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
