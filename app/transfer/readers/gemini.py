"""Gemini's activity in Google Takeout, where one record is a prompt and its reply."""

import re
from collections.abc import Iterator

from app.formats.utterance import string_at
from app.transfer.readers.markup import text_of_html
from app.transfer.records import MessageRecord, MessageWarning, Record, SkippedItems, UnknownFormat
from app.transfer.source import ImportFormat, ImportSource, Json, array_at, objects_at

_PRODUCT = re.compile(r"Gemini|Bard")
_VERB = re.compile(r"(?:Prompted|Asked)\s")
_CHAT_URL = re.compile(r"/app/(?:c/)?([\w-]{1,100})")
_OTHER_VERB = "begin with Takeout's own word for a prompt, which Quoth knows only in English, and so has left in."


def _is_activity(value: Json) -> bool:
    return value.keys() >= {"header", "time"} and bool(
        _PRODUCT.search(str([value["header"], array_at(value, "products")]))
    )


def _recognises(source: ImportSource) -> bool:
    if source.opening[:20].lower().startswith(("<html", "<!doctype")) and "mdl-" in source.opening:
        raise UnknownFormat("is Google Takeout as HTML. Export My Activity again, with JSON as its format")
    return source.has_object(_is_activity)


def _read(position: str, activity: Json) -> Iterator[Record]:
    title = string_at(activity, "title").strip()
    reply = text_of_html("\n".join(string_at(item, "html") for item in objects_at(activity, "safeHtmlItem")))
    verb = _VERB.match(title)
    if not verb and (not reply or title.startswith(("Created ", "Used "))):
        yield SkippedItems("activities other than prompts")
        return
    if not verb:
        yield MessageWarning(_OTHER_VERB)
    chat = _CHAT_URL.search(" ".join(string_at(detail, "url") for detail in objects_at(activity, "details")))
    conversation = chat[1] if chat else f"gemini-{string_at(activity, 'time')[:10]}"
    prompt = title[verb.end() :] if verb else title
    for role, text in (("user", prompt), ("assistant", reply)):
        fields = {"ts": activity["time"], "role": role, "content": text, "meta": {"source": "gemini"}}
        if text.strip():
            yield MessageRecord(position, fields, made_up_conversation=conversation)


FORMAT = ImportFormat(
    "gemini", _recognises, lambda source: source.read_objects(_is_activity, _read), has_global_ids=True
)
