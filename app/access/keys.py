"""API keys. Only a hash of each is stored: a key is 256 random bits, so a slow hash would add nothing."""

import hashlib
import hmac
import re
import secrets
import time
from datetime import datetime
from typing import NamedTuple

from pydantic import BaseModel

from app.access.grant import Grant, Scope
from app.db.pool import Database
from app.errors import InvalidArgument, NotFound, Unauthenticated
from app.settings import Settings

# How long a process goes on trusting a key that it has looked up, and so how long a revocation can take.
TRUST_SECONDS = 1.0

_KEY = re.compile(r"quoth_(?P<key_id>[0-9a-f]{12})_[0-9a-f]{64}")
_COLUMNS = "key_id, name, scope, bound_user AS user_id, user_prefix, rate_limit, created_at, revoked_at"
_MOST_REMEMBERED = 10_000
_NO_ADMIN_KEY = "QUOTH_API_KEY is not set here. A server without it serves only its own machine, and asks for no key."


class KeyInfo(BaseModel):
    key_id: str
    name: str | None
    scope: Scope
    user_id: str | None
    user_prefix: str | None
    rate_limit: int | None
    created_at: datetime
    revoked_at: datetime | None


class NewKey(KeyInfo):
    key: str
    warnings: list[str]


class KeyList(BaseModel):
    items: list[KeyInfo]


class _TrustedGrant(NamedTuple):
    grant: Grant
    until: float  # By `time.monotonic`.


def is_issued_key(text: str) -> bool:
    """Whether the text has the form of a key that `Keys.create` makes."""
    return bool(_KEY.fullmatch(text))


class Keys:
    def __init__(self, db: Database, settings: Settings) -> None:
        self._db = db
        self._admin_hash = _hash(settings.api_key.get_secret_value().strip()) if settings.api_key else None
        self._trusted: dict[bytes, _TrustedGrant] = {}

    async def create(
        self,
        name: str | None,
        scope: Scope,
        user_id: str | None,
        rate_limit: int | None,
        user_prefix: str | None = None,
    ) -> NewKey:
        if user_id and user_prefix:
            raise InvalidArgument("Bind a key to one user or to a prefix, not to both.")
        key_id = secrets.token_hex(6)
        key = f"quoth_{key_id}_{secrets.token_hex(32)}"
        [row] = await self._db.fetch(
            f"""INSERT INTO quoth.api_keys (key_id, hash, name, scope, bound_user, user_prefix, rate_limit)
            VALUES ($1, $2, $3, $4, $5, $6, $7) RETURNING {_COLUMNS}""",
            key_id,
            _hash(key),
            name,
            scope,
            user_id,
            user_prefix,
            rate_limit,
        )
        warnings = [] if self._admin_hash else [_NO_ADMIN_KEY]
        if user_prefix and user_prefix[-1].isalnum():
            warnings.append(
                f"The prefix also covers ids such as '{user_prefix}2:ada'. End it with a separator: '{user_prefix}:'."
            )
        if user_prefix and user_prefix.endswith("*"):
            warnings.append("A * in a prefix is a plain character. The key covers only ids that hold one there.")
        return NewKey(**row, key=key, warnings=warnings)

    async def listing(self) -> KeyList:
        rows = await self._db.fetch(f"SELECT {_COLUMNS} FROM quoth.api_keys ORDER BY created_at, key_id")
        return KeyList(items=[KeyInfo(**row) for row in rows])

    async def revoke(self, key_or_id: str) -> KeyInfo:
        """Revoke a key, given the key itself or its id. Whoever finds a leaked key has only the key."""
        key_id = key_or_id.strip()
        if whole_key := _KEY.fullmatch(key_id):
            key_id = whole_key["key_id"]
        sql = (
            f"UPDATE quoth.api_keys SET revoked_at = coalesce(revoked_at, now()) WHERE key_id = $1 RETURNING {_COLUMNS}"
        )
        row = await self._db.fetchrow(sql, key_id) if key_id.isascii() else None
        if not row:
            raise NotFound("There is no such key. `quoth keys list` shows their ids.")
        return KeyInfo(**row)

    async def authenticate(self, key: str) -> Grant:
        digest = _hash(key)
        if key and self._admin_hash and hmac.compare_digest(digest, self._admin_hash):
            return Grant("admin", key_id="admin")
        if is_issued_key(key) and (grant := await self._grant_of(digest)):
            return grant
        raise Unauthenticated("A valid API key is needed. Send it as `Authorization: Bearer <key>`.")

    async def _grant_of(self, digest: bytes) -> Grant | None:
        """What the issued key with this hash grants, or None if it is unknown or revoked."""
        now = time.monotonic()
        if (trusted := self._trusted.get(digest)) and now < trusted.until:
            return trusted.grant
        sql = """SELECT key_id, scope, bound_user AS user_id, user_prefix, rate_limit FROM quoth.api_keys
            WHERE hash = $1 AND revoked_at IS NULL"""
        if not (row := await self._db.fetchrow(sql, digest)):
            return None
        if len(self._trusted) >= _MOST_REMEMBERED:
            self._trusted.clear()
        grant = Grant(**row)
        self._trusted[digest] = _TrustedGrant(grant, until=now + TRUST_SECONDS)
        return grant


def _hash(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="surrogateescape")).digest()
