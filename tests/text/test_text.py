from datetime import UTC, datetime, timedelta, timezone
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.text.analysis import is_chinese, terms_by_position, tokenize, topic_terms
from app.text.chunking import chunks
from app.text.times import format_time, parse_time
from app.text.tokens import count_tokens
from app.text.tsvector import CHUNK_TOKENS, term_chunks

prose = st.lists(st.one_of(st.text(), st.sampled_from([" ", "。", ". ", "\n", "不吃辣", "word"])), max_size=40).map(
    "".join
)


def terms(text):
    return [term for token in tokenize(text) for term in token.terms]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("CAFÉ", "cafe"),
        ("cafe\u0301", "café"),
        ("ＡＢＣ１２", "abc12"),
        ("adopted dogs", "adopt dog"),
        ("Straße", "strasse"),
        ("don’t", "don't"),
        ("ｶﾞｲﾄﾞ", "ガイド"),
        ("Ada's", "ada"),
    ],
)
def test_spellings_of_one_word_give_the_same_terms(one, other):
    assert terms(one) == terms(other)


def test_japanese_voicing_marks_are_not_accents():
    assert terms("かき") != terms("かぎ")


def test_identifiers_give_their_parts():
    assert {"get", "user", "name"} <= set(terms("getUserName"))
    assert terms("max_retry_count") == ["max", "retri", "count"]


def test_common_words_rank_only_when_there_is_nothing_else():
    assert topic_terms("What am I allergic to?") == ["allerg"]
    assert topic_terms("what is it") == ["what", "is", "it"]
    assert "过敏" in topic_terms("我对什么过敏？") and "我" not in topic_terms("我对什么过敏？")


def test_the_language_of_a_question():
    assert is_chinese("我的iPhone是什么时候买的？")
    assert not is_chinese("When did I last see 张三 at work?") and not is_chinese("東京へ行きますか")


@given(prose)
def test_tokens_are_in_order_and_have_storable_terms(text):
    end = 0
    for token in tokenize(text):
        assert end <= token.start < token.end <= len(text)
        assert all(0 < len(term.encode()) < 2000 for term in token.terms)
        end = token.end


@given(prose, st.integers(4, 60))
def test_chunks_fit_and_lose_nothing_but_white_space(text, limit):
    pieces = [span.of(text) for span in chunks(text, limit)]
    assert "".join("".join(pieces).split()) == "".join(text.split())
    assert all(piece and count_tokens(piece) <= limit for piece in pieces)


def test_term_chunks_overlap_and_reach_the_end():
    text = " ".join(["word"] * 1000)
    windows = list(term_chunks(text))
    assert all(chunk.length <= CHUNK_TOKENS for chunk in windows) and windows[-1].end == len(text)
    assert len(windows) > 1 and all(later.start < earlier.end for earlier, later in pairwise(windows))


@pytest.mark.parametrize(
    "written",
    [
        "2026-02-02 08:00",
        "2026-02-02T08:00:00Z",
        "2026-02-02t08:00:00z",
        "2026-02-02T16:00:00+08:00",
        "2026-02-02 16:00:00 +0800",
        "2026-02-02T16:00:00 08:00",
        "2026-02-02 08:00:00 UTC",
        "2026/2/2 8:00",
        "2026年2月2日 08:00",
        "Mon, 02 Feb 2026 08:00:00 GMT",
        1770019200,
        1770019200.0,
        1770019200000,
        "1770019200",
    ],
)
def test_spellings_of_one_time(written):
    assert parse_time(written) == datetime(2026, 2, 2, 8, tzinfo=UTC)


@pytest.mark.parametrize(
    "written", ["", "soon", "2026-02-30", "2026", 20260202, True, [], float("nan"), float("inf"), 10**30]
)
def test_what_is_not_a_time(written):
    with pytest.raises(ValueError):
        parse_time(written)


@given(st.datetimes(datetime(2, 1, 1), datetime(9998, 1, 1)), st.integers(-1439, 1439))  # noqa: DTZ001
def test_times_survive_writing_and_reading(naive, minutes):
    moment = naive.replace(tzinfo=timezone(timedelta(minutes=minutes)))
    assert parse_time(moment.isoformat()).utcoffset() == moment.utcoffset()
    assert parse_time(format_time(moment)) == moment


@given(prose)
def test_the_quick_analysis_agrees_with_the_full_one(text):
    tokens = list(tokenize(text))
    assert terms_by_position(text) == [token.terms for token in tokens]
    assert [chunk.end for chunk in term_chunks(text)][-1:] == [token.end for token in tokens][-1:]
