"""WhatsApp's "Export chat", as Android and iOS write it."""

import hashlib
import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from app.transfer.records import NOTICES, BadRecord, MessageRecord, Record, SkippedItems, TitleRecord, UnknownFormat
from app.transfer.source import ImportFormat, ImportSource

_DATE = r"\d{1,4}[-/.] ?\d{1,2}[-/.] ?\d{1,4}\.?"
_TIME = r"(?:[上中下早晚凌清傍半][午上晨晚夜] ?)?\d{1,2}[:.]\d\d(?:[:.]\d\d)?(?:\s?[AaPp]\.?\s?[Mm]\.?)?"
_STYLES = (
    re.compile(rf"\[({_DATE},?\s{_TIME})\]\s"),  # iOS
    re.compile(rf"({_DATE},?\s{_TIME})\s[-–]\s"),  # Android
)
_OTHER_STYLE = re.compile(r"\d{1,4}[-/.] ?\d\d?[-/.] ?\d{1,4}[^-\n;\t]{4,25} - |\[[\d:/., -]{12,25}\] [^:]{1,60}:")
# A notice can hold a colon too, but only after quotation marks or a link.
_SPEAKER = re.compile(r'([^:"“”\n]{1,60}):(?!//) ?')
_MARK = "\u200e"  # iOS puts it before whatever no person wrote, in any language.
_INVISIBLE = str.maketrans(dict.fromkeys("\ufeff\u200e\u200f\u202a\u202c\u2068\u2069"))
_PLACEHOLDER = re.compile(
    r"<(?:[^\W\d][^<>\n ]{0,40} [^<>\n]{1,200}|[\u3040-\u9fff]{4,20})>"
    r"|(?:image|video|audio|sticker|GIF|document|Contact card) omitted|null|Missed (?:voice|video) call"
    r"|(?:This message was|You) deleted(?: this message)?\.?|Waiting for this message|[^\n]{1,200} \(file attached\)"
    r"|live location shared|location: \S+"
    r"|(?:这条|此)?(?:消息|信息)已(?:被)?删除。?|[你您]已?删除了?这条(?:消息|信息)。?"
)
_EDITED = re.compile(r" ?[<‹](?:This message was edited|这条消息已经过编辑|此消息已编辑)[>›]$")
_TITLE = re.compile(
    r"WhatsApp Chat (?:with|-) ([^/]{1,100}?)(?: \(\d+\))?(?:\.txt|\.zip|/)|与([^/]{1,100}?)的 ?WhatsApp"
)


class _Entry(NamedTuple):
    line: int
    time: str
    speaker: str | None  # None for a notice.
    text: str


def _style(source: ImportSource) -> re.Pattern[str] | None:
    """Returns the pattern of the time that begins each message of this file, or None.

    Only the file's own style begins a message, since people paste chats into chats.
    """
    lines = source.opening[:2000].translate(_INVISIBLE).split("\n")[:4]
    return next((style for line in lines for style in _STYLES if style.match(line)), None)


def _recognises(source: ImportSource) -> bool:
    """Whether it is a WhatsApp chat. A table can have a date at the start of each row too, but has a header."""
    style, first = _style(source), source.opening[:2000].translate(_INVISIBLE).partition("\n")[0]
    if not style and _OTHER_STYLE.match(first):
        raise UnknownFormat(
            "seems to be a WhatsApp chat whose times are written in a way that Quoth does not read. "
            "Set the phone to English and to a 24-hour clock, and export it again"
        )
    return style is not None and (bool(style.match(first)) or not any(mark in first for mark in ',;\t|{"'))


def _read(source: ImportSource) -> Iterator[Record]:
    title_match = _TITLE.search(source.file.name)
    title = next(filter(None, title_match.groups())) if title_match else None
    owner, conversation = _owner(source, title), None
    for entry in _entries(source):
        position = f"line {entry.line}"
        if len(entry.text) > source.max_chars:
            yield BadRecord(position, f"a record is over {source.max_chars} characters (twice QUOTH_MAX_BODY_BYTES)")
        elif not (entry.speaker and (text := _spoken(entry.text))):
            yield SkippedItems(NOTICES)
        else:
            if not conversation:
                opening = ascii([entry.speaker, text]).encode()
                conversation = title or f"whatsapp-{hashlib.blake2b(opening, digest_size=6).hexdigest()}"
                yield TitleRecord(conversation, title)
            yield _message(entry._replace(text=text), owner, conversation)


def _message(entry: _Entry, owner: str | None, conversation: str) -> MessageRecord:
    fields = {"ts": entry.time, "role": "user", "content": entry.text, "meta": {"source": "whatsapp"}}
    make_record = partial(MessageRecord, f"line {entry.line}", made_up_conversation=conversation)
    # A program's log of a chat with an assistant can have the same form.
    if (role := str(entry.speaker).lower()) in ("user", "human", "assistant"):
        return make_record(fields | {"role": role}, is_me=True)
    return make_record(fields | {"name": entry.speaker}, is_me=entry.speaker == owner if owner else None)


def _owner(source: ImportSource, title: str | None) -> str | None:
    """Returns the name of the phone's owner, if it can be told: a chat of two is named after the other person."""
    if not title:
        return None
    speakers: set[str] = set()
    for entry in _entries(source):
        if entry.speaker and _spoken(entry.text):
            speakers.add(entry.speaker)
        if len(speakers) > 2:
            return None
    return (speakers - {title}).pop() if len(speakers) == 2 and title in speakers else None


def _entries(source: ImportSource) -> Iterator[_Entry]:
    """Yields each message and notice. A line with no date goes on with the message before it."""
    style, pieces, chars = _style(source), [], 0
    entry = _Entry(1, "", None, "")
    with source.text() as text:
        for number, line in enumerate(iter(partial(text.readline, source.max_chars), ""), 1):
            bare = line.lstrip(f"\ufeff{_MARK}")
            dated = style.match(bare) if style else None
            if not dated:
                if chars <= source.max_chars:
                    pieces.append(line)
                chars += len(line)
                continue
            if entry.time:
                yield entry._replace(text="".join(pieces))
            named = _SPEAKER.match(bare, dated.end())
            speaker = named[1].translate(_INVISIBLE).lstrip("~").strip() if named else None
            first_line = bare[(named or dated).end() :]
            if line.lstrip("\ufeff").startswith(_MARK) and _MARK in first_line:  # It has media, and perhaps a caption.
                first_line = "\n" if " • " in first_line else first_line.partition(_MARK)[0] + "\n"
            entry, pieces, chars = _Entry(number, dated[1], speaker, ""), [first_line], 0
    if entry.time:
        yield entry._replace(text="".join(pieces))


def _spoken(text: str) -> str:
    """What the person wrote, which under a picture is its caption."""
    first, _, rest = text.partition("\n")
    if _MARK in first and not _EDITED.search(first.translate(_INVISIBLE)):
        caption, _, after = first.rpartition(_MARK)
        is_added = not caption.strip(f"{_MARK} ") or _PLACEHOLDER.fullmatch(after.strip())
        first = caption.partition(_MARK)[0] if is_added else first
    first = first.translate(_INVISIBLE).strip()
    kept = [] if _PLACEHOLDER.fullmatch(first) else [first]
    return _EDITED.sub("", "\n".join([*kept, rest.translate(_INVISIBLE)]).strip())


FORMAT = ImportFormat(
    "whatsapp",
    _recognises,
    _read,
    has_global_ids=True,
    is_between_people=True,
    times_in_order=lambda source: (entry.time for entry in _entries(source)),
)
