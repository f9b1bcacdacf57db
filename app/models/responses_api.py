"""Translates between chat messages and OpenAI's Responses API, where alone some models take tools.

Nothing is stored at the provider, so each request carries the whole transcript.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from app.models.chat import OUTPUT_ITEMS, Json

STATELESS = {"store": False, "include": ["reasoning.encrypted_content"]}

_FINISH_REASONS = {"max_output_tokens": "length", "content_filter": "content_filter"}
_ERROR_STATUSES = {"server_error": 500, "rate_limit_exceeded": 429}


def input_items(messages: Sequence[Json]) -> list[Any]:
    return [item for message in messages for item in _items(message)]


def flat_tools(tools: Sequence[Json]) -> list[Any]:
    """Chat tools in the form that the Responses API takes.

    There a tool is strict unless it says otherwise, and a strict one can have no optional argument.
    """
    return [{"type": "function", **tool["function"], "strict": False} for tool in tools]


def renamed_fields(fields: Json) -> Json:
    """An operator's fields, which may have been written for chat completions, under this API's names."""
    caps = dict.fromkeys(["max_tokens", "max_completion_tokens"], "max_output_tokens")
    renamed = {caps.get(key, key): value for key, value in fields.items()}
    effort = renamed.pop("reasoning_effort", None)
    return ({"reasoning": {"effort": effort}} if effort else {}) | renamed


def failure_status(body: Any) -> int | None:
    """A response that failed comes with status 200. This is the status that its error stands for."""
    error = body.get("error") if isinstance(body, dict) else None
    return _ERROR_STATUSES.get(str(error.get("code")), 400) if isinstance(error, dict) else None


def as_completion(body: Any) -> Json | None:
    """The response in the form of a chat completion, or None if it is not a response."""
    try:
        output, usage = list(body["output"]), body.get("usage") or {}
        texts = (part.get("text", "") for item in output if item["type"] == "message" for part in item["content"])
        calls = [
            {"id": item["call_id"], "function": {"name": item["name"], "arguments": item["arguments"]}}
            for item in output
            if item["type"] == "function_call"
        ]
        message = {"content": "".join(texts), "tool_calls": calls, OUTPUT_ITEMS: output}
        finish_reason = _FINISH_REASONS.get((body.get("incomplete_details") or {}).get("reason", ""))
        counts = {"prompt_tokens": usage.get("input_tokens"), "completion_tokens": usage.get("output_tokens")}
    except (KeyError, TypeError, AttributeError):
        return None
    return {"choices": [{"message": message, "finish_reason": finish_reason}], "usage": counts}


def _items(message: Json) -> Iterator[Json]:
    if message["role"] == "tool":
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": message["content"]}
    elif OUTPUT_ITEMS in message:
        # Reasoning that was cut off led to nothing, and is refused without the item that follows it.
        items = list(message[OUTPUT_ITEMS])
        while items and items[-1]["type"] == "reasoning":
            items.pop()
        yield from items
    else:
        if message.get("content"):
            yield {"role": message["role"], "content": message["content"]}
        for call in message.get("tool_calls", []):
            yield {"type": "function_call", "call_id": call["id"], **call["function"]}
