"""The citation check: finding a model's quote in the stored text."""

import regex

from app.text.analysis import UNSPACED, tokenize
from app.text.chunking import Span

MAX_QUOTE_CHARS = 4000

_SOFT = r"\s\"'`‘’‚“”„«»‹›「」『』＂＇\u200b"
_WORD = regex.compile(rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}]]+", regex.V1)
_PIECE = regex.compile(rf"{_WORD.pattern}|[^{_SOFT}]", regex.V1)
# A model often copies the mark with which a long message was cut.
_CUT_MARKS = regex.compile(rf"^[{_SOFT}]*(…|\.\.\.)|(…|\.\.\.)[{_SOFT}]*$")
_SEARCH_SECONDS = 1


def find_quote(content: str, quote: str, near: int = 0) -> Span | None:
    """The stored span of `quote`, the first from `near` on if there are several.

    Only white space and quotation marks may differ. Words must be whole, and are never joined or
    split, so "able" is not found in "unable", nor "not able" in "notable".
    """
    if len(quote) > MAX_QUOTE_CHARS or not any(tokenize(quote)):
        return None
    for text in dict.fromkeys([quote.strip(), _CUT_MARKS.sub("", quote).strip()]):
        for pattern in (regex.escape(text), _tolerant(text)):
            if span := _search(content, _whole_words(pattern, text), near):
                return span
    return None


def _tolerant(quote: str) -> str:
    pattern, after_word = "", False
    for piece in _PIECE.findall(quote):
        is_word = bool(_WORD.match(piece))
        gap = "" if not pattern else f"[{_SOFT}]++" if is_word and after_word else f"[{_SOFT}]*+"
        pattern += gap + regex.escape(piece)
        after_word = is_word
    return pattern


def _whole_words(pattern: str, quote: str) -> str:
    pieces, letter = _PIECE.findall(quote), _WORD.pattern.removesuffix("+")
    before = f"(?<!{letter})" if _WORD.match(pieces[0]) else ""
    # Nor may "I can" be taken from "I can't".
    after = f"(?!{letter}|['’]t\\b)" if _WORD.match(pieces[-1]) else ""
    return before + pattern + after


def _search(content: str, pattern: str, near: int) -> Span | None:
    # Not cached, or the library would keep users' words in memory after an erasure.
    compiled = regex.compile(pattern, regex.V1, cache_pattern=False)
    try:
        for start in dict.fromkeys([near, 0]):
            if match := compiled.search(content, start, concurrent=True, timeout=_SEARCH_SECONDS):
                return Span(*match.span())
    except TimeoutError:
        pass
    return None
