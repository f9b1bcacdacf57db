"""The one predicate that decides which messages a request may see."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated, Any, ClassVar, Protocol, Self

from pydantic import AfterValidator, Field, model_validator

from app.access.authorised import AuthorisedId
from app.db.pool import Params
from app.log.fields import Id, Request, Role, Text, Time
from app.text.clean import clean_json

_MAX_FILTER_DEPTH = 128
# What other stores' filters call their operators. Any key that begins with $ is taken for one too.
_OPERATORS = frozenset(
    "eq ne neq gt gte ge lt lte le in nin not and or between exists contains icontains like ilike regex".split()
    + "> >= < <= = == !=".split()
)


class TimeRange(Request):
    since: Time | None = Field(None, description="Inclusive.")
    until: Time | None = Field(None, description="Exclusive.")

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.since and self.until and self.since > self.until:
            raise ValueError("since is after until")
        return self


class Filter(Request):
    role: Role | None = None
    time_range: TimeRange | None = None
    conversation_id: Id | None = None
    name: Text | None = None
    meta: Annotated[dict[str, Any], AfterValidator(lambda meta: clean_json(meta, _MAX_FILTER_DEPTH))] | None = Field(
        None, description="Matches messages whose `meta` contains this."
    )


def _operators(value: Any, is_nested: bool = False) -> Iterator[str]:
    """At the top, a key such as `like` is more probably a field. One that joins a list of conditions is not."""
    for key, inner in value.items() if isinstance(value, dict) else ():
        if key.startswith("$") or (key.lower() in _OPERATORS and (is_nested or isinstance(inner, list))):
            yield key
        yield from _operators(inner, is_nested=True)


def is_retracted(user: str, alias: str) -> str:
    """SQL for a row with a `seq`. `IS TRUE` keeps it a hashed list, whatever the statistics say."""
    return f"(({alias}.seq IN (SELECT seq FROM quoth.retracted WHERE user_id = {user})) IS TRUE)"


class Passages(Protocol):
    """What the searches run over: chunks of texts that each have a `seq`."""

    terms_table: ClassVar[str]
    vectors_table: ClassVar[str]

    def on_passages(self, params: Params, alias: str) -> str: ...


@dataclass(frozen=True)
class Visibility:
    """A user's messages that pass every filter. Filters only add up, so nothing can widen a view."""

    terms_table: ClassVar[str] = "quoth.terms"
    vectors_table: ClassVar[str] = "quoth.vectors"

    user_id: AuthorisedId
    filters: tuple[Filter, ...] = ()
    as_of: datetime | None = None
    include_retracted: bool = False

    def narrowed(self, by: Filter | None) -> "Visibility":
        return replace(self, filters=(*self.filters, by)) if by and by != Filter() else self

    @property
    def is_whole_history(self) -> bool:
        return not self.filters and self.as_of is None and not self.include_retracted

    @property
    def time_range(self) -> tuple[datetime | None, datetime | None]:
        ranges = [each.time_range for each in self.filters if each.time_range]
        since = max((each.since for each in ranges if each.since), default=None)
        return since, min((each.until for each in ranges if each.until), default=None)

    @property
    def role(self) -> Role | None:
        return next((each.role for each in self.filters if each.role), None)

    @property
    def warnings(self) -> list[str]:
        """An operator is legal in `meta`, which may hold any key, but it would match nothing without a word."""
        operator = next((key for each in self.filters for key in _operators(each.meta)), None)
        if operator is None:
            return []
        return [
            f"filter.meta matches by containment and has no operators, so '{operator[:40]}' was read as a plain key. "
            "Give the exact value that meta must hold."
        ]

    def identity(self) -> object:
        """What a cursor is bound to."""
        filters = [each.model_dump(exclude_none=True) for each in self.filters]
        return [self.user_id, filters, self.as_of, *(["retracted too"] if self.include_retracted else [])]

    def on_messages(self, params: Params, alias: str = "m") -> str:
        return " AND ".join([*self._shared_columns(params, alias), *self._message_columns(params, alias)])

    def on_passages(self, params: Params, alias: str) -> str:
        """For `terms` and `vectors`, which copy all filtered columns but `name` and `meta`."""
        conditions = list(self._shared_columns(params, alias))
        if others := " AND ".join(self._message_columns(params, "source")):
            # OFFSET 0 keeps this a lookup by key. As a join, stale statistics make it quadratic.
            conditions.append(
                f"EXISTS (SELECT FROM quoth.messages source WHERE source.user_id = {params(self.user_id)} "
                f"AND source.seq = {alias}.seq AND {others} OFFSET 0)"
            )
        return " AND ".join(conditions)

    def _shared_columns(self, params: Params, alias: str) -> Iterator[str]:
        since, until = self.time_range
        tests: list[tuple[str, object]] = [
            ("user_id =", self.user_id),
            ("ts <=", self.as_of),
            ("ts >=", since),
            ("ts <", until),
        ]
        for each in self.filters:
            tests += [("role =", each.role), ("conversation_id =", each.conversation_id)]
        yield from (f"{alias}.{test} {params(value)}" for test, value in tests if value is not None)
        if not self.include_retracted:
            yield f"NOT {is_retracted(params(self.user_id), alias)}"

    def _message_columns(self, params: Params, alias: str) -> Iterator[str]:
        for each in self.filters:
            if each.name is not None:
                yield f"{alias}.name = {params(each.name)}"
            if each.meta:
                yield f"{alias}.meta @> {params(each.meta)}::jsonb"
