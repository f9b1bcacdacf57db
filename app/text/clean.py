"""What PostgreSQL and UTF-8 cannot hold: NUL, lone surrogates, NaN, and nesting without end."""

import math
import re
from typing import Any

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def clean_text(text: str) -> str:
    """Put U+FFFD in place of each character that cannot be stored. The length stays the same."""
    return text if text.isascii() and "\x00" not in text else _UNSTORABLE.sub("\ufffd", text)


def clean_json(value: Any, max_depth: int) -> Any:
    """Clean every string in a JSON value. Raises ValueError for what cleaning cannot mend."""
    if isinstance(value, str):
        return clean_text(value)

    def clean(node: Any, depth: int) -> Any:
        if isinstance(node, str):
            return clean_text(node)
        if isinstance(node, float) and not math.isfinite(node):
            raise ValueError("holds NaN or Infinity, which JSON does not allow")
        if isinstance(node, dict | list) and depth > max_depth:
            raise ValueError(f"is nested deeper than {max_depth} levels (QUOTH_MAX_META_DEPTH)")
        if isinstance(node, list):
            return [clean(child, depth + 1) for child in node]
        if isinstance(node, dict):
            cleaned = {clean_text(key): clean(child, depth + 1) for key, child in node.items()}
            if len(cleaned) < len(node):
                raise ValueError("has keys that differ only in NUL or lone surrogates")
            return cleaned
        return node

    return clean(value, 1)


def one_line(text: str) -> str:
    """Collapse white space, so that stored text cannot pose as a line of the text around it."""
    return " ".join(text.split())


def one_line_json(text: str) -> str:
    """Escape the three Unicode line breaks that JSON leaves as they are, since some readers split lines at them."""
    for separator in "\x85\u2028\u2029":
        text = text.replace(separator, f"\\u{ord(separator):04x}")
    return text
