"""Requests and results of the notes themselves."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AliasChoices, BaseModel, BeforeValidator, Field, StrictBool, StringConstraints

from app.citations.stored import Cited, GivenEvidence
from app.log.fields import Change, Id, PageSize, QueryText, Request, Text, Time, UtcTime, Version
from app.log.schemas import PageQuery
from app.search.schemas import Coverage, example


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


NoteType = Annotated[
    Literal[
        "identity", "preference", "goal", "project", "habit", "decision", "constraint", "relationship", "episode",
        "reflection",
    ],
    BeforeValidator(_lower),
]  # fmt: skip
Confidence = Annotated[Literal["high", "medium", "low"], BeforeValidator(_lower)]
Tier = Annotated[
    Literal["L0", "L1", "L2"], BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value)
]
Label = Annotated[Text, AfterValidator(str.strip), StringConstraints(min_length=1, max_length=64)]
Tags = Annotated[list[Label], Field(max_length=32), AfterValidator(lambda tags: list(dict.fromkeys(tags)))]
Status = Literal["active", "conflict", "archived", "rejected", "deleted"]
Operation = Literal["create", "update", "delete", "revert", "resolve", "reinforce", "promote", "expire"]

USER_EXPLICIT = "user_explicit"


class NewNote(Request):
    model_config = example(note_id="n1", content="Ada is allergic to peanuts.", type="constraint", tags=["food"])

    # With the aliases, a claim from a view is a note as it stands.
    content: QueryText = Field(validation_alias=AliasChoices("content", "text"))
    evidence: GivenEvidence = Field([], validation_alias=AliasChoices("evidence", "citations"))
    note_id: Id | None = Field(None, description="Makes a retry safe. Generated if absent.")
    type: NoteType | None = None
    tags: Tags = Field([])
    confidence: Confidence = "medium"
    source: Label = Field("unspecified", description="Such as `user_explicit` or `agent_inferred`.")
    tier: Tier = Field("L2", description="L0 is a rule, always in the context. L1 is long-term. L2 is found by search.")
    sources: list[Id] = Field([], max_length=50, description="The notes that a reflection was drawn from.")
    match: Text | None = Field(None, exclude=True, description="Ignored. It lets a claim be sent as it stands.")
    rank: int | None = Field(None, exclude=True, description="Ignored, for the same reason.")


class NoteUpdate(Change):
    """What is absent or null stays, except that null clears `type`."""

    model_config = example(content="Ada is allergic to peanuts and sesame.")

    content: QueryText | None = None
    evidence: GivenEvidence | None = Field(None, description="New content without it has none.")
    type: NoteType | None = None
    tags: Tags | None = None
    confidence: Confidence | None = None
    source: Label | None = None
    tier: Tier | None = None
    status: Literal["active", "archived"] | None = None


class Resolution(Change):
    model_config = example(keep=True)

    keep: StrictBool | Id = Field(
        description="True keeps this note and rejects its rivals, and false rejects it. Or the winner's id, or `both`."
    )
    expected_versions: dict[Id, Version] | None = Field(
        None,
        max_length=1000,
        description="The notes that you saw, by id. It is a 409 if one has changed, or if another is involved.",
    )


class NoteQuery(Request):
    as_of: Time | None = Field(None, description="Reads what was stored at that time.")


class NoteHistoryQuery(NoteQuery, PageQuery):
    pass


class NoteFilter(NoteQuery):
    tag: Label | None = None
    type: NoteType | None = None
    tier: Tier | None = None
    status: Status | Literal["all"] | None = Field(None, description="By default, active and in conflict.")


class NoteListQuery(NoteFilter, PageQuery):
    pass


class NoteSearch(NoteFilter):
    model_config = example(query_text="What can't Ada eat?")

    query_text: QueryText
    top_k: PageSize = 10
    min_score: float = Field(0.25, ge=0, le=1)
    count_use: bool = Field(True, description="Whether good hits count towards promotion and against expiry.")


class NoteRevision(Cited):
    note_id: str
    version: int
    operation: Operation = Field(description="What made this version.")
    content: str
    type: NoteType | None
    tags: list[str]
    confidence: Confidence
    source: str
    tier: Tier
    status: Status
    reinforced: int
    sources: list[str]
    created_at: UtcTime
    updated_at: UtcTime
    number: int = Field(exclude=True)
    seq: int = Field(exclude=True)
    settled: list[str] = Field(exclude=True)


class Note(NoteRevision):
    conflicts_with: list[str] = Field([])
    suggested_winner: str | None = Field(None, description="The user's own word over an inference, and then the later.")
    withdrawn_sources: list[str] = Field(
        [], description="Its sources that no longer stand. While there are any, it is left out of searches and prompts."
    )


class NoteHit(Note):
    score: float = Field(description="From 0 to 1. Either of the two scores below can carry it.")
    semantic_score: float | None
    keyword_score: float


class NoteHits(BaseModel):
    items: list[NoteHit]
    coverage: Coverage = Field(description="Its counts are of notes.")
    warnings: list[str]


class NotesStatus(BaseModel):
    total: int = Field(description="Without those that were deleted.")
    by_status: dict[str, int]
    by_type: dict[str, int] = Field(description="Of those that are active or in conflict, as is `by_tier`.")
    by_tier: dict[str, int]
    open_conflicts: int = Field(description="Pairs of notes.")
    pending: int = Field(description="Notes that wait for a vector, and so for their relations by meaning.")
    dreamed_at: UtcTime | None
    warnings: list[str]
