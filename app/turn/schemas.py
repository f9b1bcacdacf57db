"""Requests and results of a chat turn."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from app.context.schemas import ContextOptions, MemoryTarget, Section
from app.formats import FormatName
from app.log.fields import Id, Request, Text
from app.log.schemas import NewMessage
from app.search.schemas import Zone, example

Sends = Literal["auto", "whole_history", "new_messages"]


class TurnRequest(Request):
    model_config = example(conversation_id="dinner", messages=[{"role": "user", "content": "What shall I cook?"}])

    messages: list[dict[str, Any]] = Field(description="What you would send to the model, with any history.")
    format: FormatName = Field("openai_chat", description="Of the prompt that is returned.")
    system: str | list[Any] | None = Field(None, description="Anthropic's `system`, or a response's `instructions`.")
    conversation_id: Id | None = Field(None, description="Without it, it is found from the history, or is a new one.")
    find_conversation: bool = Field(
        True, description="If false, no `conversation_id` means that the user's whole log is one conversation."
    )
    sends: Sends = Field(
        "auto", description="What you always send. With `new_messages`, no history is stored or retracted."
    )
    catch_up: bool = Field(True, description="Whether history that a known conversation lacks is stored too.")
    history: Literal["all", "fit"] | None = Field(
        None,
        description="`fit` leaves out what is past the context's limits. "
        "It is the default if `context` names `last_messages` or `observations`.",
    )
    evidence_in: Literal["auto", "system"] = Field(
        "auto", description="With `auto`, the evidence follows a long history as a message, so that caches still hit."
    )
    context: ContextOptions = Field(ContextOptions(), description="As for a context. The query is the user's message.")

    @property
    def fits_history(self) -> bool:
        names_a_limit = bool(self.context.last_messages) or (
            self.context.observations is not None and "observations" in self.context.model_fields_set
        )
        return self.history == "fit" if self.history else names_a_limit


class PreparedTurn(BaseModel):
    turn: str = Field(description="To commit it with.")
    conversation_id: str | None
    messages: list[dict[str, Any]] = Field(description="The prompt.")
    system: str | list[Any] | None = Field(description="For Anthropic and Responses. Otherwise it is in `messages`.")
    memory: str = Field(description="What was added to the system prompt.")
    sources: list[int | None] = Field(description="For each of `messages`, its index among yours, or null.")
    new: list[int] = Field(description="The indexes of those of your messages that are to be committed.")
    replaces: list[str] = Field(description="The ids of the messages that a commit will retract.")
    tools: list[dict[str, Any]] = Field(description="As in a context, for Chat Completions.")
    working_memory: MemoryTarget | None
    sections: list[Section]
    warnings: list[str]


class Commit(Request):
    model_config = example(turn="from turns:prepare", messages=[{"role": "assistant", "content": "A risotto."}])

    turn: Text
    messages: list[NewMessage] = Field(description="Your `new` messages, and then the model's reply.")


class CommittedTurn(BaseModel):
    conversation_id: str | None
    stored: bool = Field(description="False if it would have brought back something that was erased.")
    message_ids: list[str] = []
    retracted: list[str] = []
    masked: int = Field(0, description="Credentials and card numbers that QUOTH_REDACT took out.")
    warnings: list[str] = []


class ChatTurnRequest(Request):
    model_config = example(conversation_id="dinner", message_id="m7", content="What shall I cook?")

    conversation_id: Id
    message_id: Id = Field(description="For the user's message. A repeat returns the reply that was stored.")
    content: Text = Field(min_length=1)
    timezone: Zone | None = Field(None, description="The user's IANA zone, for the dates in the prompt.")


class ChatTurn(BaseModel):
    reply: str | None = Field(description="Null if no chat model is set. The message is still stored.")
    stored: bool = Field(description="False if it would have brought back something that was erased.")
    warnings: list[str] = []
