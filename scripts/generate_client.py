"""Writes the client's models and routes from the OpenAPI document. A test fails if they are out of date.

python scripts/generate_client.py
"""

import re
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from app.main import app

Json = dict[str, Any]

PACKAGE = Path(__file__).parent.parent / "client" / "quoth"
BY_HAND = frozenset(["export_user", "import_file"])
NOT_FOR_CLIENTS = frozenset(["metrics"])

# The client's models need every field, so it does not offer to return only some.
_UNUSED_FIELDS = frozenset(["return_fields"])
# By operation, an argument that is optional to the server but is the point of the call, and so may be positional.
_POSITIONAL = {"semantic_search": "query_text", "put_working_memory": "content", "patch_working_memory": "content"}
_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_MOST_LITERAL_VALUES = 7  # A Literal of more would be too long for a line.
_NOTICE = "Written by scripts/generate_client.py from the OpenAPI document."


class Argument(NamedTuple):
    key: str  # Its name in the request.
    place: str  # "path", "query", "header" or "body".
    annotation: str
    required: bool

    @property
    def name(self) -> str:
        return "user_id" if self.key == "x-user-id" else self.key.replace("-", "_")


class Generator:
    def __init__(self, document: Json) -> None:
        self._paths: Json = document["paths"]
        self._schemas: Json = document["components"]["schemas"]
        self._models: dict[str, str] = {}

    def files(self) -> dict[str, str]:
        """The source of each generated file, by its name."""
        methods = "\n".join(
            text
            for path, operations in self._paths.items()
            for method, spec in operations.items()
            for text in self._methods(method, path, spec)
        )
        routes = f'''"""{_NOTICE}"""
from __future__ import annotations
from collections.abc import Sequence
from typing import Literal
from quoth import models
from quoth._flows import Flow, Items, iteration, operation
from quoth._transport import OMIT, Call, Fields, Omit, Time, Transport, new_key
class Routes(Transport):
{textwrap.indent(methods, "    ")}'''
        models = f'''"""What the routes return. {_NOTICE}"""
from datetime import datetime
from typing import Any
from pydantic import BaseModel, ConfigDict, Field
class Model(BaseModel):
    """A newer server's fields are kept, and its new values are accepted."""
    model_config = ConfigDict(extra="allow", populate_by_name=True)
{"".join(self._models.values())}'''
        return {name: _formatted(name, text) for name, text in (("_routes.py", routes), ("models.py", models))}

    def _methods(self, method: str, path: str, spec: Json) -> Iterator[str]:
        """The source of an operation's method, and of an iterator over its items if it has pages."""
        name, answer = spec["operationId"], spec["responses"]["200"]["content"].get("application/json")
        # This comes first because it also writes the result's model, which the methods written by hand need too.
        result = self._result_type(answer["schema"]) if answer else ""
        if name in BY_HAND | NOT_FOR_CLIENTS:
            return
        arguments = sorted(
            self._arguments(spec), key=lambda argument: (argument.name != "user_id", not argument.required)
        )
        has_key = any(argument.key == "idempotency-key" for argument in arguments)
        repeatable = spec["x-scope"] == "read" or spec.get("x-repeatable", False) or has_key
        summary = spec.get("description", "").partition("\n\n")[0] or f"{method.upper()} {path}"
        doc = textwrap.fill(f'"""{summary}"""', 108, initial_indent="    ", subsequent_indent="    ")
        call = _call(method, path, repeatable, arguments)
        yield f"@operation\ndef {name}({_signature(name, arguments)}) -> Flow[models.{result}]:\n{doc}"
        yield f"    return self._call(models.{result}, {call})"
        if any(argument.key == "cursor" for argument in arguments):
            others = [argument for argument in arguments if argument.key != "cursor"]
            item = self._result_type(self._resolved(answer["schema"])["properties"]["items"]["items"])
            yield "@iteration"
            yield f"def iter_{name.removeprefix('list_')}({_signature(name, others)}) -> Items[models.{item}]:"
            yield f'    """Every item of `{name}`, page after page."""'
            yield f"    return self._pages(models.{result}, {_call(method, path, repeatable, others)})"

    def _arguments(self, spec: Json) -> Iterator[Argument]:
        body = self._resolved(
            spec.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
        )
        fields = body.get("properties", {})
        for parameter in spec.get("parameters", []):
            is_user = parameter["name"] == "x-user-id"
            if parameter["name"] not in fields:
                annotation = "str" if is_user else self._argument_type(parameter["schema"])
                yield Argument(parameter["name"], parameter["in"], annotation, is_user or parameter["required"])
        for key in fields:
            if key not in _UNUSED_FIELDS:
                yield Argument(key, "body", self._argument_type(fields[key]), key in body.get("required", []))

    def _argument_type(self, schema: Json) -> str:
        if schema.get("description", "").startswith("ISO 8601"):
            return "Time"
        if "anyOf" in schema:
            return " | ".join(dict.fromkeys(map(self._argument_type, schema["anyOf"])))
        if len(schema.get("enum", [])) > _MOST_LITERAL_VALUES:
            return "str"
        if "enum" in schema or "const" in schema:
            return f"Literal{schema.get('enum') or [schema['const']]}"
        if schema.get("type") == "array":
            return f"Sequence[{self._argument_type(schema['items'])}]"
        return _SCALARS.get(schema.get("type", ""), "Fields")

    def _result_type(self, schema: Json) -> str:
        if "$ref" in schema:
            return self._model(schema["$ref"].rpartition("/")[2])
        if "anyOf" in schema:
            return " | ".join(dict.fromkeys(map(self._result_type, schema["anyOf"])))
        if schema.get("type") == "array":
            return f"list[{self._result_type(schema['items'])}]"
        if schema.get("type") == "object":
            values = schema.get("additionalProperties")
            return f"dict[str, {self._result_type(values) if isinstance(values, dict) else 'Any'}]"
        return "datetime" if schema.get("format") == "date-time" else _SCALARS.get(schema.get("type", ""), "Any")

    def _model(self, key: str) -> str:
        """Writes the model of a named schema, once, and returns its name. `Page_Note_` becomes `NotePage`."""
        name = re.sub(r"^Page_(\w+)_$", r"\1Page", key).partition("-")[0]
        schema = self._schemas[key]
        if name not in self._models:
            required = schema.get("required", [])
            fields = [self._field(field, spec, required) for field, spec in schema["properties"].items()]
            self._models[name] = f"class {name}(Model):\n{''.join(fields)}"
        return name

    def _field(self, key: str, schema: Json, required: list[str]) -> str:
        annotation = self._result_type(schema)
        if key == "schema":  # pydantic has a method of that name.
            return f'    schema_: {annotation} = Field(None, alias="schema")\n'
        if key in required:
            return f"    {key}: {annotation}\n"
        default = "None" if schema.get("default") is None else f"Field({schema['default']!r})"
        return f"    {key}: {annotation} = {default}\n"

    def _resolved(self, schema: Json) -> Json:
        """The named schema that this one refers to, or an empty one."""
        reference = schema.get("anyOf", [schema])[0].get("$ref")
        return self._schemas[reference.rpartition("/")[2]] if reference else {}


def _signature(name: str, arguments: list[Argument]) -> str:
    def written(argument: Argument) -> str:
        return f"{argument.name}: {argument.annotation}" + ("" if argument.required else " | Omit = OMIT")

    positional = [argument for argument in arguments if argument.required or argument.key == _POSITIONAL.get(name)]
    named = [written(argument) for argument in arguments if argument not in positional]
    return ", ".join(["self", *map(written, positional), *(["*"] if named else []), *named])


def _call(method: str, path: str, repeatable: bool, arguments: list[Argument]) -> str:
    """The source of the `Call` that a method sends."""

    def entry(argument: Argument) -> str:
        value = f"new_key({argument.name})" if argument.name == "idempotency_key" else argument.name
        return f"{argument.key!r}: {value}"

    parts = [repr(method.upper()), repr(path), f"repeatable={repeatable}"]
    for option, place in (("ids", "path"), ("query", "query"), ("headers", "header"), ("body", "body")):
        if entries := ", ".join(entry(argument) for argument in arguments if argument.place == place):
            parts.append(f"{option}={{{entries}}}")
    return f"Call({', '.join(parts)})"


def _formatted(name: str, text: str) -> str:
    for command in (["check", "--fix-only", "--quiet"], ["format"]):
        ruff = [sys.executable, "-m", "ruff", *command, "--stdin-filename", str(PACKAGE / name)]
        text = subprocess.run(ruff, input=text, capture_output=True, text=True, check=True).stdout
    return text


if __name__ == "__main__":
    for file_name, source in Generator(app.openapi()).files().items():
        (PACKAGE / file_name).write_text(source)
