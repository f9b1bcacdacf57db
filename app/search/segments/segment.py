"""One segment's arrays, and how they are stored."""

import hashlib
import io
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from app.models.embedder import Vector

Array = NDArray[Any]

_WORD_BITS = 64
_ROWS_AT_ONCE = 2048  # Bounds the copies in single precision.


class Messages(NamedTuple):
    """In the order of `seq`. The other arrays name a message by its place here, as its `owner`."""

    seqs: Array
    microseconds: Array
    roles: Array


class Postings(NamedTuple):
    """For each term, the chunks that hold it."""

    chunk_owners: Array
    chunk_lengths: Array
    term_keys: Array  # Sorted.
    term_ends: Array  # Where each term's run ends, in `chunks` and `counts`.
    chunks: Array
    counts: Array

    def runs(self, keys: Array) -> list[slice]:
        """For each key, its slice of `chunks` and `counts`. That is empty for a term that no chunk holds."""
        first, after = self.term_keys.searchsorted(keys), self.term_keys.searchsorted(keys, side="right")
        runs = []
        for place, is_held in zip(first.tolist(), (after > first).tolist(), strict=True):
            if is_held:
                start = int(self.term_ends[place - 1]) if place else 0
                runs.append(slice(start, int(self.term_ends[place])))
            else:
                runs.append(slice(0))
        return runs


class Signs(NamedTuple):
    """Vectors at one bit a dimension. Each is about `centre + scale * signs`, where a sign is 1 or -1."""

    owners: Array
    centre: Array
    scales: Array
    words: Array  # The bits. It has a column for each vector, since whole rows are quicker to compare.

    @classmethod
    def of(cls, owners: Array, vectors: Array) -> "Signs":
        # A model's vectors all lean one way, so without centring many bits would be the same in all of them.
        centre = vectors.sum(axis=0, dtype=np.float32) / max(1, len(vectors))
        words, scales = [], []
        for rows in np.array_split(vectors, 1 + len(vectors) // _ROWS_AT_ONCE):
            centred = rows - centre
            words.append(sign_words(centred))
            scales.append(np.abs(centred).mean(axis=1))
        return cls(owners, centre, np.concatenate(scales), np.ascontiguousarray(np.concatenate(words).T))


@dataclass(frozen=True)
class Segment:
    messages: Messages
    postings: Postings
    plain: Signs
    tuned: Signs

    @property
    def size(self) -> int:
        return sum(array.nbytes for array in self._named_arrays().values())

    def pack(self) -> bytes:
        np.savez(file := io.BytesIO(), allow_pickle=False, **self._named_arrays())
        return file.getvalue()

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        with np.load(io.BytesIO(packed), allow_pickle=False) as stored:
            part_types: dict[str, Any] = {part.name: part.type for part in fields(cls)}
            parts = {
                part: part_type(**{name: stored[f"{part}.{name}"] for name in part_type._fields})
                for part, part_type in part_types.items()
            }
        return cls(**parts)

    def _named_arrays(self) -> dict[str, Array]:
        parts = vars(self).items()
        return {f"{part}.{name}": array for part, arrays in parts for name, array in arrays._asdict().items()}


def sign_words(vectors: Vector) -> Array:
    """Whether each dimension is positive, packed into 64-bit words."""
    padding = [(0, 0)] * (vectors.ndim - 1) + [(0, -vectors.shape[-1] % _WORD_BITS)]
    return np.packbits(np.pad(vectors > 0, padding), axis=-1).view(np.uint64)


def term_keys(terms: list[str]) -> Array:
    """The key of each term, as `TERM_KEY` makes it in SQL.

    A key is shorter than a term, and does not spell out what the user said.
    """
    return np.array([int.from_bytes(hashlib.sha256(term.encode()).digest()[:8]) for term in terms], np.uint64)


TERM_KEY = "substring(sha256(convert_to(lexeme, 'UTF8')) FOR 8)"
