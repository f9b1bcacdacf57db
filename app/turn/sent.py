"""What a caller is about to send to its model, read as the log would store it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import ValidationError

from app.errors import InvalidArgument, TooLarge, invalid_fields
from app.formats.fingerprint import BLANK
from app.formats.utterance import Json
from app.log.drafts import Drafter
from app.log.schemas import NewMessage
from app.settings import Settings
from app.text.clean import clean_json

INSTRUCTION_ROLES = ("system", "developer")


class SentRow(NamedTuple):
    """A message as it would be stored. One of Anthropic's can make two."""

    source: int  # Its index among the caller's messages.
    role: str
    text: str
    fingerprint: int


@dataclass(frozen=True)
class Sent:
    messages: Sequence[Json]
    instructions: list[Json]
    dialogue: list[int]  # The indexes of the other messages.
    rows: list[SentRow]  # Those of the latest messages that say something.
    unstorable: set[int]  # The indexes of empty messages, and of old ones that are past a limit.
    warnings: list[str]

    def indexes_from(self, position: int) -> list[int]:
        """The messages from a row on, with any that say nothing, such as reasoning, right before it."""
        if not position:
            return self.dialogue
        previous = self.rows[position - 1].source
        is_shared = position < len(self.rows) and self.rows[position].source == previous
        return [index for index in self.dialogue if index > previous or (is_shared and index == previous)]


def read_sent(messages: Sequence[Json], system: Any, drafter: Drafter, settings: Settings) -> Sent:
    _check_depth([system, *messages], settings.max_meta_depth + 2)
    dialogue = [index for index, message in enumerate(messages) if message.get("role") not in INSTRUCTION_ROLES]
    instructions = [message for message in messages if message.get("role") in INSTRUCTION_ROLES]
    # All that is new must fit in one batch, with room for the reply.
    count = max(1, settings.max_batch_items // 2)
    sent = Sent(messages, instructions, dialogue, [], set(dialogue[:-count]), [])
    for index in dialogue[-count:]:
        try:
            _add_rows(sent, index, drafter)
        except TooLarge as error:
            if index == dialogue[-1]:
                raise
            sent.unstorable.add(index)
            sent.warnings.append(f"{error.message}. It is sent to the model, and not stored.")
    return sent


def _add_rows(sent: Sent, index: int, drafter: Drafter) -> None:
    try:
        item = NewMessage.model_validate(sent.messages[index])
    except ValidationError as error:
        raise invalid_fields([{**each, "loc": ("messages", index, *each["loc"])} for each in error.errors()]) from None
    for draft in drafter.drafts_of(item, f"messages[{index}]", ""):
        if draft.fingerprint not in BLANK:
            sent.rows.append(SentRow(index, draft.role, draft.content, draft.fingerprint))
        elif not draft.extra:
            sent.unstorable.add(index)


def _check_depth(value: Any, max_depth: int) -> None:
    """It is all written out again, which a value nested without end would not survive."""
    try:
        clean_json(value, max_depth)
    except ValueError as error:
        raise InvalidArgument(f"messages: {error}") from None
