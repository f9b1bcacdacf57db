"""How a quoted message is written into a prompt, so that its text cannot pose as anything else."""

from collections.abc import Sequence
from typing import get_args

from app.citations.schemas import Citation
from app.log.fields import StoredRole
from app.log.message import Message
from app.search.passages import Clues, best_passage
from app.text.chunking import Span
from app.text.clean import one_line, one_line_json
from app.text.json_text import dump_json

BETWEEN_QUOTES = " … "

_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_CHINESE_WEEKDAYS = ("周一", "周二", "周三", "周四", "周五", "周六", "周日")
_NOT_IN_NAME = str.maketrans(dict.fromkeys('[]“”"', " "))  # With these a name could pose as a source.


def cite(message: Message, span: Span) -> Citation:
    return Citation(message_id=message.message_id, quote=span.of(message.content), start=span.start, end=span.end)


def attribution(message: Message, chinese: bool = False) -> str:
    """Who spoke and when, on the speaker's own clock."""
    moment = message.local_time
    weekday = (_CHINESE_WEEKDAYS if chinese else _WEEKDAYS)[moment.weekday()]
    return f"{moment.date().isoformat()} {weekday} {moment.hour:02}:{moment.minute:02} {speaker(message)}"


def brief_attribution(message: Message) -> str:
    """Who spoke and on what day. A user's name stands without the role, unless it could pass for another role."""
    moment = message.local_time
    name = plain_name(message.name)
    is_clear = (
        message.role == "user"
        and not message.is_third_party
        and name.isalpha()
        and name.lower() not in get_args(StoredRole)
    )
    return f"{moment.date().isoformat()} {_WEEKDAYS[moment.weekday()]} {name if is_clear else speaker(message)}"


def speaker(message: Message) -> str:
    role = "not the user" if message.is_third_party else message.role
    return f"{plain_name(message.name)} ({role})" if message.name else role


def plain_name(name: str | None) -> str:
    return one_line((name or "").translate(_NOT_IN_NAME))


def as_string(text: str) -> str:
    """A JSON string on one line, so that the text cannot pose as anything else."""
    return one_line_json(dump_json(tidy(text, "\n")))


def as_data(content: str, spans: Sequence[Span]) -> str:
    """Returns the spans of a message as one JSON string, with each cut marked."""
    return as_string(_joined(content, spans))


def as_quotable(content: str, spans: Sequence[Span]) -> str:
    """Returns the spans on one line, with only line breaks escaped: a model avoids quoting what has backslashes."""
    return '"' + "\\n".join(_joined(content, spans).splitlines()) + '"'


def _joined(content: str, spans: Sequence[Span]) -> str:
    text = BETWEEN_QUOTES.join(tidy(span.of(content), "\n") for span in spans)
    return _with_ellipses(text, content, spans[0].start, spans[-1].end)


def _with_ellipses(text: str, content: str, start: int, end: int) -> str:
    """Puts … on each side of `text` on which `content` has more than white space outside `start:end`."""
    before = "…" if content[:start].strip() else ""
    after = "…" if content[end:].strip() else ""
    return before + text + after


def excerpt(content: str, clues: Clues, max_tokens: int) -> str:
    """The best passage as it is stored. A … marks each cut."""
    span = best_passage(content, clues, max_tokens)
    return _with_ellipses(span.of(content), content, span.start, span.end)


def tidy(text: str, line_break: str) -> str:
    """Drops empty lines and joins the rest with `line_break`. Indentation is kept, since code needs it."""
    return line_break.join(line.rstrip() for line in text.strip().splitlines() if line.strip())
