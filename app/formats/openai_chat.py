"""OpenAI's Chat Completions, which many other providers and apps also speak."""

from typing import Any

from app.formats.utterance import Call, Json, Result, Utterance, as_text, parts_of, string_at, take_part

# Providers refuse a reply that comes back without the reasoning that they sent with it.
REASONING_KEYS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks", "extra_content")
KEYS = frozenset(["annotations", "audio", "function_call", "refusal", "tool_call_id", "tool_calls", *REASONING_KEYS])
_MEDIA = frozenset(["image_url", "input_audio", "audio_url", "video_url", "file"])


def recognises(message: Json) -> bool:
    return any(message.get(key) for key in ("tool_call_id", "tool_calls"))


def read(message: Json) -> Utterance:
    utterance = Utterance(message["role"])
    for part in parts_of(message.get("content")):
        take_part(utterance, part, _MEDIA)
    if utterance.role == "tool":
        utterance.results, utterance.texts = [Result(string_at(message, "tool_call_id"), utterance.text)], []
    elif utterance.role == "assistant" and isinstance(calls := message.get("tool_calls"), list):
        utterance.calls = [call for call in map(_read_call, calls) if call]
    return utterance


def write(utterance: Utterance) -> list[Json]:
    if utterance.results:
        return [
            {"role": "tool", "tool_call_id": result.call_id, "content": result.text} for result in utterance.results
        ]
    if not utterance.calls:
        return [{"role": utterance.role, "content": utterance.text}]
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in utterance.calls
    ]
    return [{"role": "assistant", "content": utterance.text or None, "tool_calls": calls}]


def restore(stored: Json) -> Json:
    """Returns the stored message, with null for the content of one that has tool calls and no text."""
    return stored | {"content": stored["content"] or None} if stored.get("tool_calls") else stored


def _read_call(call: Any) -> Call | None:
    if not isinstance(call, dict):
        return None
    kind, input_key = ("custom", "input") if call.get("type") == "custom" else ("function", "arguments")
    if not (isinstance(target := call.get(kind), dict) and isinstance(target.get("name"), str)):
        return None
    return Call(string_at(call, "id"), target["name"], as_text(target.get(input_key) or "{}"))
