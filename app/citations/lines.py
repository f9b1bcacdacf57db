"""How a quoted message is written into a prompt, so that its text cannot pose as anything else."""

from collections.abc import Sequence

from app.citations.schemas import Citation
from app.db.pool import dump_json
from app.log.message import Message
from app.search.passages import Clues, best_passage
from app.text.chunking import Span
from app.text.clean import one_line, one_line_json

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
    return f"{moment.date().isoformat()} {weekday} {moment:%H:%M} {speaker(message)}"


def speaker(message: Message) -> str:
    return f"{one_line(message.name.translate(_NOT_IN_NAME))} ({message.role})" if message.name else message.role


def as_data(content: str, spans: Sequence[Span]) -> str:
    """Passages as a JSON string on one line, so that they cannot pose as anything else. A … marks each cut."""
    before = "…" if content[: spans[0].start].strip() else ""
    after = "…" if content[spans[-1].end :].strip() else ""
    return one_line_json(
        dump_json(before + BETWEEN_QUOTES.join(tidy(span.of(content), "\n") for span in spans) + after)
    )


def excerpt(content: str, clues: Clues, max_tokens: int) -> str:
    """The best passage as it is stored. A … marks each cut."""
    span = best_passage(content, clues, max_tokens)
    return "…" * bool(content[: span.start].strip()) + span.of(content) + "…" * bool(content[span.end :].strip())


def tidy(text: str, line_break: str) -> str:
    """Line breaks and indentation are kept, since code needs them. Empty lines are not."""
    return line_break.join(line.rstrip() for line in text.strip().splitlines() if line.strip())
