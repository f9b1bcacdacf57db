"""Fences around the memory that Quoth puts in a prompt.

A fence's end carries a keyed checksum of what it holds. So Quoth knows its own words when a caller posts them
back, and can keep them out of the log. Without the key, nobody can make a user's words pass for Quoth's.
"""

import re
from hashlib import blake2s

from app.text.tokens import count_tokens

_LIKE_A_FENCE = re.compile(r"<(?=\s*+/?\s*+quoth:)", re.IGNORECASE)
_FENCED = re.compile(
    r"<quoth:(?P<name>\w++)>\n(?P<inside>(?:[^<]++|<(?!/?quoth:))*+)</quoth:(?P=name) (?P<checksum>[0-9a-f]{8})>\n*"
)


def defused(text: str) -> str:
    """Text that cannot open or close a fence."""
    return _LIKE_A_FENCE.sub("&lt;", text)


def fence_tokens(name: str) -> int:
    """The most that a fence adds to its text, whatever the checksum."""
    return count_tokens(f"<quoth:{name}>\n\n</quoth:{name} a1a1a1a1>")


class Fences:
    def __init__(self, key: bytes) -> None:
        self._key = key

    def around(self, name: str, text: str) -> str:
        inside = f"{defused(text)}\n"
        return f"<quoth:{name}>\n{inside}</quoth:{name} {self._checksum(inside)}>"

    def removed_from(self, text: str) -> str:
        """`text` without the fences that were made with this key, and what they hold."""
        if "<quoth:" not in text:
            return text
        return _FENCED.sub(lambda fence: "" if self._is_genuine(fence) else fence[0], text)

    def _is_genuine(self, fence: re.Match[str]) -> bool:
        return self._checksum(fence["inside"]) == fence["checksum"]

    def _checksum(self, text: str) -> str:
        return blake2s(text.encode(), digest_size=4, key=self._key).hexdigest()
