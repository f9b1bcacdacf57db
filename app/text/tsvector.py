"""Analysed text in PostgreSQL's `tsvector` and `tsquery` syntax."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from app.text.analysis import Token, last_token_end, terms_by_position, tokenize

# A tsvector keeps 255 positions of one word, so a chunk of this size loses none. It also makes
# BM25 score a long message by its best passage, instead of punishing it for its length.
CHUNK_TOKENS = 250
# Any phrase of up to this many tokens lies whole in some chunk.
OVERLAP_TOKENS = 24
_GROUP_TERMS = 200
_LIKELY_ONE_CHUNK = 1500  # Characters.
_POSITION_SUFFIXES = [f":{position}" for position in range(1, CHUNK_TOKENS + 1)]


class TermChunk(NamedTuple):
    start: int
    end: int
    length: int  # In tokens.
    vector: str  # The text of a `tsvector`.


def term_chunks(text: str) -> Iterator[TermChunk]:
    """The text's terms, in overlapping chunks. The first chunk, and no other, starts at 0."""
    # Most messages are one chunk, and so need no token's place but the last one's.
    if len(text) <= _LIKELY_ONE_CHUNK and len(positions := terms_by_position(text)) <= CHUNK_TOKENS:
        return iter([_chunk(0, _end_of_tokens(text), positions)] if positions else [])
    return (_chunk(start, window[-1].end, [token.terms for token in window]) for start, window in _windows(text))


def _windows(text: str) -> Iterator[tuple[int, list[Token]]]:
    window: list[Token] = []
    start = 0
    for token in tokenize(text):
        if len(window) == CHUNK_TOKENS:
            yield start, window
            window = window[-OVERLAP_TOKENS:]
            start = window[0].start
        window.append(token)
    if window:
        yield start, window


def _end_of_tokens(text: str) -> int:
    """The same as `last_token_end`, but quicker, since it looks only at the last words. The text must have a token."""
    run = next(run for run in reversed(text.split()) if last_token_end(run))
    return text.rindex(run) + last_token_end(run)


def any_of(terms: Sequence[str]) -> str:
    """A `tsquery` that matches any of the terms.

    Many are put in groups, because PostgreSQL walks a query by recursion, and a flat list is as deep as it is long.
    """
    if len(terms) <= _GROUP_TERMS:
        return " | ".join(map(_quote, terms))
    return " | ".join(
        f"({any_of(terms[start : start + _GROUP_TERMS])})" for start in range(0, len(terms), _GROUP_TERMS)
    )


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


def _chunk(start: int, end: int, positions: list[tuple[str, ...]]) -> TermChunk:
    entries = [
        _quote(term) + suffix for terms, suffix in zip(positions, _POSITION_SUFFIXES, strict=False) for term in terms
    ]
    return TermChunk(start, end, len(positions), " ".join(entries))


@lru_cache(maxsize=32_768)
def _quote(term: str) -> str:
    return "'" + term.replace("\\", "\\\\").replace("'", "''") + "'"
