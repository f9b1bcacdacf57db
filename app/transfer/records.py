"""What a reader yields as it goes through a file.

`MessageRecord`, `RevisionRecord` and `TitleRecord` are what is stored. `BadRecord`, `SkippedItems`, `FileWarning` and
`MessageWarning` go into the import's report. A `position` says where in the file something is, in words that the report
can show, such as "line 3, item 2".
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

# The reasons for leaving something out that several formats share.
OTHER_FILES = "other files in the archive"
NOT_DIALOGUE = "hidden messages, reasoning and tool use"
NO_TEXT = "messages with no text"
NOTICES = "notices, and placeholders for media"


@dataclass
class MessageRecord:
    """A message to store."""

    position: str
    # The fields of a `NewMessage`. `ts` is spelt as the file has it, and is parsed later. A missing id is generated.
    fields: dict[str, Any]
    user_id: str | None = None  # Whose history the file says it is.
    is_me: bool | None = None  # In a chat between people, whether the file's owner spoke. None if it does not say.
    speaker_id: str | None = None  # The `me` option can name the speaker by this id, as well as by name.
    # A conversation id that the reader invented, for a format that has none. It is left out of the generated message
    # id, so a message is not stored twice if a later export leads to another invented id.
    made_up_conversation: str | None = None


class RevisionRecord(NamedTuple):
    """A revision of a note or of working memory, or a retraction, with the fields that it has in Quoth's export."""

    position: str
    fields: dict[str, Any]
    user_id: str | None = None


class TitleRecord(NamedTuple):
    """A conversation's title. It may come before the conversation's messages or after them."""

    conversation_id: Any
    title: Any


class ForeignItem(NamedTuple):
    """A JSON item that is not in its file's format. The import tries the other formats on it."""

    position: str
    value: Any


class BadRecord(NamedTuple):
    """Something that could not be read. The report lists it as a problem, and the import goes on."""

    position: str
    message: str


class SkippedItems(NamedTuple):
    """Items that were left out on purpose. The report adds up their totals for each reason."""

    reason: str
    total: int = 1


class FileWarning(NamedTuple):
    """A warning that the report shows after the file's name."""

    text: str


class MessageWarning(NamedTuple):
    """A warning about one message. The report counts equal ones and says "<count> messages <text>" once."""

    text: str


Record = (
    MessageRecord | RevisionRecord | TitleRecord | ForeignItem | BadRecord | SkippedItems | FileWarning | MessageWarning
)


class UnknownFormat(Exception):
    """A file holds nothing that can be imported. The message says what it seems to be."""


class WouldMisread(Exception):
    """A file holds messages that would be stored wrongly. The whole import is refused, and the message says why."""
