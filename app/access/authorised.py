"""The type that the core takes for a user."""

from typing import NewType

# Only `Grant.authorise` makes one from a caller's string. A door that forgot to ask would fail the type check.
AuthorisedId = NewType("AuthorisedId", str)
