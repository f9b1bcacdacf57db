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


class _Reading(NamedTuple):
    cause: str
    effect: str


def states_cause(text: str) -> bool:
    return bool(_CUE.search(text, 0, _READ_CHARS))


def cause_between(cause: str, effect: str) -> tuple[float, str] | None:
    """How surely the first text gives the cause of the second, and why."""
    first, second = _read(cause), _read(effect)
    # Two notes that give the same cause are not each other's.
    told = set(key_terms(first.effect if first else cause[:_READ_CHARS]))
    if second:
        wanted = set(key_terms(second.cause)) - set(key_terms(second.effect))
        share = len(wanted & told) / max(1, min(len(wanted), len(told)))
        if share >= _CAUSE_SHARE and len(wanted & told) >= min(2, len(wanted) - 1):
            return share, f"One gives “{_brief(second.cause)}” as its cause, and the other tells of that."
    elif first:
        theirs = set(key_terms(effect[:_READ_CHARS]))
        if len(told & theirs) > 1 and (share := len(told & theirs) / len(told)) >= _EFFECT_SHARE:
            return share, f"One explains “{_brief(first.effect)}”, which the other tells of."
    return None


def _read(text: str) -> _Reading | None:
    opening = one_line(text[:_READ_CHARS])
    match = next(filter(None, (form.fullmatch(opening) for form in _FORMS)), None)
    return _Reading(match["cause"], match["effect"]) if match else None


def _brief(clause: str) -> str:
    return one_line(clause).strip(",，.。;； ")[:120]
