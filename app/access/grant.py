"""What a caller may do. A door holds one, and uses it to authorise each user id that it passes to the core."""

from dataclasses import dataclass
from typing import Literal, get_args

from app.access.authorised import AuthorisedId
from app.errors import PermissionDenied

Scope = Literal["read", "write", "admin"]  # Each includes those before it.


@dataclass(frozen=True)
class Grant:
    scope: Scope
    key_id: str | None = None
    user_id: str | None = None
    user_prefix: str | None = None
    rate_limit: int | None = None

    def authorise(self, user_id: str) -> AuthorisedId:
        if self.user_id not in (None, user_id):
            raise PermissionDenied("This key is bound to another user.")
        if self.user_prefix and not user_id.startswith(self.user_prefix):
            raise PermissionDenied(f"This key is bound to the users whose ids begin with '{self.user_prefix}'.")
        return AuthorisedId(user_id)

    def allows(self, scope: Scope) -> bool:
        return get_args(Scope).index(self.scope) >= get_args(Scope).index(scope)

    def require(self, scope: Scope) -> None:
        if not self.allows(scope):
            raise PermissionDenied(f"This needs a key with the scope {scope}, and this key has {self.scope}.")

    def require_all_users(self) -> None:
        if self.user_id is not None or self.user_prefix:
            raise PermissionDenied("This is about all users, and this key is bound to only some.")


# For commands and jobs. They have the database itself, so a key would add nothing.
OPERATOR = Grant("admin")
