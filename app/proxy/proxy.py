"""Forwards a chat completion with memory added, and stores the turn before the caller sees its end."""

import json
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from typing import Any, Protocol

import httpx
from fastapi.sse import format_sse_event
from httpx_sse import EventSource

from app.access.grant import Grant
from app.formats.utterance import Json
from app.models.chat import ModelError
from app.proxy.callers import find_chat, is_side_request
from app.proxy.memory import STATE_HEADER, TurnMemory, context_options
from app.proxy.replies import Reply
from app.proxy.upstream import Upstream, passed_headers
from app.settings import Settings
from app.turn.committer import TurnCommitter
from app.turn.preparer import TurnPreparer

# Some apps switch to another API when they see a model's real name, so the list has a neutral one.
_MODEL_ALIAS = "quoth"
_NO_MEMORY_SUFFIX = "-no-memory"
_DONE = "[DONE]"
# The chat templates of Gemma and Mistral refuse two messages of the user's in a row.
_MUST_ALTERNATE = re.compile(r"alternate|successive|consecutive", re.IGNORECASE)


class Output(Protocol):
    """Where the answer goes."""

    async def whole(self, status: int, headers: Mapping[str, str], body: bytes) -> None: ...

    async def stream(self, headers: Mapping[str, str], events: AsyncIterator[bytes]) -> None: ...


class Proxy:
    def __init__(self, settings: Settings, preparer: TurnPreparer, committer: TurnCommitter) -> None:
        self._settings, self._preparer, self._committer = settings, preparer, committer
        self._context = context_options(settings)
        self._upstream = Upstream(settings)
        self._roles_must_alternate = False

    async def models(self) -> Json:
        """The alias if a model is set, or else the upstream's models. Each is listed a second time without memory."""
        if self._settings.proxy_model:
            models: list[Json] = [{"id": _MODEL_ALIAS, "object": "model", "created": 0, "owned_by": "quoth"}]
        else:
            models = await self._upstream.models()
        return {
            "object": "list",
            "data": [*models, *(model | {"id": model["id"] + _NO_MEMORY_SUFFIX} for model in models)],
        }

    async def complete(self, grant: Grant, headers: Mapping[str, str], body: Json, output: Output) -> None:
        """Forward one request, with memory unless it is an app's side request, and relay the answer to `output`."""
        requested_model, messages = str(body.get("model") or ""), body["messages"]
        body = body | {"model": self._settings.proxy_model or requested_model.removesuffix(_NO_MEMORY_SUFFIX)}
        if requested_model.endswith(_NO_MEMORY_SUFFIX) or is_side_request(headers, messages):
            async with self._upstream.completion(body) as response:
                await self._relay(response, None, output)
        else:
            chat = find_chat(headers, body, grant, self._settings)
            memory = TurnMemory(self._preparer, self._committer, chat, grant, messages)
            await self._complete_with_memory(body, memory, output)

    async def close(self) -> None:
        await self._upstream.close()

    async def _complete_with_memory(self, body: Json, memory: TurnMemory, output: Output) -> None:
        """If the model insists that roles alternate, the evidence moves to the system message, and stays there."""
        if not self._roles_must_alternate:
            prompt = await memory.prompt(self._context, evidence_in_system=False)
            async with self._upstream.completion(body | {"messages": prompt}) as response:
                if not await _wants_alternation(response):
                    await self._relay(response, memory, output)
                    return
        prompt = await memory.prompt(self._context, evidence_in_system=True)
        async with self._upstream.completion(body | {"messages": prompt}) as response:
            if response.is_success:
                self._roles_must_alternate = True
            await self._relay(response, memory, output)

    async def _relay(self, response: httpx.Response, memory: TurnMemory | None, output: Output) -> None:
        def headers() -> dict[str, str]:
            return passed_headers(response) | (memory.headers if memory else {STATE_HEADER: "off"})

        if response.is_success and "text/event-stream" in response.headers.get("content-type", ""):
            return await output.stream(headers(), _events(response, memory))
        body = await response.aread()
        if not response.is_success:
            body = self._upstream.without_key(body)
        elif memory:
            reply = Reply()
            reply.add(_json_or_none(body))
            await memory.store(reply.message())
        return await output.whole(response.status_code, headers(), body)


async def _wants_alternation(response: httpx.Response) -> bool:
    if not response.is_error:
        return False
    await response.aread()
    return bool(_MUST_ALTERNATE.search(response.text))


async def _events(response: httpx.Response, memory: TurnMemory | None) -> AsyncIterator[bytes]:
    """Relay the upstream's events. The last are held until the turn is stored, since a caller may stop at them."""
    reply = Reply()
    held: list[bytes] = []
    try:
        async for event in EventSource(response).aiter_sse():
            # An event that had no name is parsed as "message".
            encoded = format_sse_event(event=None if event.event == "message" else event.event, data_str=event.data)
            if event.data == _DONE:
                reply.is_finished = True
                held.append(encoded)
                break
            chunk = _json_or_none(event.data)
            reply.add(chunk)
            if memory and reply.is_finished and not _is_of_another_choice(chunk):
                held.append(encoded)
            else:
                yield encoded
    except httpx.HTTPError as error:
        if not reply.is_finished:
            held.append(_broken_off_event(error))
    if memory:
        await memory.store(reply.message())
        if memory.headers[STATE_HEADER] == "failed":  # The headers were sent before this failure, so a comment says it.
            held.insert(0, format_sse_event(comment=f"{STATE_HEADER}: failed"))
    yield b"".join(held)


def _broken_off_event(cause: httpx.HTTPError) -> bytes:
    error = ModelError(f"The upstream model's reply broke off ({type(cause).__name__}).")
    return format_sse_event(data_str=json.dumps({"error": {"code": error.code, "message": error.message}}))


def _is_of_another_choice(chunk: Any) -> bool:
    """Whether the chunk has choices, and none of them is the first, which is the one that is stored."""
    with suppress(KeyError, TypeError):
        return bool(chunk["choices"]) and all(choice["index"] for choice in chunk["choices"])
    return False


def _json_or_none(text: str | bytes) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return None
