"""An embedding model that runs in this process, on onnxruntime."""

import asyncio
import hashlib
import json
import logging
import os
import shutil
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np

from app.db.processes import ChildFailed, locked, run_module
from app.models.embedder import EmbedderDown, Vector

logger = logging.getLogger(__name__)

# Part of the cache folder's name. Raise it when `prepare` would write something else.
_FORMAT = 1
_BACKGROUND_NICENESS = 10


class LocalEmbedder:
    provider = "local"
    batch_size = 32
    chunk_tokens = 0
    max_retry_seconds = 300.0

    def __init__(self, name: str, cache_dir: Path, threads: int) -> None:
        self.name = name
        self._cache_dir = cache_dir
        self._threads = threads
        # Queries have threads of their own, so they never queue behind a backlog.
        self._urgent = ThreadPoolExecutor(max(2, threads), "embed-query")
        self._background = ThreadPoolExecutor(threads, "embed-backlog", _yield_processor)

    async def load(self) -> None:
        try:
            self._model = await asyncio.to_thread(_Model, await self._prepared_folder())
        except (ChildFailed, OSError) as error:
            raise EmbedderDown(
                f"The embedding model {self.name} could not be loaded ({error}). Check the name and the "
                "network, set HF_ENDPOINT to a mirror, or set QUOTH_EMBEDDING_MODEL to a folder."
            ) from None
        self.chunk_tokens = self._model.chunk_tokens

    async def embed(self, texts: Sequence[str], *, urgent: bool) -> list[Vector]:
        loop = asyncio.get_running_loop()
        pool = self._urgent if urgent else self._background
        vectors: list[Vector] = []
        # Only a few at a time enter the pool, so that jobs take turns text by text.
        for start in range(0, len(texts), self._threads):
            group = texts[start : start + self._threads]
            vectors += await asyncio.gather(*(loop.run_in_executor(pool, self._model.embed, t) for t in group))
        return vectors

    async def close(self) -> None:
        for pool in (self._urgent, self._background):
            pool.shutdown(wait=False, cancel_futures=True)

    async def _prepared_folder(self) -> Path:
        path = Path(self.name).expanduser()
        source = str(path.resolve()) if path.is_dir() else self.name
        folder = self._cache_dir / "models" / _folder_name(source)
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            async with locked(folder.parent / "prepare.lock"):
                if not folder.exists():
                    await _prepare(source, folder)
        return folder


class _Model:
    def __init__(self, folder: Path) -> None:
        import onnxruntime  # Slow to import, and a remote embedder never needs it.
        from tokenizers import Tokenizer, Truncation

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        try:
            description = json.loads((folder / "model.json").read_bytes())
            tokenizer = Tokenizer.from_file(folder / "tokenizer.json")
            tokenizer.padding, tokenizer.truncation = None, Truncation(description["max_tokens"])
            self._tokenizer = tokenizer.compile()
            self._session = onnxruntime.InferenceSession(folder / "model.onnx", options)
        except Exception as error:  # onnxruntime's errors share no base class.
            raise OSError(f"{folder} is damaged: delete it to have it made again") from error
        self._inputs = [each.name for each in self._session.get_inputs()]
        self._pool_first: bool = description["pool_first"]
        self.chunk_tokens: int = description["chunk_tokens"]

    def embed(self, text: str) -> Vector:
        # One text a run. 8-bit activations are scaled over the whole input, so in a batch a
        # text's vector would depend on its companions.
        ids = np.array([self._tokenizer.encode(text, encode_special_tokens=True).ids], dtype=np.int64)
        offered = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.arange(ids.size, dtype=np.int64)[None],
        }
        states = self._session.run(None, {name: offered[name] for name in self._inputs})[0][0]
        if states.ndim == 2:
            states = states[0] if self._pool_first else states.mean(axis=0)
        return np.asarray(states, dtype=np.float32)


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
    # A folder's files can be replaced under the same name.
    files = sorted(Path(source).rglob("model.*")) if Path(source).is_dir() else []
    identity = json.dumps([_FORMAT, source, [(each.stat().st_size, each.stat().st_mtime) for each in files]])
    return f"{Path(source).name[:100]}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"


def _yield_processor() -> None:
    # Only Linux gives a thread a priority of its own.
    if sys.platform == "linux":
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), _BACKGROUND_NICENESS)
