"""The request and the result of a profile."""

from typing import Annotated

from pydantic import BaseModel, Field

from app.log.fields import Id, Text, Time, UtcTime
from app.log.visibility import TimeRange
from app.profile.subjects import Topic

DEFAULT_TOKENS = 1000

ProfileTokens = Annotated[int, Field(ge=0, le=20_000, description="The most that its lines take in a prompt.")]


class ProfileQuery(TimeRange):
    max_tokens: ProfileTokens = DEFAULT_TOKENS
    as_of: Time | None = Field(None, description="Hides messages with a later `ts`.")
    conversation_id: Id | None = None
    name: Text | None = Field(None, description="Only this speaker, in a group.")


class ProfileItem(BaseModel):
    topic: Topic
    message_id: str
    quote: str
    start: int = Field(description="`content[start:end] == quote`, counted in code points.")
    end: int
    ts: UtcTime
    name: str | None = Field(description="The speaker.")


class Profile(BaseModel):
    items: list[ProfileItem] = Field(description="By topic, and within one by time.")
    warnings: list[str]
