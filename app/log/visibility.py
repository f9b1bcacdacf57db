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
    """The keys in a `meta` filter that look like another store's operators.

    At the top level a key such as `like` is more probably a field, so there it counts only if it holds a list.
    """
    if not isinstance(value, dict):
        return
    for key, inner in value.items():
        if key.startswith("$") or (key.lower() in _OPERATORS and (is_nested or isinstance(inner, list))):
            yield key
        yield from _operators(inner, is_nested=True)


def is_retracted(user: str, alias: str) -> str:
    """An SQL condition: whether the message with the `seq` of row `alias` is retracted.

    `user` is the placeholder of the user's id. `IS TRUE` makes the planner hash the retracted seqs once, whatever the
    statistics say.
    """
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
        ranges = [filter_.time_range for filter_ in self.filters if filter_.time_range]
        since = max((times.since for times in ranges if times.since), default=None)
        until = min((times.until for times in ranges if times.until), default=None)
        return since, until

    @property
    def role(self) -> Role | None:
        return next((filter_.role for filter_ in self.filters if filter_.role), None)

    @property
    def warnings(self) -> list[str]:
        """A warning if a `meta` filter seems to hold an operator.

        It is no error, since `meta` may hold any key. But the filter would silently match nothing.
        """
        operator = next((key for filter_ in self.filters for key in _operators(filter_.meta)), None)
        if operator is None:
            return []
        return [
            f"filter.meta matches by containment and has no operators, so '{operator[:40]}' was read as a plain key. "
            "Give the exact value that meta must hold."
        ]

    def identity(self) -> object:
        """All that defines this view, as a value that a cursor can be bound to."""
        filters = [filter_.model_dump(exclude_none=True) for filter_ in self.filters]
        identity = [self.user_id, filters, self.as_of]
        return [*identity, "retracted too"] if self.include_retracted else identity

    def on_messages(self, params: Params, alias: str = "m") -> str:
        """The SQL condition for a row of `messages`."""
        return " AND ".join([*self._shared_conditions(params, alias), *self._message_conditions(params, alias)])

    def on_passages(self, params: Params, alias: str) -> str:
        """The SQL condition for a row of `terms` or `vectors`. They copy all filtered columns but `name` and `meta`."""
        conditions = list(self._shared_conditions(params, alias))
        if others := " AND ".join(self._message_conditions(params, "source")):
            # OFFSET 0 keeps this a lookup by key. As a join, stale statistics make it quadratic.
            conditions.append(
                f"EXISTS (SELECT FROM quoth.messages source WHERE source.user_id = {params(self.user_id)} "
                f"AND source.seq = {alias}.seq AND {others} OFFSET 0)"
            )
        return " AND ".join(conditions)

    def _shared_conditions(self, params: Params, alias: str) -> Iterator[str]:
        """The conditions on columns that messages, terms and vectors all have."""
        since, until = self.time_range
        comparisons: list[tuple[str, object]] = [
            ("user_id =", self.user_id),
            ("ts <=", self.as_of),
            ("ts >=", since),
            ("ts <", until),
        ]
        for filter_ in self.filters:
            comparisons += [("role =", filter_.role), ("conversation_id =", filter_.conversation_id)]
        yield from (f"{alias}.{comparison} {params(value)}" for comparison, value in comparisons if value is not None)
        if not self.include_retracted:
            yield f"NOT {is_retracted(params(self.user_id), alias)}"

    def _message_conditions(self, params: Params, alias: str) -> Iterator[str]:
        """The conditions on columns that only messages have."""
        for filter_ in self.filters:
            if filter_.name is not None:
                yield f"{alias}.name = {params(filter_.name)}"
            if filter_.meta:
                yield f"{alias}.meta @> {params(filter_.meta)}::jsonb"
