"""An embedding model that runs in this process, on onnxruntime."""

import asyncio
import hashlib
import json
import logging
import os
import shutil
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from app.db.processes import ChildFailed, locked, run_module
from app.models.embedder import EmbedderDown, Vector
from app.models.runtime import Runtime
from app.models.tuning import Reading, tuning_digest
from app.settings import DEFAULT_EMBEDDING_MODEL

logger = logging.getLogger(__name__)

# Part of the cache folder's name. Raise it when `prepare` would write something else.
_FORMAT = 1
# Raise this one where an earlier folder still works, and so can serve when there is no network.
_REVISION = 3
_BACKGROUND_NICENESS = 10

Result = TypeVar("Result")


class LocalEmbedder:
    provider = "local"
    batch_size = 1000  # It runs one text at a time anyway.
    chunk_tokens = 0
    tuning: str | None = None  # Set by `load` if the model is the one that Quoth has a tuning for.
    prefixes = ("", "")  # For queries and for texts, if the model was saved with prompts.
    max_retry_seconds = 300.0

    def __init__(self, name: str, cache_dir: Path, threads: int) -> None:
        self.name = name
        self._cache_dir = cache_dir
        self._threads = threads
        # Queries have threads of their own, so they never queue behind a backlog.
        self._urgent = ThreadPoolExecutor(max(2, threads), "embed-query")
        self._background = ThreadPoolExecutor(threads, "embed-backlog", _lower_thread_priority)

    async def load(self) -> None:
        try:
            self._model = await asyncio.to_thread(Runtime, await self._prepared_folder())
        except (ChildFailed, OSError) as error:
            raise EmbedderDown(
                f"The embedding model {self.name} could not be loaded ({error}). Check the name and the "
                "network, set HF_ENDPOINT to a mirror, or set QUOTH_EMBEDDING_MODEL to a folder."
            ) from None
        self.chunk_tokens, self.tuning = self._model.chunk_tokens, self._model.tuning
        self.prefixes = self._model.prefixes

    async def embed(self, texts: Sequence[str], *, urgent: bool) -> list[Vector]:
        return await self._run(self._model.embed, texts, urgent)

    async def read(self, texts: Sequence[str], *, urgent: bool) -> list[Reading]:
        return await self._run(self._model.read, texts, urgent)

    async def close(self) -> None:
        for pool in (self._urgent, self._background):
            pool.shutdown(wait=False, cancel_futures=True)

    async def _run(self, work: Callable[[str], Result], texts: Sequence[str], urgent: bool) -> list[Result]:
        loop = asyncio.get_running_loop()
        pool = self._urgent if urgent else self._background
        # Only a few at a time wait in the pool, so that callers take turns text by text.
        slots = asyncio.Semaphore(2 * self._threads)

        async def run_one(text: str) -> Result:
            async with slots:
                return await loop.run_in_executor(pool, work, text)

        return await asyncio.gather(*map(run_one, texts))

    async def _prepared_folder(self) -> Path:
        path = Path(self.name).expanduser()
        source = str(path.resolve()) if path.is_dir() else self.name
        untuned = self._cache_dir / "models" / _folder_name(source)
        may_be_tuned = path.is_dir() or source == DEFAULT_EMBEDDING_MODEL
        tuning = f"-{tuning_digest()}" if may_be_tuned else ""
        folder = untuned.with_name(f"{untuned.name}-{_REVISION}{tuning}")
        try:
            await _prepare_once(source, folder)
        except ChildFailed as error:
            # A server that was upgraded without network keeps the model that an earlier release converted.
            if not (earlier := sorted(folder.parent.glob(f"{untuned.name}*"), key=os.path.getmtime)):
                raise
            logger.warning("The embedding model could not be converted anew (%s). The earlier copy is used.", error)
            return earlier[-1]
        return folder


async def _prepare_once(source: str, folder: Path) -> None:
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        async with locked(folder.parent / "prepare.lock"):
            if not folder.exists():
                await _prepare(source, folder)


async def _prepare(source: str, folder: Path) -> None:
    logger.info("Preparing the embedding model %s (first start only)", source)
    draft = folder.with_name("draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    try:
        await run_module("app.models.prepare", source, draft)
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _folder_name(source: str) -> str:
    # A folder's files can be replaced under the same name, so their sizes and times are part of its identity.
    files = sorted(Path(source).rglob("model.*")) if Path(source).is_dir() else []
    identity = json.dumps([_FORMAT, source, [(file.stat().st_size, file.stat().st_mtime) for file in files]])
    return f"{Path(source).name[:100]}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"


def _lower_thread_priority() -> None:
    # Only Linux gives a thread a priority of its own.
    if sys.platform == "linux":
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), _BACKGROUND_NICENESS)
