"""Requests and results of the observation routes."""

from typing import Literal

from pydantic import BaseModel, Field

from app.citations.schemas import Citation
from app.log.fields import Id, UtcTime
from app.log.schemas import Page, PageQuery

Scope = Literal["conversation", "user"]


class ObservationQuery(PageQuery):
    conversation_id: Id | None = Field(None, description="Without it, all of the user's.")


class ObservationItem(BaseModel):
    observation_id: str
    kind: Literal["observation", "reflection"]
    mode: Literal["model", "extractive"] = Field(description="`extractive` is a digest of quotes, made with no model.")
    model: str | None
    scope: Scope
    conversation_id: str | None = Field(description="Of its latest source.")
    ts: UtcTime = Field(description="Of its latest source.")
    text: str
    citations: list[Citation]
    active: bool = Field(description="False while it is only prepared, and its messages are still sent raw.")


class ObservationPage(Page[ObservationItem]):
    pending: int = Field(description="Runs of messages whose observations are due and not yet made.")
    error: str | None = Field(description="Why they are held up.")


class Dropped(BaseModel):
    user_id: str
    streams: int = Field(description="How many conversations, or the user as a whole, are no longer observed.")
