"""Gives a client of `openai` or `anthropic` memory. It goes by the client's shape, and so imports neither."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar, cast

from quoth._anthropic import messages_with_memory
from quoth._chat import completions_with_memory
from quoth._client import AsyncQuoth, Quoth
from quoth._responses import responses_with_memory
from quoth._turn import Memory, Processor
from quoth._wrapping import Overlay

Client = TypeVar("Client")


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
    """`llm`, whose calls now get memory in their prompt and are stored afterwards.

    That holds for OpenAI's `chat.completions.create` and `responses`, and for Anthropic's `messages`.
    A processor takes a list of messages, and returns another or None. If one raises, nothing is stored.
    Further options are those of `get_context`, and `sends`, `history` and `find_conversation` of `prepare_turn`.
    """
    is_async = any(base.__name__.startswith("Async") for base in type(llm).__mro__)
    quoth = quoth or (AsyncQuoth() if is_async else Quoth())
    if is_async != isinstance(quoth, AsyncQuoth):
        raise TypeError("An async client needs AsyncQuoth, and a sync one needs Quoth.")
    options = {"find_conversation": False, **context_options}
    memory = Memory(quoth, user_id, conversation_id, options, input_processors, output_processors)
    return cast(Client, _WithMemory(llm, memory))


class _WithMemory(Overlay):
    def __init__(self, llm: Any, memory: Memory) -> None:
        def copy(**options: Any) -> _WithMemory:
            return _WithMemory(llm.with_options(**options), memory)

        refused = ("with_raw_response", "with_streaming_response")
        super().__init__(llm, refused, with_options=copy, copy=copy, **_resources(llm, memory))

    def __enter__(self) -> _WithMemory:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> _WithMemory:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _resources(llm: Any, memory: Memory) -> dict[str, Overlay]:
    """The attributes of the SDK's client that are replaced by ones with memory."""
    if hasattr(llm, "chat"):
        resources = {"chat": Overlay(llm.chat, completions=completions_with_memory(llm.chat.completions, memory))}
        if hasattr(llm, "responses"):
            resources["responses"] = responses_with_memory(llm.responses, memory)
        return resources
    if hasattr(llm, "messages"):
        beta = Overlay(llm.beta, messages=messages_with_memory(llm.beta.messages, memory))
        return {"messages": messages_with_memory(llm.messages, memory), "beta": beta}
    raise TypeError(f"with_memory takes a client of openai or anthropic, and {type(llm).__name__} is neither.")
