"""What a commit needs to know of its preparation. The caller carries it, signed, so the server keeps no state."""

from datetime import datetime

from pydantic import BaseModel

from app.access.authorised import AuthorisedId
from app.db.cursors import Cursors
from app.errors import BadCursor, InvalidArgument
from app.log.message import Order


class Ticket(BaseModel):
    key: str  # The idempotency key, from which the ids of the turn's messages are derived.
    conversation_id: str | None
    read_at: datetime
    fork: Order | None  # Of the stored message that the turn follows.
    last_seen_seq: int  # A message with a higher seq was stored while the model answered, and is never replaced.
    replaces: bool
    was_erased: bool

    def sealed(self, cursors: Cursors, user_id: AuthorisedId) -> str:
        return cursors.seal(["turn", user_id], self.model_dump(mode="json"))

    @classmethod
    def opened(cls, cursors: Cursors, user_id: AuthorisedId, sealed: str) -> "Ticket":
        try:
            return cls.model_validate(cursors.open(["turn", user_id], sealed))
        except BadCursor:
            raise InvalidArgument("turn: is not one that turns:prepare gave for this user") from None
