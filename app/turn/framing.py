"""Decides where the stored window of a prompt ends, and where the caller's own messages take over."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import takewhile
from typing import Any

from app.context.continuation import DEFAULT_MESSAGES, Continuation
from app.context.schemas import ContextRequest
from app.turn.alignment import history_length
from app.turn.placing import Place
from app.turn.schemas import TurnRequest
from app.turn.sent import SentRow
from app.turn.stored import StoredRow

_QUERY_CHARS = 4000


@dataclass(frozen=True)
class Frame:
    request: ContextRequest
    continuation: Continuation
    first_own: int  # The position from which the caller's rows are sent in any case.
    awaiting: list[StoredRow]  # The stored tool calls that the caller's first rows answer.


def frame(request: TurnRequest, place: Place, sent: list[SentRow], max_query_chars: int) -> Frame:
    alignment, options = place.alignment, request.context
    first_own = min(alignment.first_new, _newest_step(sent)) if request.fits_history else 0
    own = [row for position, row in alignment.matched.items() if position >= first_own]
    end = min((row.order for row in (*own, *alignment.replaced)), default=None)
    before = [row for row in place.stored if row.state == "live" and (end is None or row.order < end)]
    answers = first_own < len(sent) and sent[first_own].role == "tool" and options.last_messages != 0
    awaiting = _open_calls(before) if answers else []
    before = before[: len(before) - len(awaiting)]

    count = _window_size(request, place, sent, first_own, before)
    limit = {"last_messages": count} if count == 0 or (history_length(sent) and not request.fits_history) else {}
    query = {} if "query" in options.model_fields_set else {"query": _query(sent, place, max_query_chars)}
    fields: dict[str, Any] = {name: getattr(options, name) for name in options.model_fields_set} | limit | query
    fingerprints = {row.fingerprint for row in sent[first_own:]}
    repeated = [row for row in place.stored if row.fingerprint in fingerprints]
    continuation = Continuation(
        ends_before=awaiting[0].order if awaiting else end,
        unquoted_seqs=frozenset(row.seq for row in (*repeated, *awaiting, *alignment.replaced)),
        default_messages=count,
        opens_on_user=True,
        recalls_as_of=_turn_began(sent, place),
    )
    context = ContextRequest.model_construct(conversation_id=place.conversation_id, **fields)
    return Frame(context, continuation, first_own, awaiting)


def _newest_step(sent: list[SentRow]) -> int:
    """Where the rows after the last reply begin. Results begin with the calls that they answer."""
    position = history_length(sent)
    if position == len(sent) or sent[position].role == "tool":
        position -= len(list(takewhile(lambda row: row.role == "assistant", reversed(sent[:position]))))
    return position


def _open_calls(before: list[StoredRow]) -> list[StoredRow]:
    """The last reply, with any results that it has had already."""
    results = len(list(takewhile(lambda row: row.role == "tool", reversed(before))))
    calls = len(list(takewhile(lambda row: row.role == "assistant", reversed(before[: len(before) - results]))))
    return before[len(before) - results - calls :]


def _window_size(
    request: TurnRequest, place: Place, sent: list[SentRow], first_own: int, before: list[StoredRow]
) -> int:
    """Enough stored messages to make up the usual number, and then as many as it takes to open on a user's turn."""
    if request.fits_history:
        wanted = max(DEFAULT_MESSAGES, first_own)
    else:
        history = sent[: history_length(sent)]
        is_unrelated = 0 not in place.alignment.matched and any(row.role == "user" for row in history)
        if (
            (is_unrelated and request.sends == "auto")
            or request.sends == "whole_history"
            or request.context.last_messages == 0
        ):
            return 0
        opens_on_user = not sent or sent[0].role == "user"
        wanted = max(DEFAULT_MESSAGES - len(history), 0 if opens_on_user else 1)
    while 0 < wanted < len(before) and before[-wanted].role != "user":
        wanted += 1
    return wanted


def _query(sent: list[SentRow], place: Place, max_chars: int) -> str:
    asked = (row.text for row in reversed(sent) if row.role == "user")
    stored = (row.opening for row in reversed(place.stored) if row.role == "user" and row.state == "live")
    return next(asked, next(stored, ""))[-min(_QUERY_CHARS, max_chars) :]


def _turn_began(sent: list[SentRow], place: Place) -> datetime | None:
    """Between a turn's tool calls, memory stays as it was. Caches and signed reasoning depend on that."""
    asked = [row.ts for row in place.stored if row.role == "user" and row.state == "live"]
    is_new_question = any(row.role == "user" for row in sent[place.alignment.first_new :])
    if not (asked and sent and sent[-1].role == "tool") or is_new_question or place.alignment.is_edit:
        return None
    return asked[-1] - timedelta(microseconds=1) if asked[-1].year > 1 else None
