"""Memory for the OpenAI Agents SDK. It needs the extra `openai-agents`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from agents import Agent, ModelResponse, RunConfig, RunContextWrapper, RunHooks
from agents.exceptions import InputGuardrailTripwireTriggered, OutputGuardrailTripwireTriggered
from agents.run_config import CallModelData, ModelInputData

from quoth._client import AsyncQuoth, Quoth
from quoth._routes import Routes
from quoth._turn import Memory, Turn


class QuothMemory(RunHooks[Any]):
    """One conversation's memory: `Runner.run(agent, text, hooks=memory, run_config=memory.run_config())`.

    It supplies the last messages itself, so no session is needed. Further options are those of `with_memory`.
    """

    def __init__(
        self,
        user_id: str,
        conversation_id: str | None = None,
        *,
        quoth: Quoth | AsyncQuoth | None = None,
        **options: Any,
    ) -> None:
        self._memory = Memory(quoth or Quoth(), user_id, conversation_id, options)
        self._open_turns: dict[int, Turn] = {}  # By the agent whose model is being called.
        self._last_turn: Turn | None = None
        self._stored_in_block: list[str] = []

    async def __aenter__(self) -> QuothMemory:
        """Begins a block in which, if a guardrail trips after messages were stored, the blocked ones are retracted."""
        self._last_turn, self._stored_in_block = None, []
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        blocked: Sequence[str] = ()
        if isinstance(error, InputGuardrailTripwireTriggered):
            blocked = self._stored_in_block
        elif isinstance(error, OutputGuardrailTripwireTriggered) and self._last_turn:
            reply_start = len(self._last_turn.prepared.new)
            blocked = self._last_turn.message_ids[reply_start:]
        if blocked:
            await self._memory.run_async(
                Routes.retract_messages.flow(self._memory.quoth, self._memory.user_id, blocked)
            )

    def run_config(self, config: RunConfig | None = None) -> RunConfig:
        """The given config, or a default one, with memory added to each model call."""
        if config and config.call_model_input_filter:
            raise ValueError("The config has a call_model_input_filter already. Await memory.add_to(data) in it.")
        return replace(config or RunConfig(), call_model_input_filter=self.add_to)

    async def add_to(self, data: CallModelData[Any]) -> ModelInputData:
        """Prepares a turn, and returns the model's input with memory added."""
        given = data.model_data
        turn = await self._memory.run_async(self._memory.prepare("openai_responses", given.input, given.instructions))
        self._open_turns[id(data.agent)] = turn
        # With no id given, the conversation that the first call found is the one that later calls go on with.
        self._memory = replace(self._memory, conversation_id=turn.prepared.conversation_id)
        return ModelInputData(cast(Any, turn.prompt), cast("str | None", turn.prepared.system))

    async def on_llm_end(self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse) -> None:
        if not (turn := self._open_turns.pop(id(agent), None)):
            raise ValueError("The run has memory's hooks but not its config. Pass run_config=memory.run_config() too.")
        await self._memory.run_async(turn.commit(response.to_input_items()))
        self._last_turn = turn
        self._stored_in_block += turn.message_ids
