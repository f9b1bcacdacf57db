"""Signed paging cursors. The key lives in the database, so any server accepts any other's cursor."""

import base64
import hmac
import json
from typing import Any

from app.errors import BadCursor


class Cursors:
    """Makes and checks cursors. A `scope` is all that must stay the same between pages. It is signed, not sent."""

    def __init__(self, key: bytes) -> None:
        self._key = key

    def seal(self, scope: object, position: object) -> str:
        """A cursor that holds `position`, which is any JSON value."""
        payload = _encode(json.dumps(position, separators=(",", ":")).encode())
        return f"{payload}.{self._signature(scope, payload)}"

    def open(self, scope: object, cursor: str) -> Any:
        """The position that a cursor holds. Raises BadCursor unless it was sealed with this scope."""
        payload, _, signature = cursor.partition(".")
        if not (cursor.isascii() and hmac.compare_digest(signature, self._signature(scope, payload))):
            raise BadCursor(
                "cursor: it is damaged, or belongs to another user, query or filter. Start from the first page."
            )
        return json.loads(base64.urlsafe_b64decode(payload + "=="))

    def _signature(self, scope: object, payload: str) -> str:
        signed = json.dumps([scope, payload], sort_keys=True, default=str)
        return _encode(hmac.digest(self._key, signed.encode(), "sha256")[:18])


def _encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
