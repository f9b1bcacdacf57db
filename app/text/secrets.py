"""Masks credentials and card numbers, by the shapes that their issuers publish."""

import re
from typing import Any

# A key may follow a line break that JSON has written as \n.
_START = r"(?:(?<![\w+-])|(?<=\\[nt]))"
_KEYS = (
    r"sk-(?=[\w-]{0,200}?\d)(?=[\w-]{0,200}?[A-Z]|[0-9a-f]{32}|or-v1-)[\w-]{20,}+",  # OpenAI, Anthropic, and their like
    r"(?:[sr]k_(?:live|test)|whsec|gh[pousr]|hf|npm|gsk|r8|shpat|dop_v1)_[A-Za-z0-9]{20,}+",
    r"(?:github_pat_|glpat-|xox[abeprs]-|xapp-|xai-|pypi-AgE|ya29\.|GOCSPX-|tvly-|pplx-)[\w-]{16,}+",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}(?![\w+/])",  # AWS
    r"(?:LTAI[A-Za-z0-9]{12,24}|AKID[A-Za-z0-9]{32})(?![\w+/])",  # Alibaba Cloud, Tencent Cloud
    r"AIza[\w-]{35}(?![\w+/])",  # Google
    r"SG\.[\w-]{22}\.[\w-]{43}",  # SendGrid
    r"[0-9a-f]{32}\.[A-Za-z0-9]{16}(?!\w)",  # Zhipu
    r"\d{8,10}:AA[\w-]{33}",  # Telegram's bots
    r"eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{8,}+",  # A JSON Web Token
    r"quoth_[\w-]{40,}+",
)
_SETTING_NAME = r"(?i:(?:api|account)[_-]?key|secret(?:[_-](?:access[_-])?key)?|token|passw(?:or)?d|_pass)"
_SETTING = _SETTING_NAME + r"\\?[\"']? ?[=:] ?\\?[\"']?"
_MIXED = r"(?=[\w+/-]{0,80}?\d)(?=[\w+/-]{0,80}?[A-Za-z])"  # Has both digits and letters, unlike most names in code.
# In each pattern, the group `secret` is what gets masked.
_PATTERNS = {
    "private key": r"(?P<secret>-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----(?:[\w+/=\s\\:,]|-(?!--))*+"
    r"(?:-----END [A-Z ]{0,40}-----)?)",
    "key": rf"{_START}(?P<secret>{'|'.join(_KEYS)})",
    "token": r"\b(?:Bearer|Authorization: ?Basic) (?P<secret>(?=[\w.~+/-]{0,80}?\d)[\w.~+/-]{16,}+=*+)",
    "password": r"://[^\s:/@]{0,100}:(?P<secret>(?![$<{*\[])[^\s/]{3,200})@",
    "secret": rf"{_SETTING}(?P<secret>{_MIXED}[\w+/=!@#$%^&*-]{{12,}}+)(?![.(]\w|\()",
    "card number": r"(?<![\w./-])(?P<secret>[2-6]\d{3}(?:[ -]?\d{4}){3}(?:[ -]?\d{3})?|3[47]\d\d[ -]?\d{6}[ -]?\d{5})"
    r"(?![\w-]|\.\d)",
}
_COMPILED = {kind: re.compile(pattern, re.ASCII) for kind, pattern in _PATTERNS.items()}
_CARD_ISSUERS = re.compile(r"4|5[1-5]|2[2-7]|3[457]|6[025]")


class Masker:
    """Masks the secrets of one message. One that is both in its text and in its parts is counted once."""

    def __init__(self) -> None:
        self._secrets: set[str] = set()

    @property
    def count(self) -> int:
        return len(self._secrets)

    def masked(self, value: Any) -> Any:
        """A text with its secrets masked, or a JSON value with those of every text in it masked."""
        if isinstance(value, dict):
            return {key: self.masked(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.masked(inner) for inner in value]
        return self._masked_text(value) if isinstance(value, str) and not value.startswith("data:image/") else value

    def _masked_text(self, text: str) -> str:
        for kind, pattern in _COMPILED.items():
            pieces, position = [], 0
            for match in pattern.finditer(text):
                if kind != "card number" or _is_card_number(match["secret"]):
                    pieces += [text[position : match.start("secret")], f"[redacted {kind}]"]
                    position = match.end("secret")
                    self._secrets.add(match["secret"])
            text = "".join(pieces) + text[position:]
        return text


def _is_card_number(written: str) -> bool:
    """Whether the digits begin as an issuer's do, and pass Luhn's checksum."""
    digits = [int(digit) for digit in reversed(written) if digit.isdigit()]
    doubled = [2 * digit for digit in digits[1::2]]
    total = sum(digits[::2]) + sum(number // 10 + number % 10 for number in doubled)
    return total % 10 == 0 and bool(_CARD_ISSUERS.match(written))
