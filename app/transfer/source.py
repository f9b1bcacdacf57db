"""A reader's interface: the `ImportSource` that it is given, and the `ImportFormat` that it defines."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import IO, Any

from app.settings import MIB
from app.transfer.files import TextFile
from app.transfer.json_stream import ARRAY_KEYS, JsonItem, JsonStream
from app.transfer.records import BadRecord, ForeignItem, Record
from app.transfer.schemas import ImportOptions

Json = dict[str, Any]

_OPENING_CHARS = 64_000
# A coding session can begin with many lines that are no messages.
_SAMPLE_ITEMS, _SAMPLE_BYTES = 200, 2 * MIB


@dataclass
class ImportSource:
    """One text file of an upload. Each method reads from the start, so a reader can go through it more than once.

    In the JSON methods, `array_keys` names the keys under which the format may keep its array of items, as "messages"
    does in `{"title": "Alps", "messages": [...]}`.
    """

    file: TextFile
    encoding: str
    options: ImportOptions
    max_chars: int  # The length of the longest record that may be read.
    # Returns another file of the same upload, given its path from this file's folder.
    other_file: Callable[[str], "ImportSource | None"]

    def text(self) -> AbstractContextManager[IO[str]]:
        return self.file.text(self.encoding)

    @cached_property
    def opening(self) -> str:
        """The first block of the file's text, without leading white space. It is empty only for a blank file."""
        with self.text() as text:
            while (block := text.read(_OPENING_CHARS)) and not (block := block.lstrip("\ufeff \t\n")):
                pass
        return block

    def json_values(self, array_keys: tuple[str, ...] = ARRAY_KEYS) -> Iterator[JsonItem | BadRecord]:
        """Yields the top-level JSON values. One that is too long to hold in memory comes as the items of its array."""
        with self.text() as text:
            yield from JsonStream(text, self.max_chars, array_keys).values()

    def json_items(self, *array_keys: str) -> Iterator[JsonItem | BadRecord]:
        """Yields the items of the file's arrays, short or long. A top-level value with no array is one item."""
        for top_level in self.json_values(array_keys):
            if isinstance(top_level, BadRecord):
                yield top_level
            else:
                yield from _items_of(top_level, array_keys)

    def read_objects(
        self, matches: Callable[[Json], bool], read: Callable[[str, Json], Iterator[Record]], *array_keys: str
    ) -> Iterator[Record]:
        """Reads a file that is a series of objects, calling `read(position, object)` for each one that `matches`."""
        for item in self.json_items(*array_keys):
            if isinstance(item, BadRecord):
                yield item
            elif isinstance(item.value, dict) and matches(item.value):
                yield from read(item.position, item.value)
            else:
                yield ForeignItem(item.position, item.value)

    def has_object(self, matches: Callable[[Json], bool], *array_keys: str) -> bool:
        """Whether one of the first items, or the object around it, `matches`.

        This is how most formats are recognised.
        """
        items = (item for top_level in self._sample for item in islice(_items_of(top_level, array_keys), _SAMPLE_ITEMS))
        return any(
            isinstance(value, dict) and matches(value) for item in items for value in (item.value, item.parent_fields)
        )

    @cached_property
    def _sample(self) -> list[JsonItem]:
        """The file's first JSON values. They are parsed once, and shared by all the formats that look at them."""
        if not self._may_be_json:
            return []
        sample = []
        for item in islice(self.json_values((*ARRAY_KEYS, "results", "memories")), _SAMPLE_ITEMS):
            if isinstance(item, JsonItem):
                sample.append(item)
            if self.file.bytes_read > _SAMPLE_BYTES:
                break
        return sample

    @property
    def _may_be_json(self) -> bool:
        return any(line.startswith(("{", "[")) for line in self.opening.split("\n", 4)[:4])


def _items_of(top_level: JsonItem, array_keys: tuple[str, ...]) -> Iterator[JsonItem]:
    """Yields the items of a value that is an array or has one under `array_keys`, and otherwise the value itself."""
    position, value, parent_fields = top_level.position, top_level.value, top_level.parent_fields
    if isinstance(value, dict) and (key := next((key for key in array_keys if isinstance(value.get(key), list)), None)):
        value, parent_fields = value[key], value
    if isinstance(value, list):
        yield from (JsonItem(f"{position}, item {number}", item, parent_fields) for number, item in enumerate(value, 1))
    else:
        yield top_level


@dataclass(frozen=True)
class ImportFormat:
    """A kind of file that can be imported. Each reader's module defines one as `FORMAT`."""

    name: str  # What the report calls it.
    # Whether a file is in this format. It may raise UnknownFormat to explain a variant that cannot be read.
    recognises: Callable[[ImportSource], bool]
    read: Callable[[ImportSource], Iterator[Record]]
    # Whether its message ids are unique across chats and files. If not, an id that another message has taken
    # already is replaced by one that cannot collide.
    has_global_ids: bool = False
    # Whether its archive or folder also holds uploads, accounts or tools' output. If so, the files there that are in
    # a format without this flag, such as plain JSON or CSV, are skipped.
    comes_with_other_files: bool = True
    # Whether the import should check which way the times run, and store the file from its end if they run backwards.
    may_be_newest_first: bool = False
    # Whether others than the user and an assistant speak in it. None if only the speakers' names can tell.
    is_between_people: bool | None = False
    # For a file that runs in time order: yields all its times, notices' too, to settle the order of day and month.
    times_in_order: Callable[[ImportSource], Iterator[Any]] | None = None
    # Whether it often holds credentials, and so is redacted unless an option or a setting says otherwise.
    holds_secrets: bool = False


def object_at(value: Any, *keys: str) -> Json:
    """Returns the object at this path of keys, or an empty one. With no keys, it checks the value itself.

    No vendor publishes a schema, so whatever has another shape than is expected reads as empty.
    """
    for key in keys:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value if isinstance(value, dict) else {}


def array_at(value: Json, key: str) -> list[Any]:
    """Returns the array under the key, or an empty one."""
    return array if isinstance(array := value.get(key), list) else []


def objects_at(value: Json, key: str) -> list[Json]:
    """Returns the objects in the array under the key, leaving out its other items."""
    return [item for item in array_at(value, key) if isinstance(item, dict)]
