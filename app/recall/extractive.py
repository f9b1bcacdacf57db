"""A view made without a chat model: the relevant passages themselves, dated and attributed."""

from app.recall.relevance import is_discussed
from app.recall.schemas import Claim
from app.recall.view import View, cite, empty_view, source_line, write_view
from app.search.passages import best_passage
from app.search.ranking.ranker import Hit, Ranking
from app.text.analysis import is_chinese
from app.text.tokens import count_tokens

_PASSAGE_TOKENS = 120
_SHORTEST_CUT_TOKENS = 12
# A hit that scores this far below the best one is padding: it is e^4.5, or 90, times less likely.
_WIDEST_GAP = 4.5


def hits_wanted(max_tokens: int) -> int:
    return max(5, min(50, max_tokens // 100))


def extract(ranking: Ranking, question: str, max_tokens: int) -> tuple[View, int]:
    """The view, and how many relevant passages did not fit in it."""
    if not is_discussed(ranking):
        return empty_view(question, max_tokens), 0
    hits = [hit for hit in ranking.hits if hit.score >= ranking.hits[0].score - _WIDEST_GAP]
    claims: dict[str, Claim] = {}
    room = max_tokens
    for hit in hits:
        if fitted := _fit(hit, room, is_chinese(question), cut=not claims):
            claims[hit.message.message_id], cost = fitted
            room -= cost
    messages = {hit.message.message_id: hit.message for hit in hits}
    in_time_order = [claims[key] for key in sorted(claims, key=lambda key: messages[key].order)]
    return write_view(in_time_order, messages, question), len(hits) - len(claims)


def _fit(hit: Hit, room: int, chinese: bool, cut: bool) -> tuple[Claim, int] | None:
    """A hit's claim and the tokens of its line. Only the best hit is cut shorter to fit."""
    message = hit.message
    spare = room - count_tokens(source_line(99, message, [""], chinese)) - 1
    tokens = min(_PASSAGE_TOKENS, max(spare, _SHORTEST_CUT_TOKENS)) if cut else _PASSAGE_TOKENS
    citation = cite(message, best_passage(message.content, hit.clues, tokens))
    cost = count_tokens(source_line(99, message, [citation.quote], chinese)) + 1
    return (Claim(text=citation.quote, citations=[citation]), cost) if citation.quote and cost <= room else None
