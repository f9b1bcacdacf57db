"""Anthropic's Messages API. A tool's result comes in a message with the user's role."""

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

# These are the keys of a response, so that a reply can be stored as the API returned it.
KEYS = frozenset(["id", "type", "model", "stop_reason", "stop_sequence", "stop_details", "usage", "container"])
_MEDIA = frozenset(["image", "document", "search_result", "container_upload"])
_DISTINCTIVE_TYPE_ENDINGS = ("tool_use", "tool_result", "thinking")
_DISTINCTIVE_PART_KEYS = frozenset(["source", "cache_control", "citations"])


def recognises(message: Json) -> bool:
    return "stop_reason" in message or any(
        part["type"].endswith(_DISTINCTIVE_TYPE_ENDINGS) or part.keys() & _DISTINCTIVE_PART_KEYS
        for part in parts_of(message.get("content"))
    )


def read(message: Json) -> Utterance:
    utterance = Utterance(message["role"])
    for part in parts_of(message.get("content")):
        if part["type"] == "tool_use":
            arguments = as_text(part.get("input", {}))
            utterance.calls.append(Call(string_at(part, "id"), string_at(part, "name"), arguments))
        elif part["type"] == "tool_result":
            utterance.role = "tool"
            utterance.results.append(Result(string_at(part, "tool_use_id"), result_text(part.get("content"))))
        elif part["type"].endswith(("_tool_use", "_tool_result")):
            utterance.inner_tools.append(strings_in([part.get(key) for key in ("name", "input", "content")]))
        else:
            take_part(utterance, part, _MEDIA)
    return utterance


def write(utterance: Utterance) -> list[Json]:
    if utterance.results:
        results = [
            {"type": "tool_result", "tool_use_id": result.call_id, "content": result.text}
            for result in utterance.results
        ]
        return [{"role": "user", "content": results}]
    if not utterance.calls:
        return [{"role": utterance.role, "content": utterance.text}]
    texts = [{"type": "text", "text": utterance.text}] if utterance.text.strip() else []
    calls = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": as_object(call.arguments)}
        for call in utterance.calls
    ]
    return [{"role": "assistant", "content": [*texts, *calls]}]


def restore(stored: Json) -> Json:
    """Returns only the role and the content, since the API takes no other key in a message."""
    return {"role": "user" if stored["role"] == "tool" else stored["role"], "content": stored["content"]}


def split(message: Json) -> list[Json]:
    """Separates the tools' results from what the user says beside them, so that neither is taken for the other."""
    parts = parts_of(message.get("content"))
    results = [part for part in parts if part["type"] == "tool_result"]
    if len(results) in (0, len(parts)):
        return [message]
    rest = [part for part in parts if part["type"] != "tool_result"]
    return [message | {"content": results}, message | {"content": rest}]
