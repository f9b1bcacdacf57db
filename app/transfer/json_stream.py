"""Reads JSON of any size a value at a time: arrays, JSON Lines, or an object around one long array.

It is built on the standard decoder. A streaming parser would not say on which line a record stands, could
not go on after a bad line, and would change the lone surrogates that real exports hold.
"""

import json
import re
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from app.transfer.records import BadRecord

# The keys under which files keep their long array.
ARRAY_KEYS = ("conversations", "messages", "items", "data")

_BLOCK = 1 << 20
_SPACE = re.compile(r"[\s\ufeff\x1a]*")  # Files that were joined keep their byte order marks.
_DECODER = json.JSONDecoder()


class JsonItem(NamedTuple):
    """A JSON value, and where in the file it is."""

    position: str
    value: Any
    parent_fields: dict[str, Any]  # For an array's item, the fields read so far of the object with that array.


class _UnreadableError(Exception):
    """The text is not valid JSON, or passes a limit."""


class _TooLongError(_UnreadableError):
    """A value is longer than may be decoded in one piece."""


class JsonStream:
    def __init__(self, text: IO[str], max_chars: int, array_keys: tuple[str, ...] = ARRAY_KEYS) -> None:
        self._text, self._array_keys = text, array_keys
        self._max_chars = max_chars
        self._buffer, self._offset, self._line = "", 0, 1

    def values(self) -> Iterator[JsonItem | BadRecord]:
        """Yields the top-level values. One that is too long to hold in memory comes as the items of its array."""
        while self._peek():
            line, is_streaming = self._line, False
            try:
                try:
                    yield JsonItem(f"line {line}", self._decode(_BLOCK), {})
                except _TooLongError:
                    is_streaming = True
                    yield from self._long_value()
            except _UnreadableError as error:
                if is_streaming or not self._skip_line():
                    yield from self._salvage(str(error), is_streaming)
                    return
                yield BadRecord(f"line {line}", str(error))

    def innermost(self) -> Iterator[JsonItem | BadRecord]:
        """Yields the items of each array under the last of `array_keys`, looking for it inside the other keys."""
        try:
            while self._peek():
                yield from self._within({}, depth=0)
        except _UnreadableError as error:
            yield BadRecord(f"line {self._line}", f"{error}. Nothing after this was read.")

    def _within(self, outer: dict[str, Any], depth: int) -> Iterator[JsonItem]:
        """Walks one object for `innermost`. `outer` has the fields of the objects around it."""
        fields = dict(outer)
        for _ in self._members("{", "}"):
            key = str(self._decode(_BLOCK))
            self._expect(":")
            opening = self._peek() if key in self._array_keys and depth < len(self._array_keys) else None
            if opening == "[" and key == self._array_keys[-1]:
                yield from self._items(fields)
            elif opening == "[":
                for _ in self._members("[", "]"):
                    yield from self._within(fields, depth + 1)
            elif opening == "{":
                yield from self._within(fields, depth + 1)
            else:
                fields[key] = self._decode(self._max_chars)

    def _salvage(self, problem: str, is_streaming: bool) -> Iterator[JsonItem | BadRecord]:
        """Yields the items before the damage, as in a file that was cut short, and then the problem."""
        if not is_streaming:
            try:
                yield from self._long_value()
            except _UnreadableError as error:
                problem = str(error)
        yield BadRecord(f"line {self._line}", f"{problem}. Nothing after this was read.")

    def _long_value(self) -> Iterator[JsonItem]:
        """Yields the items of the array that comes next, or of the next object's arrays, or else that object."""
        if self._peek() == "[":
            yield from self._items({})
            return
        line, streamed = self._line, False
        fields: dict[str, Any] = {}
        for _ in self._members("{", "}"):
            key = str(self._decode(_BLOCK))
            self._expect(":")
            if key in self._array_keys and self._peek() == "[":
                streamed = True
                yield from self._items(fields)
            else:
                fields[key] = self._decode(self._max_chars)
        if not streamed:
            yield JsonItem(f"line {line}", fields, {})

    def _items(self, parent_fields: dict[str, Any]) -> Iterator[JsonItem]:
        for number in self._members("[", "]"):
            self._peek()
            yield JsonItem(f"line {self._line}, item {number}", self._decode(self._max_chars), parent_fields)

    def _members(self, opening: str, closing: str) -> Iterator[int]:
        """Steps through an array or an object. It yields each member's number, and the caller consumes the member."""
        self._expect(opening)
        number = 0
        while self._peek() != closing:
            number += 1
            yield number
            if self._peek() != closing:
                self._expect(",")
        self._expect(closing)

    def _expect(self, character: str) -> None:
        if (actual := self._peek()) != character:
            raise _UnreadableError(f"not JSON: {character} was expected" if actual else "the file is cut short")
        self._advance(self._offset + 1)

    def _decode(self, max_chars: int) -> Any:
        """Consumes and returns the next value, reading more of the file until it is whole."""
        self._peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._offset)
            except json.JSONDecodeError as error:
                # An error this near the end may be only a token or an escape that the buffer cuts in two.
                may_go_on = error.msg.startswith("Unterminated") or error.pos > len(self._buffer) - 12
                if may_go_on and len(self._buffer) - self._offset > max_chars:
                    raise _TooLongError(
                        f"a record is over {max_chars} characters (twice QUOTH_MAX_BODY_BYTES)"
                    ) from None
                if not (may_go_on and self._read()):
                    line = self._line + self._buffer.count("\n", self._offset, error.pos)
                    raise _UnreadableError(f"not JSON ({error.msg.removesuffix(' at')}, on line {line})") from None
            except (RecursionError, ValueError):
                raise _UnreadableError("nested too deeply, or holds a number of thousands of digits") from None
            else:
                if end < len(self._buffer) or not self._read():  # A number at the buffer's end may have more digits.
                    self._advance(end)
                    return value

    def _skip_line(self) -> bool:
        """Moves past a bad line of JSON Lines. Returns False instead if the value seems to span lines."""
        while (newline := self._buffer.find("\n", self._offset)) < 0:
            if len(self._buffer) - self._offset > self._max_chars or not self._read():
                break
        end = newline if newline >= 0 else len(self._buffer)
        line = self._buffer[self._offset : end].strip()
        if line == "{" or (line.startswith("[") and self._line == 1):
            return False
        self._advance(end)
        return True

    def _peek(self) -> str:
        """Skips white space, and returns the next character without consuming it, or "" at the end of the file."""
        while True:
            space = _SPACE.match(self._buffer, self._offset)
            self._advance(space.end() if space else self._offset)
            if self._offset < len(self._buffer) or not self._read():
                return self._buffer[self._offset : self._offset + 1]

    def _advance(self, to: int) -> None:
        self._line += self._buffer.count("\n", self._offset, to)
        self._offset = to

    def _read(self) -> bool:
        """Reads more of the file into the buffer, and returns whether there was more.

        It reads as much again as it holds, so a long record is decoded only a few times over.
        """
        more = self._text.read(max(_BLOCK, len(self._buffer) - self._offset))
        if more:
            self._buffer, self._offset = self._buffer[self._offset :] + more, 0
        return bool(more)
