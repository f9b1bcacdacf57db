"""The text files inside an upload: itself, or what its archives hold. Each can be read more than once."""

import errno
import gzip
import io
import posixpath
import re
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any

from app.decoding import text_encoding
from app.errors import InvalidArgument, TooLarge, Unavailable
from app.settings import MIB
from app.transfer.records import OTHER_FILES, SkippedItems

ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, gzip.BadGzipFile, EOFError, NotImplementedError)

_CHATS = re.compile(r"(^|/)conversations(-\d+)?\.json$", re.IGNORECASE)
_READABLE = re.compile(r"\.(jsonl?|ndjson|csv|tsv|txt)$|MyActivity\.html$", re.IGNORECASE)
_ARCHIVE = re.compile(r"\.(zip|gz)$", re.IGNORECASE)
_ZIP_MAGIC, _GZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06"), b"\x1f\x8b"
_ZIP_ENCRYPTED_FLAG = 1
_MAX_DEPTH = 3
_SAMPLE_BYTES = 64 * 1024
# Chats compress about tenfold. What expands this much more, past a size that matters, is a bomb.
_MAX_RATIO, _RATIO_FROM_BYTES = 200, 100 * MIB

Opener = Callable[[], AbstractContextManager[IO[bytes]]]


@dataclass
class TextFile:
    """A file of an upload. `bytes_read` is how far its latest pass has got, for reporting progress."""

    name: str
    size: int
    open: Opener
    in_archive: bool = False
    bytes_read: int = 0
    remembered: dict[str, Any] = field(default_factory=dict)  # Results that are too slow to work out again.

    def encoding(self) -> str:
        """Returns the file's encoding, judged by the first block that is not plain ASCII."""
        if "encoding" not in self.remembered:
            with self.open() as data:
                while (block := data.read(_SAMPLE_BYTES)) and block.isascii() and b"\0" not in block:
                    pass
                self.remembered["encoding"] = text_encoding(_whole_characters(block + data.read(_SAMPLE_BYTES)))
        encoding: str = self.remembered["encoding"]
        return encoding

    @contextmanager
    def text(self, encoding: str) -> Iterator[IO[str]]:
        """Opens it as text, with every kind of line end read as a newline.

        A byte that cannot be decoded does not raise here, so that it can be reported with its message.
        """
        errors = "replace" if encoding.replace("_", "-").startswith(("utf-16", "utf-32")) else "surrogateescape"
        with (
            self.open() as data,
            io.TextIOWrapper(io.BufferedReader(_CountingStream(data, self)), encoding, errors) as text,
        ):
            yield text


def _whole_characters(block: bytes) -> bytes:
    """Cuts a block after its last space or punctuation mark, since it may end inside a character.

    The cut is at a multiple of four bytes, to suit UTF-16 and UTF-32. The block stays whole if only ASCII would be
    left.
    """
    end = next((length for length in range(len(block) // 4 * 4, 0, -4) if block[length - 1] < ord("0")), 0)
    return block if block[:end].isascii() and b"\0" not in block else block[:end]


class _CountingStream(io.RawIOBase):
    """A stream that keeps its file's `bytes_read` up to date."""

    def __init__(self, data: IO[bytes], file: TextFile) -> None:
        self._data, self._file = data, file
        file.bytes_read = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        block = self._data.read(len(buffer))
        buffer[: len(block)] = block
        self._file.bytes_read += len(block)
        return len(block)


class Unpacker:
    """Collects an upload's text files in `files`, opening archives as far as the size limits allow.

    Nothing is ever written under a name from an archive.
    """

    def __init__(self, stack: ExitStack, max_bytes: int) -> None:
        self._stack = stack
        self._max_bytes = max_bytes
        self._expanded = 0
        self._packed = 0
        self.files: list[TextFile] = []
        self.skipped: list[SkippedItems] = []

    def add(self, name: str, data: IO[bytes], depth: int = 0) -> None:
        """Adds a text file, or the files in a zip or gzip archive. `depth` is the number of archives around it."""
        size = data.seek(0, io.SEEK_END)
        if depth == 0:
            self._packed += size
        data.seek(0)
        magic = data.read(4)
        if not magic.startswith((*_ZIP_MAGIC, _GZIP_MAGIC)):
            return self.files.append(TextFile(name, size, _cursor_opener(data), in_archive=depth > 0))
        if depth == _MAX_DEPTH:
            raise InvalidArgument(f"{name}: archives are nested more than {_MAX_DEPTH} deep. Unpack it first.")
        try:
            data.seek(0)
            if magic.startswith(_ZIP_MAGIC):
                return self._add_zip(name, self._stack.enter_context(zipfile.ZipFile(data)), depth)
            return self.add(name, self._spool(name, gzip.GzipFile(fileobj=data)), depth + 1)
        except (*ARCHIVE_ERRORS, ValueError, OSError) as error:
            if isinstance(error, OSError) and error.errno == errno.ENOSPC:
                raise Unavailable("The archive cannot be unpacked. Free some space in TMPDIR.") from None
            raise damaged_archive_error(name, error) from None

    def add_folder(self, folder: Path) -> None:
        """Adds a folder as if it were an archive. Its files are opened one at a time, since there can be thousands."""
        paths = sorted(path for path in folder.rglob("*") if path.is_file() and not path.name.startswith("."))
        has_chats = any(_CHATS.search(path.name) for path in paths)
        for path in paths:
            name = posixpath.normpath(path.as_posix())
            if _ARCHIVE.search(name) and not has_chats:
                self._packed += path.stat().st_size
                self.add(name, self._stack.enter_context(path.open("rb")), depth=1)
            elif _READABLE.search(name):
                self.files.append(TextFile(name, path.stat().st_size, partial(_open_path, path), in_archive=True))
            else:
                self.skipped.append(SkippedItems(OTHER_FILES))

    def drop_all_but_chats(self) -> None:
        """If an archive holds a `conversations.json`, skips the other files that came in archives.

        A vendor's export also has files of accounts, feedback and uploads, perhaps in archives of their own.
        """
        if any(file.in_archive and _CHATS.search(file.name) for file in self.files):
            kept = [file for file in self.files if not file.in_archive or _CHATS.search(file.name)]
            self.skipped.append(SkippedItems(OTHER_FILES, len(self.files) - len(kept)))
            self.files = kept

    def _add_zip(self, name: str, archive: zipfile.ZipFile, depth: int) -> None:
        members = [
            member for member in archive.infolist() if not member.is_dir() and "__MACOSX/" not in member.filename
        ]
        if any(member.filename.startswith("xl/") for member in members):
            raise InvalidArgument(f"{name}: is an Excel workbook. Save it as CSV first.")
        has_chats = any(_CHATS.search(member.filename) for member in members)
        for member in sorted(members, key=lambda member: member.filename):
            inner = posixpath.normpath(f"{name}/{member.filename}")
            is_wanted = _CHATS.search(inner) if has_chats else (_READABLE.search(inner) or _ARCHIVE.search(inner))
            if not is_wanted:
                self.skipped.append(SkippedItems(OTHER_FILES))
            elif member.flag_bits & _ZIP_ENCRYPTED_FLAG:
                raise InvalidArgument(f"{inner}: is encrypted. Unpack it first.")
            elif member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                # The library would expand a block of the other methods whole, however large.
                raise InvalidArgument(f"{inner}: is not compressed with deflate. Unpack it first.")
            elif _ARCHIVE.search(inner):
                self.add(inner, self._spool(inner, archive.open(member)), depth + 1)
            else:
                self._count_expanded(inner, member.file_size)  # The library reads no more than was declared.
                self.files.append(TextFile(inner, member.file_size, partial(archive.open, member), in_archive=True))

    def _spool(self, name: str, data: IO[bytes] | gzip.GzipFile) -> IO[bytes]:
        """Copies a compressed stream to a temporary file, which can seek."""
        spool = self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        while block := data.read(MIB):
            self._count_expanded(name, len(block))
            spool.write(block)
        return spool

    def _count_expanded(self, name: str, size: int) -> None:
        """Counts expanded bytes, and raises TooLarge once they pass a limit."""
        self._expanded += size
        if self._expanded > self._max_bytes:
            raise TooLarge(f"{name}: the archive expands past {self._max_bytes} bytes (QUOTH_MAX_IMPORT_BYTES)")
        if self._expanded > max(_RATIO_FROM_BYTES, _MAX_RATIO * self._packed):
            raise TooLarge(
                f"{name}: the archive expands past the limit of {_MAX_RATIO} times its size. Unpack it first."
            )


def damaged_archive_error(name: str, error: Exception) -> InvalidArgument:
    return InvalidArgument(f"{name}: the archive is damaged or cut short ({type(error).__name__}). Download it again.")


class _Cursor(io.RawIOBase):
    """A view of a shared file with a position of its own, so that two passes over the file can be under way."""

    def __init__(self, data: IO[bytes]) -> None:
        self._data, self._position = data, 0

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        self._data.seek(self._position)
        block = self._data.read(size)
        self._position += len(block)
        return block


def _cursor_opener(data: IO[bytes]) -> Opener:
    return lambda: _Cursor(data)  # type: ignore[return-value]


def _open_path(path: Path) -> IO[bytes]:
    return path.open("rb")
