import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.citations.quotes import Quotable


def find_quote(content, quote, near=0):
    return Quotable(content).find(quote, near)


@pytest.mark.parametrize(
    ("content", "quote", "stored"),
    [
        ("😀 I  love\r\ntea.", "I love tea", "I  love\r\ntea"),
        ("She said “no” twice", 'said "no" twice', "said “no” twice"),
        ("I don’t eat meat", "I don't eat meat", "I don’t eat meat"),
        ("I eat fish", '"I eat fish"', "I eat fish"),
        ("他说「不吃辣」了", "说“不吃 辣”了", "说「不吃辣」了"),
        ("买了iPhone 15很好", "买了 iPhone 15 很好", "买了iPhone 15很好"),
        ("start of it, middle, end", "…of it, middle…", "of it, middle"),
        ("costs $5 (a+b)* [x]", "$5 (a+b)* [x]", "$5 (a+b)* [x]"),
    ],
)
def test_white_space_and_quotation_marks_may_differ(content, quote, stored):
    assert find_quote(content, quote).of(content) == stored


@pytest.mark.parametrize(
    ("content", "quote"),
    [
        ("I am unable to come", "able to come"),
        ("I can't come", "I can"),
        ("It is notable", "It is not able"),
        ("I paid 1500", "I paid 150"),
        ("I do not eat meat", "I do … eat meat"),
        ("我不吃辣", "我吃辣"),
        ("I love tea", "i LOVE tea"),
        ("a, b", ","),
        ("anything", ""),
        ("anything", ".*"),
    ],
)
def test_nothing_else_may(content, quote):
    assert find_quote(content, quote) is None


def test_the_occurrence_that_was_shown_is_preferred():
    assert find_quote("yes, no, yes", "yes", near=5).start == 9


@given(st.lists(st.text(st.characters(categories=["L", "Nd"]), min_size=1), min_size=1), st.data())
def test_any_run_of_words_is_found_however_it_is_spaced(words, data):
    content = "".join(word + data.draw(st.sampled_from([" ", "\n", "\t ", " “"])) for word in words)
    start = data.draw(st.integers(0, len(words) - 1))
    quote = "tea " + " ".join(words[: start + 1])
    assert find_quote("tea\n" + content, quote).of("tea\n" + content).replace("“", "").split() == quote.split()


@given(st.text(), st.text())
def test_no_pair_of_texts_is_an_error(content, quote):
    span = find_quote(content, quote)
    assert span is None or 0 <= span.start < span.end <= len(content)
