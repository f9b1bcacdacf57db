"""The tools as the model sees them, and their arguments as the server reads them. None names a user.

The definitions are written out, not generated: they go into every prompt, so they must be short, and
they keep to the few schema keywords that every provider accepts.
"""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Annotated, Any, Literal, cast

from pydantic import AfterValidator, AliasChoices, BeforeValidator, Field, ValidationInfo, model_validator

from app.citations.submit_tool import submit_tool
from app.log.fields import Id, QueryText, Request, Role, Text
from app.log.visibility import Filter, TimeRange
from app.models.chat import Json, function_tool, object_schema
from app.text.json_schema import JsonSchema
from app.text.times import parse_time

_MAX_COUNT = 30


def _local_time(value: object, info: ValidationInfo) -> datetime:
    return parse_time(value, info.context)


LocalTime = Annotated[datetime, BeforeValidator(_local_time)]
Count = Annotated[int, Field(ge=0), AfterValidator(lambda count: min(count, _MAX_COUNT))]


class Arguments(Request):
    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: Any) -> Any:
        """Drops nulls and empty strings, with which models fill the arguments that they do not need."""
        return {key: value for key, value in given.items() if value not in (None, "")}


class FilterArguments(Arguments):
    since: LocalTime | None = None
    until: LocalTime | None = None
    role: Role | None = None
    speaker: Text | None = None
    conversation_id: Id | None = None
    filter: Filter | None = None
    limit: Count = Field(10, ge=1, validation_alias=AliasChoices("limit", "top_k", "page_size"))

    def as_filter(self) -> Filter:
        times = TimeRange(since=self.since, until=self.until) if self.since or self.until else None
        name, role = self.speaker, self.role
        if name in ("user", "assistant"):  # The model sees the role as the speaker of a message with no name.
            name, role = None, cast(Role, name)
        return Filter(role=role, name=name, conversation_id=self.conversation_id, time_range=times)


class SearchArguments(FilterArguments):
    query: QueryText = Field(max_length=2000, validation_alias=AliasChoices("query", "query_text"))


class ListArguments(FilterArguments):
    order: Literal["desc", "asc"] = "desc"
    cursor: str | None = None


class NeighborsArguments(Arguments):
    message_id: Id
    before: Count = 3
    after: Count = 3
    scope: Literal["user", "conversation"] = "conversation"


class MessageArguments(Arguments):
    message_id: Id
    offset: int = Field(0, ge=0)


class SkillArguments(Arguments):
    name: str = Field(validation_alias=AliasChoices("name", "skill"))


class FileArguments(SkillArguments):
    path: str
    offset: int = Field(0, ge=0)


_TEXT, _NUMBER = {"type": "string"}, {"type": "integer"}
_NARROWING = {"since": _TEXT, "until": _TEXT, "speaker": _TEXT, "limit": _NUMBER}
_QUERY = object_schema(["query"], query=_TEXT, **_NARROWING)
_SEARCHES = {
    "search": ("Best matches for a question, by words, meaning and date.", _QUERY),
    "lexical_search": ('Exact words and names. Takes "phrases", AND, OR and -word.', _QUERY),
    "semantic_search": ("Nearest in meaning, in any language.", _QUERY),
    "messages_list": (
        "Messages by time.",
        object_schema(**_NARROWING, order={"type": "string", "enum": ["desc", "asc"]}, cursor=_TEXT),
    ),
    "neighbors": (
        "A message at greater length, with those around it.",
        object_schema(["message_id"], message_id=_TEXT, before=_NUMBER, after=_NUMBER),
    ),
    "read_message": (
        "Read a long message, from a character offset.",
        object_schema(["message_id"], message_id=_TEXT, offset=_NUMBER),
    ),
}


def definitions(allowed: Collection[str], skills: Sequence[str], schema: JsonSchema | None) -> list[Json]:
    skill = {"type": "string", "enum": list(skills)}
    optional = _SEARCHES | {
        "load_skill": ("Load a skill's instructions.", object_schema(["name"], name=skill)),
        "read_skill_file": (
            "Read a file of a skill.",
            object_schema(["name", "path"], name=_TEXT, path=_TEXT, offset=_NUMBER),
        ),
    }
    return [
        *(function_tool(name, *tool) for name, tool in optional.items() if name in allowed),
        submit_tool(schema, with_finding=True),
    ]
