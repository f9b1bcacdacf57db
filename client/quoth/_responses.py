"""OpenAI's `responses` with memory."""

from __future__ import annotations

from functools import partial
from typing import Any

from quoth._flows import END, Emit, Flow, Items, next_of
from quoth._turn import Json, Memory, Turn, as_json
from quoth._wrapping import Overlay, Stream

_FINAL_STATUSES = ("completed", "incomplete")
_ADDED_BY_SDK = ("parsed", "parsed_arguments")


def responses_with_memory(responses: Any, memory: Memory) -> Overlay:
    def with_turn(method: Any) -> Any:
        return lambda **options: memory.quoth._run(_create(method, memory, options))

    def stream(**options: Any) -> Any:
        """Runs the SDK's own `stream` on the overlay, so that the `create` that it calls is the one with memory."""
        return type(responses).stream(overlay, **options)

    overlay = Overlay(responses, create=with_turn(responses.create), parse=with_turn(responses.parse), stream=stream)
    return overlay


def _create(create: Any, memory: Memory, options: Json) -> Flow[Any]:
    given = options.get("input") or []
    items = [{"role": "user", "content": given}] if isinstance(given, str) else given
    provider_adds_history = options.get("previous_response_id") or options.get("conversation")
    limits = {"last_messages": 0} if provider_adds_history else {}
    turn = yield from memory.prepare("openai_responses", items, options.get("instructions") or None, **limits)
    instructions = {"instructions": turn.prepared.system} if turn.prepared.system else {}
    answer = yield partial(create, **{**options, "input": turn.prompt, **instructions})
    if options.get("stream"):
        return Stream(memory.quoth._iterate(_relay(turn, answer)), answer)
    if answer.status in (*_FINAL_STATUSES, None):
        yield from turn.commit(map(_as_input, answer.output))
    return answer


def _relay(turn: Turn, stream: Any) -> Items[Any]:
    """Passes the events on, and stores the turn before the last one.

    The reply is collected from each item's own event, since only that is sure to have its encrypted reasoning.
    """
    items = []
    try:
        while (event := (yield next_of(stream))) is not END:
            if event.type == "response.output_item.done":
                items.append(event.item)
            elif event.type.removeprefix("response.") in _FINAL_STATUSES:
                yield from turn.commit(map(_as_input, items or event.response.output))
            yield Emit(event)
    finally:
        yield stream.close


def _as_input(item: Any) -> Json:
    """An output item as the API takes it back, without the fields that the SDK added."""
    fields = _without_parsed(as_json(item))
    if fields.get("content"):
        fields["content"] = [_without_parsed(part) for part in fields["content"]]
    return fields


def _without_parsed(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if key not in _ADDED_BY_SDK}
