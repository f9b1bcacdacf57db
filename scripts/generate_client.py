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

# The client's models have every field.
_LEFT_OUT = frozenset(["return_fields"])
# Optional to the server, but what a caller means to give.
_LEADING = {"semantic_search": "query_text", "put_working_memory": "content", "patch_working_memory": "content"}
_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_NOTICE = "Written by scripts/generate_client.py from the OpenAPI document."


class Argument(NamedTuple):
    key: str
    place: str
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
        operations = [(method, path, each) for path, methods in self._paths.items() for method, each in methods.items()]
        methods = "\n".join(text for each in operations for text in self._methods(*each))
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
        name, answer = spec["operationId"], spec["responses"]["200"]["content"].get("application/json")
        result = self._result(answer["schema"]) if answer else ""
        if name in BY_HAND | NOT_FOR_CLIENTS:
            return
        arguments = sorted(self._arguments(spec), key=lambda each: (each.name != "user_id", not each.required))
        has_key = any(each.key == "idempotency-key" for each in arguments)
        repeatable = spec["x-scope"] == "read" or spec.get("x-repeatable", False) or has_key
        summary = spec.get("description", "").partition("\n\n")[0] or f"{method.upper()} {path}"
        doc = textwrap.fill(f'"""{summary}"""', 108, initial_indent="    ", subsequent_indent="    ")
        call = _call(method, path, repeatable, arguments)
        yield f"@operation\ndef {name}({_signature(name, arguments)}) -> Flow[models.{result}]:\n{doc}"
        yield f"    return self._call(models.{result}, {call})"
        if len(others := [each for each in arguments if each.key != "cursor"]) < len(arguments):
            item = self._result(self._resolved(answer["schema"])["properties"]["items"]["items"])
            yield "@iteration"
            yield f"def iter_{name.removeprefix('list_')}({_signature(name, others)}) -> Items[models.{item}]:"
            yield f'    """Every item of `{name}`, page after page."""'
            yield f"    return self._pages(models.{result}, {_call(method, path, repeatable, others)})"

    def _arguments(self, spec: Json) -> Iterator[Argument]:
        body = self._resolved(
            spec.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
        )
        fields = body.get("properties", {})
        for each in spec.get("parameters", []):
            is_user = each["name"] == "x-user-id"
            if each["name"] not in fields:
                annotation = "str" if is_user else self._annotation(each["schema"])
                yield Argument(each["name"], each["in"], annotation, is_user or each["required"])
        for key in (each for each in fields if each not in _LEFT_OUT):
            yield Argument(key, "body", self._annotation(fields[key]), key in body.get("required", []))

    def _annotation(self, schema: Json) -> str:
        if schema.get("description", "").startswith("ISO 8601"):
            return "Time"
        if "anyOf" in schema:
            return " | ".join(dict.fromkeys(map(self._annotation, schema["anyOf"])))
        if len(schema.get("enum", [])) > 7:  # Too long for a line.
            return "str"
        if "enum" in schema or "const" in schema:
            return f"Literal{schema.get('enum') or [schema['const']]}"
        if schema.get("type") == "array":
            return f"Sequence[{self._annotation(schema['items'])}]"
        return _SCALARS.get(schema.get("type", ""), "Fields")

    def _result(self, schema: Json) -> str:
        if "$ref" in schema:
            return self._model(schema["$ref"].rpartition("/")[2])
        if "anyOf" in schema:
            return " | ".join(dict.fromkeys(map(self._result, schema["anyOf"])))
        if schema.get("type") == "array":
            return f"list[{self._result(schema['items'])}]"
        if schema.get("type") == "object":
            values = schema.get("additionalProperties")
            return f"dict[str, {self._result(values) if isinstance(values, dict) else 'Any'}]"
        return "datetime" if schema.get("format") == "date-time" else _SCALARS.get(schema.get("type", ""), "Any")

    def _model(self, key: str) -> str:
        name, schema = re.sub(r"^Page_(\w+)_$", r"\1Page", key).partition("-")[0], self._schemas[key]
        if name not in self._models:
            fields = [self._field(key, each, schema.get("required", [])) for key, each in schema["properties"].items()]
            self._models[name] = f"class {name}(Model):\n{''.join(fields)}"
        return name

    def _field(self, key: str, schema: Json, required: list[str]) -> str:
        annotation = self._result(schema)
        if key == "schema":  # pydantic has a method of that name.
            return f'    schema_: {annotation} = Field(None, alias="schema")\n'
        default = "" if key in required else f" = Field({schema.get('default')!r})"
        return f"    {key}: {annotation}{default.replace('Field(None)', 'None')}\n"

    def _resolved(self, schema: Json) -> Json:
        reference = schema.get("anyOf", [schema])[0].get("$ref")
        return self._schemas[reference.rpartition("/")[2]] if reference else {}


def _signature(name: str, arguments: list[Argument]) -> str:
    def written(each: Argument) -> str:
        return f"{each.name}: {each.annotation}" + ("" if each.required else " | Omit = OMIT")

    leading = [each for each in arguments if each.required or each.key == _LEADING.get(name)]
    named = [written(each) for each in arguments if each not in leading]
    return ", ".join(["self", *map(written, leading), *(["*"] if named else []), *named])


def _call(method: str, path: str, repeatable: bool, arguments: list[Argument]) -> str:
    parts = [repr(method.upper()), repr(path), f"repeatable={repeatable}"]
    for option, place in (("ids", "path"), ("query", "query"), ("headers", "header"), ("body", "body")):
        values = {each.key: each.name for each in arguments if each.place == place}
        pairs = (
            f"{key!r}: {f'new_key({name})' if name == 'idempotency_key' else name}" for key, name in values.items()
        )
        parts += [f"{option}={{{', '.join(pairs)}}}"] if values else []
    return f"Call({', '.join(parts)})"


def _formatted(name: str, text: str) -> str:
    for command in (["check", "--fix-only", "--quiet"], ["format"]):
        ruff = [sys.executable, "-m", "ruff", *command, "--stdin-filename", str(PACKAGE / name)]
        text = subprocess.run(ruff, input=text, capture_output=True, text=True, check=True).stdout
    return text


if __name__ == "__main__":
    for file_name, source in Generator(app.openapi()).files().items():
        (PACKAGE / file_name).write_text(source)
