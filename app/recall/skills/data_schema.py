"""A skill's JSON Schema for its structured result. It never fetches a reference."""

import json
from collections.abc import Iterator
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012


class DataSchema:
    def __init__(self, text: str) -> None:
        """Raises ValueError."""
        self.document = json.loads(text)
        if not isinstance(self.document, dict):
            raise ValueError("a schema must be a JSON object")
        validator = validator_for(self.document, Draft202012Validator)
        try:
            validator.check_schema(self.document)
        except SchemaError as error:
            raise ValueError(f"not a JSON Schema: {error.message[:200]}") from None
        resolver = Registry().resolver_with_root(Resource.from_contents(self.document, DRAFT202012))
        for reference in _references(self.document):
            try:
                resolver.lookup(reference)
            except Unresolvable:
                raise ValueError(f"$ref {reference[:100]} does not point inside the schema") from None
        self._validator = validator(self.document, registry=Registry())

    def problem(self, data: Any) -> str | None:
        try:
            error = best_match(self._validator.iter_errors(data))
        except (RecursionError, Unresolvable):
            return "data: the skill's schema cannot be applied"
        return f"data{error.json_path[1:]}: {error.message[:300]}" if error else None

    def as_parameter(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The schema for use inside another, and its definitions, which belong at that one's root."""
        definitions = {key: self.document[key] for key in ("$defs", "definitions") if key in self.document}
        return {
            key: value for key, value in self.document.items() if key not in ("$schema", "$id", *definitions)
        }, definitions


def _references(node: object) -> Iterator[str]:
    if isinstance(node, dict) and isinstance(node.get("$ref"), str):
        yield node["$ref"]
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _references(child)
