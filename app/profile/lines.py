"""How a profile is written for a model."""

from collections.abc import Iterable

from app.citations.lines import as_string, plain_name
from app.profile.marks import Mark
from app.profile.subjects import TOPICS, Topic
from app.text.tokens import count_tokens

HEADING_TOKENS = 4
_LINE_TOKENS = 12  # What a line takes besides its quote: a date, quotation marks and a line break.
_CHINESE_HEADINGS = dict(
    zip(TOPICS, "身份 居住与生活 工作与学习 身边的人 健康 饮食 喜好 长期要求 计划".split(), strict=True)
)


def heading(topic: Topic, chinese: bool = False) -> str:
    return f"{_CHINESE_HEADINGS[topic]}：" if chinese else f"{topic.capitalize()}:"


def line(mark: Mark) -> str:
    return " ".join(filter(None, [mark.day, plain_name(mark.name), as_string(mark.quote)]))


def line_tokens(mark: Mark) -> int:
    return mark.tokens + _LINE_TOKENS + count_tokens(mark.name or "")


def place(mark: Mark) -> tuple[object, ...]:
    """A line's sort key: by topic, and within one by time, so that the latest word comes last."""
    return TOPICS.index(mark.topic), *mark.order


def in_reading_order(marks: Iterable[Mark]) -> list[Mark]:
    return sorted(marks, key=place)
