"""The model's reply, read from a whole completion or put together from a stream's chunks."""

from typing import Any

from app.formats.utterance import Json
from app.models.chat_replies import FAILED_FINISHES

# Each fragment repeats these. Any other text is a piece of a longer one.
_REPEATED = frozenset(["id", "type", "name", "role", "format", "signature", "thought_signature"])


class Reply:
    def __init__(self) -> None:
        self._message: Json = {}
        self._has_failed = False
        self.is_finished = False

    def take(self, chunk: Any) -> None:
        """A chunk, or a whole completion. Of several choices, the first is the conversation's."""
        if not isinstance(chunk, dict):
            return
        listed = chunk.get("choices")
        choices = [choice for choice in listed if isinstance(choice, dict)] if isinstance(listed, list) else []
        choice = next((choice for choice in choices if not choice.get("index")), {})
        if isinstance(whole := choice.get("message"), dict) and "delta" not in choice:
            self._message, self.is_finished = whole, True
        elif isinstance(delta := choice.get("delta"), dict):
            _extend(self._message, delta)
        self._has_failed |= bool(chunk.get("error")) or choice.get("finish_reason") in FAILED_FINISHES
        self.is_finished |= bool(choice.get("finish_reason"))

    def message(self) -> Json | None:
        """None if there is no whole reply to store."""
        if self._has_failed or not (self.is_finished and self._message):
            return None
        return {**{key: _joined(value) for key, value in self._message.items()}, "role": "assistant"}


class _Pieces(list[str]):
    """A text that is still arriving. Adding to a string would copy all of it for each piece."""


def _extend(whole: Json, fragment: Json) -> None:
    for key, value in fragment.items():
        present = whole.get(key)
        if isinstance(value, dict):
            whole[key] = present = present if isinstance(present, dict) else {}
            _extend(present, value)
        elif isinstance(value, list):
            whole[key] = present = _as_parts(present)
            for item in value:
                _add_item(present, item, key)
        elif isinstance(value, str) and key not in _REPEATED:
            _add_text(whole, key, value)
        elif value or (key not in whole and value is not None):
            whole[key] = value


def _add_text(whole: Json, key: str, text: str) -> None:
    if type(present := whole.get(key)) is list:  # Mistral goes on in plain text after its parts.
        _add_item(present, {"type": "text", "text": text}, key) if text else None
    else:
        whole[key] = present = present if isinstance(present, _Pieces) else _Pieces()
        present.append(text)


def _as_parts(present: Any) -> list[Any]:
    if isinstance(present, _Pieces):
        return [{"type": "text", "text": present}] if any(present) else []
    return present if isinstance(present, list) else []


def _add_item(items: list[Any], item: Any, key: str) -> None:
    if not isinstance(item, dict):
        items.append(item)
        return
    begun = next(
        (each for each in reversed(items) if isinstance(each, dict) and each.get("index") == item.get("index")), None
    )
    if begun is None or not _continues(begun, item, key):
        items.append(begun := {})
    _extend(begun, item)


def _continues(begun: Json, item: Json, key: str) -> bool:
    """Gemini gives all of its calls one index, so another id or type begins another item."""
    if any(item.get(name) and begun.get(name) not in (None, "", item[name]) for name in ("id", "type")):
        return False
    if key == "tool_calls":
        return True
    is_text = any(name in item for name in ("text", "thinking", "summary", "signature"))
    return (is_text or "index" in item) and not (begun.get("signature") and "index" not in item)


def _joined(value: Any) -> Any:
    if isinstance(value, _Pieces):
        return "".join(value)
    if isinstance(value, dict):
        # A call's index only says which fragments belong together.
        return {key: _joined(inner) for key, inner in value.items() if key != "index" or "function" not in value}
    return [_joined(inner) for inner in value] if isinstance(value, list) else value
