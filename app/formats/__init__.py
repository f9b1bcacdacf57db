"""The shapes in which providers and SDKs write a message.

Each format is a module that converts its messages to and from an `Utterance`, which is the same for all formats. A
message's format is told from its keys and parts, so the log stores no such label.

To add a format, write a module with the members of `Format`, and name it in `FormatName` and `FORMATS`.
`openai_chat.py` is the shortest example.
"""

from typing import Literal, Protocol

from app.formats import ai_sdk, anthropic, openai_chat, openai_responses
from app.formats.utterance import Json, Utterance

FormatName = Literal["openai_chat", "openai_responses", "anthropic", "ai_sdk"]


class Format(Protocol):
    """What the module of a format must define."""

    KEYS: frozenset[str]  # The keys that its messages may have, besides `role` and `content`.

    def recognises(self, message: Json) -> bool:
        """Whether the message has something that only this format has."""

    def read(self, message: Json) -> Utterance:
        """Returns what a message of this format says. It must not raise, whatever shape the content has."""

    def write(self, utterance: Utterance) -> list[Json]:
        """Returns the utterance's text, calls and results as messages of this format. It may take several."""

    def restore(self, stored: Json) -> Json:
        """Turns a stored message that came in this format back into what the provider accepts.

        `stored` has the message's role, its content and the keys of its `extra`.
        """


# A message is read by the first of these that recognises it.
FORMATS: dict[FormatName, Format] = {
    "openai_chat": openai_chat,
    "openai_responses": openai_responses,
    "ai_sdk": ai_sdk,
    "anthropic": anthropic,
}


def is_plain(message: Json) -> bool:
    """Whether it is only a user's or an assistant's text. Most messages are, and all formats read those alike."""
    return (
        len(message) == 2 and isinstance(message.get("content"), str) and message.get("role") in ("user", "assistant")
    )


def format_of(message: Json) -> Format:
    """Returns the first format that recognises the message, or else OpenAI's Chat Completions."""
    return next((format for format in FORMATS.values() if format.recognises(message)), openai_chat)


def read(message: Json) -> Utterance:
    """Returns what a message says, whichever format it is in."""
    if is_plain(message):
        return Utterance(message["role"], [message["content"]])
    return format_of(message).read(message)


def split(message: Json) -> list[Json]:
    """Returns one message for each speaker. Only an Anthropic message can have two: a tool and the user."""
    return anthropic.split(message) if not is_plain(message) and format_of(message) is anthropic else [message]
