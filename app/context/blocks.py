"""A fenced block of memory, which takes as many of its lines as fit."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from app.context.schemas import Section, SectionName
from app.text.fences import Fences, defused, fence_tokens
from app.text.tokens import MESSAGE_TOKENS, count_tokens


@dataclass(frozen=True)
class Line:
    id: str
    text: str
    tokens: int
    order: Any = 0  # Where it is printed.

    @classmethod
    def of(cls, line_id: str, text: str, order: Any = 0) -> "Line":
        return cls(line_id, text, count_tokens(defused(text)) + 1, order)


@dataclass
class Block:
    name: SectionName
    lead: str
    lines: list[Line] = field(default_factory=list)  # The most wanted first.
    cut: int = 0

    @property
    def tokens(self) -> int:
        return self._overhead + sum(line.tokens for line in self.lines) if self.lines else 0

    def text(self, fences: Fences) -> str:
        lines = sorted(self.lines, key=lambda line: line.order)
        return fences.around(self.name, "\n".join([self.lead, *(line.text for line in lines)])) if lines else ""

    def fit(self, room: int) -> int:
        """Returns its tokens."""
        room -= self._overhead
        kept = []
        for line in self.lines:
            if line.tokens <= room:
                kept.append(line)
                room -= line.tokens
        self.cut += len(self.lines) - len(kept)
        self.lines = kept
        return self.tokens

    def section(self) -> Section:
        ids = [line.id for line in sorted(self.lines, key=lambda line: line.order) if line.id]
        return Section(name=self.name, tokens=self.tokens, included=len(self.lines), cut=self.cut, ids=ids)

    @property
    def _overhead(self) -> int:
        return MESSAGE_TOKENS + fence_tokens(self.name) + count_tokens(self.lead)


def system_messages(blocks: Sequence[Block], fences: Fences) -> list[dict[str, str]]:
    text = "\n\n".join(filter(None, (block.text(fences) for block in blocks)))
    return [{"role": "system", "content": text}] if text else []
