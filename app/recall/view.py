"""Writes `memory_view`. The server does this from checked quotes, so the text holds nothing else."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from app.citations.lines import BETWEEN_QUOTES, attribution, tidy
from app.citations.schemas import Citation, Claim
from app.log.message import Message
from app.text.analysis import is_chinese
from app.text.clean import one_line
from app.text.tokens import count_tokens

_NOTHING = {
    False: "Nothing in the history bears on this question.",
    True: "历史记录中没有与此问题相关的内容。",
}
WEAK_HEADING = {False: "Only possibly relevant:", True: "以下内容只是可能相关："}
# Every further line of a quote begins with this, so that stored text cannot pose as a source or a heading.
_NEXT_LINE = "\n  | "


@dataclass(frozen=True)
class View:
    text: str
    claims: list[Claim]
    evidence: list[Message]


def source_line(number: int, message: Message, quotes: Iterable[str], chinese: bool) -> str:
    quoted = BETWEEN_QUOTES.join(f"“{tidy(quote, _NEXT_LINE)}”" for quote in quotes)
    return f"[{number}] {attribution(message, chinese)}: {quoted}"


def line_tokens(citations: Sequence[Citation], messages: Mapping[str, Message], chinese: bool) -> int:
    """The most that the source lines of these citations can take."""
    by_message = groupby(citations, lambda citation: citation.message_id)
    lines = (source_line(999, messages[key], (each.quote for each in own), chinese) for key, own in by_message)
    return sum(count_tokens(line) + 1 for line in lines)


def nothing_known(question: str, max_tokens: int) -> str:
    text = _NOTHING[is_chinese(question)]
    return text if count_tokens(text) <= max_tokens else ""


def write_view(claims: Sequence[Claim], messages: Mapping[str, Message], question: str) -> View:
    """The claims, then their sources. A claim that is only its quotes is said once."""
    quotes: dict[str, dict[int, str]] = {}
    for citation in (each for claim in claims for each in claim.citations):
        by_start = quotes.setdefault(citation.message_id, {})
        by_start[citation.start] = max(citation.quote, by_start.get(citation.start, ""), key=len)
    evidence = sorted((messages[message_id] for message_id in quotes), key=lambda message: message.order)
    numbers = {message.message_id: number for number, message in enumerate(evidence, 1)}
    statements = [
        f"- {one_line(claim.text)} "
        + "".join(f"[{n}]" for n in sorted({numbers[c.message_id] for c in claim.citations}))
        for claim in claims
        if claim.text != BETWEEN_QUOTES.join(each.quote for each in claim.citations)
    ]
    chinese = is_chinese(question)
    lines = {
        key: source_line(number, messages[key], (quote for _, quote in sorted(quotes[key].items())), chinese)
        for key, number in numbers.items()
    }
    parts = (statements, *_by_match(claims, lines, chinese))
    return View("\n\n".join("\n".join(part) for part in parts if part), list(claims), evidence)


def _by_match(claims: Sequence[Claim], lines: Mapping[str, str], chinese: bool) -> tuple[list[str], list[str]]:
    """The strong lines in time order, and under a heading the weak ones, in the order of their claims."""
    strong = {each.message_id for claim in claims if claim.match != "weak" for each in claim.citations}
    # Within a claim, a question stands before its answer.
    cited = (sorted({each.message_id for each in claim.citations}, key=list(lines).index) for claim in claims)
    weak = dict.fromkeys(key for keys in cited for key in keys if key not in strong)
    heading = [WEAK_HEADING[chinese]] if weak else []
    return [line for key, line in lines.items() if key in strong], [*heading, *(lines[key] for key in weak)]


def fit_view(claims: Sequence[Claim], messages: Mapping[str, Message], question: str, max_tokens: int) -> View:
    """The view of as many of the first claims as fit."""

    def tokens(count: int) -> int:
        return count_tokens(write_view(claims[:count], messages, question).text)

    fitting = bisect_right(range(1, len(claims) + 1), max_tokens, key=tokens)
    return write_view(claims[:fitting], messages, question)
