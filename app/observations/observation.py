"""One observation, and the line that stands for it in a prompt."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from app.citations.lines import speaker
from app.citations.stored import CitedSpan
from app.log.message import Message
from app.text.chunking import Span, both_ends, chunks
from app.text.clean import one_line
from app.text.fences import defused
from app.text.json_text import dump_json
from app.text.tokens import count_tokens

_PASSAGE_TOKENS = 500
_MAX_PASSAGES = 64


@dataclass(frozen=True)
class Observation:
    text: str
    sources: list[CitedSpan]
    days: str  # The date of its sources, or their first and last, in the speakers' local time.
    speaker: str | None  # Set when the text is a quote.
    by_user: bool
    ts: str  # This and `conversation_id` are those of its latest source.
    conversation_id: str | None
    tokens: int = 0

    @property
    def line(self) -> str:
        label = f"{self.days} {self.speaker}" if self.speaker else self.days
        return f"- {label}: {dump_json(one_line(self.text))}"

    @classmethod
    def of(cls, text: str, cited: Sequence[tuple[Message, Span]], is_quote: bool = False) -> "Observation":
        messages = sorted((message for message, _ in cited), key=lambda message: message.order)
        days = dict.fromkeys(message.local_time.date().isoformat() for message in (messages[0], messages[-1]))
        observation = cls(
            text=text,
            sources=list(dict.fromkeys(CitedSpan(message.seq, *span) for message, span in cited)),
            days=" to ".join(days),
            speaker=speaker(messages[0]) if is_quote else None,
            by_user=any(message.role == "user" for message in messages),
            ts=messages[-1].ts.isoformat(timespec="microseconds"),
            conversation_id=messages[-1].conversation_id,
        )
        return replace(observation, tokens=count_tokens(defused(observation.line)) + 1)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Observation":
        return cls(**{**stored, "sources": [CitedSpan(*source) for source in stored["sources"]]})


def total_tokens(observations: Sequence[Observation]) -> int:
    return sum(observation.tokens for observation in observations)


def passages(message: Message) -> list[Span]:
    """What an observer reads of a message. Of a very long one, that is its two ends."""
    return both_ends(list(chunks(message.content, _PASSAGE_TOKENS)), _MAX_PASSAGES)
