"""What a message says, whatever format it came in, and the helpers that all formats read it with."""

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Json = dict[str, Any]

# For each type of text part, the key that holds its text.
_TEXT_KEYS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}


class Call(NamedTuple):
    """A tool call that the assistant asks its caller to run."""

    id: str
    name: str
    arguments: str  # JSON, unless the tool takes free text.


class Result(NamedTuple):
    """What a tool returned for the call with the id `call_id`."""

    call_id: str
    text: str
    tool: str = ""  # Only the AI SDK names the tool in its result.


@dataclass
class Utterance:
    """The content of one message, sorted by kind. A format's `read` fills it in, and its `write` converts it back."""

    role: str
    texts: list[str] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    media: list[Json] = field(default_factory=list)  # Parts such as an image, which have no text.
    unknown: list[Json] = field(default_factory=list)  # Parts of a type that the format does not know.
    # The text of tools that ran within this message, such as a provider's web search. No other message answers them.
    inner_tools: list[str] = field(default_factory=list)
    has_reasoning: bool = False

    @property
    def text(self) -> str:
        """What is stored as its `content`."""
        return "\n".join([*(result.text for result in self.results), *self.texts])

    @property
    def tool_text(self) -> str:
        """The names and inputs of its tools, for keyword search. This is nobody's speech, and so is never quoted."""
        return "\n".join(
            [*(f"{call.name} {strings_in(parsed(call.arguments))}" for call in self.calls), *self.inner_tools]
        )

    @property
    def is_empty(self) -> bool:
        parts = (self.calls, self.results, self.media, self.unknown, self.inner_tools)
        return not (self.text.strip() or self.has_reasoning or any(parts))


def parts_of(content: Any) -> list[Json]:
    """Returns a message's content, whether a string or a list, as a list of parts that each have a `type`.

    Stored data can hold anything, so whatever is no such part is left out, and nothing raises.
    """
    listed = content if isinstance(content, list) else [content]
    parts = [{"type": "text", "text": part} if isinstance(part, str) else part for part in listed]
    return [part for part in parts if isinstance(part, dict) and isinstance(part.get("type"), str)]


def part_types(content: Any) -> set[str]:
    return {part["type"] for part in parts_of(content)}


def text_key(part: Json) -> str | None:
    """Under which key a part has its text, if it is a text part."""
    return _TEXT_KEYS.get(part["type"])


def take_part(utterance: Utterance, part: Json, media_types: frozenset[str]) -> None:
    """Adds a part to the utterance as text, reasoning, media or unknown. A format handles its tool parts itself."""
    if key := text_key(part):
        if isinstance(part.get(key), str):
            utterance.texts.append(part[key])
    elif part["type"] in ("thinking", "redacted_thinking", "reasoning"):
        utterance.has_reasoning = True
    elif part["type"] in media_types:
        utterance.media.append(part)
    else:
        utterance.unknown.append(part)


def result_text(output: Any) -> str:
    """Returns a tool's output as text: its text parts if it is a list of parts, and otherwise `as_text` of it."""
    if isinstance(output, list) and len(parts := parts_of(output)) == len(output):
        texts = (part.get(text_key(part) or "content") for part in parts)
        return "\n".join(filter(None, (text if isinstance(text, str) else result_text(text) for text in texts)))
    return "" if output is None else as_text(output)


def as_text(value: Any) -> str:
    """Returns a string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def string_at(fields: Json, key: str) -> str:
    """Returns the string under the key, or an empty one if there is none."""
    return value if isinstance(value := fields.get(key), str) else ""


def parsed(arguments: str) -> Any:
    """Returns a call's arguments as a JSON value, or unchanged if they are not JSON."""
    try:
        return json.loads(arguments, parse_constant=str)
    except (ValueError, RecursionError):
        return arguments


def as_object(arguments: str) -> Json:
    """Returns a call's arguments as an object, for the formats that take nothing else."""
    return value if isinstance(value := parsed(arguments or "{}"), dict) else {"input": value}


def strings_in(value: Any) -> str:
    """Joins all the strings and numbers in a JSON value with spaces, for keyword search.

    The JSON text would not do, since its escapes can join two words, or hide Chinese altogether.
    """
    strings, stack = [], [value]
    while stack:
        if isinstance(node := stack.pop(), dict):
            stack += reversed([inner for key, inner in node.items() if not _is_opaque(key)])
        elif isinstance(node, list):
            stack += reversed(node)
        elif node is not None and not isinstance(node, bool):
            strings.append(str(node))
    return " ".join(strings)


def _is_opaque(key: str) -> bool:
    return key == "type" or key.startswith("encrypted")
