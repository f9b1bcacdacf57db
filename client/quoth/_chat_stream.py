"""The chunks of one chat completion, put together again."""

from __future__ import annotations

from typing import Any

from quoth._turn import Json, as_json

# Each fragment repeats these values whole. Any other string is a piece, to be appended to those before it.
_REPEATED_KEYS = ("id", "type", "name", "role", "format", "signature", "thought_signature")


class ChunkCollector:
    """Builds the reply from its chunks, and holds back those that the caller must not see yet."""

    def __init__(self) -> None:
        self._message: Json = {"role": "assistant"}
        self._held: list[Any] = []
        self._last_call_chunk: Any = None

    def take(self, chunk: Any) -> Any:
        """Adds a chunk to the reply, and returns what of it may go to the caller now, or None.

        Tool calls are held back, since one may be for working memory, and so are the chunks that end the reply.
        """
        if not chunk.choices:
            if self._held or chunk.usage:
                self._held.append(chunk)
                return None
            return chunk
        choice = chunk.choices[0]
        delta = as_json(choice.delta) if choice.delta else {}
        delta.pop("role", None)
        _extend(self._message, delta)
        if delta.pop("tool_calls", None):
            self._last_call_chunk = chunk
        if not (choice.finish_reason or chunk is self._last_call_chunk):
            return chunk
        if choice.finish_reason:
            self._held.append(_with_delta(chunk, {}, choice.finish_reason))
        return _with_delta(chunk, delta, None) if any(delta.values()) else None

    def reply(self) -> Json:
        for call in self._message.get("tool_calls", []):
            call.pop("index", None)
        return self._message

    def ending(self, calls: list[Json]) -> list[Any]:
        """The last chunks for the caller: one with its own tool calls, if any, and then those that were held back."""
        if not calls:
            return self._held
        numbered = [{"index": index, **call} for index, call in enumerate(calls)]
        return [_with_delta(self._last_call_chunk, {"tool_calls": numbered}, None), *self._held]


def _extend(whole: Json, fragment: Json) -> None:
    """Merges a fragment of a message into what has come of it so far."""
    for key, value in fragment.items():
        if isinstance(value, dict):
            _extend(whole.setdefault(key, {}), value)
        elif isinstance(value, list) or isinstance(whole.get(key), list):
            whole[key] = items = as_parts(whole.get(key))
            for item in as_parts(value):
                _add_item(items, item, is_call=key == "tool_calls")
        elif isinstance(value, str) and key not in _REPEATED_KEYS:
            whole[key] = whole.get(key, "") + value
        elif value or key not in whole:
            whole[key] = value


def as_parts(content: Any) -> list[Any]:
    """Content as a list of parts. One reply's content can come both as text and as parts."""
    if isinstance(content, list):
        return content
    return [{"type": "text", "text": content}] if content else []


def _add_item(items: list[Any], item: Any, is_call: bool) -> None:
    """Merges `item` into the last item with its index if it continues that one, and otherwise appends it."""
    if not isinstance(item, dict):
        items.append(item)
        return
    open_item = next((earlier for earlier in reversed(items) if earlier.get("index") == item.get("index")), None)
    if open_item is None or not _continues(open_item, item, is_call):
        open_item = {}
        items.append(open_item)
    _extend(open_item, item)


def _continues(open_item: Json, item: Json, is_call: bool) -> bool:
    """Whether `item` is a further piece of `open_item`.

    Gemini gives all of its calls one index, so another id or type begins another item.
    """
    if any(item.get(key) and open_item.get(key) not in (None, "", item[key]) for key in ("id", "type")):
        return False
    if is_call or "index" in item:
        return True
    return not open_item.get("signature") and any(key in item for key in ("text", "thinking", "summary", "signature"))


def _with_delta(chunk: Any, delta: Json, finish_reason: str | None) -> Any:
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return type(chunk).model_construct(**{**as_json(chunk), "choices": [choice]})
