"""What one run may spend. Only the operator sets it: neither a skill nor a model can."""

import time
from dataclasses import dataclass, field

from app.recall.schemas import Usage
from app.settings import Settings

# The least that a round is assumed to add to the prompt.
_ROUND_TOKENS = 500
_FRAME_TOKENS = 120  # Of the first prompt, besides its evidence and its question.


@dataclass(frozen=True)
class Budget:
    rounds: int  # Model calls before the last chance to submit.
    tokens: int  # Prompt and completion tokens over all calls.
    seconds: float
    context_tokens: int  # The size of any one prompt.

    @classmethod
    def from_settings(cls, settings: Settings) -> "Budget":
        return cls(
            settings.recall_max_rounds,
            settings.recall_max_tokens,
            settings.recall_max_seconds,
            settings.llm_context_tokens,
        )


@dataclass
class Meter:
    """Counts what a run has spent of its budget."""

    budget: Budget
    usage: Usage = field(default_factory=Usage)
    _began: float = field(default_factory=time.monotonic)
    _slowest_call_seconds: float = 0

    def charge(self, prompt_tokens: int, completion_tokens: int, seconds: float) -> None:
        self.usage.model_calls += 1
        self.usage.prompt_tokens += prompt_tokens
        self.usage.completion_tokens += completion_tokens
        self.usage.total_tokens += prompt_tokens + completion_tokens
        self._slowest_call_seconds = max(self._slowest_call_seconds, seconds)

    @property
    def seconds_left(self) -> float:
        return self.budget.seconds - (time.monotonic() - self._began)

    def room(self, prompt_tokens: int) -> int:
        """How much a prompt of this size may grow and still be sent once more."""
        left = self.budget.tokens - self.usage.total_tokens
        return min(left, self.budget.context_tokens) - prompt_tokens - _ROUND_TOKENS

    def first_room(self, prompt_tokens: int) -> int:
        """Returns the tokens for the first evidence: half of the room, or less if that allows a second call."""
        room = self.room(prompt_tokens)
        before_last = room - _ROUND_TOKENS - _FRAME_TOKENS
        return min(room // 2, before_last) if before_last > room // 5 else room // 2

    def exhausted_limit(self, prompt_tokens: int) -> str | None:
        """Returns the name of the setting that leaves enough for only one more call, or None if more can follow."""
        if self.usage.model_calls >= self.budget.rounds:
            return "QUOTH_RECALL_MAX_ROUNDS"
        if self.usage.total_tokens + 2 * (prompt_tokens + _ROUND_TOKENS) > self.budget.tokens:
            return "QUOTH_RECALL_MAX_TOKENS"
        if prompt_tokens + 2 * _ROUND_TOKENS > self.budget.context_tokens:
            return "QUOTH_LLM_CONTEXT_TOKENS"
        if self.seconds_left < 2.5 * self._slowest_call_seconds:
            return "QUOTH_RECALL_MAX_SECONDS"
        return None
