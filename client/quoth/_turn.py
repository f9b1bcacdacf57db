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

# Any other option is the context's.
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
        given = [as_json(message) for message in messages]
        # What an output processor kept out of the log must not come in later with the history.
        options = {"catch_up": not self.output_processors, **defaults, **self.options}
        own = {name: options.pop(name) for name in _TURN_OPTIONS if name in options}
        own |= {"format": format, "system": as_json(system), "conversation_id": self.conversation_id}
        prepared = yield from Routes.prepare_turn.flow(self.quoth, self.user_id, given, context=options, **own)
        for warning in prepared.warnings:
            logger.info("%s", warning)
        prompt = yield from _processed(self.input_processors, prepared.messages)
        return Turn(self, given, prepared, prompt)

    def run(self, flow: Flow[T]) -> T:
        if not isinstance(self.quoth, Quoth):
            raise TypeError("A call that is not awaited needs Quoth, and not AsyncQuoth.")
        return self.quoth._run(flow)

    async def run_async(self, flow: Flow[T]) -> T:
        """With a client of either kind. A sync one is bound to no event loop, so it is the adapters' default."""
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
        """Returns the turn as the output processors left it. A reply is never lost because Quoth is away."""
        memory = self.memory
        said = [*(self.given[index] for index in self.prepared.new), *map(as_json, reply)]
        said = yield from _processed(memory.output_processors, said)
        try:
            committed = yield from Routes.commit_turn.flow(memory.quoth, memory.user_id, self.prepared.turn, said)
        except (Unavailable, RateLimited) as error:
            logger.warning("The turn may not have been stored. %s", error.message)
        else:
            self.is_stored, self.message_ids = committed.stored, committed.message_ids
            for warning in committed.warnings:
                logger.info("%s", warning)
        return said

    def woven(self, originals: Sequence[T], owners: Sequence[int], convert: Callable[[Json], T]) -> list[T]:
        """The prompt in a framework's own objects, less the system message. `owners` has each given one's original."""
        sources = [source for source in self.prepared.sources if source is not None]
        woven: list[T] = []
        taken = owners[sources[0]] if sources and sources[0] else 0
        for message, source in zip(self.prepared.messages, self.prepared.sources, strict=True):
            if source is not None:
                woven += originals[taken : owners[source] + 1]
                taken = owners[source] + 1
            elif message.get("role") != "system":
                woven.append(convert(message))
        return [*woven, *originals[taken:]]


def as_json(value: Any) -> Any:
    """An SDK's objects can stand at any depth of a message."""
    if hasattr(value, "model_dump"):
        parsed = getattr(value, "__api_exclude__", None)  # What the SDK added, and the API would refuse.
        return value.model_dump(mode="json", by_alias=True, exclude_none=True, exclude=parsed, warnings=False)
    if isinstance(value, Mapping):
        return {key: as_json(inner) for key, inner in value.items()}
    return [as_json(inner) for inner in value] if isinstance(value, list | tuple) else value


def _processed(processors: Sequence[Processor], messages: list[Json]) -> Flow[list[Json]]:
    messages = copy.deepcopy(messages) if processors else messages
    for processor in processors:
        changed = yield partial(processor, messages)
        messages = messages if changed is None else list(changed)
    return messages
