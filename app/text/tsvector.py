"""Analysed text in PostgreSQL's `tsvector` and `tsquery` syntax."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from app.text.analysis import Token, tokenize

# A tsvector keeps 255 positions of one word, so a chunk of this size loses none. It also makes
# BM25 score a long message by its best passage, instead of punishing it for its length.
CHUNK_TOKENS = 250
# Any phrase of up to this many tokens lies whole in some chunk.
OVERLAP_TOKENS = 24
_GROUP_TERMS = 200


class TermChunk(NamedTuple):
    start: int
    end: int
    length: int
    vector: str


def term_chunks(text: str) -> Iterator[TermChunk]:
    """The first chunk, and no other, starts at 0."""
    window: list[Token] = []
    start = 0
    for token in tokenize(text):
        if len(window) == CHUNK_TOKENS:
            yield _chunk(start, window)
            window = window[-OVERLAP_TOKENS:]
            start = window[0].start
        window.append(token)
    if window:
        yield _chunk(start, window)


def any_of(terms: Sequence[str]) -> str:
    """In groups, because PostgreSQL walks a query by recursion, and a flat list is as deep as it is long."""
    if len(terms) <= _GROUP_TERMS:
        return " | ".join(map(_quote, terms))
    return " | ".join(f"({any_of(terms[at : at + _GROUP_TERMS])})" for at in range(0, len(terms), _GROUP_TERMS))


def phrase_queries(text: str) -> list[str]:
    """Queries that must all match for `text` to occur. A long phrase takes several, one a window."""
    tokens = list(tokenize(text))
    if not tokens:
        return []
    starts = range(0, max(1, len(tokens) - 1), OVERLAP_TOKENS - 1)
    return [" <-> ".join(map(_exact, tokens[start : start + OVERLAP_TOKENS])) for start in starts]


def _exact(token: Token) -> str:
    # The pair, where there is one, keeps a phrase from matching across punctuation.
    return _quote(token.terms[-1] if token.unspaced else token.terms[0])


def _chunk(start: int, tokens: list[Token]) -> TermChunk:
    entries = (f"{_quote(term)}:{at}" for at, token in enumerate(tokens, 1) for term in token.terms)
    return TermChunk(start, tokens[-1].end, len(tokens), " ".join(entries))


def _quote(term: str) -> str:
    return "'" + term.replace("\\", "\\\\").replace("'", "''") + "'"
