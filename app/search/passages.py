"""The parts of a message that bear on a query, for highlights, quotes and prompts."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from app.text.analysis import terms_by_position
from app.text.chunking import Span, pieces, sentence_bounds, sentences
from app.text.tokens import count_tokens

_SNIPPET_TOKENS = 60
_WHOLE_SNIPPET_BYTES = 200  # About as much, and known without counting.
_MAX_SNIPPETS = 3
# Lying in the chunk that is nearest in meaning counts as much as this share of the query's words. Being the very
# sentence that the tuned model chose counts for more.
_MEANING_SHARE, _NEEDED_SHARE = 0.25, 0.6
_CODE_WORTH = 0.25
_CONTEXT_CHARS = 2000
_MOST_PASSAGES = 3
# A further passage is worth its room if it adds this share of the query's words.
_WORTH_ADDING = 0.15


@dataclass(frozen=True)
class Clues:
    """Why a message was found: the query's weighted terms, and its best chunk by words and by meaning."""

    weights: Mapping[str, float]
    by_words: Span | None = None
    by_meaning: Span | None = None
    other_chunks: Sequence[Span] = ()  # They hold words of the query that the best chunk lacks.
    needed: Sequence[Span] = ()  # The sentences that the query needs, by the tuned model, best first.
    prefers_prose: bool = False  # Pasted code repeats a query's words, and says little of its writer.

    def share(self, text: str) -> float:
        """How much of the query's weight `text` holds."""
        if not (held := self.weights.keys() & chain.from_iterable(terms_by_position(text))):
            return 0
        return math.fsum(map(self.weights.__getitem__, held)) / (sum(self.weights.values()) or 1)


def chars_near_clues(contents: Iterable[str]) -> int:
    """About how much is read to find passages in these messages, which is little of a long one."""
    return sum(min(len(content), 4 * _CONTEXT_CHARS) for content in contents)


def snippets(content: str, clues: Clues) -> list[str]:
    """Up to three sentences that hold the query's words, as stored and in their order."""
    scored = []
    for region in _regions(content, clues):
        for start, end in sentence_bounds(content, region):
            if not (share := clues.share(sentence := content[start:end])):
                continue
            if len(sentence.encode()) <= _WHOLE_SNIPPET_BYTES:
                scored.append((share, sentence.strip()))
            else:
                parts = (span.of(content) for span in pieces(content, start, end, _SNIPPET_TOKENS))
                scored += [(share, part) for part in parts if (share := clues.share(part))]
    if len(scored) > _MAX_SNIPPETS:
        best = sorted(range(len(scored)), key=lambda at: -scored[at][0])[:_MAX_SNIPPETS]
        scored = [scored[at] for at in sorted(best)]
    return [text for _, text in scored]


def best_passage(content: str, clues: Clues, max_tokens: int) -> Span:
    """The whole message if it fits, or else its most relevant sentence with those around it."""
    if len(content) <= 8 * max_tokens and count_tokens(content) <= max_tokens:
        return Span(len(content) - len(content.lstrip()), len(content.rstrip())) if content.strip() else Span(0, 0)
    # People write before and after what they paste.
    ends = [Span(0, 0), Span(len(content), len(content))] if clues.prefers_prose and "```" in content else []
    spans = [
        span
        for region in _regions(content, clues, ends)
        for span in sentences(content, max(1, max_tokens // 2), region)
    ]
    if not spans:
        return Span(0, 0)
    meaning = _NEEDED_SHARE if clues.needed else _MEANING_SHARE
    scores = [clues.share(span.of(content)) + meaning * _overlaps(span, clues.by_meaning) for span in spans]
    if clues.prefers_prose:
        scores = [
            _CODE_WORTH * score - 0.01 if is_code else score
            for score, is_code in zip(scores, _are_code(content, spans), strict=True)
        ]
    first = last = scores.index(max(scores))
    while True:
        # The better neighbour joins first, and the following one on a tie: answers follow their topic.
        steps = sorted((each for each in (last + 1, first - 1) if 0 <= each < len(spans)), key=lambda at: -scores[at])
        grown = [(min(first, step), max(last, step)) for step in steps]
        fitting = [(a, b) for a, b in grown if _fits(content, spans[a].start, spans[b].end, max_tokens)]
        if not fitting:
            return Span(spans[first].start, spans[last].end)
        first, last = fitting[0]


def best_passages(content: str, clues: Clues, max_tokens: int) -> list[Span]:
    """The best passage, and then any that answer another part of the query, each of up to `max_tokens`."""
    passages = [best_passage(content, clues, max_tokens)]
    is_whole = len(passages[0].of(content)) == len(content.strip())
    while not is_whole and len(passages) < _MOST_PASSAGES and (further := _further(content, clues, passages)):
        passages.append(next(pieces(content, *further, max_tokens)))
    return passages


def _further(content: str, clues: Clues, taken: list[Span]) -> Span | None:
    """The sentence that adds most to the passages already taken."""
    held = {term for span in taken for terms in terms_by_position(span.of(content)) for term in terms}
    missing = replace(clues, weights={term: weight for term, weight in clues.weights.items() if term not in held})
    missing_share = sum(missing.weights.values()) / (sum(clues.weights.values()) or 1)
    free = [
        span
        for region in _regions(content, clues, clues.other_chunks[:_MOST_PASSAGES])
        for span in sentences(content, _SNIPPET_TOKENS, region)
        if not any(_overlaps(span, other) for other in taken)
    ]
    best = max(free, key=lambda span: missing.share(span.of(content)), default=None)
    if best and missing_share * missing.share(best.of(content)) >= _WORTH_ADDING:
        return best
    return next((span for span in clues.needed if not any(_overlaps(span, other) for other in taken)), None)


def _are_code(content: str, spans: Sequence[Span]) -> Iterator[bool]:
    """Whether each lies in a fence, is one, or ends as a line of code does."""
    fences, counted_to = 0, 0
    for span in spans:
        fences, counted_to = fences + content.count("```", counted_to, span.start), span.start
        yield fences % 2 == 1 or content.startswith("```", span.start) or content[span.end - 1] in "{};"


def _fits(content: str, start: int, end: int, max_tokens: int) -> bool:
    return end - start <= 8 * max_tokens and count_tokens(content[start:end]) <= max_tokens


def _regions(content: str, clues: Clues, also: Sequence[Span] = ()) -> list[Span]:
    """What lies near the matching chunks. A message may be megabytes long, so not all of it is read."""
    if len(content) <= _CONTEXT_CHARS:
        return [Span(0, len(content))]
    regions: list[Span] = []
    for chunk in sorted(each for each in (clues.by_words, clues.by_meaning, *also) if each) or [Span(0, 0)]:
        region = Span(max(0, chunk.start - _CONTEXT_CHARS), min(len(content), chunk.end + _CONTEXT_CHARS))
        if regions and region.start <= regions[-1].end:
            region = Span(regions[-1].start, max(region.end, regions.pop().end))
        regions.append(region)
    return regions


def _overlaps(span: Span, other: Span | None) -> bool:
    return other is not None and span.start < other.end and other.start < span.end
