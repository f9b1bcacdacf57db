"""Reads the last messages for a prompt: only the parts that it uses, and a bounded amount in all."""

from collections.abc import AsyncGenerator, Collection
from contextlib import aclosing
from functools import partial
from typing import NamedTuple

from app.context.exchanges import USED_KEYS, trimmed
from app.context.schemas import MOST_OMITTED
from app.db.budget import READ_BYTES
from app.log.loading import SMALL_BYTES, attached_bytes
from app.log.message import Message, Order
from app.log.read import MessageReader
from app.log.visibility import Visibility
from app.offload import in_thread
from app.text.json_text import dump_json

MOST_MESSAGES = 6000  # No more than this many are read, even if they are all empty.
PAGE = 200

MessageRun = tuple[list[Message], int]  # Some messages, newest first, and about how many characters they hold.


class OlderMessages(NamedTuple):
    """The messages before those that were wanted."""

    ids: list[str]  # Only the newest are named.
    total: int


class History:
    def __init__(self, reader: MessageReader, visible: Visibility, max_tokens: int, ends_before: Order | None) -> None:
        self._ends_before = ends_before
        self._reader = reader
        self._visible = visible
        self.max_tokens = max_tokens
        self._chars = 0
        self._seen: dict[Order, str] = {}  # The id of each message that was read, by its order.
        self._is_all_seen = False
        self.hit_read_limit = False

    async def newest_first(self, first_page: int) -> AsyncGenerator[MessageRun, None]:
        """Yields runs of messages, going back until the conversation or a limit on reading ends."""
        anchor, size, read = self._ends_before, first_page, 0
        while read < MOST_MESSAGES:
            wanted = read + size
            async with aclosing(self._page(size, anchor)) as runs:
                async for run, chars in runs:
                    yield run, chars
                    anchor, read = run[-1].order, read + len(run)
            if read < wanted:
                self._is_all_seen = not self.hit_read_limit
                return
            size = PAGE

    async def before(self, anchor: Message, after_seq: int) -> list[Message]:
        """Returns a page of the messages that are older than `anchor` but arrived after `after_seq`."""
        return [message async for run, _ in self._page(PAGE, anchor.order, after_seq) for message in run]

    async def passed_over(self, oldest: Message | None, taken: Collection[int]) -> tuple[list[str], OlderMessages]:
        """Returns the ids of the messages from `oldest` on whose seqs are not `taken`, and what lies before it."""
        not_taken = {(ts, seq): message_id for (ts, seq), message_id in self._seen.items() if seq not in taken}
        skipped = [message_id for order, message_id in not_taken.items() if not oldest or order > oldest.order]
        if not oldest or (self._is_all_seen and len(skipped) == len(not_taken)):
            return skipped, OlderMessages([], 0)
        ids, total = await self._reader.ids_before(self._visible, oldest, MOST_OMITTED)
        # Messages that arrived late with old times are in the window, although they lie before `oldest`.
        late = {
            message_id for order, message_id in self._seen.items() if order < oldest.order and order not in not_taken
        }
        return skipped, OlderMessages([message_id for message_id in ids if message_id not in late], total - len(late))

    async def _page(self, size: int, anchor: Order | None, after_seq: int = 0) -> AsyncGenerator[MessageRun, None]:
        async with aclosing(self._reader.newest_first(self._visible, size, anchor, after_seq)) as runs:
            async for run in runs:
                if self._chars > READ_BYTES:
                    self.hit_read_limit = True
                    return
                await self._reader.attach_outlines(run, USED_KEYS)
                unread = sum(message.unread_bytes for message in run if message.extra)
                slim, chars = await in_thread(unread, partial(self._slimmed, run))
                self._chars += chars
                self._seen |= {message.order: message.message_id for message in run}
                if slim:
                    yield slim, chars

    def _slimmed(self, run: list[Message]) -> MessageRun:
        slim = [trimmed(message, self.max_tokens) if _is_large(message) else message for message in run]
        attachments = (dump_json([message.meta, message.extra]) for message in slim if message.meta or message.extra)
        return slim, sum(len(message.content) for message in slim) + attached_bytes(*attachments)


def _is_large(message: Message) -> bool:
    return bool(message.unread_bytes) or len(message.content) > SMALL_BYTES
