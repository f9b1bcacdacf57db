"""How the tuned vectors of a message's sentences are stored."""

import numpy as np

from app.models.embedder import Vector

SENTENCES_TABLE = "quoth.sentences"
KIND_LEVELS = 255  # The probability of each kind is stored in one byte.


def pack_kinds(kinds: Vector) -> bytes:
    return np.round(kinds * KIND_LEVELS).astype(np.uint8).tobytes()


def unpack_kinds(packed: bytes) -> Vector:
    return (np.frombuffer(packed, np.uint8) / KIND_LEVELS).astype(np.float32)
