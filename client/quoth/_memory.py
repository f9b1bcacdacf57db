"""Gives an `openai` client memory. It goes by the client's shape, and so does not import that package."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, TypeVar, cast

from quoth._client import AsyncQuoth, Quoth
from quoth._flows import END, Emit, Flow, Items, next_of
from quoth._turn import Json, Memory, Processor, Turn

Client = TypeVar("Client")

_BYPASSES = frozenset(["parse", "stream", "with_raw_response", "with_streaming_response"])


def with_memory(
    llm: Client,
    user_id: str,
    conversation_id: str | None,
    *,
    quoth: Quoth | AsyncQuoth | None = None,
    input_processors: Sequence[Processor] = (),
    output_processors: Sequence[Processor] = (),
    **context_options: Any,
) -> Client:
    """`llm`, whose `chat.completions.create` now loads the context before each call and stores the turn after it.

    A processor takes a list of messages, and returns another or None. If one raises, nothing is stored.
    Further options are those of `get_context`.
    """
    is_async = any(kind.__name__.startswith("Async") for kind in type(llm).__mro__)
    quoth = quoth or (AsyncQuoth() if is_async else Quoth())
    if is_async != isinstance(quoth, AsyncQuoth):
        raise TypeError("An async OpenAI client needs AsyncQuoth, and a sync one needs Quoth.")
    memory = Memory(quoth, user_id, conversation_id, input_processors, output_processors, context_options)
    return cast(Client, _WithMemory(llm, memory))


class _Overlay:
    def __init__(self, beneath: Any, **own: Any) -> None:
        vars(self).update(own, _beneath=beneath)

    def __getattr__(self, name: str) -> Any:
        if name in _BYPASSES:
            raise AttributeError(f"{name} would bypass memory and its processors. Use chat.completions.create.")
        return getattr(self._beneath, name)


class _WithMemory(_Overlay):
    def __init__(self, llm: Any, memory: Memory) -> None:
        def create(*, messages: Iterable[Any], **options: Any) -> Any:
            turn = Turn(memory, messages, options)
            return memory.quoth._run(_create(llm.chat.completions.create, memory, turn, options))

        def copy(**options: Any) -> _WithMemory:
            return _WithMemory(llm.with_options(**options), memory)

        chat = _Overlay(llm.chat, completions=_Overlay(llm.chat.completions, create=create))
        super().__init__(llm, chat=chat, with_options=copy, copy=copy)

    def __enter__(self) -> _WithMemory:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> _WithMemory:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _create(create: Any, memory: Memory, turn: Turn, options: Json) -> Flow[Any]:
    if (options.get("n") or 1) != 1:
        raise ValueError("n: a conversation with memory can have only one reply")
    yield from turn.load()
    answer = yield partial(create, **turn.request())
    if options.get("stream"):
        return _Stream(memory.quoth._iterate(_relay(create, turn, answer)), answer)
    while not (reply := (yield from turn.take(answer.choices[0].message.model_dump(exclude_none=True)))):
        answer = yield partial(create, **turn.request())
    saved = yield from turn.save(reply)
    answer.choices[0].message = type(answer.choices[0].message).model_construct(
        **(saved or {"role": "assistant", "content": None})
    )
    return answer


def _relay(create: Any, turn: Turn, stream: Any) -> Items[Any]:
    """Text passes at once. The end is held until the turn is stored, since a caller may stop reading at it."""
    while True:
        gathered = _Gathered()
        try:
            while (chunk := (yield next_of(stream))) is not END:
                if passing := gathered.take(chunk):
                    yield Emit(passing)
        finally:
            yield stream.close
        if reply := (yield from turn.take(gathered.reply())):
            break
        stream = yield partial(create, **turn.request())
    yield from turn.save(reply)
    for chunk in gathered.ending(reply.get("tool_calls", [])):
        yield Emit(chunk)


class _Gathered:
    """The chunks of one reply, put together again."""

    def __init__(self) -> None:
        self._message: Json = {"role": "assistant"}
        self._calls: dict[Any, Json] = {}
        self._held: list[Any] = []
        self._calling: Any = None

    def take(self, chunk: Any) -> Any:
        """What of the chunk may pass now: no tool call, since it may be ours, and no end."""
        if not chunk.choices:
            return self._held.append(chunk) if self._held or chunk.usage else chunk
        choice = chunk.choices[0]
        delta = choice.delta.model_dump(exclude_none=True) if choice.delta else {}
        delta.pop("role", None)
        for call in delta.pop("tool_calls", []):
            self._calling = chunk
            _extend(self._calls.setdefault(call.pop("index", call.get("id")), {}), call)
        _extend(self._message, delta)
        if not (choice.finish_reason or chunk is self._calling):
            return chunk
        if choice.finish_reason:
            self._held.append(_with_delta(chunk, {}, choice.finish_reason))
        return _with_delta(chunk, delta, None) if any(delta.values()) else None

    def reply(self) -> Json:
        return self._message | ({"tool_calls": list(self._calls.values())} if self._calls else {})

    def ending(self, calls: list[Json]) -> list[Any]:
        numbered = [{"index": index, **call} for index, call in enumerate(calls)]
        return [*([_with_delta(self._calling, {"tool_calls": numbered}, None)] if calls else []), *self._held]


def _extend(whole: Json, piece: Json) -> None:
    for key, value in piece.items():
        if isinstance(value, dict):
            _extend(whole.setdefault(key, {}), value)
        elif isinstance(value, str) and key not in ("id", "type", "name"):
            whole[key] = whole.get(key, "") + value
        elif value:
            whole[key] = value


def _with_delta(chunk: Any, delta: Json, finish_reason: str | None) -> Any:
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return type(chunk).model_construct(**{**chunk.model_dump(exclude_none=True), "choices": [choice]})


class _Stream:
    """Like the SDK's own, of either kind. A turn whose stream is closed before its end is not stored."""

    def __init__(self, chunks: Any, first: Any) -> None:
        self._chunks = chunks
        self._first = first

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        return next(self._chunks)

    def __aiter__(self) -> Any:
        return self

    def __anext__(self) -> Any:
        return anext(self._chunks)

    def close(self) -> Any:
        if hasattr(self._chunks, "aclose"):
            return self.__aexit__()
        self._chunks.close()
        return self._first.close()

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Any:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._chunks.aclose()
        await self._first.close()
