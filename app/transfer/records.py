"""What readers make of a file: messages, revisions, and an account of all that is neither."""

from dataclasses import dataclass
from typing import Any, NamedTuple


@dataclass
class Said:
    position: str
    fields: dict[str, Any]  # Those of a new message, with `ts` as the file has it.
    format: str
    user_id: str | None = None  # Whose the file says it is.


class Revised(NamedTuple):
    position: str
    fields: dict[str, Any]


class Bad(NamedTuple):
    position: str
    message: str


class Skipped(NamedTuple):
    reason: str
    total: int = 1


class Remark(NamedTuple):
    text: str


Record = Said | Revised | Bad | Skipped | Remark


class UnknownFormat(Exception):
    """A file holds nothing that can be imported. The message says what it seems to be."""
