"""Anthropic's `messages` with memory."""

from __future__ import annotations

import json
from contextlib import suppress
from functools import partial
from typing import Any

from quoth._flows import END, Emit, Flow, Items, next_of
from quoth._turn import Json, Memory, Turn, as_json
from quoth._wrapping import Overlay, Stream

# These would call the model without memory, so they are refused.
_BYPASSES = ("tool_runner", "with_raw_response", "with_streaming_response")


def messages_with_memory(messages: Any, memory: Memory) -> Overlay:
    def with_turn(name: str) -> Any:
        return lambda **options: memory.quoth._run(_create(getattr(messages, name), memory, options))

    def stream(**options: Any) -> _StreamManager:
        return _StreamManager(messages.stream, memory, options)

    return Overlay(messages, _BYPASSES, create=with_turn("create"), parse=with_turn("parse"), stream=stream)


def _prepare(memory: Memory, options: Json) -> Flow[tuple[Turn, Json]]:
    """The turn, and the arguments of its call."""
    turn = yield from memory.prepare("anthropic", options["messages"], options.get("system") or None)
    system = {"system": turn.prepared.system} if turn.prepared.system else {}
    return turn, {**options, "messages": turn.prompt, **system}


def _commit(turn: Turn, blocks: list[Any]) -> Flow[object]:
    return turn.commit([{"role": "assistant", "content": blocks}])


def _create(create: Any, memory: Memory, options: Json) -> Flow[Any]:
    turn, arguments = yield from _prepare(memory, options)
    answer = yield partial(create, **arguments)
    if options.get("stream"):
        return Stream(memory.quoth._iterate(_relay(turn, answer)), answer)
    yield from _commit(turn, answer.content)
    return answer


def _relay(turn: Turn, stream: Any) -> Items[Any]:
    """Passes the events on, and stores the turn before the one that says why it stopped.

    A caller may stop reading at that event.
    """
    blocks: dict[int, Json] = {}
    try:
        while (event := (yield next_of(stream))) is not END:
            if event.type == "content_block_start":
                blocks[event.index] = as_json(event.content_block)
            elif event.type == "content_block_delta":
                _extend(blocks[event.index], as_json(event.delta))
            elif event.type == "message_delta" and event.delta.stop_reason:
                yield from _commit(turn, [_with_parsed_input(block) for block in blocks.values()])
            yield Emit(event)
    finally:
        yield stream.close


def _extend(block: Json, delta: Json) -> None:
    for key, value in delta.items():
        if key == "citation":
            block.setdefault("citations", []).append(value)
        elif key != "type" and isinstance(value, str):
            block[key] = block.get(key, "") + value


def _with_parsed_input(block: Json) -> Json:
    """Parses a tool call's input, which came as pieces of JSON. It is not whole if the reply ran out of tokens."""
    with suppress(ValueError):
        block["input"] = json.loads(block.pop("partial_json", ""))
    return block


class _StreamManager:
    """Stands in for the SDK's stream manager, sync or async.

    The turn is stored on leaving the block, if its reply was read to the end.
    """

    def __init__(self, open_stream: Any, memory: Memory, options: Json) -> None:
        self._open_stream, self._memory, self._options = open_stream, memory, options

    def __enter__(self) -> Any:
        return self._memory.quoth._run(self._enter("__enter__"))

    def __exit__(self, *failure: Any) -> Any:
        return self._memory.quoth._run(self._exit("__exit__", failure))

    def __aenter__(self) -> Any:
        return self._memory.quoth._run(self._enter("__aenter__"))

    def __aexit__(self, *failure: Any) -> Any:
        return self._memory.quoth._run(self._exit("__aexit__", failure))

    def _enter(self, method: str) -> Flow[Any]:
        self._turn, arguments = yield from _prepare(self._memory, self._options)
        self._manager = self._open_stream(**arguments)
        self._stream = yield getattr(self._manager, method)
        return self._stream

    def _exit(self, method: str, failure: tuple[Any, ...]) -> Flow[None]:
        yield partial(getattr(self._manager, method), *failure)
        message = None
        with suppress(AssertionError):  # The SDK's way of saying that nothing was read.
            message = self._stream.current_message_snapshot
        if message and message.stop_reason and not any(failure):
            yield from _commit(self._turn, message.content)
