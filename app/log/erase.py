"""Erasure, the only way that a row leaves the record. All derived rows go with it.

It goes in short steps, oldest messages first, so the user's other requests are served between them. One that is
interrupted has erased only a part, and is finished by asking again. Erasing what is not there succeeds.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from asyncpg import Record

from app.access.authorised import AuthorisedId
from app.db.address import Connection
from app.db.budget import leading
from app.db.pool import BULK_SECONDS, Database, Params, among
from app.jobs.queue import Queue
from app.log.erasures import ANY_MESSAGE, WHOLE_USER, Erasures, ErasureTarget, last_words
from app.log.message import Order
from app.log.schemas import Erased, ErasedMessages, ErasureQuery
from app.log.terms import count_terms
from app.log.transactions import LogChange, UserTransactions
from app.log.users import user_state
from app.log.visibility import Filter, TimeRange, Visibility
from app.settings import MIB

# The size of one step, which is about a tenth of a second's work.
_STEP_MESSAGES, _STEP_BYTES, _STEP_NOTES = 500, MIB, 100


@dataclass(frozen=True)
class _Selection:
    """Which of a user's messages an erasure takes."""

    user_id: AuthorisedId
    filter: Filter | None = None
    message_id: str | None = None
    import_id: UUID | None = None
    whole: ErasureTarget | None = None  # The user or the conversation, if all of it goes and not only its messages.

    def where(self, params: Params) -> str:
        conditions = [Visibility(self.user_id, include_retracted=True).narrowed(self.filter).on_messages(params)]
        ids = {"message_id": self.message_id, "import_id": self.import_id}
        return " AND ".join([*conditions, *(f"m.{column} = {params(value)}" for column, value in ids.items() if value)])

    def targets(self, conversations: list[str]) -> list[ErasureTarget]:
        """What to remember as erased, after a step whose messages were in these conversations."""
        if self.whole:
            return [self.whole]
        parts = [ErasureTarget("part of conversation", conversation_id) for conversation_id in conversations]
        return [*parts, ErasureTarget("import", str(self.import_id))] if self.import_id else parts


class Eraser:
    def __init__(self, db: Database, transactions: UserTransactions, queue: Queue, erasures: Erasures) -> None:
        self._db = db
        self._transactions = transactions
        self._queue = queue
        self._erasures = erasures

    async def user(self, user_id: AuthorisedId) -> Erased:
        erased = await self._erase(_Selection(user_id, whole=WHOLE_USER))
        while await self._erase_some_notes(user_id):
            pass
        async with self._transactions.exclusive(user_id) as connection:
            # The cascade takes whatever was written during the steps.
            erased.messages += (await user_state(connection, user_id)).messages
            await connection.execute("DELETE FROM quoth.users WHERE user_id = $1", user_id, timeout=BULK_SECONDS)
            await self._queue.forget_user(connection, user_id)
            await self._erasures.remember(connection, user_id, [WHOLE_USER])
        return erased

    async def conversation(self, user_id: AuthorisedId, conversation_id: str) -> Erased:
        whole = ErasureTarget("conversation", conversation_id)
        return await self._erase(_Selection(user_id, Filter(conversation_id=conversation_id), whole=whole))

    async def message(self, user_id: AuthorisedId, message_id: str) -> Erased:
        return await self._erase(_Selection(user_id, message_id=message_id))

    async def messages(self, user_id: AuthorisedId, query: ErasureQuery) -> ErasedMessages:
        times = TimeRange(since=query.since, until=query.until)
        wanted = Filter(conversation_id=query.conversation_id, time_range=times)
        selection = _Selection(user_id, wanted, import_id=query.import_id)
        erased = await (self._count(selection) if query.dry_run else self._erase(selection))
        return ErasedMessages(**vars(erased), dry_run=query.dry_run, since=query.since, until=query.until)

    async def _count(self, selection: _Selection) -> Erased:
        params = Params()
        vector_count = f"SELECT count(*) FROM quoth.vectors WHERE user_id = {params(selection.user_id)} AND seq = m.seq"
        [counts] = await self._db.fetch(
            f"""SELECT count(*) AS messages, coalesce(sum(({vector_count})), 0)::bigint AS vectors
            FROM quoth.messages m WHERE {selection.where(params)}""",
            *params,
        )
        return Erased(user_id=selection.user_id, **counts)

    async def _erase(self, selection: _Selection) -> Erased:
        erased = Erased(user_id=selection.user_id, messages=0, vectors=0)
        # Messages that arrive after the first step are left, or a busy writer could keep this from ever ending.
        last_seq: int | None = None
        after: Order | None = None
        while True:
            async with self._transactions.exclusive(selection.user_id) as connection:
                last_seq = last_seq or (await user_state(connection, selection.user_id)).last_seq
                rows = await _next_messages(connection, selection, last_seq, after)
                step = leading(rows, lambda row: row["size"], _STEP_BYTES)
                erased.vectors += await self._erase_step(connection, selection, step)
                erased.messages += len(step)
            if len(step) == len(rows) < _STEP_MESSAGES:
                return erased
            after = step[-1]["ts"], step[-1]["seq"]

    async def _erase_step(self, connection: Connection, selection: _Selection, rows: Sequence[Record]) -> int:
        """Erase these messages, and return the number of vectors that went with them."""
        user_id, seqs = selection.user_id, [row["seq"] for row in rows]
        conversations = list({row["conversation_id"] for row in rows if row["conversation_id"]})
        await self._erasures.remember(connection, user_id, [*selection.targets(conversations), *_traces(rows)])
        await self._transactions.tell(connection, LogChange("erasure", user_id, seqs, conversations, selection.whole))
        await count_terms(connection, user_id, seqs, -1)
        uncount = "UPDATE quoth.users SET message_count = message_count - $2 WHERE user_id = $1"
        await connection.execute(uncount, user_id, len(seqs))
        params = Params()
        in_step = f"user_id = {params(user_id)} AND seq = {among(params(seqs))}"
        command_tag = await connection.execute(f"DELETE FROM quoth.vectors WHERE {in_step}", *params)
        await connection.execute(f"DELETE FROM quoth.messages WHERE {in_step}", *params)
        return int(command_tag.removeprefix("DELETE "))

    async def _erase_some_notes(self, user_id: AuthorisedId) -> bool:
        """Erase one step's worth of the user's notes, and return whether there may be more."""
        note_ids = f"SELECT note_id FROM quoth.notes WHERE user_id = $1 LIMIT {_STEP_NOTES}"
        async with self._transactions.exclusive(user_id) as connection:
            sql = f"DELETE FROM quoth.notes WHERE user_id = $1 AND note_id = ANY(ARRAY({note_ids})) RETURNING true"
            return len(await connection.fetch(sql, user_id)) == _STEP_NOTES


def _traces(rows: Sequence[Record]) -> list[ErasureTarget]:
    """What to remember of erased messages, so that a chat turn knows them if its caller sends them again.

    The user's last message in each conversation is remembered twice: with that conversation, and with none, for a
    caller that names no conversation.
    """
    if not rows:
        return []
    last_fingerprints = {
        row["conversation_id"]: row["fingerprint"] for row in rows if row["role"] == "user" and row["fingerprint"]
    }
    traces = [ANY_MESSAGE]
    for conversation_id, fingerprint in last_fingerprints.items():
        traces += [last_words(conversation_id, fingerprint), last_words(None, fingerprint)]
    return traces


async def _next_messages(
    connection: Connection, selection: _Selection, last_seq: int, after: Order | None
) -> list[Record]:
    params = Params()
    # `seq + 0` keeps the planner from choosing the primary key, through which it would read all of the user's rows.
    where = f"{selection.where(params)} AND seq + 0 <= {params(last_seq)}"
    if after:
        ts, seq = after
        where += f" AND (ts, seq) > ({params(ts)}, {params(seq)})"
    select = f"""SELECT seq, ts, conversation_id, role, fingerprint, octet_length(content) AS size
        FROM quoth.messages m WHERE {where}"""
    order = "" if selection.message_id else "ORDER BY ts, seq"
    return await connection.fetch(f"{select} {order} LIMIT {_STEP_MESSAGES}", *params)
