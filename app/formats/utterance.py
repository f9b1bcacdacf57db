"""What a message says, whatever format it came in, and the helpers that all formats read it with."""

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Json = dict[str, Any]

_TEXT_KEYS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}


class Call(NamedTuple):
    id: str
    name: str
    arguments: str  # JSON, unless the tool takes free text.


class Result(NamedTuple):
    call_id: str
    text: str
    tool: str = ""  # Only the AI SDK names the tool in its result.


@dataclass
class Utterance:
    role: str
    texts: list[str] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    media: list[Json] = field(default_factory=list)  # Parts such as an image, which have no text.
    unknown: list[Json] = field(default_factory=list)
    # Tools that ran within this one message, such as a provider's web search. No other message answers them.
    inner_tools: list[str] = field(default_factory=list)
    reasons: bool = False

    @property
    def text(self) -> str:
        """What is stored as its `content`."""
        return "\n".join([*(result.text for result in self.results), *self.texts])

    @property
    def tool_text(self) -> str:
        """What keywords find it by, besides its text. It is nobody's speech, and so is never quoted."""
        return "\n".join(
            [*(f"{call.name} {strings_in(parsed(call.arguments))}" for call in self.calls), *self.inner_tools]
        )

    @property
    def is_empty(self) -> bool:
        parts = (self.calls, self.results, self.media, self.unknown, self.inner_tools)
        return not (self.text.strip() or self.reasons or any(parts))


def parts_of(content: Any) -> list[Json]:
    """A content of either shape as a list of parts. Stored data can hold anything, so nothing here raises."""
    listed = content if isinstance(content, list) else [content]
    parts = [{"type": "text", "text": part} if isinstance(part, str) else part for part in listed]
    return [part for part in parts if isinstance(part, dict) and isinstance(part.get("type"), str)]


def part_types(content: Any) -> set[str]:
    return {part["type"] for part in parts_of(content)}


def text_key(part: Json) -> str | None:
    """Under which key a part has its text, if it is a text part."""
    return _TEXT_KEYS.get(part["type"])


def take_part(utterance: Utterance, part: Json, media_types: frozenset[str]) -> None:
    """For any part that is not particular to one format."""
    if key := text_key(part):
        utterance.texts += [part[key]] if isinstance(part.get(key), str) else []
    elif part["type"] in ("thinking", "redacted_thinking", "reasoning"):
        utterance.reasons = True
    elif part["type"] in media_types:
        utterance.media.append(part)
    else:
        utterance.unknown.append(part)


def result_text(output: Any) -> str:
    """The text parts of a tool's output, or its JSON."""
    if isinstance(output, list) and len(parts := parts_of(output)) == len(output):
        texts = (part.get(text_key(part) or "content") for part in parts)
        return "\n".join(filter(None, (text if isinstance(text, str) else result_text(text) for text in texts)))
    return "" if output is None else as_text(output)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def string_at(fields: Json, key: str) -> str:
    return value if isinstance(value := fields.get(key), str) else ""


def parsed(arguments: str) -> Any:
    try:
        return json.loads(arguments, parse_constant=str)
    except (ValueError, RecursionError):
        return arguments


def as_object(arguments: str) -> Json:
    """For the formats that take a call's input only as an object."""
    return value if isinstance(value := parsed(arguments or "{}"), dict) else {"input": value}


def strings_in(value: Any) -> str:
    """Its values as plain text. In JSON, an escape would join two words, or hide Chinese altogether."""
    found, waiting = [], [value]
    while waiting:
        if isinstance(node := waiting.pop(), dict):
            waiting += reversed([inner for key, inner in node.items() if not _is_opaque(key)])
        elif isinstance(node, list):
            waiting += reversed(node)
        elif node is not None and not isinstance(node, bool):
            found.append(str(node))
    return " ".join(found)


def _is_opaque(key: str) -> bool:
    return key == "type" or key.startswith("encrypted")
