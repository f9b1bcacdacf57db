"""Turns the items of a batch into rows that can be stored, or refuses the batch."""

import dataclasses
import uuid
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from app.access.authorised import AuthorisedId
from app.db.pool import dump_json
from app.errors import InvalidArgument, TooLarge
from app.log.fields import check_id_length, checked_id, keyed_id
from app.log.loading import attached_bytes
from app.log.schemas import NewMessage
from app.settings import Settings
from app.text.analysis import count_unspaced
from app.text.clean import clean_json, clean_text
from app.text.fences import Fences

CHAT_KEYS = frozenset(
    "annotations audio content extra_content function_call reasoning reasoning_content refusal "
    "tool_call_id tool_calls".split()
)
_TEXT_PARTS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}


@dataclasses.dataclass
class Draft:
    place: str
    message_id: str
    ts: datetime | None
    role: str
    content: str
    conversation_id: str | None
    name: str | None
    meta: dict[str, Any] | None
    extra: dict[str, Any] | None
    # Worked out with the draft, which is made off the event loop.
    meta_json: str | None = dataclasses.field(init=False)
    extra_json: str | None = dataclasses.field(init=False)
    attached_bytes: int = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        self.meta_json, self.extra_json = _json(self.meta), _json(self.extra)
        self.attached_bytes = attached_bytes(self.meta_json, self.extra_json)

    @property
    def size(self) -> int:
        return len(self.content) + self.attached_bytes


class Drafter:
    def __init__(self, settings: Settings, fences: Fences, user_id: AuthorisedId, idempotency_key: str | None) -> None:
        self._fences = fences
        self._settings = settings
        self._user_id = user_id
        self._key = idempotency_key
        self.warnings: list[str] = []

    def drafts(self, items: list[NewMessage]) -> list[Draft]:
        self._check_length(self._user_id, "user_id")
        self._check_length(self._key, "Idempotency-Key")
        if len(items) > (limit := self._settings.max_batch_items):
            raise TooLarge(f"items: {len(items)} items, and a batch holds {limit} (QUOTH_MAX_BATCH_ITEMS)")
        drafts = [
            self.draft(item, f"items[{at}]", item.message_id or self._generated_id(at)) for at, item in enumerate(items)
        ]
        self._check_cost([draft.content for draft in drafts])
        return drafts

    def _check_cost(self, texts: list[str]) -> None:
        """A full body of Chinese would take minutes to index, by when its caller has given up and sent it again."""
        limit = self._settings.max_batch_cjk_chars
        if sum(map(len, texts)) > limit and (count := sum(map(count_unspaced, texts))) > limit:
            raise TooLarge(
                f"items: {count} characters of Chinese, Japanese or the like, and a batch holds {limit} "
                "(QUOTH_MAX_BATCH_CJK_CHARS). Send smaller batches."
            )

    def draft(self, item: NewMessage, place: str, message_id: str) -> Draft:
        content = self._content(item, f"{place}.content")
        meta = self._meta(item.meta, f"{place}.meta")
        self._check_length(message_id, f"{place}.message_id")
        return Draft(
            place=place,
            message_id=message_id,
            ts=item.ts,
            role=item.role,
            content=content,
            conversation_id=self._conversation_id(item, place),
            name=self._name(item.name, f"{place}.name"),
            meta=meta,
            extra=self._extra(item, place),
        )

    def _generated_id(self, index: int) -> str:
        return keyed_id(f"{index}:{self._key}") if self._key else str(uuid.uuid4())

    def _content(self, item: NewMessage, field: str) -> str:
        if "content" not in item.model_fields_set and item.role != "assistant":
            raise InvalidArgument(f"{field}: Field required")
        text = "\n".join(_texts(item.content, field)) if isinstance(item.content, list) else item.content
        content: str = self._cleaned(text or "", field)
        if (size := len(content.encode())) > (limit := self._settings.max_content_bytes):
            raise TooLarge(f"{field}: {size} bytes, and the limit is {limit} (QUOTH_MAX_CONTENT_BYTES)")
        if (said := self._fences.removed_from(content)) != content:
            self.warnings.append(f"{field}: the memory that /v1/context wrote was left out, since no one said it")
        return said

    def _meta(self, given: dict[str, Any] | None, field: str) -> dict[str, Any] | None:
        meta: dict[str, Any] | None = self._cleaned(given, field)
        if meta and (size := len(dump_json(meta).encode())) > (limit := self._settings.max_meta_bytes):
            raise TooLarge(f"{field}: {size} bytes, and the limit is {limit} (QUOTH_MAX_META_BYTES)")
        return meta

    def _conversation_id(self, item: NewMessage, place: str) -> str | None:
        value, field = item.conversation_id, f"{place}.conversation_id"
        fallback = (item.meta or {}).get("conversation_id")
        if value is None and fallback != "" and type(fallback) in (str, int):
            field = f"{place}.meta.conversation_id"
            value = checked_id(str(fallback), field)
        self._check_length(value, field)
        return value

    def _name(self, given: object, field: str) -> str | None:
        if not isinstance(given, str | None):
            raise InvalidArgument(f"{field}: Input should be a valid string")
        self._check_length(given, field)
        name: str | None = self._cleaned(given, field)
        return name or None

    def _extra(self, item: NewMessage, place: str) -> dict[str, Any] | None:
        if not (item.model_extra or isinstance(item.content, list)):
            return None
        # SDKs dump unset fields as null, and a retry through another SDK must still compare equal.
        rest = {key: value for key, value in (item.model_extra or {}).items() if value is not None}
        # A message that was read from Quoth can be posted back.
        if str(rest.pop("user_id", self._user_id)) != self._user_id:
            raise InvalidArgument(f"{place}.user_id: differs from the user that the batch is for")
        carried = rest.pop("extra") if isinstance(rest.get("extra"), dict) else {}
        if unknown := sorted(clean_text(key)[:40] for key in rest.keys() - CHAT_KEYS):
            self.warnings.append(f"{place}: kept in extra, not being fields of a message: {', '.join(unknown[:5])}")
        if isinstance(item.content, list) and not all(map(_is_plain_text, item.content)):
            rest["content"] = item.content
        extra: dict[str, Any] = self._cleaned({**carried, **rest}, f"{place}.extra")
        return extra or None

    def _cleaned(self, value: Any, field: str) -> Any:
        if not value:
            return value
        try:
            cleaned = clean_json(value, self._settings.max_meta_depth)
        except ValueError as error:
            raise InvalidArgument(f"{field}: {error}") from None
        if cleaned != value:
            self.warnings.append(f"{field}: NUL or a lone surrogate was replaced with U+FFFD")
        return cleaned

    def _check_length(self, value: str | None, field: str) -> None:
        check_id_length(value, field, self._settings)


def _json(value: dict[str, Any] | None) -> str | None:
    return None if value is None else dump_json(value)


def _texts(parts: list[Any], field: str) -> Iterator[str]:
    for index, part in enumerate(parts):
        if isinstance(part, dict) and isinstance(kind := part.get("type"), str):
            if kind not in _TEXT_PARTS:
                continue
            part = part.get(_TEXT_PARTS[kind])
        if not isinstance(part, str):
            raise InvalidArgument(f'{field}[{index}]: is not a content part, such as {{"type": "text", "text": "hi"}}')
        yield part


def _is_plain_text(part: Any) -> bool:
    return isinstance(part, str) or (part["type"] == "text" and len(part) == 2)
