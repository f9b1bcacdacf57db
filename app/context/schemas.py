"""The request and the result of a context."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field

from app.log.fields import Id, Request, Text, UserId, UtcTime
from app.log.visibility import Filter
from app.observations.schemas import Scope
from app.profile.schemas import DEFAULT_TOKENS, ProfileTokens
from app.search.schemas import Anchored, example

MOST_OMITTED = 50

SectionName = Literal[
    "rules", "note_index", "profile", "observations", "working_memory", "notes", "semantic_recall", "last_messages",
    "tools",
]  # fmt: skip
Reason = Literal["budget", "limit", "shown_elsewhere", "repeat", "unlikely", "unusable"]
Reach = Annotated[int, Field(ge=0, le=20)]


def _switch(value: Any) -> Any:
    """Reads true as a part with its defaults, and false as none. A union type would report each mistake twice."""
    if isinstance(value, bool):
        return {} if value else None
    return value


def _switchable(options: type[BaseModel]) -> BeforeValidator:
    return BeforeValidator(_switch, json_schema_input_type=options | bool | None)


class MessageRange(Request):
    before: Reach = 1
    after: Reach = 1


class RecallOptions(Request):
    top_k: int | None = Field(None, ge=0, le=50, description="By default, as many as are likely to be of use.")
    message_range: Annotated[
        MessageRange,
        BeforeValidator(
            lambda value: {"before": value, "after": value} if isinstance(value, int) else value,
            json_schema_input_type=MessageRange | int,
        ),
    ] = Field(MessageRange(), description="Neighbours on each side of a hit.")
    scope: Scope = "user"
    filter: Filter | None = None


class ProfileOptions(Request):
    max_tokens: ProfileTokens = DEFAULT_TOKENS


class WorkingMemoryOptions(Request):
    user_id: UserId | None = Field(None, description="Takes it from another id, such as a shared project's.")
    scope: Scope | None = Field(None, description="By default both the user's and the conversation's are shown.")


class ObservationOptions(Request):
    scope: Scope | None = Field(None, description="By default, QUOTH_OBSERVE_SCOPE.")


class NoteOptions(Request):
    top_k: int = Field(3, ge=0, le=50, description="Notes to find for the query, besides the rules and the index.")
    min_score: float = Field(0.3, ge=0, le=1)
    count_use: bool = Field(True, description="Whether those found count as used.")


class ContextOptions(Anchored):
    query: Text | None = Field(None, description="What to find evidence for: usually the user's new message.")
    max_tokens: int | None = Field(
        None,
        ge=1,
        le=2_000_000,
        description="For `messages` and `tools`. 8,000, and with observations their thresholds.",
    )
    last_messages: int | None = Field(
        None, ge=0, le=2000, description="10, or with observations all that are unobserved. 0 or false for none."
    )
    semantic_recall: Annotated[RecallOptions | None, _switchable(RecallOptions)] = RecallOptions()
    profile: Annotated[ProfileOptions | None, _switchable(ProfileOptions)] = Field(
        ProfileOptions(),
        description="If absent, it is on unless `semantic_recall` is off or scoped to the conversation.",
    )
    working_memory: Annotated[WorkingMemoryOptions | None, _switchable(WorkingMemoryOptions)] = WorkingMemoryOptions()
    observations: Annotated[ObservationOptions | None, _switchable(ObservationOptions)] = Field(
        ObservationOptions(), description="True starts observing. If absent, they are shown once that has been asked."
    )
    notes: Annotated[NoteOptions | None, _switchable(NoteOptions)] = NoteOptions()
    read_only: bool = Field(False, description="Leaves out the tool, and counts no note as used.")
    wait_ms: int = Field(0, ge=0, le=120_000, description="How long to wait for observations that are far behind.")

    @property
    def profile_options(self) -> ProfileOptions | None:
        """The profile's options, or None if it is off.

        A caller who keeps other conversations out of the evidence does not expect them in a profile.
        """
        reaches_back = self.semantic_recall and self.semantic_recall.scope == "user"
        return self.profile if reaches_back or "profile" in self.model_fields_set else None


class ContextRequest(ContextOptions):
    model_config = example(conversation_id="dinner", query="What can't I eat?", max_tokens=2000)

    conversation_id: Id | None = Field(description="Null reads the user's whole log as one conversation.")


class Omission(BaseModel):
    id: str
    reason: Reason


class Section(BaseModel):
    name: SectionName
    tokens: int
    included: int = Field(description="How many messages, observations, notes, documents or tools.")
    cut: int = Field(description="How many more were wanted, and were left out or shortened.")
    ids: list[str] = Field(description="Of the messages, observations or notes.")
    omitted: list[Omission] = Field([], description=f"Up to {MOST_OMITTED} of the items that were left out.")
    omitted_total: int = 0
    omitted_counts: dict[Reason, int] = Field({}, description="The total for each reason.")


class MemoryTarget(BaseModel):
    user_id: str
    conversation_id: str | None
    version: int = Field(description="For `expected_version`.")


class Context(BaseModel):
    messages: list[dict[str, Any]] = Field(description="For a chat completion, as they stand.")
    tools: list[dict[str, Any]]
    working_memory: MemoryTarget | None = Field(description="What `update_working_memory` is to PATCH.")
    sections: list[Section] = Field(description="One for each part that is switched on. Their tokens add up.")
    tokens: int = Field(description="Estimated on the high side.")
    max_tokens: int
    warnings: list[str]
    read_at: UtcTime | None = Field(None, description="For `unless_erased_since`, when you store the turn.")
