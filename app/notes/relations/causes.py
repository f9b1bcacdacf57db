"""Causes, where a note states one with a word such as "because" and another note tells of that cause."""

import re
from functools import partial
from typing import NamedTuple

from app.text.analysis import key_terms
from app.text.clean import one_line

_compile = partial(re.compile, flags=re.IGNORECASE | re.DOTALL)
_BECAUSE = r"\b(?:because(?: of)?|due to|owing to|thanks to|as a result of|caused by)\b|是?因为|由于|原因是"
_THEREFORE = (
    r"\b(?:therefore|hence|as a result|(?:that|which) is why|led to|leads to|caus(?:ed|es)|result(?:ed|s) in)\b"
    r"|[,;] so\b(?! far)|所以|因此|导致|造成|于是|使得"
)
_FORMS = [
    _compile(rf"\s*(?:{_BECAUSE}|since\b)(?P<cause>.+?)(?:[,，;；]?\s*(?:{_THEREFORE})|[,，;；])(?P<effect>.+)"),
    _compile(rf".{{0,12}}?(?:因为|由于)(?P<cause>.+?)(?:[,，]?(?:{_THEREFORE}|而)|[,，])(?P<effect>.+)"),
    _compile(rf"(?P<effect>.+?)(?:{_BECAUSE})(?P<cause>.+)"),
    _compile(rf"(?P<cause>.+?)(?:{_THEREFORE})(?P<effect>.+)"),
]
_CUE = _compile(rf"{_BECAUSE}|{_THEREFORE}|^\s*since\b")
_READ_CHARS = 600
_CAUSE_SHARE, _EFFECT_SHARE = 0.4, 0.7


class _CauseAndEffect(NamedTuple):
    cause: str
    effect: str


def states_cause(text: str) -> bool:
    return bool(_CUE.search(text, 0, _READ_CHARS))


def cause_between(cause: str, effect: str) -> tuple[float, str] | None:
    """How surely the first text gives the cause of the second, and why. None if it does not."""
    first, second = _split(cause), _split(effect)
    # Where the first text gives a cause too, only its effect counts. Two notes with one cause are not each other's.
    first_terms = set(key_terms(first.effect if first else cause[:_READ_CHARS]))
    if second:
        cause_terms = set(key_terms(second.cause)) - set(key_terms(second.effect))
        shared = len(cause_terms & first_terms)
        share = shared / max(1, min(len(cause_terms), len(first_terms)))
        if share >= _CAUSE_SHARE and shared >= min(2, len(cause_terms) - 1):
            return share, f"One gives “{_brief(second.cause)}” as its cause, and the other tells of that."
    elif first:
        shared = len(first_terms & set(key_terms(effect[:_READ_CHARS])))
        if shared > 1 and (share := shared / len(first_terms)) >= _EFFECT_SHARE:
            return share, f"One explains “{_brief(first.effect)}”, which the other tells of."
    return None


def _split(text: str) -> _CauseAndEffect | None:
    opening = one_line(text[:_READ_CHARS])
    match = next(filter(None, (form.fullmatch(opening) for form in _FORMS)), None)
    return _CauseAndEffect(match["cause"], match["effect"]) if match else None


def _brief(clause: str) -> str:
    return one_line(clause).strip(",，.。;； ")[:120]
