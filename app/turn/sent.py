"""What a caller is about to send to its model, read as the log would store it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pydantic import ValidationError

from app import formats
from app.errors import InvalidArgument, TooLarge, invalid_fields
from app.formats.fingerprint import BLANK, fingerprint
from app.formats.utterance import Json, Utterance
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
class CallerPrompt:
    messages: Sequence[Json]
    instructions: list[Json]
    dialogue: list[int]  # The indexes of the other messages.
    rows: list[SentRow]  # The latest messages as they would be stored, without the blank ones.
    unstorable: set[int]  # The indexes of empty messages, and of old ones that are past a limit.
    warnings: list[str]

    def without_prefill(self) -> "CallerPrompt":
        """Returns a copy in which the assistant's messages at the end are still sent, but are not to be stored."""
        end = max((position + 1 for position, row in enumerate(self.rows) if row.role != "assistant"), default=0)
        kept = self.rows[:end]
        prefill = {index for index in self.dialogue if not kept or index > kept[-1].source}
        return replace(self, rows=kept, unstorable=self.unstorable | prefill)

    def indexes_from(self, position: int) -> list[int]:
        """Returns the indexes of the messages from a row on, and of blank ones, such as reasoning, right before it."""
        if not position:
            return self.dialogue
        previous = self.rows[position - 1].source
        is_shared = position < len(self.rows) and self.rows[position].source == previous
        return [index for index in self.dialogue if index > previous or (is_shared and index == previous)]


def read_sent(messages: Sequence[Json], system: Any, drafter: Drafter, settings: Settings) -> CallerPrompt:
    _check_depth([system, *messages], settings.max_meta_depth + 2)
    dialogue = [index for index, message in enumerate(messages) if message.get("role") not in INSTRUCTION_ROLES]
    instructions = [message for message in messages if message.get("role") in INSTRUCTION_ROLES]
    # All that is new must fit in one batch, with room for the reply.
    most_stored = max(1, settings.max_batch_items // 2)
    unstorable = set(dialogue[:-most_stored])
    rows: list[SentRow] = []
    warnings: list[str] = []
    for index in dialogue[-most_stored:]:
        try:
            message_rows, has_extra = _rows_of(messages[index], index, drafter)
        except TooLarge as error:
            if index == dialogue[-1]:
                raise
            unstorable.add(index)
            warnings.append(f"{error.message}. It is sent to the model, and not stored.")
            continue
        not_blank = [row for row in message_rows if row.fingerprint not in BLANK]
        rows += not_blank
        if not (not_blank or has_extra):
            unstorable.add(index)
    return CallerPrompt(messages, instructions, dialogue, rows, unstorable, warnings)


def _rows_of(message: Json, index: int, drafter: Drafter) -> tuple[list[SentRow], bool]:
    """Returns the rows that a message would be stored as, and whether it holds more than its text."""
    # A long history comes again with every turn, and drafting all of it would delay the reply.
    if formats.is_plain(message) and drafter.stores_as_it_is(message["content"]):
        role, text = message["role"], message["content"]
        return [SentRow(index, role, text, fingerprint(Utterance(role), text))], False
    drafts = drafter.drafts_of(_validated(message, index), f"messages[{index}]", "")
    rows = [SentRow(index, draft.role, draft.content, draft.fingerprint) for draft in drafts]
    return rows, any(draft.extra for draft in drafts)


def _validated(message: Json, index: int) -> NewMessage:
    try:
        return NewMessage.model_validate(message)
    except ValidationError as error:
        raise invalid_fields(
            [{**problem, "loc": ("messages", index, *problem["loc"])} for problem in error.errors()]
        ) from None


def _check_depth(value: Any, max_depth: int) -> None:
    """Refuses a value that is nested too deeply to be written out again in the response."""
    try:
        clean_json(value, max_depth)
    except ValueError as error:
        raise InvalidArgument(f"messages: {error}") from None
