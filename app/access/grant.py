"""What the caller of the present request may do.

A door sets the grant once. Every user id from outside passes `check_user` as it is parsed, wherever in the
request it stands, so a new route or field has nothing to remember.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal, get_args

from app.errors import PermissionDenied

Scope = Literal["read", "write", "admin"]  # Each includes those before it.


@dataclass(frozen=True)
class Grant:
    key_id: str | None = None
    scope: Scope = "admin"
    user_id: str | None = None
    rate_limit: int | None = None

    def allows(self, scope: Scope) -> bool:
        return get_args(Scope).index(self.scope) >= get_args(Scope).index(scope)


# Commands and jobs have the database itself, so a key would add nothing for them.
UNRESTRICTED = Grant()
_current = ContextVar("grant", default=UNRESTRICTED)


def current_grant() -> Grant:
    return _current.get()


@contextmanager
def granted(grant: Grant) -> Iterator[None]:
    token = _current.set(grant)
    try:
        yield
    finally:
        _current.reset(token)


def require_scope(scope: Scope) -> None:
    if not (grant := _current.get()).allows(scope):
        raise PermissionDenied(f"This needs a key with the scope {scope}, and this key has {grant.scope}.")


def require_all_users() -> None:
    if _current.get().user_id is not None:
        raise PermissionDenied("This is about all users, and this key is bound to one.")


def check_user(user_id: str) -> None:
    if _current.get().user_id not in (None, user_id):
        raise PermissionDenied("This key is bound to another user.")
