"""`chat.completions.create` with memory. The model also gets the tool with which it changes its working memory."""

from __future__ import annotations

import json
from collections.abc import Iterable
from functools import partial
from typing import Any

from quoth._chat_stream import ChunkCollector, as_parts
from quoth._flows import END, Emit, Flow, Items, next_of
from quoth._routes import Routes
from quoth._turn import Json, Memory, Turn, as_json, logger
from quoth._wrapping import Overlay, Stream
from quoth.errors import InvalidArgument, QuothError, TooLarge

_TOOL = "update_working_memory"
_MOST_UPDATE_ROUNDS = 3
# These would call the model without memory, so they are refused.
_BYPASSES = ("parse", "stream", "with_raw_response", "with_streaming_response")


def completions_with_memory(completions: Any, memory: Memory) -> Overlay:
    def create(*, messages: Iterable[Any], **options: Any) -> Any:
        return memory.quoth._run(_create(completions.create, memory, messages, options))

    return Overlay(completions, _BYPASSES, create=create)


def _create(create: Any, memory: Memory, messages: Iterable[Any], options: Json) -> Flow[Any]:
    if (options.get("n") or 1) != 1:
        raise ValueError("n: a conversation with memory can have only one reply")
    turn = yield from memory.prepare("openai_chat", messages, history="fit")
    rounds = _Rounds(turn, options)
    while True:
        answer = yield partial(create, **rounds.request())
        if options.get("stream"):
            return Stream(memory.quoth._iterate(_relay(create, rounds, answer)), answer)
        reply = yield from rounds.handle_reply(as_json(answer.choices[0].message))
        if reply:
            break
    saved = yield from rounds.save(reply)
    answer.choices[0].message = type(answer.choices[0].message).model_construct(**saved)
    return answer


def _relay(create: Any, rounds: _Rounds, stream: Any) -> Items[Any]:
    """Passes text on at once. The last chunks are held until the turn is stored, since a caller may stop at them."""
    while True:
        collector = ChunkCollector()
        try:
            while (chunk := (yield next_of(stream))) is not END:
                if passing := collector.take(chunk):
                    yield Emit(passing)
        finally:
            yield stream.close
        reply = yield from rounds.handle_reply(collector.reply())
        if reply:
            break
        stream = yield partial(create, **rounds.request())
    yield from rounds.save(reply)
    for chunk in collector.ending(reply.get("tool_calls", [])):
        yield Emit(chunk)


class _Rounds:
    """The model calls of one turn. There is more than one when the model first updates its working memory."""

    def __init__(self, turn: Turn, options: Json) -> None:
        self._turn, self._options = turn, options
        self._prompt = turn.prompt
        self._updates: list[Any] = []  # Changes to working memory that passed a dry run, and are stored with the turn.
        self._contents: list[Any] = []  # What the model said in each round so far.

    def request(self) -> Json:
        """The arguments of the next call. A model that only ever updates its memory loses the tool."""
        arguments = {**self._options, "messages": self._prompt}
        tools = list(self._options.get("tools") or [])
        if self._offers_tool:
            tools += self._turn.prepared.tools
        if tools:
            arguments["tools"] = tools
        return arguments

    def handle_reply(self, reply: Json) -> Flow[Json | None]:
        """The reply as the caller is to see it, or None if the model only updated its memory and must go on."""
        calls = reply.get("tool_calls") or []
        memory_calls = [call for call in calls if self._offers_tool and call.get("function", {}).get("name") == _TOOL]
        other_calls = [call for call in calls if call not in memory_calls]
        self._contents.append(reply.get("content") or "")
        results = []
        for call in memory_calls:
            outcome = yield from self._try_update(call["function"].get("arguments"))
            results.append({"role": "tool", "tool_call_id": call["id"], "content": outcome})
        if memory_calls and not other_calls:
            self._prompt = [*self._prompt, reply, *results]
            return None
        final = {key: value for key, value in reply.items() if key != "tool_calls"}
        final["content"] = _join_contents(self._contents) or None
        if other_calls:
            final["tool_calls"] = other_calls
        return final

    def save(self, reply: Json) -> Flow[Json]:
        """Stores the turn, and then its updates of working memory. Returns the reply as the output processors left it.

        Nothing is stored until those processors have passed the turn.
        """
        messages = yield from self._turn.commit([reply])
        if self._turn.is_stored:
            yield from self._store_updates()
        if messages and messages[-1].get("role") == "assistant":
            return messages[-1]
        return {"role": "assistant", "content": None}

    def _store_updates(self) -> Flow[None]:
        for content in self._updates:
            try:
                yield from self._update(content, dry_run=False)
            except QuothError as error:  # The turn has been stored, so its caller must get the reply.
                logger.warning("An update of working memory was not stored. %s", error.message)

    @property
    def _offers_tool(self) -> bool:
        return bool(self._turn.prepared.tools) and len(self._contents) < _MOST_UPDATE_ROUNDS

    def _try_update(self, arguments: Any) -> Flow[str]:
        """Checks an update by a dry run, keeps it for `save`, and returns what to tell the model.

        Only the content is taken, so the model cannot change the template or the schema.
        """
        try:
            content = json.loads(arguments)["content"]
            yield from self._update(content, dry_run=True)
        except (ValueError, KeyError, TypeError):
            return 'Error: the arguments must be a JSON object with the key "content".'
        except (InvalidArgument, TooLarge) as error:
            return f"Error: {error.message}"
        except QuothError as error:
            logger.warning("An update of working memory was not stored. %s", error.message)
            return "Error: working memory cannot be changed now. Go on without it."
        self._updates.append(content)
        return "Saved."

    def _update(self, content: Any, dry_run: bool) -> Flow[object]:
        target = self._turn.prepared.working_memory
        assert target
        return Routes.patch_working_memory.flow(
            self._turn.memory.quoth, target.user_id, content, conversation_id=target.conversation_id, dry_run=dry_run
        )


def _join_contents(contents: list[Any]) -> str | list[Any]:
    """The contents of all rounds as one text, or as one list of parts if the provider replied with parts."""
    if all(isinstance(content, str) for content in contents):
        return "".join(contents)
    return [part for content in contents for part in as_parts(content)]
