"""The end of a stored conversation in outline: enough to compare it with what a caller sends."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from asyncpg import Record

from app import formats
from app.access.authorised import AuthorisedId
from app.db.pool import Fetcher, Params
from app.formats.fingerprint import fingerprint
from app.log.loading import attach, by_seq
from app.log.message import Message, Order
from app.log.visibility import Filter, Visibility
from app.offload import in_thread

MOST_ROWS = 2000
OPENING_CHARS = 300
_MOST_CANDIDATES, _COPIES_OF_EACH = 4, 8


class StoredRow(NamedTuple):
    ts: datetime
    seq: int
    message_id: str
    role: str
    opening: str
    fingerprint: int
    # A turn's edit or regenerate replaces a message. A caller who retracts one by its id withdraws it.
    state: Literal["live", "replaced", "withdrawn"]

    @property
    def order(self) -> Order:
        return self.ts, self.seq


async def last_rows(
    db: Fetcher, user_id: AuthorisedId, conversation_id: str | None, limit: int, after: Order | None = None
) -> list[StoredRow]:
    """Returns the last `limit` rows, oldest first. Instructions are left out, as they are no part of a dialogue."""
    params = Params()
    visible = Visibility(user_id, include_retracted=True).narrowed(Filter(conversation_id=conversation_id))
    where = visible.on_messages(params)
    if after:
        after_ts, after_seq = after
        where += f" AND (ts, seq) > ({params(after_ts)}, {params(after_seq)})"
    state = f"""SELECT CASE WHEN by_turn THEN 'replaced' ELSE 'withdrawn' END FROM quoth.retracted
        WHERE user_id = {params(user_id)} AND seq = m.seq"""
    records = await db.fetch(
        f"""SELECT ts, seq, message_id, role, fingerprint, coalesce(({state}), 'live') AS state,
            CASE WHEN role = 'user' THEN substr(content, 1, {OPENING_CHARS}) ELSE '' END AS opening
        FROM quoth.messages m WHERE {where} AND role NOT IN ('system', 'developer')
        ORDER BY ts DESC, seq DESC LIMIT {params(limit)}""",
        *params,
    )
    missing = await _missing_fingerprints(db, user_id, records)
    rows = [StoredRow(**record) for record in reversed(records)]
    return [row._replace(fingerprint=missing[row.seq]) if row.seq in missing else row for row in rows]


async def conversations_holding(db: Fetcher, user_id: AuthorisedId, fingerprints: Sequence[int]) -> list[str]:
    """Returns the ids of conversations that hold these messages: most matches first, and among equals the latest."""
    records = await db.fetch(
        f"""SELECT conversation_id FROM unnest($2::bigint[]) wanted, LATERAL (
            SELECT conversation_id, seq FROM quoth.messages WHERE user_id = $1 AND fingerprint = wanted
            ORDER BY fingerprint DESC, seq DESC LIMIT {_COPIES_OF_EACH}
        ) copies WHERE conversation_id IS NOT NULL
        GROUP BY conversation_id ORDER BY count(DISTINCT wanted) DESC, max(seq) DESC LIMIT {_MOST_CANDIDATES}""",
        user_id,
        fingerprints,
    )
    return [record["conversation_id"] for record in records]


async def _missing_fingerprints(db: Fetcher, user_id: AuthorisedId, records: Sequence[Record]) -> dict[int, int]:
    """Computes, by seq, the fingerprints that earlier releases did not store.

    A message that is too large to read gets 0, which matches nothing.
    """
    if not (seqs := [record["seq"] for record in records if record["fingerprint"] is None]):
        return {}
    messages = list((await by_seq(db, user_id, seqs)).values())
    size = sum(len(message.content) + message.unread_bytes + 100 for message in messages)
    await attach(db, messages)
    computed = await in_thread(size, lambda: {message.seq: _fingerprint_of(message) for message in messages})
    return {seq: computed.get(seq, 0) for seq in seqs}


def _fingerprint_of(message: Message) -> int:
    return fingerprint(formats.read(message.as_stored), message.content)
