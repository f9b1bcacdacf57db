"""What Quoth needs from a chat model, and the ways in which one fails."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from app.errors import QuothError

Json = dict[str, Any]

# The key under which a reply's message keeps what the Responses API wants back, its encrypted reasoning included.
OUTPUT_ITEMS = "output_items"


class ModelError(QuothError):
    """The model's endpoint failed, or the model gave nothing usable."""

    code = "MODEL_ERROR"
    status = 502

    def __init__(self, message: str, *, transient: bool = False, retry_after: float = 0) -> None:
        super().__init__(message)
        self.transient = transient  # Whether the same request may succeed in a moment.
        self.retry_after = retry_after

    @property
    def is_final(self) -> bool:
        """Whether the model was reached and will not serve this request, however long a job waits."""
        return self.status == ModelError.status and not self.transient


class ModelRateLimited(ModelError):
    code = "RESOURCE_EXHAUSTED"
    status = 429


class ModelUnavailable(ModelError):
    code = "UNAVAILABLE"
    status = 503


class ModelTimeout(ModelError):
    code = "DEADLINE_EXCEEDED"
    status = 504


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: Json | None  # None if they were not a JSON object.


@dataclass(frozen=True)
class Reply:
    message: Json  # To be sent back as it is, with whatever the provider put in it.
    text: str  # Without any reasoning.
    calls: list[ToolCall]
    cut_short: bool
    prompt_tokens: int | None
    completion_tokens: int | None


class ChatModel(Protocol):
    async def complete(self, messages: Sequence[Json], tools: Sequence[Json], seconds: float) -> Reply:
        """The model's next reply. Raises ModelError. All of it, retries included, takes at most `seconds`."""
        ...

    async def close(self) -> None: ...


def object_schema(required: Sequence[str] = (), /, **properties: Json) -> Json:
    return {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})


def function_tool(name: str, description: str, parameters: Json) -> Json:
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}
