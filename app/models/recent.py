"""What a model made of recent queries. One chat turn needs the same text several times: to search messages, to search
notes, to tell whether it is a follow-up, and to store it as a message.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from hashlib import blake2b
from typing import Generic, TypeVar

from cachetools import TTLCache

Output = TypeVar("Output")

_MOST_QUERIES = 1000
_KEPT_SECONDS = 60


class RecentQueries(Generic[Output]):
    """A short-lived cache of a model's outputs, which keeps no text.

    Each user has entries of their own, so a quick answer tells nothing of what others asked.
    """

    def __init__(self) -> None:
        self._runs: TTLCache[bytes, asyncio.Future[Output]] = TTLCache(_MOST_QUERIES, _KEPT_SECONDS)

    async def once(self, user_id: str, text: str, run_model: Callable[[], Awaitable[Output]]) -> Output:
        """The output for a query, from the cache or else from `run_model`.

        Callers who come while the model is running share that run. One that failed is not kept.
        """
        key = _key(user_id, text)
        if not (run := self._runs.get(key)):
            run = self._runs[key] = asyncio.ensure_future(run_model())
            run.add_done_callback(partial(self._forget_if_failed, key))
        return await asyncio.shield(run)

    async def reusing(
        self, user_id: str, texts: Sequence[str], run_model: Callable[[list[str]], Awaitable[list[Output]]]
    ) -> list[Output]:
        """An output for each text. Only those that were not just a query go to the model."""
        runs = {text: self._runs.get(_key(user_id, text)) for text in texts}
        outputs = {text: run.result() for text, run in runs.items() if run and _succeeded(run)}
        if missing := [text for text in runs if text not in outputs]:
            outputs |= zip(missing, await run_model(missing), strict=True)
        return [outputs[text] for text in texts]

    def _forget_if_failed(self, key: bytes, run: asyncio.Future[Output]) -> None:
        if not _succeeded(run):
            self._runs.pop(key, None)


def _key(user_id: str, text: str) -> bytes:
    return blake2b(f"{len(user_id)}:{user_id}{text}".encode(errors="replace"), digest_size=16).digest()


def _succeeded(run: asyncio.Future[Output]) -> bool:
    return run.done() and not run.cancelled() and not run.exception()
