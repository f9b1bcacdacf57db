"""One turn of a chat with memory: its prompt, the model's changes to working memory, and what is stored of it."""

from __future__ import annotations

import copy
import json
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import takewhile
from typing import Any

from quoth import models
from quoth._flows import Flow
from quoth._routes import Routes
from quoth.errors import Conflict, InvalidArgument, TooLarge

logger = logging.getLogger("quoth")

Json = dict[str, Any]
Processor = Callable[[list[Json]], Any]

TOOL = "update_working_memory"
_MOST_UPDATE_ROUNDS = 3
_QUERY_CHARS = 4000
_INSTRUCTIONS = ("system", "developer")


@dataclass(frozen=True)
class Memory:
    quoth: Any
    user_id: str
    conversation_id: str | None
    input_processors: Sequence[Processor]
    output_processors: Sequence[Processor]
    context_options: Mapping[str, Any]


class Turn:
    def __init__(self, memory: Memory, messages: Iterable[Any], options: Json) -> None:
        self._memory = memory
        self._options = options
        self._given = [_as_json(each) for each in messages]
        self._said: list[Json] = []
        self._prompt: list[Json] = []
        self._tools: list[Json] = []
        self._target: models.MemoryTarget | None = None
        self._read_at: datetime | None = None
        self._updates: list[Any] = []
        self._texts: list[str] = []

    def load(self) -> Flow[None]:
        """What follows the last assistant message is new. Quoth has the rest, unless the conversation is new to it."""
        memory, given = self._memory, self._given
        instructions = list(takewhile(lambda each: each.get("role") in _INSTRUCTIONS, given))
        dialogue = given[len(instructions) :]
        spoke = max((at for at, each in enumerate(dialogue) if each.get("role") == "assistant"), default=-1)
        query = next((_text(each) for each in reversed(dialogue) if each.get("role") == "user"), "")[-_QUERY_CHARS:]
        options = {"query": query, **memory.context_options}
        context = yield from Routes.get_context.flow(memory.quoth, memory.user_id, memory.conversation_id, **options)
        is_known = yield from self._is_known(context, spoke)
        new = dialogue[spoke + 1 :] if is_known else dialogue
        self._said = [each for each in new if each.get("role") not in _INSTRUCTIONS]
        history = list(context.messages)
        if is_known and new and new[0].get("role") == "tool":
            history = _with_call(history, dialogue[spoke] if spoke >= 0 else None)
        self._tools, self._target, self._read_at = context.tools, context.working_memory, context.read_at
        self._prompt = yield from _processed(memory.input_processors, copy.deepcopy([*instructions, *history, *new]))

    def request(self) -> Json:
        """The arguments of the next model call. A model that only ever updates its memory loses the tool."""
        theirs = list(self._options.get("tools") or [])
        tools = [*theirs, *(self._tools if self._offers_tool else [])]
        return {**self._options, "messages": self._prompt, **({"tools": tools} if tools else {})}

    def take(self, reply: Json) -> Flow[Json | None]:
        """The reply as the caller is to see it, or None if the model only updated its memory and must go on."""
        calls = reply.get("tool_calls") or []
        ours = [each for each in calls if self._offers_tool and each.get("function", {}).get("name") == TOOL]
        theirs = [each for each in calls if each not in ours]
        self._texts.append(reply.get("content") or "")
        results = []
        for call in ours:
            outcome = yield from self._try_update(call["function"].get("arguments"))
            results.append({"role": "tool", "tool_call_id": call["id"], "content": outcome})
        if ours and not theirs:
            self._prompt = [*self._prompt, reply, *results]
            return None
        rest = {key: value for key, value in reply.items() if key != "tool_calls"}
        return {**rest, "content": "".join(self._texts) or None, **({"tool_calls": theirs} if theirs else {})}

    def save(self, reply: Json) -> Flow[Json | None]:
        """Nothing is stored until the output processors have passed it. Returns the reply as they left it."""
        memory = self._memory
        turn = yield from _processed(memory.output_processors, copy.deepcopy([*self._said, reply]))
        is_stored = yield from self._append(turn)
        for content in self._updates if is_stored else ():
            try:
                yield from self._update(content, dry_run=False)
            except (InvalidArgument, TooLarge) as error:  # It was valid alone, and the turn has been stored.
                logger.warning("An update of working memory was refused (%s)", error.code)
        return turn[-1] if turn and turn[-1].get("role") == "assistant" else None

    def _append(self, turn: list[Json]) -> Flow[bool]:
        """False if the user or the conversation was erased while the model was answering."""
        memory = self._memory
        items = [{"conversation_id": memory.conversation_id, **each} for each in turn]
        try:
            yield from Routes.append_messages.flow(
                memory.quoth, memory.user_id, items, unless_erased_since=self._read_at
            )
        except Conflict as error:
            if "erased" not in (error.details or {}):
                raise
            logger.info("The turn is not stored. %s", error.message)
            return False
        return True

    @property
    def _offers_tool(self) -> bool:
        return bool(self._tools) and len(self._texts) < _MOST_UPDATE_ROUNDS

    def _is_known(self, context: models.Context, spoke: int) -> Flow[bool]:
        """A conversation that was erased counts as known, so that the caller's copy does not bring it back."""
        if spoke < 0 or any(each.name == "last_messages" and each.included for each in context.sections):
            return True
        memory = self._memory
        if memory.conversation_id is None:  # The user's whole log is the conversation.
            page = yield from Routes.list_messages.flow(memory.quoth, memory.user_id, page_size=1)
            if page.items:
                return True
        # Any conversation of an erased user reads as erased.
        stored = yield from Routes.get_conversation.flow(memory.quoth, memory.user_id, memory.conversation_id or "-")
        if stored.erased and not stored.messages:
            logger.info("The earlier messages that were sent are left out, since this history was erased")
        return bool(stored.messages or stored.erased)

    def _try_update(self, arguments: Any) -> Flow[str]:
        """Only the content is taken, so the model cannot change the template or the schema."""
        try:
            content = json.loads(arguments)["content"]
            yield from self._update(content, dry_run=True)
        except (ValueError, KeyError, TypeError):
            return 'Error: the arguments must be a JSON object with the key "content".'
        except (InvalidArgument, TooLarge) as error:
            return f"Error: {error.message}"
        self._updates.append(content)
        return "Saved."

    def _update(self, content: Any, dry_run: bool) -> Flow[object]:
        assert self._target
        where = {"user_id": self._target.user_id, "conversation_id": self._target.conversation_id}
        return Routes.patch_working_memory.flow(self._memory.quoth, content=content, dry_run=dry_run, **where)  # type: ignore[arg-type]


def _processed(processors: Sequence[Processor], messages: list[Json]) -> Flow[list[Json]]:
    for processor in processors:
        changed = yield partial(processor, messages)
        messages = messages if changed is None else list(changed)
    return messages


def _with_call(history: list[Json], calling: Json | None) -> list[Json]:
    """A context leaves out a tool call that has no result yet, and keeps only its text."""
    if not calling:
        raise InvalidArgument("messages: tool results must follow the assistant message that called the tools")
    is_twin = (
        history and history[-1].get("role") == "assistant" and history[-1].get("content") == calling.get("content")
    )
    return [*(history[:-1] if is_twin else history), calling]


def _as_json(message: Any) -> Json:
    fields = message.model_dump(exclude_none=True) if hasattr(message, "model_dump") else dict(message)
    return fields | (
        {"tool_calls": [_as_json(each) for each in fields["tool_calls"]]} if fields.get("tool_calls") else {}
    )


def _text(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)
