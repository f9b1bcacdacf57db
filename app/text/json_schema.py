"""A JSON Schema that someone else wrote. It never fetches a reference, and never runs for long."""

import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import regex
from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import UnknownType, best_match
from jsonschema.validators import extend, validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

_SECONDS = 1
_CANNOT_APPLY = (
    RecursionError,
    Unresolvable,
    UnknownType,
    TimeoutError,
    regex.error,
    AttributeError,
    TypeError,
    OverflowError,
)
_deadline: ContextVar[float] = ContextVar("deadline")


class JsonSchema:
    def __init__(self, document: Any) -> None:
        """Raises ValueError."""
        if not isinstance(document, dict) or not isinstance(document.get("$schema", ""), str):
            raise ValueError("a schema must be a JSON object, and its $schema a string")
        self.document = document
        validator = validator_for(document, Draft202012Validator)
        try:
            validator.check_schema(document)
        except (SchemaError, RecursionError, OverflowError) as error:
            raise ValueError(f"not a JSON Schema: {getattr(error, 'message', 'it is too complex')[:200]}") from None
        resolver = Registry().resolver_with_root(Resource.from_contents(document, DRAFT202012))
        for reference in _references(document):
            try:
                resolver.lookup(reference)
            except (Unresolvable, ValueError, TypeError):
                raise ValueError(f"$ref {reference[:100]} does not point inside the schema") from None
        self._validator = _timed(validator)(_without_dialects(document), registry=Registry())

    def problem(self, data: Any, field: str) -> str | None:
        """What is wrong with `data`, which is called `field`."""
        before = _deadline.set(time.monotonic() + _SECONDS)
        try:
            error = best_match(self._validator.iter_errors(data))
        except _CANNOT_APPLY:
            return f"{field}: the schema cannot be applied. It is too slow, or a $ref or a type in it means nothing"
        finally:
            _deadline.reset(before)
        return f"{field}{error.json_path[1:]}: {error.message[:300]}" if error else None


def as_parameter(schema: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A schema for use inside another, and its definitions, which belong at that one's root."""
    definitions: dict[str, Any] = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
    return {key: value for key, value in schema.items() if key not in ("$schema", "$id", *definitions)}, definitions


def without_keyword(node: Any, keyword: str, kind: type) -> Any:
    """`kind` tells the keyword from a property of the same name, whose value is a schema."""
    if isinstance(node, list):
        return [without_keyword(each, keyword, kind) for each in node]
    if not isinstance(node, dict):
        return node
    kept = ((key, value) for key, value in node.items() if not (key == keyword and isinstance(value, kind)))
    return {key: without_keyword(value, keyword, kind) for key, value in kept}


def _without_dialects(document: dict[str, Any]) -> Any:
    """At a `$schema`, the library would change to its own validator, which has no deadline."""
    return without_keyword(document, "$schema", str)


def _references(node: object) -> Iterator[str]:
    if isinstance(node, dict):
        yield from (node[key] for key in ("$ref", "$dynamicRef") if isinstance(node.get(key), str))
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _references(child)


def _seconds_left() -> float:
    if (left := _deadline.get(time.monotonic() + _SECONDS) - time.monotonic()) <= 0:
        raise TimeoutError
    return left


@cache
def _timed(validator: Any) -> Any:
    """A few references that each name the next one twice take longer than any caller can wait."""

    def timed(check: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *arguments: _seconds_left() and check(*arguments)

    return extend(validator, {keyword: timed(check) for keyword, check in validator.VALIDATORS.items()})  # type: ignore[no-untyped-call]


def _search(pattern: str, text: str) -> object:
    return regex.search(pattern, text, timeout=_seconds_left(), concurrent=True)


# `re` cannot be stopped, and a pattern that backtracks would halt the whole server. The library has no option for it.
for _module in ("_keywords", "_legacy_keywords", "_utils"):
    vars(import_module(f"jsonschema.{_module}"))["re"] = SimpleNamespace(search=_search)
