"""Ids that start again in each chat or file. A message keeps its own id unless another message has taken it."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from app.access.authorised import AuthorisedId
from app.db.pool import Fetcher, among
from app.log.drafts import Draft
from app.log.fields import keyed_id

_COMPARED_CHARS = 200
_ZONE_STEP, _FARTHEST_ZONES = timedelta(minutes=15), timedelta(hours=26)


class _MessageSummary(NamedTuple):
    """Enough of a message to tell whether another with the same id is the same message."""

    conversation_id: str | None
    ts: datetime | None
    opening: str


async def settle_ids(db: Fetcher, user_id: AuthorisedId, drafts: Sequence[tuple[Draft, bool]]) -> None:
    """Gives a fallback id to each draft whose id belongs to another message.

    Each draft comes with whether its file gave it a time. The fallback id follows from the file, so a repeated import
    arrives at the same one.
    """
    fallback_ids = [_fallback_id(draft, is_dated) for draft, is_dated in drafts]
    rows = await db.fetch(
        f"""SELECT message_id, conversation_id, ts, substr(content, 1, {_COMPARED_CHARS}) AS opening
        FROM quoth.messages WHERE user_id = $1 AND message_id = {among("$2", "text")}""",
        user_id,
        [*(draft.message_id for draft, _ in drafts), *fallback_ids],
    )
    messages_by_id = {
        row["message_id"]: _MessageSummary(row["conversation_id"], row["ts"], row["opening"]) for row in rows
    }
    for (draft, is_dated), fallback_id in zip(drafts, fallback_ids, strict=True):
        summary = _MessageSummary(
            draft.conversation_id, draft.ts if is_dated else None, draft.content[:_COMPARED_CHARS]
        )
        if fallback_id in messages_by_id or _are_two_messages(
            messages_by_id.setdefault(draft.message_id, summary), summary
        ):
            draft.message_id = fallback_id


def _fallback_id(draft: Draft, is_dated: bool) -> str:
    moment = draft.ts.timestamp() if draft.ts and is_dated else None
    return keyed_id(repr(["import", draft.message_id, draft.conversation_id, moment]))


def _are_two_messages(first: _MessageSummary, second: _MessageSummary) -> bool:
    """Whether two messages with one id are distinct. If not, they are a repeat, or a clash that storing reports."""
    if first.conversation_id and second.conversation_id and first.conversation_id != second.conversation_id:
        return True
    if not (first.ts and second.ts):
        return first.conversation_id != second.conversation_id and first.opening != second.opening
    gap = abs(first.ts - second.ts)
    is_read_in_another_zone = gap <= _FARTHEST_ZONES and not gap % _ZONE_STEP and first.opening == second.opening
    return bool(gap) and not is_read_in_another_zone
