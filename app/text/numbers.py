"""Numbers as people write them, in digits, in English or in Chinese."""

import re

_CARDINALS = "one two three four five six seven eight nine ten eleven twelve".split()
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth".split()
_WORDS = {word: value for words in (_CARDINALS, _ORDINALS) for value, word in enumerate(words, 1)}
_WORDS |= {"fifteen": 15, "twenty": 20, "thirty": 30, "forty": 40, "fifty": 50, "once": 1, "twice": 2}
_DIGITS = {character: value for value, character in enumerate("零一二三四五六七八九")} | {"〇": 0, "两": 2}
_POWERS = {"十": 10, "百": 100, "千": 1000, "k": 1000, "万": 10_000}
_THOUSANDS_COMMA = re.compile(r",(?=\d{3}\b)")

ENGLISH_NUMBER = f"(?:{'|'.join(_WORDS)})"
HAN_NUMBER = "[零〇一二两三四五六七八九十][零〇一二两三四五六七八九十百千万]*"


def read_number(text: str) -> float:
    """The value of what `ENGLISH_NUMBER` or `HAN_NUMBER` matches, or of digits with an optional k, 千 or 万."""
    if text in _WORDS:
        return _WORDS[text]
    if not text[0].isdecimal():
        return _read_han(text)
    # A comma that is left after those between thousands are gone is a decimal comma.
    whole, _, fraction = _THOUSANDS_COMMA.sub("", text.rstrip("k千万")).replace(",", ".").partition(".")
    return float(f"{whole}.{fraction.replace('.', '')}0") * _POWERS.get(text[-1], 1)


def _read_han(text: str) -> float:
    total = digits = 0
    for character in text:
        if character in _DIGITS:
            digits = 10 * digits + _DIGITS[character]
        elif character == "万":
            total, digits = (total + digits) * 10_000, 0
        else:
            total, digits = total + (digits or 1) * _POWERS[character], 0
    # A last digit straight after a power counts in the next lower power: 三千五 is 3,500.
    if len(text) > 1 and text[-2] in _POWERS:
        digits *= _POWERS[text[-2]] // 10
    return total + digits
