"""The tools as the model sees them, and their arguments as the server reads them. None names a user.

The definitions are written out, not generated: they go into every prompt, so they must be short, and
they keep to the few schema keywords that every provider accepts.
"""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AliasChoices, BeforeValidator, Field, ValidationInfo, model_validator

from app.log.fields import Id, QueryText, Request, Role
from app.log.visibility import Filter, TimeRange
from app.models.chat import Json, function_tool
from app.text.json_schema import JsonSchema, as_parameter
from app.text.times import parse_time

SUBMIT = "submit_view"
_MOST = 30


def _local_time(value: object, info: ValidationInfo) -> datetime:
    return parse_time(value, info.context)


LocalTime = Annotated[datetime, BeforeValidator(_local_time)]
Count = Annotated[int, Field(ge=0), AfterValidator(lambda count: min(count, _MOST))]


class Arguments(Request):
    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: Any) -> Any:
        """Models fill what they do not need with null or an empty string."""
        return {key: value for key, value in given.items() if value not in (None, "")}


class Narrowing(Arguments):
    since: LocalTime | None = None
    until: LocalTime | None = None
    role: Role | None = None
    conversation_id: Id | None = None
    filter: Filter | None = None
    limit: Count = Field(10, ge=1, validation_alias=AliasChoices("limit", "top_k", "page_size"))

    def as_filter(self) -> Filter:
        times = TimeRange(since=self.since, until=self.until) if self.since or self.until else None
        return Filter(role=self.role, conversation_id=self.conversation_id, time_range=times)


class SearchArguments(Narrowing):
    query: QueryText = Field(max_length=2000, validation_alias=AliasChoices("query", "query_text"))


class ListArguments(Narrowing):
    order: Literal["desc", "asc"] = "desc"
    cursor: str | None = None


class NeighborsArguments(Arguments):
    message_id: Id
    before: Count = 3
    after: Count = 3
    scope: Literal["user", "conversation"] = "conversation"


class SkillArguments(Arguments):
    name: str = Field(validation_alias=AliasChoices("name", "skill"))


class FileArguments(SkillArguments):
    path: str
    offset: int = Field(0, ge=0)


def _object(required: Sequence[str] = (), /, **properties: Json) -> Json:
    return {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})


_TEXT, _NUMBER = {"type": "string"}, {"type": "integer"}
_NARROWING = {"since": _TEXT, "until": _TEXT, "role": _TEXT, "limit": _NUMBER}
_QUERY = _object(["query"], query=_TEXT, **_NARROWING)
_SEARCHES = {
    "search": ("Best matches for a question, by words, meaning and date.", _QUERY),
    "lexical_search": ('Exact words and names. Takes "phrases", AND, OR and -word.', _QUERY),
    "semantic_search": ("Nearest in meaning, in any language.", _QUERY),
    "messages_list": (
        "Messages by time.",
        _object(**_NARROWING, order={"type": "string", "enum": ["desc", "asc"]}, cursor=_TEXT),
    ),
    "neighbors": (
        "A message at greater length, with those around it.",
        _object(["message_id"], message_id=_TEXT, before=_NUMBER, after=_NUMBER),
    ),
}


def definitions(allowed: Collection[str], skills: Sequence[str], schema: JsonSchema | None) -> list[Json]:
    skill = {"type": "string", "enum": list(skills)}
    optional = _SEARCHES | {
        "load_skill": ("Load a skill's instructions.", _object(["name"], name=skill)),
        "read_skill_file": (
            "Read a file of a skill.",
            _object(["name", "path"], name=_TEXT, path=_TEXT, offset=_NUMBER),
        ),
    }
    tools = {name: tool for name, tool in optional.items() if name in allowed}
    tools[SUBMIT] = ("Submit the view. This ends the run.", _submission(schema))
    return [function_tool(name, *tool) for name, tool in tools.items()]


def _submission(schema: JsonSchema | None) -> Json:
    citation = _object(["message_id", "quote"], message_id=_TEXT, quote=_TEXT)
    claim = _object(["text", "citations"], text=_TEXT, citations={"type": "array", "items": citation})
    claims = {"type": "array", "items": claim}
    if not schema:
        return _object(["claims"], claims=claims, answer=_TEXT)
    data, shared = as_parameter(schema.document)
    return _object(["claims", "data"], claims=claims, answer=_TEXT, data=data) | shared
