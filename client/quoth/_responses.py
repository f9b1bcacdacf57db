"""OpenAI's `responses` with memory."""

from __future__ import annotations

from functools import partial
from typing import Any

from quoth._flows import END, Emit, Flow, Items, next_of
from quoth._turn import Json, Memory, Turn, as_json
from quoth._wrapping import Overlay, Stream

_ENDED = ("completed", "incomplete")
_ADDED_BY_SDK = ("parsed", "parsed_arguments")


def responses_with_memory(responses: Any, memory: Memory) -> Overlay:
    def with_turn(method: Any) -> Any:
        return lambda **options: memory.quoth._run(_create(method, memory, options))

    def stream(**options: Any) -> Any:
        """The SDK's helper calls `create`, so it is given ours."""
        return type(responses).stream(overlay, **options)

    overlay = Overlay(responses, create=with_turn(responses.create), parse=with_turn(responses.parse), stream=stream)
    return overlay


def _create(create: Any, memory: Memory, options: Json) -> Flow[Any]:
    given = options.get("input") or []
    items = [{"role": "user", "content": given}] if isinstance(given, str) else given
    # With these, the provider has the earlier messages, and adds them itself.
    limits = {"last_messages": 0} if options.get("previous_response_id") or options.get("conversation") else {}
    turn = yield from memory.prepare("openai_responses", items, options.get("instructions") or None, **limits)
    instructions = {"instructions": turn.prepared.system} if turn.prepared.system else {}
    answer = yield partial(create, **{**options, "input": turn.prompt, **instructions})
    if options.get("stream"):
        return Stream(memory.quoth._iterate(_relay(turn, answer)), answer)
    if answer.status in (*_ENDED, None):
        yield from turn.commit(map(_as_input, answer.output))
    return answer


def _relay(turn: Turn, stream: Any) -> Items[Any]:
    """The turn is stored before its last event. Only an item's own event is sure to have its encrypted reasoning."""
    items = []
    try:
        while (event := (yield next_of(stream))) is not END:
            if event.type == "response.output_item.done":
                items.append(event.item)
            elif event.type.removeprefix("response.") in _ENDED:
                yield from turn.commit(map(_as_input, items or event.response.output))
            yield Emit(event)
    finally:
        yield stream.close


def _as_input(item: Any) -> Json:
    fields: Json = _without_parsed(as_json(item))
    return fields | {"content": list(map(_without_parsed, fields["content"]))} if fields.get("content") else fields


def _without_parsed(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if key not in _ADDED_BY_SDK}
