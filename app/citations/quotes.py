"""The citation check: finding a model's quote in the stored text, in time that grows only with their lengths."""

import io
from array import array
from bisect import bisect_left
from functools import cached_property

import regex

from app.text.analysis import UNSPACED, tokenize
from app.text.chunking import Span

MAX_QUOTE_CHARS = 4000

# White space and quotation marks, which may differ.
_SOFT = r"\s\"'`‘’‚“”„«»‹›「」『』＂＇\u200b"
_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}]]"
# A word or one other character. A word keeps its 't, so that "I can" is not found in "I can't".
_PIECE = regex.compile(rf"{_LETTER}++(?:['’]t\b)?|[^{_SOFT}]", regex.V1)
_INSIDE_A_WORD = regex.compile(rf"(?<={_LETTER})(?:{_LETTER}|['’]t\b)", regex.V1)
# A model often copies the mark with which a long message was cut.
_CUT_MARKS = regex.compile(rf"^[{_SOFT}]*+(…|\.\.\.)|(…|\.\.\.)[{_SOFT}]*+$")


class Quotable:
    """A stored text in which quotes are looked for."""

    def __init__(self, content: str) -> None:
        self._content = content

    def find(self, quote: str, near: int = 0) -> Span | None:
        """The stored span of `quote`, the first from `near` on if there are several.

        Only white space and quotation marks may differ. Words must be whole, and are never joined or
        split, so "able" is not found in "unable", nor "not able" in "notable".
        """
        if len(quote) > MAX_QUOTE_CHARS or not any(tokenize(quote)):
            return None
        for text in dict.fromkeys([quote.strip(), _CUT_MARKS.sub("", quote).strip()]):
            for start in dict.fromkeys([near, 0]):
                if span := self._exactly(text, start) or self._pieces.find(_Pieces(text), start):
                    return span
        return None

    def _exactly(self, text: str, start: int) -> Span | None:
        """Finds `text` as it stands, on word boundaries. Most quotes are exact, which spares splitting the content."""
        if (index := self._content.find(text, start)) < 0:
            return None
        span = Span(index, index + len(text))
        return None if any(_INSIDE_A_WORD.match(self._content, edge) for edge in span) else span

    @cached_property
    def _pieces(self) -> "_Pieces":
        return _Pieces(self._content)


class _Pieces:
    """A text's pieces, each between two line breaks, so that a plain search matches only whole ones."""

    def __init__(self, text: str) -> None:
        self._starts, self._ends, joined = array("i"), array("i"), io.StringIO()
        self._offsets = array("i")  # Of the line break before each piece.
        for match in _PIECE.finditer(text):
            self._starts.append(match.start())
            self._ends.append(match.end())
            self._offsets.append(joined.tell())
            joined.write("\n" + match[0].replace("’", "'"))
        self._joined = joined.getvalue() + "\n"

    def find(self, quote: "_Pieces", start: int) -> Span | None:
        earliest = bisect_left(self._starts, start)
        if not quote._starts or earliest == len(self._starts):
            return None
        if (offset := self._joined.find(quote._joined, self._offsets[earliest])) < 0:
            return None
        first = bisect_left(self._offsets, offset)
        return Span(self._starts[first], self._ends[first + len(quote._starts) - 1])
