"""An OpenAI-compatible embeddings endpoint."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import httpx
import numpy as np

from app.models.embedder import EmbedderDown, EmbeddingFailed, Vector
from app.models.endpoint import error_code, is_local, retry_after, split_base_url
from app.settings import BIGMODEL_URL, Settings

_URGENT_TIMEOUT_SECONDS = 5
# These statuses say nothing about the texts. Any other failure may be one text's doing, 500 included.
_OUTAGE_REMEDIES = {
    401: "Check QUOTH_EMBEDDING_API_KEY.",
    402: "Check the account's balance.",
    403: "Check QUOTH_EMBEDDING_API_KEY.",
    404: "Check QUOTH_EMBEDDING_BASE_URL and QUOTH_EMBEDDING_MODEL.",
    408: "",
    429: "",
    502: "",
    503: "",
    504: "",
}


class RemoteEmbedder:
    max_retry_seconds = 10.0

    def __init__(self, base_url: str, settings: Settings) -> None:
        self.provider = "bigmodel" if base_url == BIGMODEL_URL else "openai-compatible"
        self.name = settings.embedding_model
        self.batch_size = settings.embedding_batch_size
        self.chunk_tokens = settings.embedding_chunk_tokens
        self._timeout = settings.embedding_timeout_seconds
        self._urgent_timeout = min(self._timeout, _URGENT_TIMEOUT_SECONDS)
        self._watcher: asyncio.Task[None] | None = None  # Set while the endpoint is silent.
        base_url, query = split_base_url(base_url)
        self._url = httpx.URL(f"{base_url}/embeddings", params=query)
        # Floats, because some servers fail on base64.
        self._body: dict[str, Any] = {"model": self.name, "encoding_format": "float"}
        if settings.embedding_dimensions:
            self._body["dimensions"] = settings.embedding_dimensions
        key = settings.embedding_api_key
        self._client = httpx.AsyncClient(
            headers={"Authorization": f"Bearer {key.get_secret_value()}"} if key else {},
            timeout=None,
            trust_env=not is_local(base_url),
        )

    async def load(self) -> None:
        """There is nothing to load."""

    async def embed(self, texts: Sequence[str], *, urgent: bool) -> list[Vector]:
        """One vector for each text, in order.

        Once one caller has waited in vain, urgent calls fail at once until the endpoint answers again.
        """
        timeout = self._urgent_timeout if urgent else self._timeout
        silent = EmbedderDown(f"The embeddings endpoint did not answer within {timeout:g} s.")
        if urgent and self._watcher:
            raise silent
        try:
            async with asyncio.timeout(timeout):
                response = await self._post(texts)
        except TimeoutError:
            self._watcher = self._watcher or asyncio.create_task(self._wait_for_an_answer())
            raise silent from None
        except httpx.HTTPError as error:
            raise EmbedderDown(
                f"The embeddings endpoint cannot be reached ({type(error).__name__}). Check QUOTH_EMBEDDING_BASE_URL."
            ) from None
        return _vectors(_checked_body(response), len(texts))

    async def close(self) -> None:
        if self._watcher:
            self._watcher.cancel()
        await self._client.aclose()

    async def _post(self, texts: Sequence[str]) -> httpx.Response:
        return await self._client.post(self._url, json={**self._body, "input": list(texts)})

    async def _wait_for_an_answer(self) -> None:
        """Call the endpoint until it answers in time. A prompt failure counts too, since it keeps nobody waiting."""
        while self._watcher:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._urgent_timeout):
                    with suppress(httpx.HTTPError):
                        await self._post(["Are you there?"])
                self._watcher = None


def _checked_body(response: httpx.Response) -> Any:
    try:
        body = response.json()
    except ValueError:
        body = None
    if response.is_success:
        return body
    cause = f"The embeddings endpoint answered {response.status_code} {error_code(body)}".strip() + "."
    if response.status_code in _OUTAGE_REMEDIES:
        raise EmbedderDown(f"{cause} {_OUTAGE_REMEDIES[response.status_code]}".strip(), retry_after(response.headers))
    raise EmbeddingFailed(cause)


def _vectors(body: Any, count: int) -> list[Vector]:
    try:
        # Answers may come in any order. Gemini omits the index when it is 0.
        indexed = any("index" in item for item in body["data"])
        by_index = {
            (item.get("index") or 0) if indexed else place: np.asarray(item["embedding"], dtype=np.float32)
            for place, item in enumerate(body["data"])
        }
        if len(body["data"]) == count:
            return [by_index[place] for place in range(count)]
    except (AttributeError, KeyError, TypeError, ValueError):
        pass
    raise EmbeddingFailed("The embeddings endpoint did not answer with one vector for each text.")
