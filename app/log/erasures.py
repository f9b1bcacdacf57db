"""Remembers that something was erased, so that it is not stored again by mistake.

A row holds a keyed hash and a time: no text, and no id that can be read.
"""

import hmac
from collections.abc import Iterable
from datetime import datetime
from typing import Literal, NamedTuple

from app.access.authorised import AuthorisedId
from app.db.address import Connection
from app.db.pool import Fetcher
from app.text.json_text import dump_json


class ErasureTarget(NamedTuple):
    """Something of one user's that can be erased."""

    kind: Literal["user", "conversation", "part of conversation", "import", "any message", "last words"]
    id: str = ""


WHOLE_USER = ErasureTarget("user")
ANY_MESSAGE = ErasureTarget("any message")

_CHECKSUMS = 4096


def last_words(conversation_id: str | None, fingerprint: int) -> ErasureTarget:
    """The target that stands for the user's last erased message, which an app's Regenerate would send again.

    Only a short checksum is kept. It tells that message from the next one, but gives nothing away, since countless
    texts share it.
    """
    return ErasureTarget("last words", f"{fingerprint % _CHECKSUMS}:{conversation_id or ''}")


class Erasures:
    def __init__(self, key: bytes) -> None:
        self._key = key

    async def remember(self, connection: Connection, user_id: AuthorisedId, targets: Iterable[ErasureTarget]) -> None:
        await connection.execute(
            """INSERT INTO quoth.erasures (digest, erased_at) SELECT unnest($1::bytea[]), clock_timestamp()
            ON CONFLICT (digest) DO UPDATE SET erased_at = excluded.erased_at""",
            list(self._digests(user_id, targets)),
        )

    async def find(
        self, db: Fetcher, user_id: AuthorisedId, targets: Iterable[ErasureTarget], since: datetime | None = None
    ) -> ErasureTarget | None:
        """One of the targets that was erased, or None. With `since`, earlier erasures do not count."""
        digests = self._digests(user_id, targets)
        rows = await db.fetch(
            """SELECT digest FROM quoth.erasures
            WHERE digest = ANY($1::bytea[]) AND erased_at >= coalesce($2, erased_at) LIMIT 1""",
            list(digests),
            since,
        )
        return digests[rows[0]["digest"]] if rows else None

    def _digests(self, user_id: AuthorisedId, targets: Iterable[ErasureTarget]) -> dict[bytes, ErasureTarget]:
        return {hmac.digest(self._key, dump_json([user_id, *target]).encode(), "sha256"): target for target in targets}
