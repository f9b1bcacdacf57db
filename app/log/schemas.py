"""Requests and results of the log."""

from datetime import UTC, datetime, timedelta
from typing import Any, Generic, Literal, Self, TypeVar
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from app.access.authorised import AuthorisedId
from app.formats.openai_responses import item_role
from app.log.fields import Id, PageSize, Request, Role, Text, Time, UtcTime
from app.log.message import Message
from app.log.visibility import TimeRange, Visibility
from app.text.times import parse_time

Item = TypeVar("Item")


class NewMessage(BaseModel):
    """A message of OpenAI Chat or Responses, Anthropic or the AI SDK, as it stands. Other keys go to `extra`."""

    model_config = ConfigDict(extra="allow", json_schema_extra={"required": []})

    message_id: Id | None = Field(None, description="Makes a retry safe. Generated if absent.")
    ts: Time | None = Field(None, description="When it was said. The present if absent.")
    role: Role = Field(description="Only an item of the Responses API, such as a function call, goes without.")
    content: str | list[Any] | None = Field(None, description="Text, or content parts.")
    meta: dict[str, Any] | None = None
    conversation_id: Id | None = Field(None, description="Falls back to `meta.conversation_id`.")
    name: Any = Field(None, description="The speaker.", json_schema_extra={"type": ["string", "null"]})

    @model_validator(mode="before")
    @classmethod
    def _with_role(cls, given: Any) -> Any:
        role = item_role(given) if isinstance(given, dict) and "role" not in given else None
        return {"role": role, **given} if role else given


class Batch(Request):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "items": [
                        {"role": "user", "content": "I am allergic to peanuts.", "conversation_id": "dinner"},
                        {"role": "assistant", "content": "I will remember that.", "message_id": "m1"},
                        {"role": "user", "content": "我不吃辣", "ts": "2026-02-02T08:00:00+08:00"},
                    ]
                }
            ]
        }
    )

    items: list[NewMessage]
    unless_erased_since: Time | None = Field(
        None, description="A context's `read_at`. If the user or an item's conversation was erased since, it is a 409."
    )


class BatchResult(BaseModel):
    inserted: int
    ignored: int = Field(description="Items that were already stored.")
    failed: int = Field(0, description="Always 0: a batch is stored whole or refused whole.")
    message_ids: list[str] = Field(description="One for each item, in request order.")
    masked: int = Field(0, description="Credentials and card numbers that QUOTH_REDACT took out.")
    warnings: list[str]


class PageQuery(Request):
    page_size: PageSize = 50
    cursor: Text | None = None


class UserQuery(PageQuery):
    prefix: Text = Field("", description="Only users whose ids begin with this.")


class _LogQuery(Request):
    as_of: Time | None = Field(None, description="Hides messages with a later `ts`.")
    include_retracted: bool = False

    def visibility(self, user_id: AuthorisedId) -> Visibility:
        return Visibility(user_id, as_of=self.as_of, include_retracted=self.include_retracted)


class RangeQuery(_LogQuery, TimeRange, PageQuery):
    role: Role | None = None
    conversation_id: Id | None = None
    order: Literal["desc", "asc"] = "desc"


class NeighborsQuery(_LogQuery):
    before: int = Field(20, ge=0, le=200)
    after: int = Field(0, ge=0, le=200)
    scope: Literal["user", "conversation"] = "user"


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
    warnings: list[str] = Field([])


class UserSummary(BaseModel):
    user_id: str
    messages: int
    created_at: UtcTime


class ConversationSummary(BaseModel):
    conversation_id: str
    title: str | None = Field(None, description="The `meta.title` of its first message, which an import sets.")
    messages: int
    first_ts: UtcTime
    last_ts: UtcTime


class Conversation(BaseModel):
    conversation_id: str
    messages: int = Field(description="Retracted ones included. 0 for a conversation that is unknown.")
    erased: bool = Field(description="Whether it, any of its messages, or its user was ever erased.")


class ErasureQuery(TimeRange):
    until: Time | None = Field(None, description="Exclusive. It is needed unless `import_id` is given.")
    conversation_id: Id | None = None
    import_id: UUID | None = Field(None, description="From an import's report: the messages that it added.")
    dry_run: bool = Field(False, description="Counts what would go, and erases nothing.")

    @field_validator("until", mode="before")
    @classmethod
    def _is_no_misread_date(cls, given: object) -> object:
        """As epoch seconds, 2025010100 lies in 2034, and would erase everything."""
        if str(given).strip().isdecimal() and parse_time(given) > datetime.now(UTC) + timedelta(days=1):
            raise ValueError(f"as an epoch time it is {parse_time(given):%F}. Write a date as 2026-03-02")
        return given

    @model_validator(mode="after")
    def _is_bounded(self) -> Self:
        if not (self.until or self.import_id):
            raise ValueError("until: say before what time messages are to be erased, or give an import_id")
        return self


class Erased(BaseModel):
    user_id: str
    messages: int
    vectors: int


class ErasedMessages(Erased):
    notes: int = Field(0, description="Those that the import made, if `import_id` stands alone.")
    dry_run: bool
    since: UtcTime | None = Field(description="As it was read. A time with no zone is in UTC.")
    until: UtcTime | None


RetractionOperation = Literal["retract", "reinstate"]


class MessageIds(Request):
    model_config = ConfigDict(json_schema_extra={"examples": [{"message_ids": ["m1"]}]})

    message_ids: list[Id] = Field(min_length=1)


class RetractionResult(BaseModel):
    user_id: str
    changed: int
    unchanged: int = Field(description="Messages that were in that state already.")


class Retraction(BaseModel):
    """One operation on a message, as an export has it."""

    message_id: Id
    version: int = Field(ge=1, lt=2**30)
    operation: RetractionOperation
    updated_at: Time

    @model_validator(mode="after")
    def _alternates(self) -> Self:
        if (self.operation == "retract") != bool(self.version % 2):
            raise ValueError("operation: an odd version retracts, and an even one reinstates")
        return self
