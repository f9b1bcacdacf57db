"""A view made without a chat model: the relevant passages themselves, dated and attributed."""

from collections.abc import Mapping, Sequence

from app.citations.lines import BETWEEN_QUOTES, cite
from app.citations.schemas import Citation, Claim
from app.log.message import Message
from app.recall.selection import ChosenHit
from app.recall.view import WEAK_HEADING, View, line_tokens, write_view
from app.search.passages import best_passage, best_passages
from app.search.ranking.ranker import Hit
from app.text.analysis import is_chinese
from app.text.chunking import Span, sentences
from app.text.tokens import count_tokens
from app.text.traits import QUESTION_MARK

_PASSAGE_TOKENS = 120
_SHORTEST_CUT_TOKENS = 12
_ASKING_TOKENS = 50
_ASKING_CHARS = 1000


def hits_wanted(max_tokens: int) -> int:
    return max(5, min(50, max_tokens // 100))


def extract(
    chosen: Sequence[ChosenHit], answered: Mapping[int, Message], question: str, max_tokens: int
) -> tuple[View, int]:
    """Returns the view, and how many hits did not fit in it. `answered` has the questions before short answers."""
    chinese = is_chinese(question)
    messages = {
        message.message_id: message for message in [*answered.values(), *(choice.hit.message for choice in chosen)]
    }
    claims: list[Claim] = []
    leading: list[Claim] = []
    room = max_tokens
    for hit, match, leads in chosen:
        is_first_weak = match == "weak" and all(claim.match == "strong" for claim in claims)
        heading_tokens = count_tokens(WEAK_HEADING[chinese]) + 2 if is_first_weak else 0
        asked = answered.get(hit.answers_seq or 0)
        for citations in _ways_to_quote(hit, asked, room - heading_tokens if not claims else None, chinese):
            cost = heading_tokens + line_tokens(citations, messages, chinese)
            if cost <= room and all(citation.quote for citation in citations):
                text = BETWEEN_QUOTES.join(citation.quote for citation in citations)
                claims.append(Claim(text=text, citations=citations, match=match, rank=len(claims) + 1))
                if leads:
                    leading.append(claims[-1])
                room -= cost
                break
    in_time_order = sorted(leading, key=lambda claim: messages[claim.citations[0].message_id].order)
    return write_view([*in_time_order, *claims[len(leading) :]], messages, question), len(chosen) - len(claims)


def _ways_to_quote(hit: Hit, asked: Message | None, cut_to: int | None, chinese: bool) -> list[list[Citation]]:
    """Returns ways to quote a hit, the fullest first. With `cut_to`, some are cut to a line of that many tokens."""
    message = hit.message
    spans = best_passages(message.content, hit.clues, _PASSAGE_TOKENS)
    whole = [cite(message, span) for span in sorted(spans)]
    ways = [[*whole, cite(asked, last_question(asked.content))] if asked else whole, [cite(message, spans[0])]]
    if cut_to is not None:
        spare = cut_to - line_tokens([cite(message, Span(0, 0))], {message.message_id: message}, chinese)
        # Half of it is tried too, since the prefix on each further line of a quote takes tokens that are not counted.
        for tokens in (spare, spare // 2):
            shorter = min(_PASSAGE_TOKENS, max(tokens, _SHORTEST_CUT_TOKENS))
            ways.append([cite(message, best_passage(message.content, hit.clues, shorter))])
    return ways


def last_question(content: str) -> Span:
    """Returns the last question near the end of a text, or its last sentence if there is none."""
    ending = list(sentences(content, _ASKING_TOKENS, Span(max(0, len(content) - _ASKING_CHARS), len(content))))
    questions = [span for span in ending if QUESTION_MARK.search(span.of(content))]
    return (questions or ending or [Span(0, 0)])[-1]
