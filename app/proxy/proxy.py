"""Forwards a chat completion with memory added, and stores the turn before the caller sees its end."""

import json
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from typing import Any, Protocol

import httpx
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
ALIAS, WITHOUT_MEMORY = "quoth", "-no-memory"
_DONE = "[DONE]"
# The chat templates of Gemma and Mistral refuse two messages of the user's in a row.
_MUST_ALTERNATE = re.compile(r"alternate|successive|consecutive", re.IGNORECASE)


class Output(Protocol):
    """Where the answer goes."""

    async def whole(self, status: int, headers: Mapping[str, str], body: bytes) -> None: ...

    async def stream(self, headers: Mapping[str, str], events: AsyncIterator[str]) -> None: ...


class Proxy:
    def __init__(self, settings: Settings, preparer: TurnPreparer, committer: TurnCommitter) -> None:
        self._settings, self._preparer, self._committer = settings, preparer, committer
        self._context = context_options(settings)
        self._upstream = Upstream(settings)
        self._roles_must_alternate = False

    async def models(self) -> Json:
        """With no model set, the upstream's own. Each is listed again without memory, for an app's side requests."""
        own: list[Json] = [{"id": ALIAS, "object": "model", "created": 0, "owned_by": "quoth"}]
        models = own if self._settings.proxy_model else await self._upstream.models()
        return {
            "object": "list",
            "data": [*models, *(model | {"id": model["id"] + WITHOUT_MEMORY} for model in models)],
        }

    async def complete(self, grant: Grant, headers: Mapping[str, str], body: Json, output: Output) -> None:
        asked_for, messages = str(body.get("model") or ""), body["messages"]
        body = body | {"model": self._settings.proxy_model or asked_for.removesuffix(WITHOUT_MEMORY)}
        if asked_for.endswith(WITHOUT_MEMORY) or is_side_request(headers, messages):
            async with self._upstream.completion(body) as response:
                return await self._relay(response, None, output)
        chat = find_chat(headers, body, grant, self._settings)
        memory = TurnMemory(self._preparer, self._committer, chat, grant, messages)
        for evidence_in_system in (True,) if self._roles_must_alternate else (False, True):
            prompt = await memory.prompt(self._context, evidence_in_system)
            async with self._upstream.completion(body | {"messages": prompt}) as response:
                if evidence_in_system or not await _wants_alternation(response):
                    self._roles_must_alternate |= evidence_in_system and response.is_success
                    return await self._relay(response, memory, output)
        return None

    async def close(self) -> None:
        await self._upstream.close()

    async def _relay(self, response: httpx.Response, memory: TurnMemory | None, output: Output) -> None:
        def headers() -> dict[str, str]:
            return passed_headers(response) | (memory.headers if memory else {STATE_HEADER: "off"})

        if response.is_success and "text/event-stream" in response.headers.get("content-type", ""):
            return await output.stream(headers(), _events(response, memory))
        body = await response.aread()
        if not response.is_success:
            body = self._upstream.without_key(body)
        elif memory:
            (reply := Reply()).take(_parsed(body))
            await memory.store(reply.message())
        return await output.whole(response.status_code, headers(), body)


async def _wants_alternation(response: httpx.Response) -> bool:
    return response.is_error and bool(await response.aread() and _MUST_ALTERNATE.search(response.text))


async def _events(response: httpx.Response, memory: TurnMemory | None) -> AsyncIterator[str]:
    """Text passes at once. The end is held until the turn is stored, since a caller may stop reading at it."""
    reply, held = Reply(), []
    try:
        async for event in EventSource(response).aiter_sse():
            reply.take(chunk := _parsed(event.data))
            reply.is_finished |= event.data == _DONE
            name = f"event: {event.event}\n" if event.event != "message" else ""
            held.append(name + "".join(f"data: {line}\n" for line in event.data.split("\n")) + "\n")
            if event.data == _DONE:
                break
            if not (memory and reply.is_finished) or _is_of_another_choice(chunk):
                yield held.pop()
    except httpx.HTTPError as error:
        if not reply.is_finished:
            cause = ModelError(f"The upstream model's reply broke off ({type(error).__name__}).")
            held.append(f"data: {json.dumps({'error': {'code': cause.code, 'message': cause.message}})}\n\n")
    if memory:
        await memory.store(reply.message())
        if memory.headers[STATE_HEADER] == "failed":  # The headers have gone, so a comment says it too.
            held.insert(0, f": {STATE_HEADER}: failed\n\n")
    yield "".join(held)


def _is_of_another_choice(chunk: Any) -> bool:
    with suppress(KeyError, IndexError, TypeError):
        return all(choice["index"] for choice in chunk["choices"]) and bool(chunk["choices"][0])
    return False


def _parsed(text: str | bytes) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return None
