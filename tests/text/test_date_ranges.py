from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.text.date_ranges import periods_asked

THURSDAY = date(2026, 8, 20)
START, END = date.min.isoformat(), date.max.isoformat()


def read(text):
    return [tuple(day.isoformat() for day in mention.period) for mention in periods_asked(text, THURSDAY)]


CASES = {
    ("2026-07-04", "2026-07-15"): [
        "from 2026-07-04 to 2026-07-15",
        "2026-07-04/15",
        "2026-07-04/07-15",
        "2026-07-04/2026-07-15",
        "2026-07-04..2026-07-15",
        "between 4 July and 15 July",
        "between the 4th and the 15th of July",
        "July 4-15",
        "July 4 to 15, please",
        "4–15 July 2026",
        "from July 4th through July 15th, 2026",
        "从7月4日到7月15日",
        "7月4号到15号",
        "七月四日至十五日",
        "7月4日和7月15日之间",
        "2026年7月4日~15日",
        "7月4-15日",
        "7月4到15号",
    ],
    ("2026-03-01", "2026-05-31"): ["from March to May", "between March and May", "3月到5月", "3到5月"],
    ("2025-11-01", "2026-02-28"): ["from November until February", "去年11月到今年2月"],
    ("2024-12-20", "2025-01-05"): ["from 20 December to 5 January 2025", "2024年12月20日到1月5日"],
    ("2019-01-01", "2021-12-31"): ["2019-2021", "between 2019 and 2021", "2019年到2021年"],
    ("2026-08-17", "2026-08-19"): ["from Monday to Wednesday", "周一到周三", "from Monday until yesterday"],
    ("2026-08-10", "2026-08-12"): ["上周一到周三"],
    ("2026-07-09", "2026-08-20"): ["from 9 July to now", "7月9日到现在"],
    ("2026-07-09", END): ["since 9 July", "since the 9th of July", "after 2026-07-08", "7月9日以来", "7月8号之后"],
    ("2026-03-01", END): ["since March", "after February", "自从3月", "从3月起"],
    (START, "2026-07-08"): ["before July 9", "until 8 July", "7月9日之前", "7月9号前", "截至7月8日"],
    (START, "2025-10-31"): ["11月之前", "十一月以前", "2025年11月前"],
    (START, "2024-12-31"): ["2025年之前", "before 2025"],
    ("2026-07-09", "2026-07-09"): ["the week before 9 July", "on 9 July at 4 to 5", "9 July, 10:30-11:30"],
}


@pytest.mark.parametrize(("text", "period"), [(text, period) for period, texts in CASES.items() for text in texts])
def test_a_range_or_a_bound_is_one_period(text, period):
    assert read(f"What did I say {text}?") == [period]


@pytest.mark.parametrize("text", ["3 to 5 eggs", "before Leeds", "after 5", "I may march", "两到三个人", "4 and 15"])
def test_other_ranges_are_no_dates(text):
    assert read(text) == []


def test_two_days_joined_by_and_stay_two_days():
    assert read("on 4 July and 15 July") == [("2026-07-04",) * 2, ("2026-07-15",) * 2]


WORDS = "from|to|and|between|since|before|May|31|0|2026|9999|2026-02-28|/|-|monday|now|到|之前|十十|2月|日| ".split("|")


@given(st.lists(st.sampled_from(WORDS), max_size=8), st.sampled_from(["", " "]), st.dates())
def test_any_text_on_any_day_gives_periods_in_order(words, space, today):
    text = space.join(words)
    for mention in periods_asked(text, today):
        assert 0 <= mention.start < mention.end <= len(text) and mention.period.first <= mention.period.last
