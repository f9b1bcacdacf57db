"""The text files inside an upload: itself, or what its archives hold. Each can be read more than once."""

import gzip
import io
import re
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

from app.errors import InvalidArgument, TooLarge
from app.settings import MIB, text_encoding
from app.transfer.records import Skipped

DAMAGE = (zipfile.BadZipFile, zlib.error, gzip.BadGzipFile, EOFError, NotImplementedError)

_CHATS = re.compile(r"(^|/)conversations(-\d+)?\.json$", re.IGNORECASE)
_READABLE = re.compile(r"\.(jsonl?|ndjson|csv|tsv|txt)$", re.IGNORECASE)
_ARCHIVE = re.compile(r"\.(zip|gz)$", re.IGNORECASE)
_OTHER_FILES = "other files in the archive"
_MAX_DEPTH = 3
# Chats compress about tenfold. What expands this much more, past a size that matters, is a bomb.
_MAX_RATIO, _RATIO_FROM_BYTES = 200, 100 * MIB

Opener = Callable[[], AbstractContextManager[IO[bytes]]]


@dataclass
class TextFile:
    name: str
    size: int
    open: Opener
    in_archive: bool = False
    bytes_read: int = 0

    def encoding(self) -> str:
        """Judged by the first block that is not plain ASCII."""
        with self.open() as data:
            while (block := data.read(MIB)) and block.isascii() and b"\0" not in block:
                pass
        return text_encoding(block, is_whole=len(block) < MIB)

    @contextmanager
    def text(self, encoding: str) -> Iterator[IO[str]]:
        """Every kind of line end reads as one. A byte that cannot be decoded is reported with its message."""
        errors = "replace" if encoding.startswith(("utf-16", "utf-32")) else "surrogateescape"
        with self.open() as data, io.TextIOWrapper(io.BufferedReader(_Counted(data, self)), encoding, errors) as text:
            yield text


class _Counted(io.RawIOBase):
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
    """Nothing is ever written under a name from an archive."""

    def __init__(self, stack: ExitStack, max_bytes: int) -> None:
        self._stack = stack
        self._max_bytes = max_bytes
        self._expanded = 0
        self._packed = 0
        self.files: list[TextFile] = []
        self.skipped: list[Skipped] = []

    def add(self, name: str, data: IO[bytes], depth: int = 0) -> None:
        size = data.seek(0, io.SEEK_END)
        self._packed += 0 if depth else size
        data.seek(0)
        magic = data.read(4)
        if not magic.startswith((b"PK\x03\x04", b"PK\x05\x06", b"\x1f\x8b")):
            return self.files.append(TextFile(name, size, _cursor_opener(data), in_archive=depth > 0))
        if depth == _MAX_DEPTH:
            raise InvalidArgument(f"{name}: archives are nested more than {_MAX_DEPTH} deep. Unpack it first.")
        try:
            data.seek(0)
            if magic.startswith(b"PK"):
                return self._add_zip(name, self._stack.enter_context(zipfile.ZipFile(data)), depth)
            return self.add(name, self._spool(name, gzip.GzipFile(fileobj=data)), depth + 1)
        except (*DAMAGE, ValueError) as error:
            raise damaged(name, error) from None

    def drop_all_but_chats(self) -> None:
        """A vendor's export also has files of accounts, feedback and uploads, perhaps in archives of their own."""
        if any(each.in_archive and _CHATS.search(each.name) for each in self.files):
            kept = [each for each in self.files if not each.in_archive or _CHATS.search(each.name)]
            self.skipped.append(Skipped(_OTHER_FILES, len(self.files) - len(kept)))
            self.files = kept

    def _add_zip(self, name: str, archive: zipfile.ZipFile, depth: int) -> None:
        members = [each for each in archive.infolist() if not each.is_dir() and "__MACOSX/" not in each.filename]
        if any(each.filename.startswith("xl/") for each in members):
            raise InvalidArgument(f"{name}: is an Excel workbook. Save it as CSV first.")
        has_chats = any(_CHATS.search(each.filename) for each in members)
        for member in sorted(members, key=lambda each: each.filename):
            inner = f"{name}/{member.filename}"
            if not (_CHATS.search(inner) if has_chats else _READABLE.search(inner) or _ARCHIVE.search(inner)):
                self.skipped.append(Skipped(_OTHER_FILES))
            elif member.flag_bits & 1:
                raise InvalidArgument(f"{inner}: is encrypted. Unpack it first.")
            elif member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                # The library would expand a block of the other methods whole, however large.
                raise InvalidArgument(f"{inner}: is not compressed with deflate. Unpack it first.")
            elif _ARCHIVE.search(inner):
                self.add(inner, self._spool(inner, archive.open(member)), depth + 1)
            else:
                self._charge(inner, member.file_size)  # The library reads no more than was declared.
                self.files.append(TextFile(inner, member.file_size, partial(archive.open, member), in_archive=True))

    def _spool(self, name: str, data: IO[bytes] | gzip.GzipFile) -> IO[bytes]:
        spool = self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        while block := data.read(MIB):
            self._charge(name, len(block))
            spool.write(block)
        return spool

    def _charge(self, name: str, size: int) -> None:
        self._expanded += size
        if self._expanded > self._max_bytes:
            raise TooLarge(f"{name}: the archive expands past {self._max_bytes} bytes (QUOTH_MAX_IMPORT_BYTES)")
        if self._expanded > max(_RATIO_FROM_BYTES, _MAX_RATIO * self._packed):
            raise TooLarge(
                f"{name}: the archive expands past the limit of {_MAX_RATIO} times its size. Unpack it first."
            )


def damaged(name: str, error: Exception) -> InvalidArgument:
    return InvalidArgument(f"{name}: the archive is damaged or cut short ({type(error).__name__}). Download it again.")


class _Cursor(io.RawIOBase):
    """A place of its own in a shared file, so that two readings can be under way."""

    def __init__(self, data: IO[bytes]) -> None:
        self._data, self._at = data, 0

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        self._data.seek(self._at)
        block = self._data.read(size)
        self._at += len(block)
        return block


def _cursor_opener(data: IO[bytes]) -> Opener:
    return lambda: _Cursor(data)  # type: ignore[return-value]
