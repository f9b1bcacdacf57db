"""What a question asks for: its topic, whose words, which days, and what kind of answer."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from operator import itemgetter

from app.models.kinds import Kind
from app.models.tuning import Reading
from app.text.analysis import UNSPACED_CHARACTER, terms_by_position, tokenize, topic_terms
from app.text.chunking import sentences
from app.text.date_ranges import periods_asked
from app.text.dates import Mention, Period
from app.text.traits import FIRST_PERSON, QUESTION_MARK

MOST_TERMS = 64  # Of a long question, only the rarest terms are scored.
_MAX_PERIODS = 4
_WHEN = re.compile(
    r"\bwhen\b|how long|(what|which) (year|month|day|date|time)|how many (days|weeks|months|years)"
    r"|什么时候|哪天|何时|几点|多久|时间|哪一?年|几月|几号"
)
_HOW_MANY = re.compile(r"how (many|much|old|long|far|fast|often)|多少|几")
_YOU = re.compile(
    r"\b(did|have|had) you\b|\byou (said|told|gave|\w+ed)\b|\byour\b|你(之前|上次|以前|说|给|推荐|建议|提)"
)
_ASKING = re.compile(r"\b(ask|asked|asking|questions?)\b|问(?!题)|提问")
# People often leave out the question mark.
_QUESTION_WORD = re.compile(
    r"\b(wh(at|ere|en|o|ich|y|ose)s?|how|(remind|tell) me)\b"
    r"|^\W*(do|does|did|am|is|are|was|have|can|should|any) |[吗呢哪啥谁]|什么|多少|怎么"
)
# Words about the conversation itself. A question of nothing else is open: "What did we talk about?"
_ABOUT_TALKING = re.compile(
    r"\b(say|said|tell|told|talk\w*|discuss\w*|mention\w*|chat\w*|conversations?|happen\w*|remember|know|recently"
    r"|lately|news|summar\w+|ask\w*|questions?|messages?|everything)\b|问题?|消息|聊天?|说|讲|谈论?|讨论|提到?|发生|事情?|内容|最近|总结|做|干"
)


@dataclass(frozen=True)
class Question:
    text: str
    terms: list[str]
    final_terms: frozenset[str]  # Those of its last question. People often ramble first.
    gist: str  # What is embedded.
    periods: list[Period]
    now: datetime  # On the asker's clock.
    is_open: bool  # It has no topic, as in "What did we talk about?"
    asks_when: bool
    asks_how_many: bool
    about_self: bool
    about_assistant: bool
    length: int  # In tokens, as the length of a message is counted.
    has_question_form: bool
    reading: Reading | None = None  # If the tuned model has read it.
    stored_seq: int | None = None  # Set if the question is itself the last message of its conversation.
    earlier_seqs: list[int] = field(default_factory=list)  # The messages that a follow-up was read with.

    def kind(self, *kinds: Kind) -> float:
        """The probability that the question is of one of these kinds. It is 0 without the tuned model."""
        return float(self.reading.kinds[list(kinds)].sum()) if self.reading else 0

    @property
    def is_question(self) -> bool:
        """Whether it asks or requests something, and is not the text of a statement that is being looked for."""
        return self.has_question_form or self.kind(Kind.ASK, Kind.REQUEST, Kind.FOLLOWUP, Kind.TALK) > 0.5

    @property
    def about_asking(self) -> bool:
        """Whether earlier questions may be what it wants, as "What did I ask yesterday?" does."""
        return self.is_open or self.kind(Kind.TALK) > 0.5 or bool(_ASKING.search(self.text.lower()))

    def instants(self, period: Period, days_after: int = 0) -> tuple[datetime, datetime]:
        """From the first day's start to the last day's end, kept inside what a datetime can hold."""
        last = min(period.last, date.max - timedelta(days_after + 3)) + timedelta(days_after + 1)
        first = min(max(period.first, date.min + timedelta(2)), last)
        zone = self.now.tzinfo
        return datetime.combine(first, time(), zone), datetime.combine(last, time(), zone)


def read_question(text: str, now: datetime, speakers: Collection[str]) -> Question:
    topic = _without_speakers(text, speakers)
    dates = periods_asked(topic, now.date())
    lowered = text.lower()
    parts = [span.of(topic) for span in sentences(topic, 200)]
    asked = [part for part in parts if QUESTION_MARK.search(part)]
    last_questions = asked or parts or [""]
    return Question(
        text=text,
        terms=topic_terms(topic),
        final_terms=frozenset(topic_terms(last_questions[-1])),
        gist=" ".join(asked[-2:]) if asked and len(parts) > 2 else topic,
        periods=[period for mention in dates for period in _periods(mention)][-_MAX_PERIODS:],
        now=now,
        is_open=_is_open(topic, dates),
        asks_when=bool(_WHEN.search(lowered)),
        asks_how_many=bool(_HOW_MANY.search(lowered)),
        about_self=bool(FIRST_PERSON.search(lowered)),
        about_assistant=bool(_YOU.search(lowered)),
        length=len(terms_by_position(text)),
        has_question_form=bool(asked or _QUESTION_WORD.search(lowered)),
    )


def named_speakers(text: str, speakers: Collection[str]) -> dict[str, re.Pattern[str]]:
    """The speakers that a text names, in its order, each with a pattern for the name. A first name will do."""
    named = []
    for speaker in speakers:
        forms = "|".join(map(re.escape, dict.fromkeys([speaker, *speaker.split()[:1]])))
        # Case counts, or Will and Mark would be named by every "will" and "mark".
        pattern = re.compile(
            forms if UNSPACED_CHARACTER.match(speaker) else rf"(?<![A-Za-z])({forms})(['’]s)?(?![A-Za-z])"
        )
        if len(speaker.strip()) > 1 and (match := pattern.search(text)):
            named.append((match.start(), speaker, pattern))
    return {speaker: pattern for _, speaker, pattern in sorted(named, key=itemgetter(0, 1))}


def _without_speakers(text: str, speakers: Collection[str]) -> str:
    """The text without the names of speakers, unless nothing else would be left.

    People rarely say their own name, so as a keyword it finds the wrong speaker's messages.
    """
    patterns = list(named_speakers(text, speakers).values())
    topic = text
    # In a group, a second name is more often what the first person talked about.
    for pattern in patterns if len(speakers) <= 2 else patterns[:1]:
        topic = pattern.sub("", topic)
    return topic if any(tokenize(topic)) else text


def _periods(mention: Mention) -> list[Period]:
    """The periods that a date may mean. One without a year may also mean the year before."""
    first, last = mention.period
    if not mention.yearless or first.year == 1:
        return [mention.period]
    year = timedelta(365)
    return [Period(first - year, last - year), mention.period]


def _is_open(topic: str, dates: list[Mention]) -> bool:
    """Whether the question has nothing but dates, common words and words about talking."""
    rest = topic
    for mention in reversed(dates):
        rest = f"{rest[: mention.start]} {rest[mention.end :]}"
    return any(tokenize(topic)) and all(token.common for token in tokenize(_ABOUT_TALKING.sub(" ", rest.lower())))
