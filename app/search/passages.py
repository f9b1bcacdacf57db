"""The parts of a message that bear on a query, for highlights, quotes and prompts."""

from collections.abc import Mapping
from dataclasses import dataclass

from app.text.analysis import tokenize
from app.text.chunking import Span, sentences
from app.text.tokens import count_tokens

_SNIPPET_TOKENS = 60
_MAX_SNIPPETS = 3
# Lying in the chunk that is nearest in meaning counts as much as this share of the query's words.
_MEANING_SHARE = 0.25
_CONTEXT_CHARS = 2000


@dataclass(frozen=True)
class Clues:
    """Why a message was found: the query's weighted terms, and its best chunk by words and by meaning."""

    weights: Mapping[str, float]
    by_words: Span | None = None
    by_meaning: Span | None = None

    def share(self, text: str) -> float:
        """How much of the query's weight `text` holds."""
        held = {term for token in tokenize(text) for term in token.terms}
        return sum(weight for term, weight in self.weights.items() if term in held) / (sum(self.weights.values()) or 1)


def snippets(content: str, clues: Clues) -> list[str]:
    """Up to three sentences that hold the query's words, as stored and in their order."""
    scored = [(clues.share(span.of(content)), span) for span in _candidates(content, clues, _SNIPPET_TOKENS)]
    best = sorted(scored, key=lambda pair: -pair[0])[:_MAX_SNIPPETS]
    return [span.of(content) for span in sorted(span for share, span in best if share)]


def best_passage(content: str, clues: Clues, max_tokens: int) -> Span:
    """The whole message if it fits, or else its most relevant sentence with those around it."""
    if len(content) <= 8 * max_tokens and count_tokens(content) <= max_tokens:
        return Span(len(content) - len(content.lstrip()), len(content.rstrip())) if content.strip() else Span(0, 0)
    spans = _candidates(content, clues, max(1, max_tokens // 2))
    if not spans:
        return Span(0, 0)
    scores = [clues.share(span.of(content)) + _MEANING_SHARE * _overlaps(span, clues.by_meaning) for span in spans]
    first = last = scores.index(max(scores))
    while True:
        # The better neighbour joins first, and the following one on a tie: answers follow their topic.
        steps = sorted((each for each in (last + 1, first - 1) if 0 <= each < len(spans)), key=lambda at: -scores[at])
        grown = [(min(first, step), max(last, step)) for step in steps]
        fitting = [(a, b) for a, b in grown if _fits(content, spans[a].start, spans[b].end, max_tokens)]
        if not fitting:
            return Span(spans[first].start, spans[last].end)
        first, last = fitting[0]


def _fits(content: str, start: int, end: int, max_tokens: int) -> bool:
    return end - start <= 8 * max_tokens and count_tokens(content[start:end]) <= max_tokens


def _candidates(content: str, clues: Clues, max_tokens: int) -> list[Span]:
    """The sentences near the matching chunks. A message may be megabytes long, so not all of it is read."""
    regions: list[Span] = []
    for chunk in sorted(each for each in (clues.by_words, clues.by_meaning) if each) or [Span(0, 0)]:
        region = Span(max(0, chunk.start - _CONTEXT_CHARS), min(len(content), chunk.end + _CONTEXT_CHARS))
        if regions and region.start <= regions[-1].end:
            region = Span(regions[-1].start, max(region.end, regions.pop().end))
        regions.append(region)
    return [span for region in regions for span in sentences(content, max_tokens, region)]


def _overlaps(span: Span, other: Span | None) -> bool:
    return other is not None and span.start < other.end and other.start < span.end
