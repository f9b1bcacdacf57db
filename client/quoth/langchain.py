"""Memory for LangChain's agents and LangGraph's nodes. It needs the extra `langchain`."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    SystemMessage,
    convert_to_messages,
    convert_to_openai_messages,
)
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda, ensure_config

from quoth._client import AsyncQuoth, Quoth
from quoth._flows import Flow
from quoth._turn import Json, Memory, Turn, as_json

Reply = TypeVar("Reply")


class QuothMemory(AgentMiddleware[Any, Any, Any]):
    """Middleware for `create_agent`. For a node of your own graph, see `around`.

    The ids default to `user_id` and `thread_id` in the run's `configurable`. Other options are those of `with_memory`.
    """

    def __init__(
        self,
        user_id: str | None = None,
        conversation_id: str | None = None,
        *,
        quoth: Quoth | AsyncQuoth | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self._user_id, self._conversation_id = user_id, conversation_id
        self._quoth, self._options = quoth or Quoth(), options

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        memory = self._memory(ensure_config())
        turn, prompt = memory.run(_prepare(memory, _messages_of(request)))
        response = handler(_with_prompt(request, prompt))
        memory.run(_commit(turn, response.result))
        return response

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        memory = self._memory(ensure_config())
        turn, prompt = await memory.run_async(_prepare(memory, _messages_of(request)))
        response = await handler(_with_prompt(request, prompt))
        await memory.run_async(_commit(turn, response.result))
        return response

    def around(self, model: Runnable[Any, Reply]) -> Runnable[Any, Reply]:
        """A chat model, with any tools or structured output bound already, whose calls have memory."""

        def invoke(given: Any, config: RunnableConfig) -> Reply:
            memory = self._memory(config)
            turn, prompt = memory.run(_prepare(memory, _as_messages(given)))
            reply = model.invoke(prompt, config)
            memory.run(_commit(turn, [reply]))
            return reply

        async def ainvoke(given: Any, config: RunnableConfig) -> Reply:
            memory = self._memory(config)
            turn, prompt = await memory.run_async(_prepare(memory, _as_messages(given)))
            reply = await model.ainvoke(prompt, config)
            await memory.run_async(_commit(turn, [reply]))
            return reply

        return RunnableLambda(invoke, ainvoke, name="quoth_memory")

    def _memory(self, config: RunnableConfig) -> Memory:
        configurable = config.get("configurable", {})
        if not (user_id := self._user_id or configurable.get("user_id")):
            raise ValueError('Say whose memory it is: QuothMemory(user_id), or {"configurable": {"user_id": ...}}.')
        thread = self._conversation_id or configurable.get("thread_id")
        return Memory(self._quoth, str(user_id), None if thread is None else str(thread), self._options)


def _prepare(memory: Memory, messages: list[BaseMessage]) -> Flow[tuple[Turn, list[BaseMessage]]]:
    dialogue = [message for message in messages if not isinstance(message, SystemMessage)]
    converted = [(index, chat) for index, message in enumerate(dialogue) for chat in _as_chat(message)]
    instructions = [
        {"role": "system", "content": message.content} for message in messages if isinstance(message, SystemMessage)
    ]
    turn = yield from memory.prepare("openai_chat", [*(chat for _, chat in converted), *instructions])
    system = [SystemMessage(message["content"]) for message in turn.prompt[:1] if message["role"] == "system"]
    prompt = turn.prompt_as_objects(
        dialogue, [index for index, _ in converted], lambda chat: convert_to_messages([chat])[0]
    )
    return turn, [*system, *prompt]


def _commit(turn: Turn, replies: Sequence[object]) -> Flow[object]:
    return turn.commit([chat for reply in replies for chat in _as_chat(_as_message(reply))])


def _as_message(reply: object) -> BaseMessage:
    """A model's reply as a message. Structured output becomes its JSON."""
    value = reply["parsed"] if isinstance(reply, dict) and reply.keys() >= {"raw", "parsed"} else reply
    if isinstance(value, BaseMessage):
        return value
    return AIMessage(value if isinstance(value, str) else json.dumps(as_json(value), ensure_ascii=False, default=str))


def _as_chat(message: BaseMessage) -> list[Json]:
    """The message in the format of OpenAI's chat.

    A reply's content is in its provider's own blocks, so only its text and its calls are taken, which all share.
    """
    if not isinstance(message, AIMessage):
        return convert_to_openai_messages([message])
    calls = [
        {
            "id": call["id"],
            "type": "function",
            "function": {"name": call["name"], "arguments": json.dumps(call["args"])},
        }
        for call in message.tool_calls
    ]
    return [{"role": "assistant", "content": str(message.text), **({"tool_calls": calls} if calls else {})}]


def _as_messages(given: Any) -> list[BaseMessage]:
    return convert_to_messages([given] if isinstance(given, str) else given)


def _messages_of(request: ModelRequest[Any]) -> list[BaseMessage]:
    return [*([request.system_message] if request.system_message else []), *request.messages]


def _with_prompt(request: ModelRequest[Any], prompt: list[Any]) -> ModelRequest[Any]:
    if prompt and isinstance(prompt[0], SystemMessage):
        return request.override(system_message=prompt[0], messages=prompt[1:])
    return request.override(messages=prompt)
