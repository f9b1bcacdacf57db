"""Decides where the stored window of a prompt ends, and where the caller's own messages take over."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import takewhile
from typing import Any

from app.context.continuation import DEFAULT_MESSAGES, Continuation
from app.context.schemas import ContextRequest
from app.turn.alignment import history_length
from app.turn.placing import TurnPlace
from app.turn.schemas import TurnRequest
from app.turn.sent import SentRow
from app.turn.stored import StoredRow

_QUERY_CHARS = 4000


@dataclass(frozen=True)
class Frame:
    request: ContextRequest
    continuation: Continuation
    first_sent: int  # The position from which the caller's rows are sent in any case.
    open_calls: list[StoredRow]  # The stored tool calls that the caller's first rows answer.


def frame_turn(request: TurnRequest, place: TurnPlace, sent: list[SentRow], max_query_chars: int) -> Frame:
    """Returns what to ask of the context, so that its window ends where the caller's rows begin."""
    alignment = place.alignment
    first_sent = min(alignment.first_new, _newest_step(sent)) if request.fits_history else 0
    resent = [row for position, row in alignment.matched.items() if position >= first_sent]
    end = min((row.order for row in (*resent, *alignment.replaced)), default=None)
    before = [row for row in place.stored if row.state == "live" and (end is None or row.order < end)]
    opens_on_results = first_sent < len(sent) and sent[first_sent].role == "tool"
    open_calls = _open_calls(before) if opens_on_results and request.context.last_messages != 0 else []
    window_size = _window_size(request, place, sent, first_sent, before[: len(before) - len(open_calls)])

    fingerprints = {row.fingerprint for row in sent[first_sent:]}
    repeated = [row for row in place.stored if row.fingerprint in fingerprints]
    continuation = Continuation(
        ends_before=open_calls[0].order if open_calls else end,
        unquoted_seqs=frozenset(row.seq for row in (*repeated, *open_calls, *alignment.replaced)),
        default_messages=window_size,
        opens_on_user=True,
        recalls_as_of=_turn_began(sent, place),
    )
    context_request = _context_request(request, place, sent, window_size, max_query_chars)
    return Frame(context_request, continuation, first_sent, open_calls)


def _context_request(
    request: TurnRequest, place: TurnPlace, sent: list[SentRow], window_size: int, max_query_chars: int
) -> ContextRequest:
    """Copies only the options that the caller set, since a context tells those from its defaults."""
    fields: dict[str, Any] = {name: getattr(request.context, name) for name in request.context.model_fields_set}
    if window_size == 0 or (history_length(sent) and not request.fits_history):
        fields["last_messages"] = window_size
    if "query" not in fields:
        fields["query"] = _query(sent, place, max_query_chars)
    return ContextRequest.model_construct(conversation_id=place.conversation_id, **fields)


def _newest_step(sent: list[SentRow]) -> int:
    """Where the rows after the last reply begin. Results begin with the calls that they answer."""
    position = history_length(sent)
    if position == len(sent) or sent[position].role == "tool":
        position -= _count_trailing(sent[:position], "assistant")
    return position


def _open_calls(before: list[StoredRow]) -> list[StoredRow]:
    """Returns the last reply, with any results that its tool calls have had already."""
    start = len(before) - _count_trailing(before, "tool")
    start -= _count_trailing(before[:start], "assistant")
    return before[start:]


def _count_trailing(rows: Sequence[SentRow | StoredRow], role: str) -> int:
    return len(list(takewhile(lambda row: row.role == role, reversed(rows))))


def _window_size(
    request: TurnRequest, place: TurnPlace, sent: list[SentRow], first_sent: int, before: list[StoredRow]
) -> int:
    """Enough stored messages to make up the usual number, and then as many as it takes to open on a user's turn."""
    if request.fits_history:
        wanted = max(DEFAULT_MESSAGES, first_sent)
    else:
        history = sent[: history_length(sent)]
        is_unrelated = 0 not in place.alignment.matched and any(row.role == "user" for row in history)
        brings_all_history = request.sends == "whole_history" or (is_unrelated and request.sends == "auto")
        if brings_all_history or request.context.last_messages == 0:
            return 0
        opens_on_user = not sent or sent[0].role == "user"
        wanted = max(DEFAULT_MESSAGES - len(history), 0 if opens_on_user else 1)
    while 0 < wanted < len(before) and before[-wanted].role != "user":
        wanted += 1
    return wanted


def _query(sent: list[SentRow], place: TurnPlace, max_chars: int) -> str:
    """Returns the end of the user's newest message, or the opening of their last stored one if none was sent."""
    asked = (row.text for row in reversed(sent) if row.role == "user")
    stored = (row.opening for row in reversed(place.stored) if row.role == "user" and row.state == "live")
    return next(asked, next(stored, ""))[-min(_QUERY_CHARS, max_chars) :]


def _turn_began(sent: list[SentRow], place: TurnPlace) -> datetime | None:
    """Returns the moment before the turn's question if its tool calls are under way, and otherwise None.

    Memory is recalled as of that moment, since caches and signed reasoning need the prompt to stay the same.
    """
    question_times = [row.ts for row in place.stored if row.role == "user" and row.state == "live"]
    is_new_question = any(row.role == "user" for row in sent[place.alignment.first_new :])
    if not (question_times and sent and sent[-1].role == "tool") or is_new_question or place.alignment.is_edit:
        return None
    return question_times[-1] - timedelta(microseconds=1) if question_times[-1].year > 1 else None
