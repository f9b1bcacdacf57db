"""Token counts without a model's tokenizer. They err on the high side, so budgets hold."""

import re

# Tokenizers spend about one token on a short word, a group of digits, a sign or a control character.
_PIECE = re.compile(r"[A-Z]?[a-z]{1,6}|[A-Z]{1,3}|[0-9]{1,2}|[ \t]{2,8}|[\x00-\x1f!-\x7f]")
# What a chat template adds around a message, with a share of what it adds to the whole prompt.
MESSAGE_TOKENS = 7
# No other thread runs while a pattern is being matched, so a long text is counted in parts.
_CHARS_AT_ONCE = 16_000


def count_tokens(text: str) -> int:
    if len(text) > _CHARS_AT_ONCE:
        return sum(count_tokens(text[start : start + _CHARS_AT_ONCE]) for start in range(0, len(text), _CHARS_AT_ONCE))
    ascii_tokens = len(_PIECE.findall(text))
    if text.isascii():
        return ascii_tokens
    # Two thirds of a token for each UTF-8 byte after the first: 1.33 for a Chinese character.
    further_bytes = len(text.encode(errors="replace")) - len(text)
    return ascii_tokens + (2 * further_bytes + 2) // 3
