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
    """The view, and how many of the chosen hits did not fit in it. `answered` has the turns before short answers."""
    chinese = is_chinese(question)
    messages = {each.message_id: each for each in [*answered.values(), *(each.hit.message for each in chosen)]}
    claims: list[Claim] = []
    leading: list[Claim] = []
    room = max_tokens
    for hit, match, leads in chosen:
        is_first_weak = match == "weak" and all(claim.match == "strong" for claim in claims)
        heading = count_tokens(WEAK_HEADING[chinese]) + 2 if is_first_weak else 0
        asked = answered.get(hit.answers_seq or 0)
        for citations in _ways_to_quote(hit, asked, room - heading if not claims else None, chinese):
            cost = heading + line_tokens(citations, messages, chinese)
            if cost <= room and all(each.quote for each in citations):
                text = BETWEEN_QUOTES.join(each.quote for each in citations)
                claims.append(Claim(text=text, citations=citations, match=match, rank=len(claims) + 1))
                leading += claims[-1:] if leads else []
                room -= cost
                break
    first = sorted(leading, key=lambda claim: messages[claim.citations[0].message_id].order)
    return write_view([*first, *claims[len(leading) :]], messages, question), len(chosen) - len(claims)


def _ways_to_quote(hit: Hit, asked: Message | None, cut_to: int | None, chinese: bool) -> list[list[Citation]]:
    """From the fullest to the shortest. Only the best hit is cut shorter to fit, to a line of `cut_to` tokens."""
    message = hit.message
    spans = best_passages(message.content, hit.clues, _PASSAGE_TOKENS)
    whole = [cite(message, span) for span in sorted(spans)]
    ways = [[*whole, cite(asked, last_question(asked.content))] if asked else whole, [cite(message, spans[0])]]
    if cut_to is not None:
        spare = cut_to - line_tokens([cite(message, Span(0, 0))], {message.message_id: message}, chinese)
        # Half of it, if the marks before a quote's further lines take more than was reckoned.
        for tokens in (spare, spare // 2):
            shorter = min(_PASSAGE_TOKENS, max(tokens, _SHORTEST_CUT_TOKENS))
            ways.append([cite(message, best_passage(message.content, hit.clues, shorter))])
    return ways


def last_question(content: str) -> Span:
    ending = list(sentences(content, _ASKING_TOKENS, Span(max(0, len(content) - _ASKING_CHARS), len(content))))
    questions = [span for span in ending if QUESTION_MARK.search(span.of(content))]
    return (questions or ending or [Span(0, 0)])[-1]
