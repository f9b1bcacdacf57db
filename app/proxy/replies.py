"""The model's reply, read from a whole completion or put together from a stream's chunks."""

from typing import Any

from app.formats.utterance import Json
from app.models.chat_replies import FAILED_FINISHES

# Fragments repeat these fields whole. The text in any other field is one piece of a longer text.
_REPEATED_FIELDS = frozenset(["id", "type", "name", "role", "format", "signature", "thought_signature"])
_TEXT_FIELDS = ("text", "thinking", "summary", "signature")


class Reply:
    def __init__(self) -> None:
        self._message: Json = {}
        self._has_failed = False
        self.is_finished = False

    def add(self, chunk: Any) -> None:
        """Add a stream's chunk, or a whole completion. Of several choices, only the first is kept."""
        if not isinstance(chunk, dict):
            return
        choice = _first_choice(chunk)
        if isinstance(whole := choice.get("message"), dict) and "delta" not in choice:
            self._message, self.is_finished = whole, True
        elif isinstance(delta := choice.get("delta"), dict):
            _merge(self._message, delta)
        self._has_failed |= bool(chunk.get("error")) or choice.get("finish_reason") in FAILED_FINISHES
        self.is_finished |= bool(choice.get("finish_reason"))

    def message(self) -> Json | None:
        """The reply as a chat message, or None if it failed, is unfinished or is empty."""
        if self._has_failed or not (self.is_finished and self._message):
            return None
        return {**{key: _joined(value) for key, value in self._message.items()}, "role": "assistant"}


class _TextPieces(list[str]):
    """A text that is still arriving. Adding to a string would copy all of it for each piece."""


def _first_choice(chunk: Json) -> Json:
    """The choice whose index is 0 or missing, or an empty one if the chunk has none."""
    choices = chunk.get("choices")
    if not isinstance(choices, list):
        return {}
    return next((choice for choice in choices if isinstance(choice, dict) and not choice.get("index")), {})


def _merge(whole: Json, fragment: Json) -> None:
    """Add a fragment to what has arrived so far: objects merge, lists and texts grow, and other values replace."""
    for key, value in fragment.items():
        if isinstance(value, dict):
            if not isinstance(whole.get(key), dict):
                whole[key] = {}
            _merge(whole[key], value)
        elif isinstance(value, list):
            whole[key] = _as_parts(whole.get(key))
            for item in value:
                _add_item(whole[key], item, key)
        elif isinstance(value, str) and key not in _REPEATED_FIELDS:
            _add_text(whole, key, value)
        elif value or (key not in whole and value is not None):  # An empty value never replaces an earlier one.
            whole[key] = value


def _add_text(whole: Json, key: str, text: str) -> None:
    present = whole.get(key)
    if isinstance(present, _TextPieces):
        present.append(text)
    elif not isinstance(present, list):
        whole[key] = _TextPieces([text])
    elif text:  # Mistral goes on in plain text after a list of parts.
        _add_item(present, {"type": "text", "text": text}, key)


def _as_parts(present: Any) -> list[Any]:
    """A field's value so far as a list of parts. Plain text becomes the first part."""
    if isinstance(present, _TextPieces):
        return [{"type": "text", "text": present}] if any(present) else []
    return present if isinstance(present, list) else []


def _add_item(items: list[Any], item: Any, key: str) -> None:
    """Merge the item into the last one with the same index if it continues that one, and otherwise append it."""
    if not isinstance(item, dict):
        items.append(item)
        return
    index = item.get("index")
    target = next((other for other in reversed(items) if isinstance(other, dict) and other.get("index") == index), None)
    if target is None or not _continues(target, item, key):
        target = {}
        items.append(target)
    _merge(target, item)


def _continues(earlier: Json, item: Json, key: str) -> bool:
    """Whether `item` is a further fragment of `earlier`, which has the same index or, like it, none."""
    # Gemini gives all of its calls one index, so another id or type begins another item.
    if any(item.get(name) and earlier.get(name) not in (None, "", item[name]) for name in ("id", "type")):
        return False
    if key == "tool_calls" or "index" in item:
        return True
    # With no index only text continues, and a signature ends a block of it.
    return any(name in item for name in _TEXT_FIELDS) and not earlier.get("signature")


def _joined(value: Any) -> Any:
    """The value with the pieces of every text in it joined."""
    if isinstance(value, _TextPieces):
        return "".join(value)
    if isinstance(value, dict):
        # A call's index only says which fragments belong together.
        return {key: _joined(inner) for key, inner in value.items() if key != "index" or "function" not in value}
    return [_joined(inner) for inner in value] if isinstance(value, list) else value
