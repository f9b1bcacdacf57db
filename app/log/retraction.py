"""Retracting and reinstating messages. Each adds to the record, and the message itself never changes."""

from collections.abc import Sequence
from datetime import datetime

from asyncpg import Record

from app.access.authorised import AuthorisedId
from app.db.address import Connection
from app.db.pool import among
from app.errors import NotFound, TooLarge
from app.log.schemas import MessageIds, Retraction, RetractionOperation, RetractionResult
from app.log.terms import count_terms
from app.log.transactions import LogChange, UserTransactions
from app.log.users import next_moment
from app.settings import Settings


class Retractor:
    def __init__(self, transactions: UserTransactions, settings: Settings) -> None:
        self._transactions = transactions
        self._most_ids = settings.max_batch_items

    async def change(
        self, user_id: AuthorisedId, operation: RetractionOperation, given: MessageIds
    ) -> RetractionResult:
        """Retract or reinstate all of the messages, or none.

        A message that is in that state already is left as it is, so a retry is safe.
        """
        message_ids = list(dict.fromkeys(given.message_ids))
        if len(message_ids) > self._most_ids:
            raise TooLarge(
                f"message_ids: {len(message_ids)}, and the limit is {self._most_ids} (QUOTH_MAX_BATCH_ITEMS)"
            )
        # Exclusive, so that no observation of these messages is stored while their old ones are being removed.
        async with self._transactions.exclusive(user_id) as connection:
            states = await _states(connection, user_id, message_ids)
            changing = [state for state in states if _operation_of(state["version"] + 1) == operation]
            await self._record(connection, user_id, operation, changing, next_moment(None))
            # Once a caller has retracted a message by name, no turn brings it back.
            await connection.execute(_CLEAR_BY_TURN, user_id, [state["seq"] for state in states])
        return RetractionResult(user_id=user_id, changed=len(changing), unchanged=len(states) - len(changing))

    async def change_for_turn(
        self, connection: Connection, user_id: AuthorisedId, operation: RetractionOperation, message_ids: list[str]
    ) -> None:
        """Retract or reinstate messages for a chat turn, as an edit or a regenerate does.

        The caller is inside `UserTransactions.writing(retracts=True)`, and has checked there that each needs the
        change.
        """
        if message_ids:
            states = await _states(connection, user_id, message_ids)
            await self._record(connection, user_id, operation, states, next_moment(None), by_turn=True)

    async def replay(self, user_id: AuthorisedId, exported: Retraction, dry_run: bool) -> bool:
        """Store an operation from an export, unless its message has come that far already. True if it is new."""
        async with self._transactions.exclusive(user_id) as connection:
            try:
                [state] = await _states(connection, user_id, [exported.message_id])
            except NotFound:
                if dry_run:  # The message would have been stored by now.
                    return True
                raise
            is_new: bool = exported.version > state["version"]
            if is_new and not dry_run:
                await self._record(connection, user_id, exported.operation, [state], exported.updated_at)
        return is_new

    async def _record(
        self,
        connection: Connection,
        user_id: AuthorisedId,
        operation: RetractionOperation,
        states: Sequence[Record],
        moment: datetime,
        by_turn: bool = False,
    ) -> None:
        seqs, versions = [state["seq"] for state in states], [state["version"] + 1 for state in states]
        await connection.execute(_INSERT_OPERATIONS, user_id, operation, moment, seqs, versions)
        if operation == "retract":
            await count_terms(connection, user_id, seqs, -1)
            await connection.execute(_INSERT_RETRACTED, user_id, seqs, by_turn)
        else:
            await connection.execute(_DELETE_RETRACTED, user_id, seqs)
            await count_terms(connection, user_id, seqs, +1)
        conversations = list({state["conversation_id"] for state in states if state["conversation_id"]})
        change = LogChange("retraction" if operation == "retract" else "reinstatement", user_id, seqs, conversations)
        await self._transactions.tell(connection, change)


def _operation_of(version: int) -> RetractionOperation:
    """The operation that has this version. A message's operations alternate, and the first is a retraction."""
    return "retract" if version % 2 else "reinstate"


async def _states(connection: Connection, user_id: AuthorisedId, message_ids: list[str]) -> list[Record]:
    """A row for each message, whose `version` is the number of operations that it has had. Raises NotFound."""
    rows = await connection.fetch(
        f"""SELECT seq, message_id, conversation_id,
            (SELECT coalesce(max(version), 0) FROM quoth.retractions WHERE user_id = $1 AND seq = m.seq) AS version
        FROM quoth.messages m WHERE user_id = $1 AND message_id = {among("$2", "text")}""",
        user_id,
        message_ids,
    )
    if unknown := set(message_ids) - {row["message_id"] for row in rows}:
        raise NotFound(f"There is no message '{min(unknown)[:300]}' for this user. Nothing was changed.")
    return rows


_INSERT_RETRACTED = "INSERT INTO quoth.retracted (user_id, seq, by_turn) SELECT $1, unnest($2::bigint[]), $3"
_DELETE_RETRACTED = f"DELETE FROM quoth.retracted WHERE user_id = $1 AND seq = {among('$2')}"
_CLEAR_BY_TURN = f"UPDATE quoth.retracted SET by_turn = false WHERE user_id = $1 AND seq = {among('$2')} AND by_turn"
_INSERT_OPERATIONS = """
INSERT INTO quoth.retractions (user_id, operation, updated_at, seq, version)
SELECT $1, $2, $3, * FROM unnest($4::bigint[], $5::int[])
"""
