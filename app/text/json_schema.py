"""A JSON Schema that someone else wrote. It never fetches a reference.

A pattern that backtracks, or references that double at each level, can run for ever. No validator is free of the
second, so whatever meets a caller's data goes through `app.offload.schemas`, which can stop it.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import UnknownType, ValidationError, best_match
from jsonschema.validators import extend, validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

_CANNOT_APPLY = (RecursionError, Unresolvable, UnknownType, re.error, AttributeError, TypeError, OverflowError)


class JsonSchema:
    def __init__(self, document: Any) -> None:
        """Raises ValueError unless `document` is a valid schema whose references all point inside it."""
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
        self._validator = _with_quick_uniqueness(validator)(_without_dialects(document), registry=Registry())

    def problem(self, data: Any, field: str) -> str | None:
        """What is wrong with `data`, which is called `field`."""
        try:
            error = best_match(self._validator.iter_errors(data))
        except _CANNOT_APPLY:
            return f"{field}: the schema cannot be applied. A $ref in it never ends, or a type in it means nothing"
        return f"{field}{error.json_path[1:]}: {error.message[:300]}" if error else None


def first_problem(schema: Any, data: Any, field: str | None) -> str | None:
    """What is wrong with the schema, or else with `data`. Without a `field` to call it, `data` is not checked."""
    try:
        checked = JsonSchema(schema)
    except ValueError as error:
        return f"schema: {error}"
    return checked.problem(data, field) if field else None


def as_parameter(schema: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A schema for use inside another, and its definitions, which belong at that one's root."""
    definitions: dict[str, Any] = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
    return {key: value for key, value in schema.items() if key not in ("$schema", "$id", *definitions)}, definitions


def without_keyword(node: Any, keyword: str, kind: type) -> Any:
    """A copy of a schema without this keyword, at any depth.

    `kind` is the type of the keyword's value. It tells the keyword from a property of that name, whose value is a
    schema.
    """
    if isinstance(node, list):
        return [without_keyword(child, keyword, kind) for child in node]
    if not isinstance(node, dict):
        return node
    kept = ((key, value) for key, value in node.items() if not (key == keyword and isinstance(value, kind)))
    return {key: without_keyword(value, keyword, kind) for key, value in kept}


def _without_dialects(document: dict[str, Any]) -> Any:
    """A copy without `$schema`, at which the library would go back to its own validator and slow `uniqueItems`."""
    return without_keyword(document, "$schema", str)


def _references(node: object) -> Iterator[str]:
    if isinstance(node, dict):
        yield from (node[key] for key in ("$ref", "$dynamicRef") if isinstance(node.get(key), str))
        for child in node.values():
            yield from _references(child)
    elif isinstance(node, list):
        for child in node:
            yield from _references(child)


@cache
def _with_quick_uniqueness(validator: Any) -> Any:
    return extend(validator, {"uniqueItems": _unique_items})  # type: ignore[no-untyped-call]


def _unique_items(_: object, is_wanted: bool, data: object, __: object) -> Iterator[ValidationError]:
    """Checks `uniqueItems` by hashing. The library's own check compares every object with every other."""
    if is_wanted and isinstance(data, list) and len(set(map(_hashable, data))) < len(data):
        yield ValidationError("has non-unique elements")


def _hashable(value: object) -> object:
    """A hashable form of a value. Two are equal as they are in JSON, where 1 is 1.0 and is not true."""
    if isinstance(value, dict):
        return frozenset((key, _hashable(inner)) for key, inner in value.items())
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    return isinstance(value, bool), value
