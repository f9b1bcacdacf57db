"""OpenAI's Responses API and the Agents SDK. A call, its output and reasoning are items of their own, with no role."""

from app.formats.utterance import (
    Call,
    Json,
    Result,
    Utterance,
    as_text,
    part_types,
    parts_of,
    result_text,
    string_at,
    strings_in,
    take_part,
)

KEYS = frozenset(["type", "id", "status", "phase", "provider_data"])
_MEDIA = frozenset(["input_image", "input_file", "input_audio"])
_DISTINCTIVE_PART_TYPES = frozenset(["input_text", "output_text", "input_image", "input_file"])
_INPUT_KEYS = {"function_call": "arguments", "custom_tool_call": "input"}
_WITHOUT_WORDS = frozenset(["reasoning", "compaction", "item_reference"])


def item_role(item: Json) -> str | None:
    """Returns the role under which an item without one is stored, or None if it may be another format's message."""
    kind = string_at(item, "type")
    if kind.endswith("_output"):
        return "tool"
    has_words = item.keys() & {"content", "text", "data", "message", "parts"}
    return "assistant" if kind in _WITHOUT_WORDS or (kind and kind != "message" and not has_words) else None


def is_item(message: Json) -> bool:
    """Whether it is a call, an output, reasoning or another item that is no message, either as given or as stored."""
    if "type" not in message:
        return False
    # Storing gives an item a content, which is empty unless it is a tool's output.
    bare = {key: value for key, value in message.items() if key != "content" or value}
    return (role := item_role(bare)) is not None and message.get("role", role) == role


def recognises(message: Json) -> bool:
    is_message = message.get("type") == "message" and "model" not in message  # Anthropic's replies have both.
    return is_message or is_item(message) or bool(part_types(message.get("content")) & _DISTINCTIVE_PART_TYPES)


def read(message: Json) -> Utterance:
    if is_item(message):
        return _read_item(message)
    utterance = Utterance(message["role"])
    for part in parts_of(message.get("content")):
        take_part(utterance, part, _MEDIA)
    return utterance


def write(utterance: Utterance) -> list[Json]:
    if utterance.results:
        return [
            {"type": "function_call_output", "call_id": result.call_id, "output": result.text}
            for result in utterance.results
        ]
    calls = [
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
        for call in utterance.calls
    ]
    return [{"role": utterance.role, "content": utterance.text}, *calls] if utterance.text or not calls else calls


def restore(stored: Json) -> Json:
    """Returns the stored message. An item loses the role and the text content that storing gave it."""
    if not is_item(stored):
        return stored
    return {
        key: value for key, value in stored.items() if key != "role" and (key != "content" or isinstance(value, list))
    }


def _read_item(item: Json) -> Utterance:
    kind, call_id = item["type"], string_at(item, "call_id")
    if kind.endswith("_output"):
        output = item.get("output", item.get("content"))
        is_screenshot = isinstance(output, dict) and "image_url" in output
        return Utterance("tool", results=[Result(call_id, "" if is_screenshot else result_text(output))])
    if kind in _WITHOUT_WORDS:
        return Utterance("assistant", has_reasoning=True)
    if kind in _INPUT_KEYS:
        arguments = as_text(item.get(_INPUT_KEYS[kind]) or "{}")
        return Utterance("assistant", calls=[Call(call_id, string_at(item, "name"), arguments)])
    if not kind.endswith("_call"):
        return Utterance("assistant", unknown=[item])
    details = {key: item[key] for key in ("name", "action", "operation", "arguments", "queries", "code") if key in item}
    if call_id:  # A built-in tool that the caller runs, such as the shell.
        return Utterance("assistant", calls=[Call(call_id, kind.removesuffix("_call"), as_text(details))])
    return Utterance("assistant", inner_tools=[strings_in([kind, details, item.get("output")])])
