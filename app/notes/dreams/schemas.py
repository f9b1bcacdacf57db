"""Requests and reports of dreaming and expiry."""

from pydantic import BaseModel, Field

from app.log.fields import Request, Text, Time
from app.notes.schemas import NewNote
from app.search.schemas import example

_CENTURY_DAYS = 36_600


class Upkeep(Request):
    dry_run: bool = Field(False, description="Reports what would happen, and changes nothing.")
    now: Time | None = Field(None, description="The present, for the notes' ages. By default the clock.")


class DreamRequest(Upkeep):
    model_config = example(dry_run=True)

    days: float = Field(30, gt=0, le=_CENTURY_DAYS, description="Notes changed or used this recently are staged.")
    accept: list[Text] = Field([], max_length=50, description="Proposals of an earlier report to store as notes.")


class ExpireRequest(Upkeep):
    model_config = example(max_age_days=90, dry_run=True)

    max_age_days: float = Field(ge=0, le=_CENTURY_DAYS, description="Since a note was last changed or used.")
    max_hits: int = Field(2, ge=0, lt=2**31, description="A note that searches used more often stays.")


class Duplicates(BaseModel):
    keep: str = Field(description="The one of the highest tier, and then the oldest. Only it can be promoted.")
    note_ids: list[str] = Field(description="All of the group.")
    content: str


class Light(BaseModel):
    staged: int
    duplicate_groups: int
    duplicates: list[Duplicates] = Field(description="Up to 100 groups. They are reported, and never merged.")


class Scored(BaseModel):
    note_id: str
    content: str
    score: float
    signals: dict[str, float] = Field(description="Each from 0 to 1, before its weight.")
    promoted: bool
    held_back: str | None = Field(description="Why a note over the threshold is not promoted.")


class Deep(BaseModel):
    weights: dict[str, float]
    threshold: float
    promoted: list[str]
    candidates: list[Scored] = Field(description="The best 100.")


class Proposal(BaseModel):
    proposal_id: str
    reason: str
    note: NewNote = Field(description="Its `sources` are the notes of the pattern. Post it, or `accept` its id.")


class Rem(BaseModel):
    relations: dict[str, int]
    proposals: list[Proposal]
    accepted: list[str] = Field(description="The ids of the notes that `accept` made.")


class DreamReport(BaseModel):
    dry_run: bool
    light: Light
    deep: Deep
    rem: Rem
    warnings: list[str]


class Expired(BaseModel):
    dry_run: bool
    count: int
    note_ids: list[str]
