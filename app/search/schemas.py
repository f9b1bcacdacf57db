"""Requests and results of the searches, and of the embedding routes."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from app.access.authorised import AuthorisedId
from app.log.fields import PageSize, QueryText, Request, Text, Time, UserId, UtcTime
from app.log.message import Message
from app.log.schemas import Page
from app.log.visibility import Filter, Visibility

ReturnField = Literal[
    "message_id", "ts", "user_id", "role", "content", "meta", "conversation_id", "name", "extra",
    "score", "semantic_score",
]  # fmt: skip


def example(**body: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [body]})


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError("is not an IANA time zone, such as Asia/Shanghai") from None
    return name


Zone = Annotated[Text, AfterValidator(_zone)]


class AsOf(Request):
    as_of: Time | None = Field(None, description="Hides messages with a later `ts`.")


class Scoped(AsOf):
    """The part of a request that says which messages it may see."""

    filter: Filter | None = None

    def visibility(self, user_id: AuthorisedId) -> Visibility:
        return Visibility(user_id, as_of=self.as_of).narrowed(self.filter)


class Anchored(AsOf):
    """A request with a question, whose "last week" needs a present to count from."""

    now: Time | None = Field(None, description="The present, for the question. Defaults to `as_of` or the clock.")
    timezone: Zone | None = Field(
        None, description="The IANA zone of the question's dates. Defaults to the offset of `now`, or the user's own."
    )

    def present(self) -> datetime:
        now = self.now or self.as_of or datetime.now(UTC)
        with suppress(OverflowError):  # The zone would take it out of the years 1 to 9999.
            return now.astimezone(ZoneInfo(self.timezone)) if self.timezone else now
        return now


class SearchRequest(Scoped):
    user_id: UserId
    return_fields: list[ReturnField] | None = Field(
        None, description="The fields of each item to send. `message_id` and scores always are."
    )

    @property
    def omitted_fields(self) -> set[str]:
        wanted = Message.model_fields if self.return_fields is None else self.return_fields
        return Message.model_fields.keys() - {"message_id", "retracted", *wanted}

    @property
    def wants_attachments(self) -> bool:
        return not self.omitted_fields >= {"meta", "extra"}


class ModelChoice(Request):
    provider: Text | None = Field(None, description="If given, it must be the configured one.")
    model: Text | None = Field(None, description="If given, it must be the configured one.")


class LexicalRequest(SearchRequest):
    model_config = example(user_id="ada", query_text='peanuts OR "不吃辣"', filter={"role": "user"})

    query_text: Text = Field(description='Bare words rank. `"a phrase"`, `AND`, `OR` and `-word` restrict.')
    match: Literal["any", "all"] = Field("any", description="`all` requires every bare word.")
    page_size: PageSize = 50
    cursor: Text | None = None


class SemanticRequest(SearchRequest, ModelChoice):
    model_config = example(user_id="ada", query_text="饮食偏好 忌口", top_k=5, min_score=0.2)

    query_text: QueryText | None = None
    query_embedding: list[float] | None = None
    top_k: PageSize = 20
    min_score: float | None = Field(None, ge=-1, le=1, description="The lowest cosine to return.")

    @model_validator(mode="after")
    def _one_query(self) -> Self:
        if (self.query_text is None) == (self.query_embedding is None):
            raise ValueError("give either query_text or query_embedding")
        return self


class RankedRequest(SearchRequest, Anchored):
    model_config = example(user_id="ada", query_text="What can't I eat?", top_k=5)

    query_text: QueryText
    top_k: PageSize = 10
    explain: bool = Field(False, description="Adds each signal's share of each score.")


class Score(BaseModel):
    message_id: str
    score: float


class Highlight(BaseModel):
    message_id: str
    snippets: list[str] = Field(description="Sentences exactly as stored, with no markup added.")


class LexicalResult(Page[Message]):
    scores: list[Score]
    highlights: list[Highlight]
    warnings: list[str] = Field([])


class Coverage(BaseModel):
    """How much of the user's whole history can be searched by meaning."""

    messages: int
    embedded: int = Field(description="Counts a message with nothing to embed as done.")
    pending: int
    failed: int
    truncated: int = Field(description="Embedded, but so long that the middle was left out.")
    complete: bool

    @classmethod
    def of(cls, messages: int, pending: int, failed: int, truncated: int = 0) -> Self:
        return cls(
            messages=messages,
            embedded=max(0, messages - pending - failed),
            pending=pending,
            failed=failed,
            truncated=truncated,
            complete=not (pending or failed or truncated),
        )


class SemanticHit(Message):
    semantic_score: float = Field(description="The cosine of the message's nearest chunk.")


class SemanticResult(BaseModel):
    items: list[SemanticHit]
    coverage: Coverage
    warnings: list[str]


class RankedHit(Message):
    score: float
    explain: dict[str, float] | None = Field(
        None,
        description="Each signal's share. They add up to `score`.",
        exclude_if=lambda value: value is None,
    )


class RankedResult(BaseModel):
    items: list[RankedHit]
    coverage: Coverage
    warnings: list[str]


class EnqueueRequest(ModelChoice):
    limit: int | None = Field(None, ge=1, le=2**31 - 1, description="The most failed messages to retry.")


class _AboutModel(BaseModel):
    user_id: str
    provider: str | None
    model: str | None
    enabled: bool = Field(description="Whether this is the configured model.")


class EmbeddingStatus(_AboutModel):
    messages: int
    embeddings: int = Field(description="Messages that are done, including those with nothing to embed.")
    candidates: int = Field(description="Messages that semantic search covers: the same number.")
    pending: int
    failed: int
    truncated: int
    latest_embedding_at: UtcTime | None
    error: str | None = Field(description="Why embedding is held up, or why a message failed.")


class EnqueueResult(_AboutModel):
    missing: int
    scheduled: int
