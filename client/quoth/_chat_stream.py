"""The chunks of one chat completion, put together again."""

from __future__ import annotations

from typing import Any

from quoth._turn import Json, as_json

# Each fragment repeats these. Any other text is a piece of a longer one.
_REPEATED = ("id", "type", "name", "role", "format", "signature", "thought_signature")


class Gathered:
    def __init__(self) -> None:
        self._message: Json = {"role": "assistant"}
        self._held: list[Any] = []
        self._calling: Any = None

    def take(self, chunk: Any) -> Any:
        """What of the chunk may pass now: no tool call, since it may be ours, and no end."""
        if not chunk.choices:
            return self._held.append(chunk) if self._held or chunk.usage else chunk
        choice = chunk.choices[0]
        delta = as_json(choice.delta) if choice.delta else {}
        delta.pop("role", None)
        _extend(self._message, delta)
        if delta.pop("tool_calls", None):
            self._calling = chunk
        if not (choice.finish_reason or chunk is self._calling):
            return chunk
        if choice.finish_reason:
            self._held.append(_with_delta(chunk, {}, choice.finish_reason))
        return _with_delta(chunk, delta, None) if any(delta.values()) else None

    def reply(self) -> Json:
        for call in self._message.get("tool_calls", []):
            call.pop("index", None)
        return self._message

    def ending(self, calls: list[Json]) -> list[Any]:
        numbered = [{"index": index, **call} for index, call in enumerate(calls)]
        return [*([_with_delta(self._calling, {"tool_calls": numbered}, None)] if calls else []), *self._held]


def _extend(whole: Json, fragment: Json) -> None:
    for key, value in fragment.items():
        if isinstance(value, dict):
            _extend(whole.setdefault(key, {}), value)
        elif isinstance(value, list) or isinstance(whole.get(key), list):
            whole[key] = items = _as_parts(whole.get(key))
            for item in _as_parts(value):
                _add_item(items, item, is_call=key == "tool_calls")
        elif isinstance(value, str) and key not in _REPEATED:
            whole[key] = whole.get(key, "") + value
        elif value or key not in whole:
            whole[key] = value


def _as_parts(value: Any) -> list[Any]:
    """One reply's content can come both as text and as parts."""
    return value if isinstance(value, list) else [{"type": "text", "text": value}] if value else []


def _add_item(items: list[Any], item: Any, is_call: bool) -> None:
    if not isinstance(item, dict):
        items.append(item)
        return
    begun = next((each for each in reversed(items) if each.get("index") == item.get("index")), None)
    if begun is None or not _continues(begun, item, is_call):
        items.append(begun := {})
    _extend(begun, item)


def _continues(begun: Json, item: Json, is_call: bool) -> bool:
    """Gemini gives all of its calls one index, so another id or type begins another item."""
    if any(item.get(key) and begun.get(key) not in (None, "", item[key]) for key in ("id", "type")):
        return False
    if is_call or "index" in item:
        return True
    return not begun.get("signature") and any(key in item for key in ("text", "thinking", "summary", "signature"))


def _with_delta(chunk: Any, delta: Json, finish_reason: str | None) -> Any:
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return type(chunk).model_construct(**{**as_json(chunk), "choices": [choice]})
