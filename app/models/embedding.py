"""The configured embedding model: whether it is ready, which vectors are its own, and safe calls to it."""

import asyncio
import hashlib
import logging
from collections.abc import Sequence
from functools import partial
from itertools import islice

import numpy as np
from pydantic import BaseModel

from app.db.instance import read_value, write_value
from app.db.pool import Database
from app.errors import Unavailable
from app.metrics import model_call
from app.models.embedder import Embedder, EmbedderDown, EmbeddingFailed, Vector, unit_vector
from app.models.local import LocalEmbedder
from app.models.recent import RecentQueries
from app.models.tuning import Reading
from app.settings import Settings
from app.text.chunking import chunks

logger = logging.getLogger(__name__)

# Embedded at every start. They share no topic, so their cosines show what "unrelated" is to a model.
_PROBES = (
    "My train leaves at seven tomorrow.",
    "Which fertiliser is best for tomatoes?",
    "The invoice was paid twice by mistake.",
    "She plays the cello in a small orchestra.",
    "How do glaciers carve valleys?",
    "Our puppy chewed through another shoe.",
)
_SAME_MODEL_COSINE = 0.98
_QUERY_CHUNKS = 4


class VectorSpace(BaseModel):
    """Vectors under one fingerprint can be compared with each other, and with no others."""

    fingerprint: str
    probe: list[float]
    unrelated_cosine: float
    tuning: str | None = None  # Only the default model has one.

    @property
    def tuned_fingerprint(self) -> str | None:
        return self.tuning and f"{self.fingerprint}+{self.tuning}"

    @property
    def dimensions(self) -> int:
        return len(self.probe)

    def similarity(self, cosine: float) -> float:
        """A cosine on a scale that holds across models: 0 is unrelated, and 1 the same."""
        return (cosine - self.unrelated_cosine) / (1 - self.unrelated_cosine)


class EmbeddingModel:
    def __init__(self, db: Database, settings: Settings) -> None:
        self._db = db
        self._query_prefix = settings.embedding_query_prefix
        self._text_prefix = settings.embedding_text_prefix
        self.embedder = embedder = _choose_embedder(settings)
        self._key = f"embedding:{embedder.provider}:{embedder.name}:{self._text_prefix}" if embedder else ""
        # Known from an earlier start even while the model is away, so that coverage stays true.
        self.space: VectorSpace | None = None
        self.problem: str | None = "No embedding model is set (QUOTH_EMBEDDING_MODEL=none)."
        self._recent_vectors = RecentQueries[Vector | EmbeddingFailed]()
        self._recent_readings = RecentQueries[Reading]()

    async def read_space(self) -> None:
        if self.embedder and (stored := await read_value(self._db, self._key)):
            self.space = VectorSpace.model_validate(stored)

    async def load(self, is_awaited: bool = True) -> None:
        """Try once to load the model. Afterwards `problem` says what is missing, or is None.

        A remote model can take long to load on its first call. It gets that time when nobody awaits the result.
        """
        if not (embedder := self.embedder):
            return
        await self.read_space()
        try:
            await embedder.load()
            if isinstance(embedder, LocalEmbedder) and not (self._query_prefix or self._text_prefix):
                self._query_prefix, self._text_prefix = embedder.prefixes
            probes = await self._probe(embedder, is_awaited)
        except Unavailable as error:
            if error.message != self.problem:
                logger.warning("%s Until then, search and recall use keywords only.", error.message)
            self.problem = error.message
            return
        known = self.space
        space = known if known and _is_same_model(known, probes[0]) else _new_space(self._key, known, probes)
        tuning = embedder.tuning if isinstance(embedder, LocalEmbedder) else None
        self.space = space.model_copy(update={"tuning": tuning})
        if self.space != known:
            await write_value(self._db, self._key, self.space.model_dump())
        self.problem = None

    async def wait_until_loaded(self) -> None:
        delay = 1.0
        while self.embedder and self.problem:
            await asyncio.sleep(delay)
            delay = min(2 * delay, self.embedder.max_retry_seconds)
            await self.load(is_awaited=False)

    def ready(self) -> tuple[Embedder, VectorSpace]:
        """The embedder and its vector space. Raises EmbedderDown unless the model can be used now."""
        if self.problem or not self.embedder or not self.space:
            raise EmbedderDown(self.problem or "The embedding model is not loaded.")
        return self.embedder, self.space

    async def embed_query(self, user_id: str, text: str) -> Vector:
        """The query's vector. For one that is longer than the model reads, it is the mean over its first pieces."""
        embedder, _ = self.ready()
        first_chunks = [span.of(text) for span in islice(chunks(text, embedder.chunk_tokens), _QUERY_CHUNKS)]
        pieces = [self._query_prefix + chunk for chunk in first_chunks or [text]]
        vector = await self._recent_vectors.once(user_id, "\0".join(pieces), lambda: self._embed_as_one(pieces))
        assert not isinstance(vector, EmbeddingFailed)
        return vector

    async def embed_texts(self, user_id: str, texts: Sequence[str], *, urgent: bool) -> list[Vector | EmbeddingFailed]:
        """A vector or a failure for each text. Raises EmbedderDown when the texts are not to blame."""
        prefixed = [self._text_prefix + text for text in texts]
        return await self._recent_vectors.reusing(user_id, prefixed, partial(self._embed_in_groups, urgent=urgent))

    @property
    def is_tuned(self) -> bool:
        """Whether texts can be read by the tuned model now."""
        return bool(not self.problem and self.space and self.space.tuning)

    async def read_query(self, user_id: str, text: str) -> Reading:
        async def read_alone() -> Reading:
            return (await self._read([text], urgent=True))[0]

        return await self._recent_readings.once(user_id, text, read_alone)

    async def read_texts(self, user_id: str, texts: Sequence[str], *, urgent: bool) -> list[Reading]:
        return await self._recent_readings.reusing(user_id, texts, partial(self._read, urgent=urgent))

    async def _read(self, texts: Sequence[str], urgent: bool) -> list[Reading]:
        embedder, _ = self.ready()
        assert isinstance(embedder, LocalEmbedder)
        with model_call("read_texts"):
            return await embedder.read(texts, urgent=urgent)

    async def _embed_as_one(self, pieces: Sequence[str]) -> Vector:
        embedder, space = self.ready()
        with model_call("embed_query"):
            vectors = await embedder.embed(pieces, urgent=True)
        return _checked(np.mean([_checked(vector, space.dimensions) for vector in vectors], 0), space.dimensions)

    async def _embed_in_groups(self, texts: Sequence[str], urgent: bool) -> list[Vector | EmbeddingFailed]:
        embedder, _ = self.ready()
        size = embedder.batch_size
        results: list[Vector | EmbeddingFailed] = []
        for start in range(0, len(texts), size):
            results += await self._embed_or_split(texts[start : start + size], urgent)
        return results

    async def _embed_or_split(self, texts: Sequence[str], urgent: bool) -> list[Vector | EmbeddingFailed]:
        """Embed the texts in one call, or if that fails, each half by itself.

        That finds a bad text, and also a provider's lower limit on the texts of one call.
        """
        embedder, space = self.ready()
        try:
            with model_call("embed_texts"):
                vectors = await embedder.embed(texts, urgent=urgent)
            return [_checked(vector, space.dimensions) for vector in vectors]
        except EmbeddingFailed as error:
            if len(texts) == 1:
                await _confirm_working(embedder, urgent)
                return [error]
        first = await self._embed_or_split(texts[: len(texts) // 2], urgent)
        return first + await self._embed_or_split(texts[len(texts) // 2 :], urgent)

    async def _probe(self, embedder: Embedder, urgent: bool) -> list[Vector]:
        texts = [self._text_prefix + text for text in _PROBES]
        try:
            vectors = await embedder.embed(texts, urgent=urgent)
        except EmbeddingFailed:  # It may take fewer texts at once.
            vectors = [(await embedder.embed([text], urgent=urgent))[0] for text in texts]
        return [_checked(vector, vectors[0].size) for vector in vectors]


def _choose_embedder(settings: Settings) -> Embedder | None:
    if settings.embedding_model.lower() == "none":
        return None
    if settings.embedding_base_url:
        from app.models.remote import RemoteEmbedder  # httpx is slow to import.

        return RemoteEmbedder(settings.embedding_base_url, settings)
    return LocalEmbedder(settings.embedding_model, settings.cache_dir, settings.embedding_threads)


async def _confirm_working(embedder: Embedder, urgent: bool) -> None:
    """Raise EmbedderDown if even a harmless text fails, since no text is then to blame."""
    try:
        await embedder.embed(_PROBES[:1], urgent=urgent)
    except EmbeddingFailed as error:
        raise EmbedderDown(error.message) from None


def _checked(vector: Vector, dimensions: int) -> Vector:
    try:
        return unit_vector(vector, dimensions)
    except ValueError as error:
        raise EmbeddingFailed(f"The embedder's vector {error}.") from None


def _is_same_model(space: VectorSpace, probe: Vector) -> bool:
    """Whether the model still gives the first probe the vector that `space` recorded.

    A name can come to mean other weights, so the model is known by what it answers.
    """
    return space.dimensions == probe.size and float(np.dot(space.probe, probe)) > _SAME_MODEL_COSINE


def _new_space(key: str, previous: VectorSpace | None, probes: list[Vector]) -> VectorSpace:
    # Not random, so that servers which start together agree on it.
    identity = f"{key}:{probes[0].size}:{previous.fingerprint if previous else ''}"
    cosines = (np.array(probes) @ np.array(probes).T)[np.triu_indices(len(probes), 1)]
    return VectorSpace(
        fingerprint=hashlib.sha256(identity.encode()).hexdigest()[:12],
        probe=probes[0].tolist(),
        unrelated_cosine=min(0.95, float(cosines.mean())),
    )
