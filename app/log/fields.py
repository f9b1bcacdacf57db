"""Field types that requests share. Each accepts what people send, and yields what can be stored."""

import re
import uuid
from datetime import datetime
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    WithJsonSchema,
)

from app.access.grant import Grant
from app.errors import InvalidArgument, TooLarge
from app.settings import Settings
from app.text.clean import clean_text
from app.text.times import format_time, parse_time

_NOT_IN_ID = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")
_KEYED_IDS = uuid.UUID("6f0c1b0e-5d1c-4a57-9a53-71756f746831")
StoredRole = Literal["user", "assistant", "system", "developer", "tool"]
_ROLE_SYNONYMS = {
    "human": "user",
    "ai": "assistant",
    "bot": "assistant",
    "model": "assistant",
    "function": "tool",
}


class Request(BaseModel):
    """An unknown key is refused, because a misspelt filter that is ignored widens a search."""

    model_config = ConfigDict(extra="forbid")


def _valid_id(value: Any) -> Any:
    if isinstance(value, int) and not isinstance(value, bool):
        return str(value)
    if not isinstance(value, str):
        return value
    if _NOT_IN_ID.search(value):
        raise ValueError("may not hold NUL, other control characters or lone surrogates")
    if value.strip() in ("", ".", ".."):  # HTTP clients would resolve dots in a URL's path.
        raise ValueError("may not be blank, '.' or '..'")
    return value


def _valid_user_id(value: str) -> str:
    if "%" in value or "/" in value:
        raise ValueError("may not hold % or /")
    if value != value.strip():  # A header would lose it, and so name another user.
        raise ValueError("may not begin or end with white space")
    return value


def _normalised_role(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    role = clean_text(value).strip().lower()
    return _ROLE_SYNONYMS.get(role, role)


def known_role(value: str) -> str | None:
    """The stored role that a word such as "Human" stands for, or None."""
    role: str = _normalised_role(value)
    return role if role in get_args(StoredRole) else None


def _cleaned_text(value: Any) -> Any:
    return clean_text(value) if isinstance(value, str) else value


def _valid_query(value: str) -> str:
    if not value.strip():
        raise ValueError("may not be blank")
    return value


def checked_id(value: str, field: str) -> str:
    """Check an id that comes from outside a request body."""
    try:
        _valid_id(value)
        return _valid_user_id(value) if field in ("user_id", "user_prefix") else value
    except ValueError as error:
        raise InvalidArgument(f"{field}: {error}") from None


def keyed_id(key: str) -> str:
    """An id that always follows from the same key. A retry then writes a known id, and stores nothing more."""
    return str(uuid.uuid5(_KEYED_IDS, key))


def check_id_length(value: str | None, field: str, settings: Settings) -> None:
    if value and len(value) > (limit := settings.max_id_chars):
        raise InvalidArgument(f"{field}: {len(value)} characters, and the limit is {limit} (QUOTH_MAX_ID_CHARS)")


def check_query_length(text: str, field: str, settings: Settings) -> None:
    if len(text) > (limit := settings.max_query_chars):
        raise TooLarge(f"{field}: {len(text)} characters, and the limit is {limit} (QUOTH_MAX_QUERY_CHARS)")


Id = Annotated[str, BeforeValidator(_valid_id)]
UserId = Annotated[Id, AfterValidator(_valid_user_id), Field(examples=["ada"])]
Role = Annotated[StoredRole, BeforeValidator(_normalised_role)]
Text = Annotated[str, BeforeValidator(_cleaned_text)]
QueryText = Annotated[Text, AfterValidator(_valid_query)]
Time = Annotated[
    datetime,
    BeforeValidator(lambda value: parse_time(value)),
    WithJsonSchema(
        {
            "anyOf": [{"type": "string"}, {"type": "number"}],
            "description": "ISO 8601, a date, or epoch seconds or milliseconds. UTC if it has no zone.",
        },
        mode="validation",
    ),
]
UtcTime = Annotated[
    datetime,
    PlainSerializer(format_time, when_used="json"),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]
PageSize = Annotated[int, Field(ge=1, le=200)]
Version = Annotated[int, Field(ge=0, lt=2**31)]


class Change(Request):
    """A change to something that has versions."""

    expected_version: Version | None = Field(
        None, description="Refuses the write with 409 unless this is the current version. 0 means that there is none."
    )


class Revert(Change):
    version: Version | None = Field(None, description="By default, the one before the current.")


class Deletion(Change):
    erase: bool = Field(False, description="Also removes its history, for good. It needs the scope admin.")

    def check_allowed(self, grant: Grant) -> None:
        grant.require("admin" if self.erase else "write")
