"""Requests and results of working memory."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, computed_field, model_validator

from app.citations.stored import Cited, GivenEvidence
from app.log.fields import Change, Deletion, Id, Request, Text, Time, UtcTime
from app.log.schemas import PageQuery
from app.search.schemas import example
from app.text.clean import clean_json

MAX_DEPTH = 32
MAX_TTL_SECONDS = 100 * 366 * 86_400


def _content(value: Any) -> Any:
    if not isinstance(value, str | dict):
        raise ValueError("must be Markdown as a string, or a JSON object")
    return clean_json(value, MAX_DEPTH)


Content = str | dict[str, Any]
GivenContent = Annotated[Content, BeforeValidator(_content)]
GivenSchema = Annotated[dict[str, Any], BeforeValidator(lambda value: clean_json(value, MAX_DEPTH))]
Operation = Literal["put", "patch", "replace", "revert", "delete"]


class Where(Request):
    conversation_id: Id | None = Field(None, description="Picks a conversation's own. Without it, the user's.")


class ReadQuery(Where):
    as_of: Time | None = Field(None, description="Reads what was stored at that time.")


class HistoryQuery(ReadQuery, PageQuery):
    pass


class DeleteQuery(Where, Deletion):
    pass


class Write(Change):
    model_config = example(content="- Name: Ada\n- Allergies: peanuts", template="- Name:\n- Allergies:")

    content: GivenContent | None = Field(None, description="Markdown, or a JSON object. Without it, the content stays.")
    initial_content: GivenContent | None = Field(None, description="The content, but only if there is none yet.")
    template: Text | None = Field(None, description="The blank Markdown. It stays until changed, and null removes it.")
    json_schema: GivenSchema | None = Field(None, alias="schema", description="It stays, as a template does.")
    ttl_seconds: int | None = Field(
        None, ge=1, le=MAX_TTL_SECONDS, description="It expires this long after each change. It stays, too."
    )
    evidence: GivenEvidence = Field([])
    dry_run: bool = Field(False, description="Checks the write and returns its result, but stores nothing.")

    @model_validator(mode="after")
    def _has_a_meaning(self) -> Self:
        if self.template is not None and self.json_schema is not None:
            raise ValueError("give a template for Markdown or a schema for JSON, not both")
        if self.content is None and not self.model_fields_set - {"content", "expected_version", "evidence", "dry_run"}:
            raise ValueError("content: Field required")
        return self


class Replace(Change):
    model_config = example(find="", replace="- Diet: nothing spicy")

    find: Text = Field(description="It must occur exactly once. If it is empty, `replace` is appended.")
    replace: Text
    evidence: GivenEvidence = Field([])


class MemoryRevision(Cited):
    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    user_id: str
    conversation_id: str | None
    version: int
    operation: Operation
    content: Content | None = Field(description="Null in the revision that deleted it.")
    template: str | None = None
    json_schema: dict[str, Any] | None = Field(None, alias="schema")
    ttl_seconds: int | None = None
    updated_at: UtcTime
    expires_at: UtcTime | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def format(self) -> Literal["markdown", "json"]:
        return "json" if isinstance(self.content, dict) else "markdown"

    def is_live(self, moment: datetime) -> bool:
        return self.content is not None and not (self.expires_at and self.expires_at <= moment)
