"""The request and the result of a recall."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from app.citations.schemas import Claim, Finding, Match
from app.log.fields import Id, QueryText, Role, Text, UtcTime
from app.log.message import Message
from app.search.schemas import Anchored, Coverage, Scoped, example


class RecallRequest(Scoped, Anchored):
    model_config = example(question="What can't I eat?")

    question: QueryText
    skill: Text | None = Field(None, description="One of `GET /v1/skills`. By default the agent may choose.")
    mode: Literal["auto", "agent", "extractive"] = Field(
        "auto", description="`auto` is the agent when a chat model is configured, and extractive otherwise."
    )
    max_tokens: int = Field(1500, ge=1, le=100_000, description="The most that `memory_view` may hold.")
    conversation_id: Id | None = Field(
        None, description='Where the question was asked. Its last turns settle "she" or "that one". It filters nothing.'
    )


class RecalledNote(BaseModel):
    """A stored conclusion. It is no evidence of what was said."""

    note_id: str
    version: int
    content: str
    source: str
    status: str = Field(description="`active`, or `conflict` if another note contradicts it.")
    updated_at: UtcTime
    evidence_retracted: bool = Field(False, description="Whether it cites a message that was retracted.")


class SearchedRange(BaseModel):
    since: UtcTime | None
    until: UtcTime | None


class Limits(BaseModel):
    """What the view was built from. It says nothing of messages outside these bounds."""

    time_range: SearchedRange
    role: Role | None
    conversation_id: str | None
    as_of: UtcTime | None
    messages_considered: int
    max_tokens: int
    coverage: Coverage


class Step(BaseModel):
    tool: str = Field(description="A tool's name, or `model` for a call to the chat model.")
    arguments: dict[str, Any] = {}
    hits: list[str] = Field([], description="The ids of the messages that the step found.")
    error: str | None = None
    ms: float


class Usage(BaseModel):
    model_calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    total_tokens: int = 0
    view_tokens: int = Field(0, description="The size of `memory_view`, estimated on the high side.")


class RecallResult(BaseModel):
    memory_view: str = Field(description="Text for a prompt. A marker `[n]` points to `evidence[n - 1]`.")
    evidence: list[Message] = Field(description="The cited messages, oldest first.")
    answer: str | None = None
    finding: Finding | None = Field(
        None, description="From the agent: whether its claims answer the question, correct it, or lack what it asks."
    )
    data: Any = Field(None, description="A skill's structured result.")
    claims: list[Claim]
    notes: list[RecalledNote] = Field([], description="Stored notes that bear on the question. None under a `filter`.")
    status: Literal["ok", "no_evidence", "partial"]
    match: Match | None = Field(
        None, description="`weak` if every quote is only possibly relevant. Null with no claims."
    )
    mode: Literal["agent", "extractive"]
    skill: str
    limits: Limits
    warnings: list[str]
    trace: list[Step]
    usage: Usage
