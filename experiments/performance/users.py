"""Users of any size, made of real messages said over and over. They are kept, so only the first run builds them."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
from asyncpg import Record
from pgvector import HalfVector

from app.access.authorised import AuthorisedId
from app.access.grant import OPERATOR
from app.log.schemas import Batch
from app.log.users import user_state
from app.service import Service
from experiments.driver import progress

BATCH = 500

_CORPUS_USER = OPERATOR.authorise("corpus")
_OTHER_SIZE = 50
_CONVERSATION_LENGTH = 20
_BEGINNING = datetime(2022, 1, 1, tzinfo=UTC)
_YEARS = timedelta(days=3 * 365)
_NOISE = 0.3  # The length of what is added to a unit vector, for a cosine of about 0.96.
_MESSAGE_COLUMNS = ("user_id", "model", "seq", "ts", "role", "conversation_id")
_OWN_COLUMNS = {
    "vectors": ("span_start", "span_end", "embedding"),
    "sentences": ("span_start", "span_end", "kinds", "embedding"),
}

Corpus = list[dict[str, Any]]


def sized_user(size: int) -> AuthorisedId:
    return OPERATOR.authorise(f"user-{size}")


def other_user(number: int) -> AuthorisedId:
    return OPERATOR.authorise(f"other-{number}")


def history(corpus: Corpus, size: int, offset: int = 0) -> Iterator[dict[str, Any]]:
    """Conversations of a few minutes, spread over three years."""
    for at in range(size):
        said, (conversation, turn) = corpus[(offset + at) % len(corpus)], divmod(at, _CONVERSATION_LENGTH)
        ts = _BEGINNING + _YEARS * (at - turn) / size + timedelta(seconds=10 * turn)
        own = {"message_id": f"m{at}", "ts": ts.isoformat(), "conversation_id": f"c{conversation}"}
        yield {key: said[key] for key in ("role", "name", "content") if key in said} | own


def batches(corpus: Corpus, size: int, offset: int = 0) -> Iterator[list[dict[str, Any]]]:
    items = []
    for item in history(corpus, size, offset):
        items.append(item)
        if len(items) == BATCH:
            yield items
            items = []
    yield from [items] if items else []


class Builder:
    """The corpus is embedded once. Other users get perturbed copies of its vectors, which would take hours to make."""

    def __init__(self, core: Service, corpus: Corpus) -> None:
        self._core = core
        self._corpus = corpus
        space = core.model.ready()[1]
        self._models = {"vectors": space.fingerprint}
        if space.tuned_fingerprint:
            self._models["sentences"] = space.tuned_fingerprint
        self._random = np.random.default_rng(0)
        self._rows: dict[str, dict[int, list[Record]]] = {}

    async def build(self, sizes: list[int], others: int) -> None:
        with progress() as bar:
            bar.add_task("Embedding the corpus", total=None)
            await self._write(_CORPUS_USER, len(self._corpus), 0)
            await self._core.embeddings.embed_for(_CORPUS_USER, seconds=24 * 3600)
            wanted = [(other_user(at), _OTHER_SIZE, _OTHER_SIZE * at) for at in range(others)]
            wanted[len(wanted) // 2 : len(wanted) // 2] = [(sized_user(size), size, 0) for size in sizes]
            built = [await self.add(*arguments) for arguments in bar.track(wanted, description="Writing users")]
        for size in sizes:
            while await self._core.segments.build_next(sized_user(size)):
                pass
        if any(built):
            await self.analyse()

    async def add(self, user: AuthorisedId, size: int, offset: int = 0) -> bool:
        """False if the user was there already."""
        if (await self._core.embeddings.coverage(user)).embedded == size:
            return False
        await self._write(user, size, offset)
        await self._core.marker.mark_for(user, seconds=3600)
        await self._copy_vectors(user, size, offset)
        return True

    async def analyse(self) -> None:
        async with self._core.db.connection() as connection:
            await connection.execute("VACUUM ANALYZE", timeout=3600)

    async def _write(self, user: AuthorisedId, size: int, offset: int) -> None:
        if (await user_state(self._core.db, user)).messages != size:
            for items in batches(self._corpus, size, offset):
                await self._core.appender.append(user, Batch.model_validate({"items": items}))

    async def _copy_vectors(self, user: AuthorisedId, size: int, offset: int) -> None:
        for table, model in self._models.items():
            originals = await self._originals(table)
            rows = (
                (user, model, at + 1, datetime.fromisoformat(item["ts"]), item["role"], item["conversation_id"], *own)
                for at, item in enumerate(history(self._corpus, size, offset))
                for own in map(self._perturbed, originals[(offset + at) % len(self._corpus)])
            )
            async with self._core.db.transaction() as connection:
                columns = (*_MESSAGE_COLUMNS, *_OWN_COLUMNS[table])
                await connection.copy_records_to_table(
                    table, schema_name="quoth", columns=columns, records=rows, timeout=3600
                )
                await connection.execute("INSERT INTO quoth.embedding_progress VALUES ($1, $2, $3)", user, model, size)
                await self._core.queue.forget_user(connection, user)

    async def _originals(self, table: str) -> dict[int, list[Record]]:
        """The rows of each message of the corpus, by its place."""
        if table not in self._rows:
            self._rows[table] = defaultdict(list)
            sql = f"SELECT seq, {', '.join(_OWN_COLUMNS[table])} FROM quoth.{table} WHERE user_id = $1 AND model = $2"
            for row in await self._core.db.fetch(sql, _CORPUS_USER, self._models[table]):
                self._rows[table][row["seq"] - 1].append(row)
        return self._rows[table]

    def _perturbed(self, row: Record) -> tuple[Any, ...]:
        _, *others, embedding = row
        vector = embedding.to_numpy()
        moved = vector + self._random.normal(0, _NOISE / vector.size**0.5, vector.size)
        return *others, HalfVector(moved / np.linalg.norm(moved))
