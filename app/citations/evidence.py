"""How messages are shown to the model, and the record of which it has seen. It may cite no others."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from app.citations.lines import as_quotable, attribution, brief_attribution
from app.log.message import Message
from app.offload import in_thread
from app.search.passages import Clues, best_passage, chars_near_clues
from app.text.chunking import Span
from app.text.clean import one_line
from app.text.json_text import dump_json
from app.text.tokens import count_tokens

PASSAGE_TOKENS = 150
# Any other id is shown as a handle such as #3: a UUID costs twenty tokens, and is easily miscopied.
_PLAIN_ID = re.compile(r"[\w:.-]{1,16}")
_META_CHARS = 100
_FOOTER_TOKENS, _MOST_REPEATED = 40, 10


class Passage(NamedTuple):
    """A message to show, and how to cut it."""

    message: Message
    clues: Clues
    max_tokens: int = PASSAGE_TOKENS
    is_brief: bool = False  # Its line has the day and no time.


@dataclass
class ShownPassage:
    message: Message
    label: str
    span: Span

    def line(self, is_brief: bool = False) -> str:
        source = brief_attribution(self.message) if is_brief else attribution(self.message)
        if self.message.meta:
            meta = one_line(dump_json(self.message.meta))
            source += f" meta={meta[:_META_CHARS]}{'…' if len(meta) > _META_CHARS else ''}"
        return f"[{self.label}] {source}: {as_quotable(self.message.content, [self.span])}"


class Evidence:
    def __init__(self, handles: bool = True) -> None:
        self._uses_handles = handles
        self.shown: dict[str, ShownPassage] = {}
        self._handles: dict[str, str] = {}

    def real_id(self, label: str) -> str:
        """Returns the message id for a handle or an id, either of which may have the brackets that it was shown in."""
        bare = label.strip().removeprefix("[").removesuffix("]")
        if bare in self._handles:
            return self._handles[bare]
        return bare if label not in self.shown and bare in self.shown else label

    async def show(self, passages: Sequence[Passage], room: int, most_new: int | None = None) -> tuple[str, list[str]]:
        """Returns the text of as many of the first passages as fit in `room`, in time order, and their ids."""
        chars = chars_near_clues(passage.message.content for passage in passages)
        return await in_thread(chars, lambda: self._lines(passages, room - _FOOTER_TOKENS, most_new or len(passages)))

    def _lines(self, passages: Sequence[Passage], room: int, most_new: int) -> tuple[str, list[str]]:
        lines: list[tuple[Message, str]] = []
        repeated: list[ShownPassage] = []
        unfitted: list[Message] = []
        for index, (message, clues, max_tokens, is_brief) in enumerate(passages):
            if len(lines) + len(unfitted) == most_new:
                break
            if any(message.seq == other.seq for other, _ in lines):
                continue
            entry = self._entry(message, best_passage(message.content, replace(clues, prefers_prose=True), max_tokens))
            if self.has_shown(message.message_id, entry.span):
                if index < most_new:
                    repeated.append(entry)
                continue
            if not unfitted:  # Once a passage has not fitted, no later one is shown.
                line = entry.line(is_brief)
                room -= count_tokens(line) + 1
                if room >= 0:
                    self.admit(message, entry.span)
                    lines.append((message, line))
                    continue
            unfitted.append(message)
        text = [line for _, line in sorted(lines, key=lambda pair: pair[0].order)] + _footer(repeated, unfitted)
        messages = [*(entry.message for entry in repeated), *(message for message, _ in lines)]
        return "\n".join(text) or "(No messages.)", [message.message_id for message in messages]

    def has_shown(self, message_id: str, span: Span) -> bool:
        earlier = self.shown.get(message_id)
        return bool(earlier and earlier.span.start <= span.start and span.end <= earlier.span.end)

    def admit(self, message: Message, span: Span) -> ShownPassage:
        """Record a passage that the caller will show."""
        entry = self.shown[message.message_id] = self._entry(message, span)
        if entry.label != message.message_id:
            self._handles[entry.label] = message.message_id
        return entry

    def _entry(self, message: Message, span: Span) -> ShownPassage:
        if earlier := self.shown.get(message.message_id):
            return ShownPassage(message, earlier.label, span)
        is_plain = not self._uses_handles or _PLAIN_ID.fullmatch(message.message_id)
        return ShownPassage(message, message.message_id if is_plain else f"#{len(self._handles) + 1}", span)


def _footer(repeated: Sequence[ShownPassage], unfitted: Sequence[Message]) -> list[str]:
    lines = []
    if repeated:
        lines.append(f"(Also, shown above: {' '.join(f'[{entry.label}]' for entry in repeated[:_MOST_REPEATED])})")
    if days := sorted(message.local_time.date() for message in unfitted):
        lines.append(f"({len(days)} more did not fit, from {days[0]} to {days[-1]}. A search brings the next ones.)")
    return lines
