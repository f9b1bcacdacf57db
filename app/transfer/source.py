"""A text file as readers see it, and what a reader must be."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import IO, Any

from app.settings import MIB
from app.transfer.files import TextFile
from app.transfer.json_stream import LISTS, JsonStream, Value
from app.transfer.records import Bad, Foreign, Record
from app.transfer.schemas import ImportOptions

Json = dict[str, Any]

_OPENING_CHARS = 64_000
# A coding session can begin with many lines that are no messages.
_SAMPLE_ITEMS, _SAMPLE_BYTES = 200, 2 * MIB


@dataclass
class ImportSource:
    file: TextFile
    encoding: str
    options: ImportOptions
    max_chars: int  # Of one record.
    beside: Callable[
        [str], "ImportSource | None"
    ]  # Another file of the same upload, by its path from this one's folder.

    def text(self) -> AbstractContextManager[IO[str]]:
        return self.file.text(self.encoding)

    @cached_property
    def opening(self) -> str:
        """Its first text that is not white space."""
        with self.text() as text:
            while (block := text.read(_OPENING_CHARS)) and not (block := block.lstrip("\ufeff \t\n")):
                pass
        return block

    def values(self, lists: tuple[str, ...] = LISTS) -> Iterator[Value | Bad]:
        """Its JSON values. One that is long comes as the items of its array, if that is under one of `lists`."""
        with self.text() as text:
            yield from JsonStream(text, self.max_chars, lists).values()

    def items(self, *lists: str) -> Iterator[Value | Bad]:
        """The same however long it is: the items of its array, or of the one under a key of `lists`, or its lines."""
        for found in self.values(lists):
            yield from [found] if isinstance(found, Bad) else _items_of(found, lists)

    def objects(
        self, is_own: Callable[[Json], bool], read: Callable[[str, Json], Iterator[Record]], *lists: str
    ) -> Iterator[Record]:
        """For a format that is a series of objects, each read on its own."""
        for item in self.items(*lists):
            if isinstance(item, Bad):
                yield item
            elif isinstance(item.value, dict) and is_own(item.value):
                yield from read(item.position, item.value)
            else:
                yield Foreign(item.position, item.value)

    def has(self, is_own: Callable[[Json], bool], *lists: str) -> bool:
        """Whether one of its first items is such an object."""
        items = (item for found in self._sample for item in islice(_items_of(found, lists), _SAMPLE_ITEMS))
        return any(isinstance(value, dict) and is_own(value) for item in items for value in (item.value, item.around))

    @cached_property
    def _sample(self) -> list[Value]:
        sample: list[Value] = []
        for found in islice(self.values((*LISTS, "results", "memories")), _SAMPLE_ITEMS) if self._may_be_json else ():
            sample += [found] if isinstance(found, Value) else []
            if self.file.bytes_read > _SAMPLE_BYTES:
                break
        return sample

    @property
    def _may_be_json(self) -> bool:
        return any(line.startswith(("{", "[")) for line in self.opening.split("\n", 4)[:4])


def _items_of(found: Value, lists: tuple[str, ...]) -> Iterator[Value]:
    position, value, around = found
    if isinstance(value, dict) and (key := next((key for key in lists if isinstance(value.get(key), list)), None)):
        value, around = value[key], value
    if isinstance(value, list):
        yield from (Value(f"{position}, item {number}", item, around) for number, item in enumerate(value, 1))
    else:
        yield found


@dataclass(frozen=True)
class ImportFormat:
    name: str
    recognises: Callable[[ImportSource], bool]
    read: Callable[[ImportSource], Iterator[Record]]
    # If not, an id that another conversation has taken already is replaced by one that cannot collide.
    has_global_ids: bool = False
    # Its archive or folder also holds uploads, accounts or tools' output, which must not be read as chats.
    comes_with_other_files: bool = True
    may_be_newest_first: bool = False
    is_between_people: bool | None = False  # None if only the speakers' names can tell.
    # For a file that runs in time order: all its times, notices' too, which can settle the order of day and month.
    times_in_order: Callable[[ImportSource], Iterator[Any]] | None = None
    holds_secrets: bool = False


def object_at(value: Any, *keys: str) -> Json:
    """No vendor publishes a schema, so whatever has another shape than is expected reads as empty."""
    for key in keys:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value if isinstance(value, dict) else {}


def array_at(value: Json, key: str) -> list[Any]:
    return found if isinstance(found := value.get(key), list) else []


def objects_at(value: Json, key: str) -> list[Json]:
    return [each for each in array_at(value, key) if isinstance(each, dict)]
