"""Finds every compiled pattern in the package, and feeds it the long runs on which a quadratic one takes seconds."""

import importlib
import pkgutil
import re
import time
from itertools import product

import pytest
import regex

import app
from app.citations.quotes import Quotable
from app.notes.conflicts.statements import statements
from app.notes.relations.causes import cause_between
from app.working_memory.document import Document, replaced
from app.working_memory.schemas import Replace

RUN = 16_000
MOST_SECONDS = 0.1  # Of the processor. A linear pattern needs a few milliseconds, and a quadratic one up to minutes.
UNITS = [" ", "\n", "a", "A", "1", "一", "a ", "1,", "1.", "Aa", "a'"]

# These never meet a user's text.
NOT_FOR_USERS_TEXT = {"app.settings", "app.recall.skills.skill"}
# These are only tried at one place, and never searched for.
ANCHORED = {"app.text.chunking._SOFT_BREAK", "app.transfer.readers.generic_json._JSON_START"}
# The rules of notes read only a note's opening. They are tested through their callers, with the longest note.
BOUNDED = {
    "app.notes.relations.causes",
    "app.notes.conflicts.cues",
    "app.notes.conflicts.statements",
    "app.notes.conflicts.values",
}


def patterns_in(value):
    if isinstance(value, re.Pattern | regex.Pattern):
        yield value
    elif isinstance(value, list | tuple | dict):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from patterns_in(inner)


def all_patterns():
    found = {}
    for module in pkgutil.walk_packages(app.__path__, "app."):
        if module.name not in NOT_FOR_USERS_TEXT:
            for name, value in vars(importlib.import_module(module.name)).items():
                for pattern in () if name.startswith("__") else patterns_in(value):
                    found.setdefault(pattern, f"{module.name}.{name}")
    return found


def awkward_texts(pattern):
    """Runs of common characters and of the pattern's own literals, alone and after one of those."""
    own = re.findall(r"[^\W\d_a-zA-Z]|[^\w\s|?*+\\]|(?<![\\<])\b[a-z]{2,}", pattern.pattern)
    literals = list(dict.fromkeys(own))[:12]
    for unit in [*UNITS, *literals, *(f"{literal} " for literal in literals)]:
        yield unit * (RUN // len(unit)) + "\x01"
    for opening, unit in product(literals, [" ", "a", "1"]):
        yield opening + unit * RUN + "\x01"


def seconds(work, *arguments):
    began = time.thread_time()
    work(*arguments)
    return time.thread_time() - began


def slow_text(pattern, is_anchored=False):
    scan = pattern.match if is_anchored else pattern.findall
    return next(
        (text[:12] for text in awkward_texts(pattern) if all(seconds(scan, text) > MOST_SECONDS for _ in "12")), None
    )


def test_the_search_knows_a_quadratic_pattern():
    assert slow_text(re.compile(r"<(?=\s*/?\s*quoth:)"))


def test_every_pattern_takes_linear_time():
    patterns = all_patterns()
    assert len(patterns) > 100 and set(patterns.values()) >= ANCHORED
    unbounded = {pattern: name for pattern, name in patterns.items() if name.rpartition(".")[0] not in BOUNDED}
    assert not [(name, text) for pattern, name in unbounded.items() if (text := slow_text(pattern, name in ANCHORED))]


@pytest.mark.parametrize("opening", ["", "because ", "因为", "the ", "prefers ", "用"])
def test_the_rules_of_notes_take_bounded_time(opening):
    for unit in [*UNITS, "the ", "use ", "用", "prefers ", "的"]:
        note = opening + unit * (RUN // len(unit))
        assert seconds(statements, note) + seconds(cause_between, note, note) < 3 * MOST_SECONDS, unit


def test_a_replacement_among_many_line_breaks_is_quick():
    document = Document("\n" * 20_000 + "x")
    edit = Replace(find="\n" * 10_000 + "x", replace="y")
    assert seconds(replaced, document, edit, 65_536) < MOST_SECONDS
    assert replaced(document, edit, 65_536).content == "\n" * 10_000 + "y"


def test_a_quote_that_almost_matches_everywhere_is_quick():
    text = Quotable("a " * 20_000 + "b")
    assert seconds(text.find, "a  " * 1000 + "c") < 2 * MOST_SECONDS
    assert text.find("a  " * 1000 + "b").end == 40_001
