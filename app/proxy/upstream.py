"""The model that the proxy forwards to. It gets the caller's body, and none of the caller's headers."""

import json
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import httpx

from app.formats.utterance import Json
from app.models.chat import ModelError, ModelTimeout
from app.models.endpoint import is_local, split_base_url
from app.offload import in_thread, json_effort
from app.settings import Settings

_CONNECT_SECONDS = 10
_SHORTEST_REAL_KEY = 8  # A shorter one is a stand-in, for a server that needs no key.
_PASSED_HEADERS = ("content-type", "retry-after", "x-should-retry", "x-ratelimit-")


class Upstream:
    def __init__(self, settings: Settings) -> None:
        base_url, query = split_base_url(settings.proxy_base_url or "")
        self._key = settings.proxy_api_key.get_secret_value() if settings.proxy_api_key else ""
        self._client = httpx.AsyncClient(
            base_url=base_url,
            params=query,
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            timeout=httpx.Timeout(settings.proxy_timeout_seconds, connect=_CONNECT_SECONDS),
            # A reply takes minutes, so a cap on connections would make one user's chats wait for another's.
            limits=httpx.Limits(max_connections=None),
            trust_env=not is_local(base_url),
        )

    @asynccontextmanager
    async def completion(self, body: Json) -> AsyncIterator[httpx.Response]:
        """Send the request, and yield its unread response. Leaving the block hangs up, which stops the provider."""
        content = await in_thread(json_effort(body), lambda: json.dumps(body))
        headers = {"Content-Type": "application/json"}
        with _as_model_errors():
            async with self._client.stream("POST", "/chat/completions", content=content, headers=headers) as response:
                yield response

    async def models(self) -> Any:
        with _as_model_errors():
            response = await self._client.get("/models", timeout=_CONNECT_SECONDS)
        try:
            return [model for model in response.json()["data"] if isinstance(model["id"], str)]
        except (ValueError, KeyError, TypeError):
            raise ModelError(
                f"The upstream answered {response.status_code} with no list of models. Set QUOTH_PROXY_MODEL."
            ) from None

    def without_key(self, body: bytes) -> bytes:
        """Blot the operator's key out of an error's body, since some providers quote it there."""
        return body.replace(self._key.encode(), b"***") if len(self._key) >= _SHORTEST_REAL_KEY else body

    async def close(self) -> None:
        await self._client.aclose()


def passed_headers(response: httpx.Response) -> dict[str, str]:
    return {name: value for name, value in response.headers.items() if name.startswith(_PASSED_HEADERS)}


@contextmanager
def _as_model_errors() -> Iterator[None]:
    try:
        yield
    except httpx.ReadTimeout:
        raise ModelTimeout("The upstream model was silent for too long (QUOTH_PROXY_TIMEOUT_SECONDS).") from None
    except httpx.HTTPError as error:
        cause = type(error).__name__
        raise ModelError(f"The upstream model cannot be reached, or broke off ({cause}). Check its base URL.") from None
