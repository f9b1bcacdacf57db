"""Finds the conversation that a turn belongs to, and its place there."""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from app.access.authorised import AuthorisedId
from app.db.pool import Database
from app.log.erasures import ANY_MESSAGE, WHOLE_USER, Erasures, ErasureTarget, last_words
from app.offload import in_thread
from app.turn.alignment import MOST_COMPARED, Aligner, Alignment, AlignmentRules, history_length
from app.turn.schemas import TurnRequest
from app.turn.sent import SentRow
from app.turn.stored import MOST_ROWS, StoredRow, conversations_holding, last_rows
from app.turn.wording import is_greeting, may_be_said_twice

# How the id of a conversation begins when Quoth has chosen it.
_GENERATED_ID_PREFIX = "auto-"
_SPARE_ROWS = 40
_ROWS_TO_FIND_BY = 8
_DISTINCTIVE_CHARS = 60  # Two conversations hardly ever share a reply of this length.
_PAIRS_PER_CHAR = 4  # Comparing so many pairs of rows is about as much work as `in_thread` counts for a character.


@dataclass(frozen=True)
class TurnPlace:
    """The conversation that a turn belongs to, its last stored rows, and how the caller's rows line up with them."""

    conversation_id: str | None
    stored: list[StoredRow]
    alignment: Alignment
    is_known_id: bool = True  # False for an id that was generated just now.
    was_erased: bool = False  # The turn repeats what was erased, so none of it is to be stored.
    warnings: tuple[str, ...] = ()

    @property
    def known_id(self) -> str | None:
        return self.conversation_id if self.is_known_id else None


@dataclass(frozen=True)
class ConversationFinder:
    db: Database
    erasures: Erasures

    async def place(self, user_id: AuthorisedId, request: TurnRequest, sent: list[SentRow]) -> TurnPlace:
        """Finds where the sent rows belong, and keeps what was erased or is stored elsewhere from being stored."""
        is_whole_log = request.conversation_id is None and not request.find_conversation
        rules = AlignmentRules(request.sends, catches_up=request.sends != "new_messages", allows_edits=not is_whole_log)
        if request.conversation_id or is_whole_log:
            place = await self._place_in(user_id, request.conversation_id, sent, rules)
        else:
            candidates = await self._candidates(user_id, sent, rules)
            place = _best_match(other for other in candidates if _is_credible(other, sent)) or _new_conversation()
        if place.alignment.first_new < history_length(sent):
            place = await self._limit_catch_up(user_id, request, place, sent, rules)
        return replace(place, was_erased=True) if await self._repeats_erased(user_id, place, sent, rules) else place

    async def _limit_catch_up(
        self, user_id: AuthorisedId, request: TurnRequest, place: TurnPlace, sent: list[SentRow], rules: AlignmentRules
    ) -> TurnPlace:
        """Decides how much to store of history that the conversation lacks."""
        without_catch_up = replace(rules, catches_up=False)
        if await self._was_history_erased(user_id, place):
            alignment = await _align(sent, place.stored, without_catch_up)
            warning = "Earlier messages that were sent are not stored, since they may have been erased."
            return replace(place, alignment=alignment, was_erased=sent[-1].role == "tool", warnings=(warning,))
        if place.stored and not request.catch_up:
            return replace(place, alignment=await _align(sent, place.stored, without_catch_up))
        if not place.stored and request.conversation_id and not request.fits_history:
            return await self._skip_copied_history(user_id, place, sent, rules)
        return place

    async def _skip_copied_history(
        self, user_id: AuthorisedId, place: TurnPlace, sent: list[SentRow], rules: AlignmentRules
    ) -> TurnPlace:
        """Leaves out history that another conversation holds, as when a chat was forked or got its id late."""
        candidates = await self._candidates(user_id, sent, rules)
        if not (origin := _best_match(other for other in candidates if 0 in other.alignment.matched)):
            return place
        copied = [position for position in origin.alignment.matched if position < history_length(sent)]
        return replace(place, alignment=Alignment(max(copied) + 1, None)) if len(copied) > 1 else place

    async def _place_in(
        self, user_id: AuthorisedId, conversation_id: str | None, sent: list[SentRow], rules: AlignmentRules
    ) -> TurnPlace:
        """Aligns the sent rows with a conversation. Older rows are read only if the fork is not near its end."""
        history = history_length(sent)
        for limit in (len(sent) + _SPARE_ROWS, MOST_ROWS):
            stored = await last_rows(self.db, user_id, conversation_id, limit)
            alignment = await _align(sent, stored, rules)
            is_settled = history - 1 in alignment.matched if history else rules.sends != "whole_history"
            if is_settled or len(stored) < limit:
                break
        return TurnPlace(conversation_id, stored, alignment)

    async def _candidates(self, user_id: AuthorisedId, sent: list[SentRow], rules: AlignmentRules) -> list[TurnPlace]:
        """Returns the turn's place in each conversation that holds some of the first or last sent rows."""
        known = sent[: history_length(sent) + 1]
        fingerprints = list({row.fingerprint for row in (*known[:2], *known[-_ROWS_TO_FIND_BY:])})
        return [
            await self._place_in(user_id, conversation_id, sent, rules)
            for conversation_id in await conversations_holding(self.db, user_id, fingerprints)
        ]

    async def _was_history_erased(self, user_id: AuthorisedId, place: TurnPlace) -> bool:
        targets = [WHOLE_USER]
        if known_id := place.known_id:
            targets += [ErasureTarget("conversation", known_id), ErasureTarget("part of conversation", known_id)]
        # With nothing stored to compare it with, the history may be a copy of any conversation's.
        if not (known_id and place.stored):
            targets.append(ANY_MESSAGE)
        return bool(await self.erasures.find(self.db, user_id, targets, _last_agreement(place)))

    async def _repeats_erased(
        self, user_id: AuthorisedId, place: TurnPlace, sent: list[SentRow], rules: AlignmentRules
    ) -> bool:
        """Whether the newest message is one that was erased, as an app's Regenerate would send it again."""
        if place.alignment.first_new == len(sent) or sent[-1].role != "user" or may_be_said_twice(sent[-1].text):
            return False
        known_id = place.known_id
        target = last_words(known_id, sent[-1].fingerprint)
        if history_length(sent):
            return bool(await self.erasures.find(self.db, user_id, [target], _last_agreement(place)))
        if not known_id or place.stored or not await self.erasures.find(self.db, user_id, [target]):
            return False
        # A developer who erases a user to start afresh sends the same first message again, and expects it to be stored.
        return rules.sends == "whole_history" or bool(
            await self.erasures.find(self.db, user_id, [ErasureTarget("conversation", known_id)])
        )


async def _align(sent: list[SentRow], stored: list[StoredRow], rules: AlignmentRules) -> Alignment:
    pairs = min(len(sent), MOST_COMPARED) * len(stored)
    return await in_thread(pairs // _PAIRS_PER_CHAR, Aligner(sent, stored, rules).align)


def _best_match(places: Iterable[TurnPlace]) -> TurnPlace | None:
    """Returns the place with the most matched rows, and among equals one that replaces nothing."""
    return max(places, key=lambda place: (len(place.alignment.matched), not place.alignment.replaced), default=None)


def _new_conversation() -> TurnPlace:
    return TurnPlace(f"{_GENERATED_ID_PREFIX}{uuid.uuid4().hex[:24]}", [], Alignment(0, None), is_known_id=False)


def _last_agreement(place: TurnPlace) -> datetime | None:
    """Returns the time of the last user's message that both sides have.

    What the caller has after that message is no older, so an earlier erasure cannot have removed it.
    """
    times = [row.ts for row in place.alignment.matched.values() if row.role == "user"]
    return max(times) if times and max(times) <= datetime.now(UTC) else None


def _is_credible(place: TurnPlace, sent: list[SentRow]) -> bool:
    """Whether the caller is in this conversation, and not in one that only shares a "thanks" with it."""
    alignment, history = place.alignment, history_length(sent)
    has_generated_id = (place.conversation_id or "").startswith(_GENERATED_ID_PREFIX)
    if not alignment.matched or (alignment.is_edit and not has_generated_id):
        return False
    if not history and sent[0].role == "user":
        return has_generated_id and alignment.matched.get(0) == place.stored[0] and not is_greeting(sent[0].text)
    if alignment.is_edit and alignment.first_new < history:  # It must be going back to a branch that it left.
        resumed = sent[alignment.first_new].fingerprint
        return any(row.state == "replaced" and row.fingerprint == resumed for row in place.stored)
    matched = alignment.matched
    agrees_mostly = len(matched) > 1 and 2 * len(matched) > min(history, MOST_COMPARED, len(place.stored))
    ends_alike = history - 1 in matched and len(sent[history - 1].text) >= _DISTINCTIVE_CHARS
    return 0 in matched or agrees_mostly or ends_alike
