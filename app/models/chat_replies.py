"""Reads a chat completion, or its failure, as the various compatible servers send them."""

import json
import re
import uuid
from collections.abc import Mapping
from typing import Any

from app.models.chat import Json, ModelError, ModelRateLimited, ModelUnavailable, Reply, ToolCall
from app.models.endpoint import error_code, retry_after
from app.models.responses_api import as_completion, failure_status
from app.text.clean import clean_json
from app.text.json_text import dump_json

_MAX_DEPTH = 64
_MAX_JSON_STARTS = 20
# The numeric error codes in this file are BigModel's.
# These come as 429, but waiting a moment does not help.
_SPENT = re.compile(r"insufficient_quota|credit_balance_exhausted|\b(1113|1304|1308|1310)\b")
_OVERLOADED = ("1305", "1312")
_CONTENT_BLOCKED, _NO_SUCH_MODEL = "1301", "1211"
_TOO_LONG = re.compile(r"context[_ ](length|size|window)|maximum model length|\b1261\b", re.IGNORECASE)
FAILED_FINISHES = ("error", "network_error", "insufficient_system_resource")  # Values of `finish_reason`.
_FILTERED = re.compile(r"content[_ ](filter|policy)|moderation|flagged|data_?inspection_?failed", re.IGNORECASE)
_NO_TOOLS = re.compile(r"--jinja|enable-auto-tool-choice|does not support tools")
_REMEDIES = {
    401: "Check QUOTH_LLM_API_KEY.",
    402: "Check the account's balance.",
    403: "Check QUOTH_LLM_API_KEY.",
    404: "Check QUOTH_LLM_BASE_URL and QUOTH_LLM_MODEL.",
}


def json_object(text: str) -> Json | None:
    """The first JSON object in a text, which may have prose or a code fence around it."""
    decoder = json.JSONDecoder(strict=False)
    for match in list(re.finditer(r'\{\s*["}]', text))[:_MAX_JSON_STARTS]:
        try:
            parsed: Json = clean_json(decoder.raw_decode(text, match.start())[0], _MAX_DEPTH)
        except (ValueError, RecursionError):
            continue
        return parsed
    return None


def read_reply(text: str) -> Reply:
    return _read_completion(_parse(text))


def read_response(text: str) -> Reply:
    """A reply from the Responses API."""
    body = _parse(text)
    if status := failure_status(body):
        raise read_failure(status, text, {})
    if not (completion := as_completion(body)):
        raise ModelError("The endpoint's answer is not a response. Check QUOTH_LLM_BASE_URL and QUOTH_LLM_API.")
    return _read_completion(completion)


def _read_completion(body: Any) -> Reply:
    try:
        choice = body["choices"][0]
        _check_finish(choice.get("finish_reason"), choice.get("error") or body.get("error"))
        message = {**choice["message"], "role": "assistant"}
        raw_calls = [{**call, "function": {**call["function"]}} for call in message.pop("tool_calls", None) or []]
    except (KeyError, IndexError, TypeError, AttributeError):
        raise _not_a_completion(body) from None
    calls = _calls(raw_calls)
    # Servers refuse to be sent an empty list of calls, or no content and no call.
    if calls:
        message["tool_calls"] = raw_calls
    else:
        message["content"] = message.get("content") or ""
    usage = body["usage"] if isinstance(body.get("usage"), dict) else {}
    return Reply(
        message=message,
        text=_visible_text(message.get("content")),
        calls=calls,
        cut_short=choice.get("finish_reason") == "length",
        prompt_tokens=_count(usage.get("prompt_tokens")),
        completion_tokens=_count(usage.get("completion_tokens")),
    )


def read_failure(status: int, text: str, headers: Mapping[str, str]) -> ModelError:
    """The error for a failed request. It is in our own words, since the provider's may quote the prompt or the key."""
    code = error_code(_parse(text))
    cause = f"The chat endpoint answered {status} {code}".strip()
    wait = retry_after(headers)
    if status == 429 and (_SPENT.search(code) or "insufficient_quota" in text):
        return ModelRateLimited(f"{cause}: the account's balance or allowance is spent.", retry_after=wait)
    transient = headers.get("x-should-retry") != "false"
    if status in (503, 529) or code in _OVERLOADED:
        return ModelUnavailable(f"{cause}: the model is overloaded.", transient=transient, retry_after=wait)
    if status == 429:
        return ModelRateLimited(f"{cause}: too many requests.", transient=transient, retry_after=wait)
    if remedy := _filter_remedy(code, text) or _REMEDIES.get(status) or _remedy(code, text):
        return ModelError(f"{cause}. {remedy}")
    return ModelError(f"{cause}.", transient=transient and (status >= 500 or status in (408, 409)), retry_after=wait)


def _filter_remedy(code: str, text: str) -> str | None:
    """What to say if a content filter was the cause.

    This is tested before the status is, because OpenRouter's moderation answers 403, as a bad key does.
    """
    is_filtered = code == _CONTENT_BLOCKED or _FILTERED.search(text)
    return "The provider's content filter blocked the request." if is_filtered else None


def _remedy(code: str, text: str) -> str | None:
    if code == _NO_SUCH_MODEL:
        return "Check QUOTH_LLM_MODEL."
    if _TOO_LONG.search(text):
        return "The prompt is too long for the model: lower QUOTH_LLM_CONTEXT_TOKENS."
    if "reasoning_effort" in text:
        return "This model may take tools only through the Responses API: see QUOTH_LLM_API."
    if _NO_TOOLS.search(text):
        return "Turn on tool calls: --jinja for llama.cpp, --enable-auto-tool-choice for vLLM, or another model."
    return None


def _parse(text: str) -> Any:
    try:
        return clean_json(json.loads(text), _MAX_DEPTH)
    except (ValueError, RecursionError):
        return None


def _not_a_completion(body: Any) -> ModelError:
    if isinstance(body, dict) and body.get("error"):  # Some gateways send a failure with status 200.
        return _failure_within(body["error"])
    return ModelError("The chat endpoint's answer is not a chat completion. Check QUOTH_LLM_BASE_URL.")


def _failure_within(error: object) -> ModelError:
    """The error for a failure that came in a reply with status 200. Its code may be the real status."""
    code = error_code({"error": error})
    return read_failure(int(code) if re.fullmatch(r"[45]\d\d", code) else 200, dump_json({"error": error}), {})


def _check_finish(reason: object, error: object) -> None:
    if reason in ("content_filter", "sensitive"):
        raise ModelError(f"The provider's content filter stopped the reply ({reason}).")
    if error_code({"error": error}).isdigit():
        raise _failure_within(error)
    if reason in FAILED_FINISHES:
        raise ModelUnavailable(f"The provider failed while replying ({reason}).", transient=True)


def _calls(raw_calls: list[Json]) -> list[ToolCall]:
    """Read the calls, and mend in place what a server would refuse to be sent back."""
    calls: list[ToolCall] = []
    for raw_call in raw_calls:
        if not isinstance(raw_call.get("id"), str) or raw_call["id"] in ("", *(call.id for call in calls)):
            raw_call["id"] = f"call_{uuid.uuid4().hex[:16]}"
        raw_call["type"] = "function"
        given = raw_call["function"].get("arguments") or "{}"
        arguments = _parse(given) if isinstance(given, str) else given
        if isinstance(arguments, str):  # Encoded twice.
            arguments = _parse(arguments)
        arguments = arguments if isinstance(arguments, dict) else None
        # Local servers parse the arguments of earlier calls to fill their templates.
        intact = isinstance(given, str) and isinstance(_parse(given), dict)
        raw_call["function"]["arguments"] = given if intact else dump_json(arguments or {})
        calls.append(ToolCall(raw_call["id"], str(raw_call["function"].get("name")), arguments))
    return calls


def _visible_text(content: object) -> str:
    if isinstance(content, list):
        content = "".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
    # Some templates emit only the closing tag, and a reply that was cut short has only the opening one.
    return str(content or "").rpartition("</think>")[2].partition("<think>")[0].strip()


def _count(value: object) -> int | None:
    return value if isinstance(value, int) and value > 0 else None
