"""Numbers as people write them, in digits, in English or in Chinese."""

import re

_CARDINALS = "one two three four five six seven eight nine ten eleven twelve".split()
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth".split()
_WORDS = {word: n for words in (_CARDINALS, _ORDINALS) for n, word in enumerate(words, 1)}
_WORDS |= {"fifteen": 15, "twenty": 20, "thirty": 30, "forty": 40, "fifty": 50, "once": 1, "twice": 2}
_DIGITS = {character: n for n, character in enumerate("零一二三四五六七八九")} | {"〇": 0, "两": 2}
_POWERS = {"十": 10, "百": 100, "千": 1000, "k": 1000, "万": 10_000}
_THOUSANDS_COMMA = re.compile(r",(?=\d{3}\b)")

ENGLISH_NUMBER = f"(?:{'|'.join(_WORDS)})"
HAN_NUMBER = "[零〇一二两三四五六七八九十][零〇一二两三四五六七八九十百千万]*"


def read_number(text: str) -> float:
    """Takes what the patterns above match, or digits with an optional k, 千 or 万."""
    if text in _WORDS:
        return _WORDS[text]
    if not text[0].isdecimal():
        return _han(text)
    whole, _, fraction = _THOUSANDS_COMMA.sub("", text.rstrip("k千万")).replace(",", ".").partition(".")
    return float(f"{whole}.{fraction.replace('.', '')}0") * _POWERS.get(text[-1], 1)


def _han(text: str) -> float:
    total = digits = 0
    for character in text:
        if character in _DIGITS:
            digits = 10 * digits + _DIGITS[character]
        elif character == "万":
            total, digits = (total + digits) * 10_000, 0
        else:
            total, digits = total + (digits or 1) * _POWERS[character], 0
    # 三千五 is 3,500.
    return total + digits * (_POWERS.get(text[-2], 10) // 10 if len(text) > 1 else 1)
