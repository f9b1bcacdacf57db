"""The two steps of a chat turn, as every adapter takes them. The server decides what is new and builds the prompt."""

from __future__ import annotations

import asyncio
import copy
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from quoth import models
from quoth._client import AsyncQuoth, Quoth
from quoth._flows import Flow
from quoth._routes import Routes
from quoth.errors import RateLimited, Unavailable

logger = logging.getLogger("quoth")

Json = dict[str, Any]
Processor = Callable[[list[Json]], Any]
T = TypeVar("T")

# These are arguments of `prepare_turn` itself. Any other option goes into its `context`.
_TURN_OPTIONS = ("sends", "history", "evidence_in", "catch_up", "find_conversation")


@dataclass(frozen=True)
class Memory:
    quoth: Quoth | AsyncQuoth
    user_id: str
    conversation_id: str | None
    options: Mapping[str, Any]
    input_processors: Sequence[Processor] = field(default=())
    output_processors: Sequence[Processor] = field(default=())

    def prepare(self, format: Any, messages: Iterable[Any], system: Any = None, **defaults: Any) -> Flow[Turn]:
        """Asks the server for the prompt, and runs the input processors on it. `self.options` override `defaults`."""
        given = [as_json(message) for message in messages]
        # What an output processor kept out of the log must not come in later with the history.
        options = {"catch_up": not self.output_processors, **defaults, **self.options}
        turn_options = {name: options.pop(name) for name in _TURN_OPTIONS if name in options}
        turn_options |= {"format": format, "system": as_json(system), "conversation_id": self.conversation_id}
        prepared = yield from Routes.prepare_turn.flow(self.quoth, self.user_id, given, context=options, **turn_options)
        for warning in prepared.warnings:
            logger.info("%s", warning)
        prompt = yield from _run_processors(self.input_processors, prepared.messages)
        return Turn(self, given, prepared, prompt)

    def run(self, flow: Flow[T]) -> T:
        if not isinstance(self.quoth, Quoth):
            raise TypeError("A call that is not awaited needs Quoth, and not AsyncQuoth.")
        return self.quoth._run(flow)

    async def run_async(self, flow: Flow[T]) -> T:
        """Runs a flow with either kind of client, the sync one in a thread.

        A sync client is bound to no event loop, which is why the adapters default to it.
        """
        if isinstance(self.quoth, Quoth):
            return await asyncio.to_thread(self.quoth._run, flow)
        return await self.quoth._run(flow)


@dataclass
class Turn:
    memory: Memory
    given: list[Json]
    prepared: models.PreparedTurn
    prompt: list[Json]
    is_stored: bool = False
    message_ids: Sequence[str] = ()

    def commit(self, reply: Iterable[Any]) -> Flow[list[Json]]:
        """Stores the new messages and the reply, and returns them as the output processors left them.

        If Quoth is unavailable, that is only logged, so that the caller still gets the reply.
        """
        memory = self.memory
        messages = [*(self.given[index] for index in self.prepared.new), *map(as_json, reply)]
        messages = yield from _run_processors(memory.output_processors, messages)
        try:
            committed = yield from Routes.commit_turn.flow(memory.quoth, memory.user_id, self.prepared.turn, messages)
        except (Unavailable, RateLimited) as error:
            logger.warning("The turn may not have been stored. %s", error.message)
        else:
            self.is_stored, self.message_ids = committed.stored, committed.message_ids
            for warning in committed.warnings:
                logger.info("%s", warning)
        return messages

    def prompt_as_objects(
        self, originals: Sequence[T], origins: Sequence[int], convert: Callable[[Json], T]
    ) -> list[T]:
        """The prompt in a framework's own message objects, without the system message.

        The caller's messages are taken from `originals`, and those that the server added are made by `convert`. One
        original can become several messages, so `origins` has, for each of `self.given`, the index of its original.
        """
        sources = [source for source in self.prepared.sources if source is not None]
        has_dropped_oldest = bool(sources) and sources[0] > 0
        next_original = origins[sources[0]] if has_dropped_oldest else 0
        prompt: list[T] = []
        for message, source in zip(self.prepared.messages, self.prepared.sources, strict=True):
            if source is not None:
                prompt += originals[next_original : origins[source] + 1]
                next_original = origins[source] + 1
            elif message.get("role") != "system":
                prompt.append(convert(message))
        return [*prompt, *originals[next_original:]]


def as_json(value: Any) -> Any:
    """The value as plain JSON data. An SDK's objects can stand at any depth of a message."""
    if hasattr(value, "model_dump"):
        parsed = getattr(value, "__api_exclude__", None)  # What the SDK added, and the API would refuse.
        return value.model_dump(mode="json", by_alias=True, exclude_none=True, exclude=parsed, warnings=False)
    if isinstance(value, Mapping):
        return {key: as_json(inner) for key, inner in value.items()}
    return [as_json(inner) for inner in value] if isinstance(value, list | tuple) else value


def _run_processors(processors: Sequence[Processor], messages: list[Json]) -> Flow[list[Json]]:
    messages = copy.deepcopy(messages) if processors else messages
    for processor in processors:
        changed = yield partial(processor, messages)
        messages = messages if changed is None else list(changed)
    return messages
