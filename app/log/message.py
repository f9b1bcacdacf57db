"""A stored message."""

from datetime import datetime, timedelta, timezone
from typing import Any

from pydantic import BaseModel, Field

from app import formats
from app.access.authorised import AuthorisedId
from app.formats.utterance import Utterance
from app.log.fields import StoredRole
from app.text.clean import clean_text

Order = tuple[datetime, int]  # A message's place in the log: its time, and then its arrival.

# The key in `meta` that marks a message which has the role `user`, but which someone other than the user said.
THIRD_PARTY = "third_party"

# A tool call can hold a whole file. Its opening is enough to find it by.
_TOOL_TEXT_CHARS = 20_000


def as_stored(role: str, content: str, extra: dict[str, Any] | None) -> dict[str, Any]:
    """The columns of a message in one piece, as `formats` reads it."""
    return {"content": content, **(extra or {}), "role": role}


def tool_text(utterance: Utterance) -> str:
    """The text of a message's tool calls, as far as it is indexed."""
    return clean_text(utterance.tool_text[:_TOOL_TEXT_CHARS])


class Message(BaseModel):
    message_id: str = Field(examples=["m1"])
    # The fields have no validators written in Python, for speed: a stored row is already valid, and in UTC.
    ts: datetime = Field(examples=["2026-02-02T08:00:00Z"])
    user_id: AuthorisedId = Field(examples=["ada"])
    role: StoredRole
    content: str = Field(examples=["I am allergic to peanuts."])
    meta: dict[str, Any] | None = Field(description="What the caller attached.", examples=[{"app": "chef"}])
    conversation_id: str | None = Field(examples=["dinner"])
    name: str | None = Field(description="The speaker.", examples=["Ada"])
    extra: dict[str, Any] | None = Field(
        description="The rest of the message as it was given, such as `tool_calls`.", examples=[None]
    )
    retracted: bool = Field(False, description="Present only if it is true.", exclude_if=lambda value: not value)
    seq: int = Field(exclude=True)
    # The size of `meta` and `extra` if they were too large to come with the row. `loading.attach` reads them.
    unread_bytes: int = Field(0, exclude=True)
    utc_offset: int = Field(exclude=True)

    @property
    def order(self) -> Order:
        return self.ts, self.seq

    @property
    def is_third_party(self) -> bool:
        return (self.meta or {}).get(THIRD_PARTY) is True

    @property
    def as_stored(self) -> dict[str, Any]:
        return as_stored(self.role, self.content, self.extra)

    @property
    def tool_text(self) -> str:
        return tool_text(formats.read(self.as_stored)) if self.extra and self.role == "assistant" else ""

    @property
    def local_time(self) -> datetime:
        """The time on the speaker's clock, which decides what day "yesterday" was."""
        offset = timedelta(seconds=self.utc_offset)
        return (self.ts + offset).replace(tzinfo=timezone(offset))
