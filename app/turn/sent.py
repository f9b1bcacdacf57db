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
class Sent:
    messages: Sequence[Json]
    instructions: list[Json]
    dialogue: list[int]  # The indexes of the other messages.
    rows: list[SentRow]  # Those of the latest messages that say something.
    unstorable: set[int]  # The indexes of empty messages, and of old ones that are past a limit.
    warnings: list[str]

    def without_prefill(self) -> "Sent":
        """As if the assistant's words at its end were only the opening of the reply that is wanted."""
        kept = self.rows[: max((at + 1 for at, row in enumerate(self.rows) if row.role != "assistant"), default=0)]
        prefill = {index for index in self.dialogue if not kept or index > kept[-1].source}
        return replace(self, rows=kept, unstorable=self.unstorable | prefill)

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
    message = sent.messages[index]
    # A long history comes again with every turn, and drafting all of it would delay the reply.
    if formats.is_plain(message) and drafter.stores_as_it_is(text := message["content"]):
        rows = [SentRow(index, message["role"], text, fingerprint(Utterance(message["role"]), text))]
        has_more = False
    else:
        drafts = drafter.drafts_of(_validated(message, index), f"messages[{index}]", "")
        rows = [SentRow(index, draft.role, draft.content, draft.fingerprint) for draft in drafts]
        has_more = any(draft.extra for draft in drafts)
    sent.rows.extend(said := [row for row in rows if row.fingerprint not in BLANK])
    if not (said or has_more):
        sent.unstorable.add(index)


def _validated(message: Json, index: int) -> NewMessage:
    try:
        return NewMessage.model_validate(message)
    except ValidationError as error:
        raise invalid_fields([{**each, "loc": ("messages", index, *each["loc"])} for each in error.errors()]) from None


def _check_depth(value: Any, max_depth: int) -> None:
    """It is all written out again, which a value nested without end would not survive."""
    try:
        clean_json(value, max_depth)
    except ValueError as error:
        raise InvalidArgument(f"messages: {error}") from None
