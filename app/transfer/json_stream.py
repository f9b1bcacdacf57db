"""Reads JSON of any size a value at a time: arrays, JSON Lines, or an object around one long array.

It is built on the standard decoder. A streaming parser would not say on which line a record stands, could
not go on after a bad line, and would change the lone surrogates that real exports hold.
"""

import json
import re
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from app.transfer.records import Bad

# The keys under which files keep their long array.
LISTS = ("conversations", "messages", "items", "data")

_BLOCK = 1 << 20
_SPACE = re.compile(r"[\s\ufeff\x1a]*")  # Files that were joined keep their byte order marks.
_DECODER = json.JSONDecoder()


class Value(NamedTuple):
    position: str
    value: Any
    around: dict[str, Any]  # The keys before it, of the object whose array it is in.


class _Broken(Exception):
    pass


class _TooLong(_Broken):
    pass


class JsonStream:
    def __init__(self, text: IO[str], max_chars: int, lists: tuple[str, ...] = LISTS) -> None:
        self._text, self._lists = text, lists
        self._max_chars = max_chars
        self._buffer, self._at, self._line = "", 0, 1

    def values(self) -> Iterator[Value | Bad]:
        """The values that are not inside another. One that is too long to hold comes as its array's items."""
        while self._peek():
            line, is_inside = self._line, False
            try:
                try:
                    yield Value(f"line {line}", self._decode(_BLOCK), {})
                except _TooLong:
                    is_inside = True
                    yield from self._long_value()
            except _Broken as error:
                if is_inside or not self._skip_line():
                    yield from self._salvage(str(error), is_inside)
                    return
                yield Bad(f"line {line}", str(error))

    def innermost(self) -> Iterator[Value | Bad]:
        """The items of each array under the last of `lists`, which is reached through the others."""
        try:
            while self._peek():
                yield from self._within({}, depth=0)
        except _Broken as error:
            yield Bad(f"line {self._line}", f"{error}. Nothing after this was read.")

    def _within(self, outer: dict[str, Any], depth: int) -> Iterator[Value]:
        keys = dict(outer)
        for _ in self._members("{", "}"):
            key = str(self._decode(_BLOCK))
            self._expect(":")
            opening = self._peek() if key in self._lists and depth < len(self._lists) else None
            if opening == "[" and key == self._lists[-1]:
                yield from self._items(keys)
            elif opening in ("[", "{"):
                for _ in self._members("[", "]") if opening == "[" else [0]:
                    yield from self._within(keys, depth + 1)
            else:
                keys[key] = self._decode(self._max_chars)

    def _salvage(self, problem: str, is_inside: bool) -> Iterator[Value | Bad]:
        """A file that was cut short still has its first items."""
        if not is_inside:
            try:
                yield from self._long_value()
            except _Broken as error:
                problem = str(error)
        yield Bad(f"line {self._line}", f"{problem}. Nothing after this was read.")

    def _long_value(self) -> Iterator[Value]:
        if self._peek() == "[":
            yield from self._items({})
            return
        line, streamed = self._line, False
        keys: dict[str, Any] = {}
        for _ in self._members("{", "}"):
            key = str(self._decode(_BLOCK))
            self._expect(":")
            if key in self._lists and self._peek() == "[":
                streamed = True
                yield from self._items(keys)
            else:
                keys[key] = self._decode(self._max_chars)
        if not streamed:
            yield Value(f"line {line}", keys, {})

    def _items(self, around: dict[str, Any]) -> Iterator[Value]:
        for number in self._members("[", "]"):
            self._peek()
            yield Value(f"line {self._line}, item {number}", self._decode(self._max_chars), around)

    def _members(self, opening: str, closing: str) -> Iterator[int]:
        self._expect(opening)
        number = 0
        while self._peek() != closing:
            number += 1
            yield number
            if self._peek() != closing:
                self._expect(",")
        self._expect(closing)

    def _expect(self, character: str) -> None:
        if (found := self._peek()) != character:
            raise _Broken(f"not JSON: {character} was expected" if found else "the file is cut short")
        self._advance(self._at + 1)

    def _decode(self, max_chars: int) -> Any:
        self._peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                may_go_on = error.msg.startswith("Unterminated") or error.pos > len(self._buffer) - 12
                if may_go_on and len(self._buffer) - self._at > max_chars:
                    raise _TooLong(f"a record is over {max_chars} characters (twice QUOTH_MAX_BODY_BYTES)") from None
                if not (may_go_on and self._read()):
                    line = self._line + self._buffer.count("\n", self._at, error.pos)
                    raise _Broken(f"not JSON ({error.msg.removesuffix(' at')}, on line {line})") from None
            except (RecursionError, ValueError):
                raise _Broken("nested too deeply, or holds a number of thousands of digits") from None
            else:
                if end < len(self._buffer) or not self._read():  # A number may go on.
                    self._advance(end)
                    return value

    def _skip_line(self) -> bool:
        """Past a bad line of JSON Lines. False if the value seems to span lines, or is an array."""
        while (
            (end := self._buffer.find("\n", self._at)) < 0
            and len(self._buffer) - self._at <= self._max_chars
            and self._read()
        ):
            pass
        line = self._buffer[self._at : end if end >= 0 else None].strip()
        if line == "{" or (line.startswith("[") and self._line == 1):
            return False
        self._advance(end if end >= 0 else len(self._buffer))
        return True

    def _peek(self) -> str:
        while True:
            space = _SPACE.match(self._buffer, self._at)
            self._advance(space.end() if space else self._at)
            if self._at < len(self._buffer) or not self._read():
                return self._buffer[self._at : self._at + 1]

    def _advance(self, to: int) -> None:
        self._line += self._buffer.count("\n", self._at, to)
        self._at = to

    def _read(self) -> bool:
        """It reads as much again as it holds, so a long record is decoded only a few times over."""
        more = self._text.read(max(_BLOCK, len(self._buffer) - self._at))
        if more:
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)
