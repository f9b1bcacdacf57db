"""Cutting text at sentence ends, into spans that point back into it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from app.text.tokens import count_tokens

_SENTENCE_END = re.compile(r"""[。！？；][”’」』）]*|[.!?]["'”’)]*(?=\s)|\n""")
_SOFT_BREAK = re.compile(r".*[\s,，、;:：]", re.DOTALL)
_MAX_CHARS_PER_TOKEN = 8


class Span(NamedTuple):
    start: int
    end: int

    def of(self, text: str) -> str:
        return text[self.start : self.end]


def sentences(text: str, max_tokens: int, within: Span | None = None) -> Iterator[Span]:
    """Sentences without the white space around them. One longer than `max_tokens` comes in pieces."""
    for start, end in sentence_bounds(text, within):
        yield from pieces(text, start, end, max_tokens)


def sentence_bounds(text: str, within: Span | None = None) -> Iterator[tuple[int, int]]:
    """The start and end of each sentence, with the white space around it."""
    start, end = within or (0, len(text))
    for match in _SENTENCE_END.finditer(text, start, end):
        yield start, match.end()
        start = match.end()
    yield start, end


def chunks(text: str, max_tokens: int) -> Iterator[Span]:
    """Runs of whole sentences of up to `max_tokens`, which together cover all the text."""
    current: Span | None = None
    used = 0
    for sentence in sentences(text, max_tokens):
        cost = count_tokens(text[current.end if current else sentence.start : sentence.end])
        if current and used + cost <= max_tokens:
            current, used = Span(current.start, sentence.end), used + cost
            continue
        if current:
            yield current
        current, used = sentence, count_tokens(sentence.of(text))
    if current:
        yield current


def both_ends(spans: list[Span], most: int) -> list[Span]:
    """At most `most` spans: half from the start and half from the end."""
    if len(spans) <= most:
        return spans
    from_end = most // 2
    return spans[: most - from_end] + spans[len(spans) - from_end :]


def pieces(text: str, start: int, end: int, max_tokens: int) -> Iterator[Span]:
    """A stretch of the text in spans of up to `max_tokens`, without the white space around them."""
    while start < end:
        cut = _cut(text, start, end, max_tokens)
        piece = text[start:cut]
        if stripped := piece.strip():
            first = start + len(piece) - len(piece.lstrip())
            yield Span(first, first + len(stripped))
        start = cut


def _cut(text: str, start: int, end: int, max_tokens: int) -> int:
    """Where the next piece ends: as far on as fits, and between words if possible."""
    if end - start <= max_tokens and text[start:end].isascii():  # A token has a character at least.
        return end
    cut = min(end, start + max_tokens * _MAX_CHARS_PER_TOKEN)
    while cut > start + 1 and (tokens := count_tokens(text[start:cut])) > max_tokens:
        cut = start + max(1, (cut - start) * max_tokens // tokens)
    if cut == end:
        return end
    soft = _SOFT_BREAK.match(text, (start + cut) // 2, cut)
    return soft.end() if soft else cut
