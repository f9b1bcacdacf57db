"""Requests and results of the log."""

from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from app.log.fields import Id, PageSize, Request, Role, Text, Time, UtcTime
from app.log.message import Message
from app.log.visibility import TimeRange

Item = TypeVar("Item")


class NewMessage(BaseModel):
    """A message to store. An OpenAI chat message is accepted as it stands: other keys go to `extra`."""

    model_config = ConfigDict(extra="allow")

    message_id: Id | None = Field(None, description="Makes a retry safe. Generated if absent.")
    ts: Time | None = Field(None, description="When it was said. The present if absent.")
    role: Role
    content: str | list[Any] | None = Field(None, description="Text, or OpenAI content parts.")
    meta: dict[str, Any] | None = None
    conversation_id: Id | None = Field(None, description="Falls back to `meta.conversation_id`.")
    name: Any = Field(None, description="The speaker.", json_schema_extra={"type": ["string", "null"]})


class Batch(Request):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "items": [
                        {"role": "user", "content": "I am allergic to peanuts.", "conversation_id": "dinner"},
                        {"role": "user", "content": "我不吃辣", "ts": "2026-02-02T08:00:00+08:00"},
                    ]
                }
            ]
        }
    )

    items: list[NewMessage]


class BatchResult(BaseModel):
    inserted: int
    ignored: int = Field(description="Items that were already stored.")
    failed: int = Field(0, description="Always 0: a batch is stored whole or refused whole.")
    message_ids: list[str] = Field(description="One for each item, in request order.")
    warnings: list[str]


class PageQuery(Request):
    page_size: PageSize = 50
    cursor: Text | None = None


class RangeQuery(TimeRange, PageQuery):
    role: Role | None = None
    conversation_id: Id | None = None
    order: Literal["desc", "asc"] = "desc"
    as_of: Time | None = Field(None, description="Hides messages with a later `ts`.")


class NeighborsQuery(Request):
    before: int = Field(20, ge=0, le=200)
    after: int = Field(0, ge=0, le=200)
    scope: Literal["user", "conversation"] = "user"
    as_of: Time | None = Field(None, description="Hides messages with a later `ts`.")


class ActivityQuery(TimeRange):
    conversation_id: Id | None = None
    buckets: int = Field(60, ge=1, le=500)


class Bucket(BaseModel):
    since: UtcTime
    until: UtcTime | None = Field(description="Null in the last, if it is open at that end.")
    messages: int


class Activity(BaseModel):
    items: list[Bucket] = Field(description="Equal spans of time, from the first message to the last.")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next_cursor: str | None = Field(description="Null on the last page.", examples=[None])


class Neighbors(BaseModel):
    items: list[Message] = Field(description="Oldest first, with the anchor.")


class UserSummary(BaseModel):
    user_id: str
    messages: int
    created_at: UtcTime


class ConversationSummary(BaseModel):
    conversation_id: str
    messages: int
    first_ts: UtcTime
    last_ts: UtcTime


class Erased(BaseModel):
    user_id: str
    messages: int
    vectors: int
