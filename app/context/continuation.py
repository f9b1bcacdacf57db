"""What a context must allow for when its caller goes on with messages of its own."""

from dataclasses import dataclass
from datetime import datetime

from app.log.message import Order

DEFAULT_MESSAGES = 10


@dataclass(frozen=True)
class Continuation:
    ends_before: Order | None = None  # The window holds only messages that come before this one.
    # The messages that the caller sends itself or is about to replace. No section quotes them.
    unquoted_seqs: frozenset[int] = frozenset()
    default_messages: int = DEFAULT_MESSAGES
    opens_on_user: bool = False
    recalls_as_of: datetime | None = None  # An `as_of` that applies only to the evidence and the profile.
