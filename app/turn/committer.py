"""The second step of a turn: in one transaction, it stores what is new and retracts what that replaces."""

from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from app.access.authorised import AuthorisedId
from app.db.address import Connection
from app.db.cursors import Cursors
from app.errors import ErasedMeanwhile
from app.formats.fingerprint import BLANK
from app.log.append import Appender, drafted, first_warnings, is_large, texts_of
from app.log.drafts import Draft
from app.log.erasures import WHOLE_USER, last_words
from app.log.retraction import Retractor
from app.log.terms import Analysis, analysed
from app.log.transactions import ErasureWatch, UserTransactions
from app.turn.schemas import Commit, CommittedTurn
from app.turn.stored import MOST_ROWS, StoredRow, last_rows
from app.turn.ticket import Ticket


@dataclass(frozen=True)
class TurnCommitter:
    cursors: Cursors
    transactions: UserTransactions
    appender: Appender
    retractor: Retractor

    async def commit(self, user_id: AuthorisedId, request: Commit) -> CommittedTurn:
        """Stores the turn's new messages and retracts those that they replace. A repeat changes nothing."""
        ticket = Ticket.opened(self.cursors, user_id, request.turn)
        if ticket.was_erased:
            return _not_stored(ticket, "It repeats what was erased.")
        for message in request.messages:
            message.conversation_id = message.conversation_id or ticket.conversation_id
        drafter = self.appender.drafter(user_id, ticket.key, "messages")
        drafts = list(chain.from_iterable(await drafted(drafter, request.messages)))
        if not drafts:
            return CommittedTurn(conversation_id=ticket.conversation_id, stored=True)
        # A commit that is sent again must not bring back its own message either.
        user_messages = [
            last_words(draft.conversation_id, draft.fingerprint) for draft in drafts if draft.role == "user"
        ]
        watch = ErasureWatch(ticket.read_at, [WHOLE_USER, *user_messages]).also(
            draft.conversation_id for draft in drafts
        )
        writing = self.transactions.writing(user_id, watch, is_large=is_large(drafts), retracts=ticket.replaces)
        try:
            async with analysed(texts_of(drafts)) as terms, writing as connection:
                result = await self._store(connection, user_id, ticket, drafts, terms)
        except ErasedMeanwhile as error:
            return _not_stored(ticket, error.message)
        return result.model_copy(update={"warnings": first_warnings(drafter.warnings), "masked": drafter.masked})

    async def _store(
        self, connection: Connection, user_id: AuthorisedId, ticket: Ticket, drafts: list[Draft], terms: Analysis
    ) -> CommittedTurn:
        # The log is read again under the lock, since it may have changed while the model answered.
        after_fork = await last_rows(connection, user_id, ticket.conversation_id, MOST_ROWS, ticket.fork)
        changes = _plan_changes(ticket, drafts, after_fork)
        await self.retractor.change_for_turn(connection, user_id, "retract", changes.to_retract)
        await self.retractor.change_for_turn(connection, user_id, "reinstate", changes.to_reinstate)
        if changes.to_append:
            await self.appender.store_within(connection, user_id, changes.to_append, terms)
        return CommittedTurn(
            conversation_id=ticket.conversation_id,
            stored=True,
            message_ids=[*changes.reused, *(draft.message_id for draft in changes.to_append)],
            retracted=changes.to_retract,
        )


class _Changes(NamedTuple):
    reused: list[str]  # The ids of stored messages that stand for the first drafts.
    to_retract: list[str]
    to_reinstate: list[str]
    to_append: list[Draft]


def _plan_changes(ticket: Ticket, drafts: list[Draft], after_fork: list[StoredRow]) -> _Changes:
    """Works out what it takes for the conversation to go on from the fork with these drafts."""
    old_branch = [row for row in after_fork if row.seq <= ticket.last_seen_seq] if ticket.replaces else []
    stored_meanwhile = [row for row in after_fork if row.seq > ticket.last_seen_seq]
    # A regenerated reply replaces the earlier one even if its words are the same, so that the record shows it.
    reusable = [row for row in old_branch if row.state != "live" or len(drafts) > 1]
    reused = _stored_already(drafts, [*reusable, *stored_meanwhile])
    return _Changes(
        reused=[row.message_id for row in reused],
        to_retract=[row.message_id for row in old_branch if row.state == "live" and row not in reused],
        to_reinstate=[row.message_id for row in reused if row.state == "replaced" and row.seq <= ticket.last_seen_seq],
        to_append=drafts[len(reused) :],
    )


def _stored_already(drafts: list[Draft], rows: list[StoredRow]) -> list[StoredRow]:
    """The rows that hold the first of the drafts: a branch that is taken up again, or the same turn sent twice."""
    kept, remaining = [], iter(rows)
    for draft in drafts:
        row = next((row for row in remaining if row.fingerprint == draft.fingerprint), None)
        # Reasoning has no fingerprint of its own, and belongs to the one reply that it led to.
        if not row or (draft.fingerprint in BLANK and row.message_id != draft.message_id):
            break
        kept.append(row)
    return kept


def _not_stored(ticket: Ticket, reason: str) -> CommittedTurn:
    warning = f"The turn was not stored. {reason}"
    return CommittedTurn(conversation_id=ticket.conversation_id, stored=False, warnings=[warning])
