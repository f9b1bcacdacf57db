"""How messages are shown to the model, and the record of which it has seen. It may cite no others."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from app.citations.lines import as_data, attribution
from app.db.pool import dump_json
from app.log.message import Message
from app.offload import in_thread
from app.search.passages import Clues, best_passage, chars_near_clues
from app.text.chunking import Span
from app.text.clean import one_line
from app.text.tokens import count_tokens

PASSAGE_TOKENS = 150
# Any other id is shown as a handle such as #3: a UUID costs twenty tokens, and is easily miscopied.
_PLAIN_ID = re.compile(r"[\w:.-]{1,16}")
_META_CHARS = 100


@dataclass
class Shown:
    message: Message
    label: str
    span: Span

    def line(self) -> str:
        meta = one_line(dump_json(self.message.meta)) if self.message.meta else ""
        note = f" meta={meta[:_META_CHARS]}{'…' if len(meta) > _META_CHARS else ''}" if meta else ""
        return f"[{self.label}] {attribution(self.message)}{note}: {as_data(self.message.content, [self.span])}"


class Evidence:
    def __init__(self, handles: bool = True) -> None:
        self._uses_handles = handles
        self.shown: dict[str, Shown] = {}
        self._handles: dict[str, str] = {}

    def real_id(self, label: str) -> str:
        """Takes a handle or a real id, also with the brackets that it was shown in."""
        bare = label.strip().removeprefix("[").removesuffix("]")
        return self._handles.get(bare) or (bare if label not in self.shown and bare in self.shown else label)

    async def show(
        self, found: Sequence[tuple[Message, Clues]], room: int, each: int = PASSAGE_TOKENS
    ) -> tuple[str, list[str]]:
        """Lines for as many as fit in `room`, first come first served but printed by time, and their ids."""
        chars = chars_near_clues(message.content for message, _ in found)
        return await in_thread(chars, lambda: self._lines(found, room, each))

    def _lines(self, found: Sequence[tuple[Message, Clues]], room: int, each: int) -> tuple[str, list[str]]:
        lines: list[tuple[Message, str]] = []
        for message, clues in found:
            earlier = self.shown.get(message.message_id)
            entry = self._entry(message, best_passage(message.content, clues, each))
            line = f"[{entry.label}] (shown above)" if earlier and earlier.span == entry.span else entry.line()
            room -= count_tokens(line) + 1
            if room < 0:
                break
            self.admit(message, entry.span)
            lines.append((message, line))
        text = [line for _, line in sorted(lines, key=lambda pair: pair[0].order)]
        if left_out := len(found) - len(lines):
            text.append(f"({left_out} more did not fit.)")
        return "\n".join(text) or "(No messages.)", [message.message_id for message, _ in lines]

    def admit(self, message: Message, span: Span) -> Shown:
        """Record a passage that the caller will show."""
        entry = self.shown[message.message_id] = self._entry(message, span)
        if entry.label != message.message_id:
            self._handles[entry.label] = message.message_id
        return entry

    def _entry(self, message: Message, span: Span) -> Shown:
        if earlier := self.shown.get(message.message_id):
            return Shown(message, earlier.label, span)
        is_plain = not self._uses_handles or _PLAIN_ID.fullmatch(message.message_id)
        return Shown(message, message.message_id if is_plain else f"#{len(self._handles) + 1}", span)
