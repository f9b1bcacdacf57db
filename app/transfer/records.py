"""What readers make of a file: messages, revisions, and an account of all that is neither."""

from dataclasses import dataclass
from typing import Any, NamedTuple

# The reasons for leaving something out that several formats share.
OTHER_FILES = "other files in the archive"
NOT_DIALOGUE = "hidden messages, reasoning and tool use"
NO_TEXT = "messages with no text"
NOTICES = "notices, and placeholders for media"


@dataclass
class Said:
    position: str
    fields: dict[str, Any]  # Those of a new message, with `ts` as the file has it.
    user_id: str | None = None  # Whose history the file says it is.
    is_me: bool | None = None  # In a chat between people, whether the file says that its owner spoke.
    speaker_id: str | None = None  # By which the caller may say who they are, as well as by the name.
    # For a format that names no conversation. It is no part of the message's id, so a later export may have another.
    made_up_conversation: str | None = None


class Revised(NamedTuple):
    position: str
    fields: dict[str, Any]
    user_id: str | None = None


class Titled(NamedTuple):
    """It may come before the conversation's messages or after them."""

    conversation_id: Any
    title: Any


class Foreign(NamedTuple):
    """An item that is not in its file's format, and may be in another."""

    position: str
    value: Any


class Bad(NamedTuple):
    position: str
    message: str


class Skipped(NamedTuple):
    reason: str
    total: int = 1


class Remark(NamedTuple):
    text: str


class Noted(NamedTuple):
    """One more message of which this holds. The report says once of how many."""

    text: str


Record = Said | Revised | Titled | Foreign | Bad | Skipped | Remark | Noted


class UnknownFormat(Exception):
    """A file holds nothing that can be imported. The message says what it seems to be."""


class WouldMisread(Exception):
    """A file holds messages that would be stored wrongly. The whole import is refused, and the message says why."""
