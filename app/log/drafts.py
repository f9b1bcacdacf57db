"""Turns the items of a batch into rows that can be stored, or refuses the batch."""

import dataclasses
import uuid
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from app import formats
from app.access.authorised import AuthorisedId
from app.errors import InvalidArgument, TooLarge
from app.formats import ai_sdk, openai_chat, openai_responses
from app.formats.fingerprint import fingerprint
from app.formats.utterance import Json, Utterance, text_key
from app.log.fields import check_id_length, checked_id, keyed_id
from app.log.loading import attached_bytes
from app.log.message import as_stored, tool_text
from app.log.schemas import NewMessage
from app.settings import Settings
from app.text.analysis import count_unspaced
from app.text.clean import clean_json, clean_text
from app.text.fences import Fences
from app.text.json_text import dump_json
from app.text.secrets import Masker


@dataclasses.dataclass
class Draft:
    """A message that has been checked and cleaned, and is ready to be stored."""

    place: str  # Where the request has it, such as `items[3]`. Errors and warnings begin with this.
    message_id: str
    ts: datetime | None
    role: str
    content: str
    conversation_id: str | None
    name: str | None
    meta: dict[str, Any] | None
    extra: dict[str, Any] | None
    fingerprint: int
    tool_text: str
    # These are worked out here, and not at the insert, because a large draft is made off the event loop.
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
    """Makes the drafts of one request. It collects their `warnings`, and counts the secrets that it `masked`."""

    def __init__(
        self,
        settings: Settings,
        fences: Fences,
        user_id: AuthorisedId,
        idempotency_key: str | None,
        field: str,
        redacts: bool,
    ) -> None:
        """`field` is what the request calls its list of messages."""
        self._field = field
        self._redacts = redacts
        self.masked = 0
        self._fences = fences
        self._settings = settings
        self._user_id = user_id
        self._idempotency_key = idempotency_key
        self.warnings: list[str] = []

    def drafts(self, items: list[NewMessage]) -> list[list[Draft]]:
        """The drafts of each item, in request order."""
        self._check_length(self._user_id, "user_id")
        self._check_length(self._idempotency_key, "Idempotency-Key")
        if len(items) > (limit := self._settings.max_batch_items):
            raise TooLarge(f"{self._field}: {len(items)} items, and a batch holds {limit} (QUOTH_MAX_BATCH_ITEMS)")
        by_item = [
            self.drafts_of(item, f"{self._field}[{index}]", item.message_id or self._generated_id(index))
            for index, item in enumerate(items)
        ]
        self._check_cjk_chars([draft.content + draft.tool_text for drafts in by_item for draft in drafts])
        return by_item

    def _check_cjk_chars(self, texts: list[str]) -> None:
        """Refuse a batch with too much Chinese, Japanese or the like.

        A full body of it would take minutes to index, by when its caller has given up and sent it again.
        """
        limit = self._settings.max_batch_cjk_chars
        if sum(map(len, texts)) > limit and (count := sum(map(count_unspaced, texts))) > limit:
            raise TooLarge(
                f"{self._field}: {count} characters of Chinese, Japanese or the like, and a batch holds {limit} "
                "(QUOTH_MAX_BATCH_CJK_CHARS). Send smaller batches."
            )

    def drafts_of(self, item: NewMessage, place: str, message_id: str) -> list[Draft]:
        """The drafts of one item. The last has the item's id.

        There are two if tools' results came together with words of the user's, and otherwise one.
        """
        self._check_length(message_id, f"{place}.message_id")
        _check_content(item, f"{place}.content")
        *tool_results, message = formats.split(self._masked(self._as_given(item, place), place))
        earlier = [self._draft(item, part, place, keyed_id(f"results:{message_id}")) for part in tool_results]
        return [*earlier, self._draft(item, message, place, message_id)]

    def _draft(self, item: NewMessage, message: Json, place: str, message_id: str) -> Draft:
        utterance = formats.read(message)
        content = self._content(utterance.text, f"{place}.content")
        conversation_id = self._conversation_id(item, place)
        name = None if "name" in message else self._name(item.name, f"{place}.name")
        meta = self._masked(self._meta(item.meta, f"{place}.meta"), place)
        extra = self._extra(message, utterance, place)
        # The fingerprint and the tool text must be those that a later reader gets from the stored row. So a message
        # is read a second time if storing changes it, as cleaning its text or unpacking its `extra` does.
        stored = as_stored(utterance.role, content, extra)
        stored_utterance = utterance if stored == message else formats.read(stored)
        return Draft(
            place=place,
            message_id=message_id,
            ts=item.ts,
            role=utterance.role,
            content=content,
            conversation_id=conversation_id,
            name=name,
            meta=meta,
            extra=extra,
            fingerprint=fingerprint(stored_utterance, content),
            tool_text=tool_text(stored_utterance),
        )

    def stores_as_it_is(self, text: str) -> bool:
        """Whether this text is sure to be stored unchanged, so that a caller need not draft it to find out."""
        is_short = 4 * len(text) <= self._settings.max_content_bytes  # A character is at most 4 bytes of UTF-8.
        return is_short and not self._redacts and self._fences.removed_from(clean_text(text)) == text

    def _masked(self, value: Any, place: str) -> Any:
        if not (self._redacts and value):
            return value
        masker = Masker()
        masked = masker.masked(self._cleaned(value, place))
        self.masked += masker.count
        return masked

    def _generated_id(self, index: int) -> str:
        return keyed_id(f"{index}:{self._idempotency_key}") if self._idempotency_key else str(uuid.uuid4())

    def _as_given(self, item: NewMessage, place: str) -> Json:
        """The item without the fields that are Quoth's own."""
        # SDKs dump unset fields as null, and a retry through another SDK must still compare equal.
        rest = {key: value for key, value in (item.model_extra or {}).items() if value is not None}
        # A message that was read from Quoth can be posted back.
        if str(rest.pop("user_id", self._user_id)) != self._user_id:
            raise InvalidArgument(f"{place}.user_id: differs from the user that the batch is for")
        message = {**rest, "role": item.role, "content": item.content or ""}
        # In an item of the Responses API, `name` is the tool's name and not the speaker's.
        is_tools_name = item.name is not None and openai_responses.is_item(message)
        return message | {"name": item.name} if is_tools_name else message

    def _content(self, text: str, field: str) -> str:
        """The text as it is stored: cleaned, and without the memory that Quoth itself put in a prompt."""
        content: str = self._cleaned(text, field)
        if (size := len(content.encode())) > (limit := self._settings.max_content_bytes):
            raise TooLarge(f"{field}: {size} bytes, and the limit is {limit} (QUOTH_MAX_CONTENT_BYTES)")
        if (without_memory := self._fences.removed_from(content)) != content:
            self.warnings.append(f"{field}: the memory that /v1/context wrote was left out, since no one said it")
        return without_memory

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

    def _extra(self, message: Json, utterance: Utterance, place: str) -> dict[str, Any] | None:
        """What is stored in `extra`: the message's other keys, and its content parts unless all are plain text."""
        rest = {key: value for key, value in message.items() if key not in ("role", "content")}
        given_extra = rest.pop("extra") if isinstance(rest.get("extra"), dict) else {}
        unknown_keys = rest.keys() - openai_chat.KEYS - formats.format_of(message).KEYS if rest else ()
        if unknown_keys and not openai_responses.is_item(message):
            self.warnings.append(f"{place}: kept in extra, not being fields of a message: {_short_list(unknown_keys)}")
        if utterance.unknown:
            types = _short_list(part["type"] for part in utterance.unknown)
            self.warnings.append(f"{place}: kept in extra, but not understood and so not searchable: {types}")
        if isinstance(message["content"], list) and not all(map(_is_plain_text, message["content"])):
            rest["content"] = message["content"]
        extra: dict[str, Any] = self._cleaned({**given_extra, **rest}, f"{place}.extra")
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


def _short_list(names: Iterable[str]) -> str:
    """Up to five of the names, shortened, for a warning."""
    return ", ".join(sorted({clean_text(name)[:40] for name in names})[:5])


def _check_content(item: NewMessage, field: str) -> None:
    if "content" not in item.model_fields_set and item.role != "assistant":
        given = {"role": item.role, **(item.model_extra or {})}
        if not (openai_responses.is_item(given) or ai_sdk.is_for_ui(given)):
            raise InvalidArgument(f"{field}: Field required")
    for index, part in enumerate(item.content if isinstance(item.content, list) else ()):
        if not _is_part(part):
            raise InvalidArgument(f'{field}[{index}]: is not a content part, such as {{"type": "text", "text": "hi"}}')


def _is_part(part: Any) -> bool:
    if not (isinstance(part, dict) and isinstance(part.get("type"), str)):
        return isinstance(part, str)
    key = text_key(part)
    return key is None or isinstance(part.get(key), str)


def _is_plain_text(part: Any) -> bool:
    """Whether a content part holds nothing but text, so that the `content` column loses nothing of it."""
    return isinstance(part, str) or (part["type"] == "text" and part.keys() == {"type", "text"})
