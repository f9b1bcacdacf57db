"""Limits on how much is asked at once. Each process counts for itself."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from app.access.grant import Grant
from app.errors import RateLimited

_MINUTE = 60.0
_SWEEP_ABOVE = 10_000


class RateLimiter:
    """A key may spend a minute's requests at once, and earns them back evenly."""

    def __init__(self, default: int | None) -> None:
        self._default = default
        self._repaid_at: dict[str, float] = {}  # When each key will have its whole allowance again.

    def charge(self, grant: Grant) -> None:
        if not (grant.key_id and (limit := grant.rate_limit or self._default)):
            return
        now = time.monotonic()
        debt = max(0, self._repaid_at.get(grant.key_id, now) - now) + _MINUTE / limit
        if debt > _MINUTE:
            raise RateLimited(f"This key may make {limit} requests a minute.", retry_after=debt - _MINUTE)
        if len(self._repaid_at) > _SWEEP_ABOVE and grant.key_id not in self._repaid_at:
            self._repaid_at = {key_id: at for key_id, at in self._repaid_at.items() if at > now}
        self._repaid_at[grant.key_id] = now + debt


class Slots:
    """Refuses at once when all are taken. A queue would only turn the refusal into a timeout."""

    def __init__(self, count: int, refusal: str, most_for_one: int | None = None) -> None:
        self._count = count
        self._most_for_one = most_for_one or count
        self._refusal = refusal
        self._holders: list[str] = []

    @contextmanager
    def taken(self, user_id: str) -> Iterator[None]:
        if len(self._holders) >= self._count or self._holders.count(user_id) >= self._most_for_one:
            raise RateLimited(self._refusal, retry_after=1)
        self._holders.append(user_id)
        try:
            yield
        finally:
            self._holders.remove(user_id)
