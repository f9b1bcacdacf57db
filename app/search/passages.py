"""The parts of a message that bear on a query, for highlights, quotes and prompts."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from app.text.analysis import terms_by_position
from app.text.chunking import Span, pieces, sentence_bounds, sentences
from app.text.tokens import count_tokens

_SNIPPET_TOKENS = 60
_WHOLE_SNIPPET_BYTES = 200  # About as long as `_SNIPPET_TOKENS`, and known without counting tokens.
_MAX_SNIPPETS = 3
# Lying in the chunk that is nearest in meaning counts as much as this share of the query's words. Being the very
# sentence that the tuned model chose counts for more.
_MEANING_SHARE, _NEEDED_SHARE = 0.25, 0.6
_CODE_WORTH = 0.25  # Where prose is preferred, a line of code keeps this share of its score.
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
    texts, shares = [], []
    for region in _regions(content, clues):
        for start, end in sentence_bounds(content, region):
            sentence = content[start:end]
            if not (share := clues.share(sentence)):
                continue
            if len(sentence.encode()) <= _WHOLE_SNIPPET_BYTES:
                texts.append(sentence.strip())
                shares.append(share)
                continue
            for span in pieces(content, start, end, _SNIPPET_TOKENS):
                part = span.of(content)
                if share := clues.share(part):
                    texts.append(part)
                    shares.append(share)
    if len(texts) <= _MAX_SNIPPETS:
        return texts
    best = sorted(range(len(texts)), key=lambda index: -shares[index])[:_MAX_SNIPPETS]
    return [texts[index] for index in sorted(best)]


def best_passage(content: str, clues: Clues, max_tokens: int) -> Span:
    """The whole message if it fits, or else its most relevant sentence with those around it."""
    if _fits(content, 0, len(content), max_tokens):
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
    return _grow_from_best(content, spans, _sentence_scores(content, spans, clues), max_tokens)


def _sentence_scores(content: str, spans: list[Span], clues: Clues) -> list[float]:
    meaning = _NEEDED_SHARE if clues.needed else _MEANING_SHARE
    scores = [clues.share(span.of(content)) + meaning * _overlaps(span, clues.by_meaning) for span in spans]
    if clues.prefers_prose:
        scores = [
            _CODE_WORTH * score - 0.01 if is_code else score
            for score, is_code in zip(scores, _are_code(content, spans), strict=True)
        ]
    return scores


def _grow_from_best(content: str, spans: list[Span], scores: list[float], max_tokens: int) -> Span:
    """The sentence with the best score, widened by a neighbour at a time for as long as it fits."""
    first = last = scores.index(max(scores))
    while True:
        # The better neighbour joins first, and the following one on a tie: answers follow their topic.
        neighbours = [index for index in (last + 1, first - 1) if 0 <= index < len(spans)]
        neighbours.sort(key=lambda index: -scores[index])
        grown = [(min(first, index), max(last, index)) for index in neighbours]
        fitting = [(low, high) for low, high in grown if _fits(content, spans[low].start, spans[high].end, max_tokens)]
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
    """Whether each span lies in a code fence, is a fence, or ends as a line of code does."""
    fences, counted_to = 0, 0
    for span in spans:
        fences, counted_to = fences + content.count("```", counted_to, span.start), span.start
        yield fences % 2 == 1 or content.startswith("```", span.start) or content[span.end - 1] in "{};"


def _fits(content: str, start: int, end: int, max_tokens: int) -> bool:
    # The test of length comes first, to spare counting the tokens of a long text.
    return end - start <= 8 * max_tokens and count_tokens(content[start:end]) <= max_tokens


def _regions(content: str, clues: Clues, also: Sequence[Span] = ()) -> list[Span]:
    """What lies near the matching chunks. A message may be megabytes long, so not all of it is read."""
    if len(content) <= _CONTEXT_CHARS:
        return [Span(0, len(content))]
    regions: list[Span] = []
    chunks = sorted(span for span in (clues.by_words, clues.by_meaning, *also) if span)
    for chunk in chunks or [Span(0, 0)]:
        region = Span(max(0, chunk.start - _CONTEXT_CHARS), min(len(content), chunk.end + _CONTEXT_CHARS))
        if regions and region.start <= regions[-1].end:
            previous = regions.pop()
            region = Span(previous.start, max(region.end, previous.end))
        regions.append(region)
    return regions


def _overlaps(span: Span, other: Span | None) -> bool:
    return other is not None and span.start < other.end and other.start < span.end
