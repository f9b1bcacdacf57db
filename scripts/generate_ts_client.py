"""Writes the TypeScript client's types and routes from the OpenAPI document. A test fails if they are out of date.

npm install --prefix client-ts && python scripts/generate_ts_client.py
"""

import json
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from app.main import app

Json = dict[str, Any]

PACKAGE = Path(__file__).parent.parent / "client-ts"
_NOT_GENERATED = frozenset(["export_user", "import_file", "metrics"])
_HEAD = """// Written by scripts/generate_ts_client.py from the OpenAPI document.

import { type CallOptions, Transport } from "./transport.js";
import type { Arguments, Item, Result } from "./types.js";

export class Routes extends Transport {
"""


def files(document: Json) -> dict[str, str]:
    methods = [
        text
        for path, operations in document["paths"].items()
        for method, spec in operations.items()
        if spec["operationId"] not in _NOT_GENERATED
        for text in _methods(method, path, spec, _body_of(spec, document))
    ]
    routes = _HEAD + "\n\n".join(methods) + "\n}\n"
    return {
        "schema.ts": _run(json.dumps(document), "openapi-typescript", "--default-non-nullable=false"),
        "routes.ts": _run(routes, "biome", "format", "--stdin-file-path=src/routes.ts"),
    }


def _methods(method: str, path: str, spec: Json, body: Json | None) -> Iterator[str]:
    """The source of an operation's method, and of an iterator over its items if it has pages."""
    name, parameters = spec["operationId"], spec.get("parameters", [])
    route, fields = _route(method, path, spec, body), (body or {}).get("properties", {})
    required = {parameter["name"] for parameter in parameters if parameter["required"]} | set(
        (body or {}).get("required", [])
    )
    arguments_type = f'Arguments<"{name}">' + (" & { idempotency_key?: string }" if route.get("hasKey") else "")
    default = "" if required - {"user_id"} else " = {}"
    user_parameter = "userId: string, " if "user" in route else ""
    signature = f"{user_parameter}args: {arguments_type}{default}, options?: CallOptions"
    passed = f"{json.dumps(route)}, {'userId' if 'user' in route else 'null'}, args, options"
    summary = " ".join(spec.get("description", "").partition("\n\n")[0].split()) or f"{method.upper()} {path}"
    yield f'/** {summary} */\n{_camel(name)}({signature}): Promise<Result<"{name}">> {{ return this.call({passed}); }}'
    if "cursor" in fields or any(parameter["name"] == "cursor" for parameter in parameters):
        iterator = _camel(f"iter_{name.removeprefix('list_')}")
        yield (
            f"/** Every item of `{_camel(name)}`, page after page. */\n"
            f'{iterator}({signature}): AsyncGenerator<Item<"{name}">> {{ return this.pages({passed}); }}'
        )


def _route(method: str, path: str, spec: Json, body: Json | None) -> Json:
    """What the client's transport needs to know of an operation. `user` says where the user's id goes."""
    places = {parameter["name"]: parameter["in"] for parameter in spec.get("parameters", [])}
    in_body = "body" if "user_id" in (body or {}).get("properties", {}) else None
    has_key = "idempotency-key" in places
    optional = {
        "user": in_body or places.get("user_id") or places.get("x-user-id"),
        "query": body and [name for name, place in places.items() if place == "query"],
        "hasBody": bool(body),
        "hasKey": has_key,
    }
    repeatable = spec["x-scope"] == "read" or spec.get("x-repeatable", False) or has_key
    route = {"method": method.upper(), "path": path, "repeatable": repeatable}
    return route | {name: value for name, value in optional.items() if value}


def _body_of(spec: Json, document: Json) -> Json | None:
    schema = spec.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema")
    models: dict[str, Json] = document["components"]["schemas"]
    return models[schema.get("anyOf", [schema])[0]["$ref"].rpartition("/")[2]] if schema else None


def _camel(name: str) -> str:
    return re.sub(r"_(\w)", lambda match: match[1].upper(), name)


def _run(text: str, tool: str, *options: str) -> str:
    command = [str(PACKAGE / "node_modules" / ".bin" / tool), *options]
    return subprocess.run(command, input=text, cwd=PACKAGE, capture_output=True, text=True, check=True).stdout


if __name__ == "__main__":
    for file_name, source in files(app.openapi()).items():
        (PACKAGE / "src" / file_name).write_text(source)
