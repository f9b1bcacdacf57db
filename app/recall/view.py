"""Writes `memory_view`. The server does this from checked quotes, so the text holds nothing else."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, groupby

from app.citations.lines import BETWEEN_QUOTES, attribution, tidy
from app.citations.schemas import Citation, Claim
from app.log.message import Message
from app.text.analysis import is_chinese
from app.text.clean import one_line
from app.text.tokens import count_tokens

# These two are keyed by whether the question is in Chinese.
_NOTHING = {
    False: "Nothing in the history bears on this question.",
    True: "历史记录中没有与此问题相关的内容。",
}
WEAK_HEADING = {False: "Only possibly relevant:", True: "以下内容只是可能相关："}
# Every further line of a quote begins with this, so that stored text cannot pose as a source or a heading.
_NEXT_LINE = "\n  | "
_WIDEST_NUMBER = 999  # Stands for a source's number while the sources are still being chosen.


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
    lines = (
        source_line(_WIDEST_NUMBER, messages[message_id], (citation.quote for citation in of_message), chinese)
        for message_id, of_message in by_message
    )
    return sum(count_tokens(line) + 1 for line in lines)


def nothing_known(question: str, max_tokens: int) -> str:
    text = _NOTHING[is_chinese(question)]
    return text if count_tokens(text) <= max_tokens else ""


def write_view(claims: Sequence[Claim], messages: Mapping[str, Message], question: str) -> View:
    """The claims, then their sources. A claim that is only its quotes is said once."""
    quotes: dict[str, dict[int, str]] = {}
    for citation in chain.from_iterable(claim.citations for claim in claims):
        by_start = quotes.setdefault(citation.message_id, {})
        by_start[citation.start] = max(citation.quote, by_start.get(citation.start, ""), key=len)
    evidence = sorted((messages[message_id] for message_id in quotes), key=lambda message: message.order)
    numbers = {message.message_id: number for number, message in enumerate(evidence, 1)}
    statements = [
        _claim_line(claim, numbers)
        for claim in claims
        if claim.text != BETWEEN_QUOTES.join(citation.quote for citation in claim.citations)
    ]
    chinese = is_chinese(question)
    lines = {
        message_id: source_line(
            number, messages[message_id], (quote for _, quote in sorted(quotes[message_id].items())), chinese
        )
        for message_id, number in numbers.items()
    }
    parts = (statements, *_by_match(claims, lines, chinese))
    return View("\n\n".join("\n".join(part) for part in parts if part), list(claims), evidence)


def _claim_line(claim: Claim, numbers: Mapping[str, int]) -> str:
    cited = sorted({numbers[citation.message_id] for citation in claim.citations})
    return f"- {one_line(claim.text)} " + "".join(f"[{number}]" for number in cited)


def _by_match(claims: Sequence[Claim], lines: Mapping[str, str], chinese: bool) -> tuple[list[str], list[str]]:
    """The strong lines in time order, and under a heading the weak ones, in the order of their claims."""
    strong = {citation.message_id for claim in claims if claim.match != "weak" for citation in claim.citations}
    # Within a claim, a question stands before its answer.
    cited = (sorted({citation.message_id for citation in claim.citations}, key=list(lines).index) for claim in claims)
    weak = dict.fromkeys(message_id for message_ids in cited for message_id in message_ids if message_id not in strong)
    heading = [WEAK_HEADING[chinese]] if weak else []
    return [line for message_id, line in lines.items() if message_id in strong], [
        *heading,
        *(lines[message_id] for message_id in weak),
    ]


def fit_view(claims: Sequence[Claim], messages: Mapping[str, Message], question: str, max_tokens: int) -> View:
    """The view of as many of the first claims as fit."""

    def tokens(count: int) -> int:
        return count_tokens(write_view(claims[:count], messages, question).text)

    fitting = bisect_right(range(1, len(claims) + 1), max_tokens, key=tokens)
    return write_view(claims[:fitting], messages, question)
