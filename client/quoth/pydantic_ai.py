"""Memory for Pydantic AI. It needs the extra `pydantic-ai`."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pydantic_ai import AgentRunResult, RunContext
from pydantic_ai import messages as ai
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models import ModelRequestContext

from quoth._client import AsyncQuoth, Quoth
from quoth._turn import Json, Memory, Turn


class QuothMemory(AbstractCapability[Any]):
    """A capability: `Agent(model, capabilities=[QuothMemory("ada")])`.

    `user_id` may be a function of the run's context. The conversation is the run's own unless one is named here.
    Further options are those of `with_memory`.
    """

    def __init__(
        self,
        user_id: str | Callable[[RunContext[Any]], str],
        conversation_id: str | None = None,
        *,
        quoth: Quoth | AsyncQuoth | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self._user_id, self._conversation_id = user_id, conversation_id
        self._quoth, self._options = quoth or Quoth(), options
        self._turn: Turn | None = None

    async def for_run(self, ctx: RunContext[Any]) -> QuothMemory:
        """Returns a copy, since runs share an agent and each needs a turn of its own."""
        return copy.copy(self)

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        user_id = self._user_id(ctx) if callable(self._user_id) else self._user_id
        memory = Memory(self._quoth, user_id, self._conversation_id or ctx.conversation_id, self._options)
        dialogue = [message for message in map(_without_system, request_context.messages) if message.parts]
        converted = [(index, chat) for index, message in enumerate(dialogue) for chat in _as_chat(message, ctx.prompt)]
        self._turn = turn = await memory.run_async(memory.prepare("openai_chat", [chat for _, chat in converted]))
        tool_names: dict[str, str] = {}
        origins = [index for index, _ in converted]
        messages = turn.prompt_as_objects(dialogue, origins, lambda chat: _from_chat(chat, tool_names))
        instructions = _instructions(request_context, turn.prepared.memory)
        parameters = replace(request_context.model_request_parameters, instruction_parts=instructions)
        return replace(request_context, messages=messages, model_request_parameters=parameters)

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ai.ModelResponse
    ) -> ai.ModelResponse:
        if turn := self._turn:
            await turn.memory.run_async(turn.commit(_as_chat(response)))
        return response

    async def after_run(self, ctx: RunContext[Any], *, result: AgentRunResult[Any]) -> AgentRunResult[Any]:
        """Stores the result of the tool call that carries structured output.

        No further request would bring that result, and the call cannot be replayed without it.
        """
        *_, reply, last = result.all_messages()
        if (turn := self._turn) and isinstance(last, ai.ModelRequest):
            await turn.memory.run_async(turn.commit([*_as_chat(reply), *_as_chat(last)]))
        return result


def _instructions(request: ModelRequestContext, memory_text: str | None) -> list[ai.InstructionPart]:
    """The system prompts, the agent's instructions and the memory, joined in one part."""
    parts: list[object] = [part for message in request.messages for part in message.parts]
    texts = [part.content for part in parts if isinstance(part, ai.SystemPromptPart)]
    texts += [part.content for part in request.model_request_parameters.instruction_parts or []]
    joined = "\n\n".join(filter(None, [*texts, memory_text]))
    return [ai.InstructionPart(joined, dynamic=True)] if joined else []


def _without_system(message: ai.ModelMessage) -> ai.ModelMessage:
    """The message without its system prompts. Left in the first request, they would follow the replayed messages."""
    if isinstance(message, ai.ModelResponse):
        return message
    return replace(message, parts=[part for part in message.parts if not isinstance(part, ai.SystemPromptPart)])


def _as_chat(message: ai.ModelMessage, prompt: object = None) -> list[Json]:
    if isinstance(message, ai.ModelRequest):
        parts = list(message.parts)
        # A tool's `content` travels as a user's prompt beside its result, and must not pass for the user's words.
        if any(isinstance(part, ai.ToolReturnPart) for part in parts):
            parts = [part for part in parts if not isinstance(part, ai.UserPromptPart) or part.content == prompt]
        return [chat for chat in map(_request_part_as_chat, parts) if chat]
    calls = [
        {
            "id": call.tool_call_id,
            "type": "function",
            "function": {"name": call.tool_name, "arguments": call.args_as_json_str()},
        }
        for call in message.tool_calls
    ]
    return [{"role": "assistant", "content": message.text or "", **({"tool_calls": calls} if calls else {})}]


def _request_part_as_chat(part: object) -> Json | None:
    """The part as a chat message, or None if the framework itself said it, as with a request to try again."""
    if isinstance(part, ai.UserPromptPart):
        content = part.content if isinstance(part.content, str) else [*filter(None, map(_as_part, part.content))]
        return {"role": "user", "content": content}
    if isinstance(part, ai.ToolReturnPart):
        return {"role": "tool", "tool_call_id": part.tool_call_id, "content": part.model_response_str()}
    return None


def _as_part(item: object) -> Json | None:
    if isinstance(item, str | ai.TextContent):
        return {"type": "text", "text": item if isinstance(item, str) else item.content}
    if isinstance(item, ai.ImageUrl) or (isinstance(item, ai.BinaryContent) and item.is_image):
        return {"type": "image_url", "image_url": {"url": item.url if isinstance(item, ai.ImageUrl) else item.data_uri}}
    name = getattr(item, "identifier", None)
    return {"type": "file", "file": {"filename": name}} if name else None


def _from_chat(chat: Json, tool_names: dict[str, str]) -> ai.ModelMessage:
    """A chat message as Pydantic AI's. `tool_names` collects each call's name by its id, which its result repeats."""
    content = chat["content"] or ""
    if chat["role"] == "tool":
        return ai.ModelRequest([ai.ToolReturnPart(tool_names[chat["tool_call_id"]], content, chat["tool_call_id"])])
    if chat["role"] == "user":
        return ai.ModelRequest(
            [ai.UserPromptPart(content if isinstance(content, str) else [*map(_from_part, content)])]
        )
    functions = {call["id"]: call.get("function") or call["custom"] for call in chat.get("tool_calls", [])}
    tool_names |= {call_id: function["name"] for call_id, function in functions.items()}
    calls = [
        ai.ToolCallPart(function["name"], function.get("arguments"), call_id) for call_id, function in functions.items()
    ]
    return ai.ModelResponse([*([ai.TextPart(content)] if content else []), *calls])


def _from_part(part: Json) -> ai.UserContent:
    if part["type"] != "image_url":
        return str(part.get("text", f"[{part['type']}]"))
    url = part["image_url"]["url"]
    return ai.BinaryContent.from_data_uri(url) if url.startswith("data:") else ai.ImageUrl(url)
