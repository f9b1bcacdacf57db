"""The tool with which a model hands in its claims, and what it is told when they fail the check."""

from typing import get_args

from app.citations.schemas import Finding
from app.models.chat import Json, function_tool, object_schema
from app.text.json_schema import JsonSchema, as_parameter

SUBMIT = "submit_view"

_TEXT = {"type": "string"}
_FINDING = "What the claims show of the question."


def submit_tool(data_schema: JsonSchema | None = None, with_finding: bool = False) -> Json:
    parameters = _parameters(data_schema)
    if with_finding:
        parameters["properties"]["finding"] = {
            "type": "string",
            "enum": list(get_args(Finding)),
            "description": _FINDING,
        }
    return function_tool(SUBMIT, "Submit the view. This ends the run.", parameters)


def repair_prompt(problems: list[str]) -> str:
    listed = "\n".join(f"- {problem}" for problem in problems[:12])
    return f"Not accepted:\n{listed}\nSubmit the whole view once more. Whatever still fails will be dropped."


def _parameters(data_schema: JsonSchema | None) -> Json:
    citation = object_schema(["message_id", "quote"], message_id=_TEXT, quote=_TEXT)
    claim = object_schema(["text", "citations"], text=_TEXT, citations={"type": "array", "items": citation})
    claims = {"type": "array", "items": claim}
    if not data_schema:
        return object_schema(["claims"], claims=claims, answer=_TEXT)
    data, shared = as_parameter(data_schema.document)
    return object_schema(["claims", "data"], claims=claims, answer=_TEXT, data=data) | shared
