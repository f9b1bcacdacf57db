"""Finds the conversation that a turn belongs to, and its place there."""

import uuid
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from app.access.authorised import AuthorisedId
from app.db.pool import Database
from app.log.erasures import ANY_MESSAGE, WHOLE_USER, Erasures, ErasureTarget, last_words
from app.offload import in_thread
from app.turn.alignment import MOST_COMPARED, Aligner, Alignment, Rules, history_length
from app.turn.schemas import TurnRequest
from app.turn.sent import SentRow
from app.turn.stored import MOST_ROWS, StoredRow, conversations_holding, last_rows
from app.turn.wording import is_greeting, may_be_said_twice

# How the id of a conversation begins when Quoth has chosen it.
OWN_PREFIX = "auto-"
_SPARE_ROWS = 40
_ROWS_TO_FIND_BY = 8
_DISTINCTIVE_CHARS = 60  # Two conversations hardly ever share a reply of this length.
_PAIRS_PER_CHAR = 4  # Comparing so many pairs of rows is about as much work as `in_thread` counts for a character.


@dataclass(frozen=True)
class Place:
    conversation_id: str | None
    stored: list[StoredRow]
    alignment: Alignment
    is_known_id: bool = True  # False for an id that was made up just now.
    was_erased: bool = False  # The turn repeats what was erased, so none of it is to be stored.
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class ConversationFinder:
    db: Database
    erasures: Erasures

    async def place(self, user_id: AuthorisedId, request: TurnRequest, sent: list[SentRow]) -> Place:
        is_whole_log = request.conversation_id is None and not request.find_conversation
        rules = Rules(request.sends, catches_up=request.sends != "new_messages", allows_edits=not is_whole_log)
        if request.conversation_id or is_whole_log:
            place = await self._within(user_id, request.conversation_id, sent, rules)
        else:
            place = await self._found(user_id, sent, rules)
        if place.alignment.first_new < history_length(sent):
            place = await self._with_history_checked(user_id, request, place, sent, rules)
        return replace(place, was_erased=True) if await self._repeats_erased(user_id, place, sent, rules) else place

    async def _with_history_checked(
        self, user_id: AuthorisedId, request: TurnRequest, place: Place, sent: list[SentRow], rules: Rules
    ) -> Place:
        """The conversation lacks some of the history. That may have been erased, or be stored in another."""
        is_erased = await self._was_history_erased(user_id, place)
        if is_erased or (place.stored and not request.catch_up):
            place = replace(place, alignment=await _aligned(sent, place.stored, replace(rules, catches_up=False)))
        if is_erased:
            warning = "Earlier messages that were sent are not stored, since they may have been erased."
            return replace(place, was_erased=sent[-1].role == "tool", warnings=(warning,))
        if place.stored or not request.conversation_id or request.fits_history:
            return place
        # A chat that was forked, or that got its id only after its first turn.
        origin = await self._found(user_id, sent, rules, is_copy=True)
        copied = [position for position in origin.alignment.matched if position < history_length(sent)]
        return replace(place, alignment=Alignment(max(copied) + 1, None)) if len(copied) > 1 else place

    async def _within(
        self, user_id: AuthorisedId, conversation_id: str | None, sent: list[SentRow], rules: Rules
    ) -> Place:
        """The fork is nearly always near the end, so more is read only if it is not."""
        history = history_length(sent)
        for limit in (len(sent) + _SPARE_ROWS, MOST_ROWS):
            stored = await last_rows(self.db, user_id, conversation_id, limit)
            alignment = await _aligned(sent, stored, rules)
            is_settled = history - 1 in alignment.matched if history else rules.sends != "whole_history"
            if is_settled or len(stored) < limit:
                break
        return Place(conversation_id, stored, alignment)

    async def _found(self, user_id: AuthorisedId, sent: list[SentRow], rules: Rules, is_copy: bool = False) -> Place:
        known = sent[: history_length(sent) + 1]
        fingerprints = list({row.fingerprint for row in (*known[:2], *known[-_ROWS_TO_FIND_BY:])})
        places = [
            await self._within(user_id, conversation_id, sent, rules)
            for conversation_id in await conversations_holding(self.db, user_id, fingerprints)
        ]
        credible = [
            place for place in places if (0 in place.alignment.matched if is_copy else _is_credible(place, sent))
        ]
        best = max(
            credible, key=lambda place: (len(place.alignment.matched), not place.alignment.replaced), default=None
        )
        return best or Place(f"{OWN_PREFIX}{uuid.uuid4().hex[:24]}", [], Alignment(0, None), is_known_id=False)

    async def _was_history_erased(self, user_id: AuthorisedId, place: Place) -> bool:
        name = place.conversation_id if place.is_known_id else None
        own = [ErasureTarget("conversation", name), ErasureTarget("part of conversation", name)] if name else []
        # With nothing stored to compare it with, the history may be a copy of any conversation's.
        own += [ANY_MESSAGE] if not (name and place.stored) else []
        return bool(await self.erasures.find(self.db, user_id, [WHOLE_USER, *own], _last_agreement(place)))

    async def _repeats_erased(self, user_id: AuthorisedId, place: Place, sent: list[SentRow], rules: Rules) -> bool:
        """Regenerate sends an erased message as the newest one."""
        if place.alignment.first_new == len(sent) or sent[-1].role != "user" or may_be_said_twice(sent[-1].text):
            return False
        name = place.conversation_id if place.is_known_id else None
        target = last_words(name, sent[-1].fingerprint)
        if history_length(sent):
            return bool(await self.erasures.find(self.db, user_id, [target], _last_agreement(place)))
        if not name or place.stored or not await self.erasures.find(self.db, user_id, [target]):
            return False
        # A developer who erases a user to start afresh sends the same first message again, and expects it to be stored.
        return rules.sends == "whole_history" or bool(
            await self.erasures.find(self.db, user_id, [ErasureTarget("conversation", name)])
        )


async def _aligned(sent: list[SentRow], stored: list[StoredRow], rules: Rules) -> Alignment:
    pairs = min(len(sent), MOST_COMPARED) * len(stored)
    return await in_thread(pairs // _PAIRS_PER_CHAR, Aligner(sent, stored, rules).align)


def _last_agreement(place: Place) -> datetime | None:
    """What the caller has after a message is no older than it, so an earlier erasure cannot have taken that."""
    times = [row.ts for row in place.alignment.matched.values() if row.role == "user"]
    return max(times) if times and max(times) <= datetime.now(UTC) else None


def _is_credible(place: Place, sent: list[SentRow]) -> bool:
    """Whether the caller is in this conversation, and not in one that only shares a "thanks" with it."""
    alignment, history = place.alignment, history_length(sent)
    is_own = (place.conversation_id or "").startswith(OWN_PREFIX)
    if not alignment.matched or (alignment.is_edit and not is_own):
        return False
    if not history and sent[0].role == "user":
        return is_own and alignment.matched.get(0) == place.stored[0] and not is_greeting(sent[0].text)
    if alignment.is_edit and alignment.first_new < history:  # It must be going back to a branch that it left.
        resumed = sent[alignment.first_new].fingerprint
        return any(row.state == "replaced" and row.fingerprint == resumed for row in place.stored)
    matched = alignment.matched
    agrees_mostly = len(matched) > 1 and 2 * len(matched) > min(history, MOST_COMPARED, len(place.stored))
    ends_alike = history - 1 in matched and len(sent[history - 1].text) >= _DISTINCTIVE_CHARS
    return 0 in matched or agrees_mostly or ends_alike
