"""The shapes in which providers and SDKs write a message. To add one, write its module and name it here.

A message says itself which format it is in, so the log stores no such label. Plain text is the same in all.
"""

from typing import Literal, Protocol

from app.formats import ai_sdk, anthropic, openai_chat, openai_responses
from app.formats.utterance import Json, Utterance

FormatName = Literal["openai_chat", "openai_responses", "anthropic", "ai_sdk"]


class Format(Protocol):
    KEYS: frozenset[str]  # That its messages may have, besides the role and the content.

    def recognises(self, message: Json) -> bool:
        """Whether the message has something that only this format has."""

    def read(self, message: Json) -> Utterance: ...

    def write(self, utterance: Utterance) -> list[Json]: ...

    def restore(self, stored: Json) -> Json:
        """A stored message's role, content and extra, as the provider takes them."""


FORMATS: dict[FormatName, Format] = {
    "openai_chat": openai_chat,
    "openai_responses": openai_responses,
    "ai_sdk": ai_sdk,
    "anthropic": anthropic,
}


def is_plain(message: Json) -> bool:
    """Most messages are, and so are spared being shown to each format."""
    return (
        len(message) == 2 and isinstance(message.get("content"), str) and message.get("role") in ("user", "assistant")
    )


def format_of(message: Json) -> Format:
    return next((format for format in FORMATS.values() if format.recognises(message)), openai_chat)


def read(message: Json) -> Utterance:
    if is_plain(message):
        return Utterance(message["role"], [message["content"]])
    return format_of(message).read(message)


def split(message: Json) -> list[Json]:
    """One message for each speaker. Only Anthropic's can have two."""
    return anthropic.split(message) if not is_plain(message) and format_of(message) is anthropic else [message]
