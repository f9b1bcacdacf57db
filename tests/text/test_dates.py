from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.text.dates import mentions

WEDNESDAY = date(2026, 3, 11)


@pytest.mark.parametrize(
    ("texts", "first", "last"),
    [
        (
            [
                "on 7 May 2023",
                "May 7th, 2023",
                "the 7th of May,2023",
                "2023-05-07",
                "2023年5月7日",
                "二〇二三年五月七号",
            ],
            "2023-05-07",
            None,
        ),
        (["in May 2023", "2023年5月份", "2023/5"], "2023-05-01", "2023-05-31"),
        (["in 2023", "2023年", "3 years ago", "三年前"], "2023-01-01", "2023-12-31"),
        (["in May", "last May", "May last year", "5月", "去年五月"], "2025-05-01", "2025-05-31"),
        (["Feb. 21", "2月21日", "上个月21号"], "2026-02-21", None),
        (["yesterday", "Last night", "昨天", "on Tuesday", "周二"], "2026-03-10", None),
        (["the day before yesterday", "two days ago", "前天", "两天前"], "2026-03-09", None),
        (["last Friday", "上周五", "上个星期五"], "2026-03-06", None),
        (["last Monday", "这周一"], "2026-03-09", None),
        (["上周一"], "2026-03-02", None),
        (["next Friday", "这周五", "后天"], "2026-03-13", None),
        (["last week", "a week ago", "上周", "上个礼拜"], "2026-03-02", "2026-03-08"),
        (["last weekend", "上周末", "上个周末"], "2026-03-07", "2026-03-08"),
        (["last month", "上个月", "一个月前"], "2026-02-01", "2026-02-28"),
        (["last summer", "summer 2025", "去年夏天"], "2025-06-01", "2025-08-31"),
        (["in the last 3 days", "the past three days", "最近三天"], "2026-03-08", "2026-03-11"),
    ],
)
def test_ways_to_name_the_same_days(texts, first, last):
    for text in texts:
        periods = [mention.period for mention in mentions(text, WEDNESDAY)]
        assert periods == [(date.fromisoformat(first), date.fromisoformat(last or first))], text


@pytest.mark.parametrize(
    "text",
    [
        "I may march on",
        "this may fall",
        "order 2023 pens",
        "call 13812345678",
        "每周三游泳",
        "一周三次",
        "the last week of term",
    ],
)
def test_what_names_no_day(text):
    assert list(mentions(text, WEDNESDAY)) == []


pieces = [
    "last ",
    "next ",
    "in ",
    "May ",
    "31 ",
    "999 ",
    "2023",
    "-",
    "years ago",
    "week",
    "上",
    "去年",
    "十",
    "月",
    "日",
    "周",
    "前",
    "İ",
    "٣",
]


@given(st.lists(st.sampled_from(pieces)).map("".join) | st.text(), st.dates() | st.sampled_from([date.min, date.max]))
def test_any_text_on_any_day_gives_sound_mentions(text, today):
    for mention in mentions(text, today):
        assert 0 <= mention.start < mention.end <= len(text) and mention.period.first <= mention.period.last
