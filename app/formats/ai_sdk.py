"""The Vercel AI SDK: its model messages, and the UI messages that have `parts` in place of `content`."""

from typing import Any

from app.formats.utterance import (
    Call,
    Json,
    Result,
    Utterance,
    as_object,
    as_text,
    parts_of,
    result_text,
    string_at,
    strings_in,
    take_part,
)

KEYS = frozenset(["providerOptions", "id", "parts", "metadata", "createdAt"])
_MEDIA = frozenset(["file", "image", "reasoning-file"])
_DISTINCTIVE_PART_KEYS = frozenset(["providerOptions", "mediaType", "image", "toolCallId", "approvalId"])
_WITHOUT_WORDS = ("step-start", "source", "data-", "tool-approval-", "custom")


def recognises(message: Json) -> bool:
    parts = parts_of(message.get("content"))
    has_distinctive_part = any(part["type"] == "reasoning" or part.keys() & _DISTINCTIVE_PART_KEYS for part in parts)
    return has_distinctive_part or "providerOptions" in message or is_for_ui(message)


def read(message: Json) -> Utterance:
    utterance = Utterance(message["role"])
    for part in parts_of(message["parts"] if is_for_ui(message) else message.get("content")):
        call_id, tool = string_at(part, "toolCallId"), string_at(part, "toolName")
        # Up to version 4 these were named `args` and `result`.
        tool_input, tool_output = part.get("input", part.get("args", {})), part.get("output", part.get("result"))
        if part["type"] == "tool-call" and not part.get("providerExecuted"):
            utterance.calls.append(Call(call_id, tool, as_text(tool_input)))
        elif part["type"] == "tool-result" and utterance.role != "assistant":
            utterance.role = "tool"
            utterance.results.append(Result(call_id, _output_text(tool_output), tool))
        elif part["type"].startswith(_WITHOUT_WORDS):
            continue
        elif part["type"].startswith(("tool-", "dynamic-tool")):
            utterance.inner_tools.append(
                strings_in([tool or part["type"], tool_input, tool_output, part.get("toolInvocation")])
            )
        else:
            take_part(utterance, part, _MEDIA)
    return utterance


def write(utterance: Utterance) -> list[Json]:
    if utterance.results:
        return [{"role": "tool", "content": [_result_part(result) for result in utterance.results]}]
    if utterance.role == "system":
        return [{"role": "system", "content": utterance.text}]
    texts = [{"type": "text", "text": utterance.text}] if utterance.text or not utterance.calls else []
    calls = [
        {"type": "tool-call", "toolCallId": call.id, "toolName": call.name, "input": as_object(call.arguments)}
        for call in utterance.calls
    ]
    return [{"role": utterance.role, "content": [*texts, *calls]}]


def restore(stored: Json) -> Json:
    """Returns the stored message as a model message. No model takes a UI message, so one of those gives its text."""
    if is_for_ui(stored):
        return write(Utterance(stored["role"], read(stored).texts))[0]
    return stored if stored["role"] == "system" else stored | {"content": parts_of(stored["content"])}


def is_for_ui(message: Json) -> bool:
    return isinstance(parts := message.get("parts"), list) and any(
        isinstance(part, dict) and "type" in part for part in parts
    )


def _output_text(output: Any) -> str:
    if isinstance(output, dict) and output.get("type") == "execution-denied":
        return string_at(output, "reason")
    if not (isinstance(output, dict) and output.keys() >= {"type", "value"}):
        return "" if output is None else as_text(output)
    return result_text(output["value"]) if output["type"] == "content" else as_text(output["value"])


def _result_part(result: Result) -> Json:
    output = {"type": "text", "value": result.text}
    return {"type": "tool-result", "toolCallId": result.call_id, "toolName": result.tool, "output": output}
