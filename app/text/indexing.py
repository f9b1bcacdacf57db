"""All that is indexed of a run of messages. It can be worked out in another process."""

import pickle
from collections.abc import Iterator, Sequence
from datetime import date
from typing import NamedTuple

from app.text.traits import Traits, traits_of
from app.text.tsvector import TermChunk, term_chunks

# PostgreSQL stores this much tsvector text in about a tenth of a second.
_SLICE_CHARS = 200_000

# A message's id, one of its chunks, and its traits if that is the first chunk.
IndexRow = tuple[str, TermChunk, Traits]


class Text(NamedTuple):
    message_id: str
    content: str
    tool_text: str  # It is indexed as if it followed the content, so a chunk can end past the end of that.
    said_on: date


def index_texts(texts: Sequence[Text]) -> list[bytes]:
    """The texts' rows, in pickled slices that are each small enough for one statement. `unpack` reads a slice."""
    return [pickle.dumps(rows) for rows in _slices(texts)]


def unpack(packed: bytes) -> list[IndexRow]:
    rows: list[IndexRow] = pickle.loads(packed)
    return rows


def _slices(texts: Sequence[Text]) -> Iterator[list[IndexRow]]:
    rows: list[IndexRow] = []
    chars = 0
    for message_id, text, tool_text, said_on in texts:
        for chunk in term_chunks(f"{text}\n{tool_text}" if tool_text else text):
            traits = traits_of(text, said_on) if chunk.start == 0 else Traits()
            rows.append((message_id, chunk, traits))
            chars += len(chunk.vector)
            if chars > _SLICE_CHARS:
                yield rows
                rows, chars = [], 0
    if rows:
        yield rows
