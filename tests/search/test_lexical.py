import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.search.query import parse_query
from tests.support.quoth import contents, ids, refused

HOTPOT = "我周末想去吃火锅，但是我不吃辣"
PATH = r"see C:\temp\new & (old)"
CORPUS = [
    HOTPOT,
    "新买的iPhone15很好用",
    "来週東京へ行きます",
    "坐火车去北京",
    "We adopted two dogs",
    "Meet at the café",
    "Order ORD-77812 is late",
    "mail ops@example.com",
    "I am allergic to peanuts",
    "What am I to do? I am what I am",
    PATH,
    "It was -5 outside",
    "我對花生過敏",
    "这个软件很难用",
    "We ship C++17",
    "写C#的",
    "Vitamin D daily, x+y",
    "Open it in Notepad++",
]


@pytest.fixture(scope="module")
async def corpus(quoth):
    user = quoth.user("lexical-corpus")
    await user.say(*CORPUS, headers={"Idempotency-Key": "corpus"})  # A process may come back to this module.
    return user


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        *((query, HOTPOT) for query in ["火锅", "辣", '"不吃辣"', "“不吃辣”", '"不吃辣" AND 火锅', '"火锅，但是"']),
        ("iphone15", "新买的iPhone15很好用"),
        ("東京", "来週東京へ行きます"),
        *((query, "我對花生過敏") for query in ["过敏", "過敏", '"对花生过敏"']),
        ("軟件", "这个软件很难用"),
        *((query, "We ship C++17") for query in ["C++", "c＋＋", '"ship c++"']),
        ("C#", "写C#的"),
        *((query, "Vitamin D daily, x+y") for query in ["vitamin", "x"]),
        *((query, "Open it in Notepad++") for query in ["notepad", "Notepad++"]),
        ("adopt dog", "We adopted two dogs"),
        ("cafe", "Meet at the café"),
        *((query, "Order ORD-77812 is late") for query in ["77812", "ORD-77812", '"ord-77812"']),
        ("ops", "mail ops@example.com"),
        ("What am I allergic to?", "I am allergic to peanuts"),
        (PATH, PATH),
        ('"adopted two', "We adopted two dogs"),
    ],
)
async def test_finds_exactly(corpus, query, expected):
    assert contents(await corpus.lexical(query)) == [expected]


async def test_a_language_is_not_a_vitamin(user):
    await user.say("I write C++ at work", "I write C# at home", "Vitamin C every morning")
    for search in (user.lexical, user.search):
        assert [contents(await search(name))[0] for name in ("C++", "C#")] == [
            "I write C++ at work",
            "I write C# at home",
        ]


@pytest.mark.parametrize(
    "query", ['"辣火锅"', '"锅但"', '"dogs adopted"', "-" * 40, '"', "AND", "", "()", "-dogs", "\x00"]
)
async def test_finds_nothing_without_an_error(corpus, query):
    assert (await corpus.lexical(query))["items"] == []


@pytest.mark.parametrize(
    ("query", "match", "expected"),
    [
        ("tea zebra", "any", {"tea", "tea milk", "tea lemon"}),
        ("tea milk", "all", {"tea milk"}),
        ("the tea with milk", "all", {"tea milk"}),
        ("tea AND milk", "any", {"tea milk"}),
        ("tea AND zebra", "any", set()),
        ("lemon OR coffee", "any", {"tea lemon", "coffee milk"}),
        ("tea lemon OR coffee", "any", {"tea lemon", "coffee milk"}),
        ("tea -milk", "any", {"tea", "tea lemon"}),
        ("tea AND NOT milk", "any", {"tea", "tea lemon"}),
        ('milk -"tea milk"', "any", {"coffee milk"}),
        ('coffee "tea milk"', "any", {"tea milk"}),
        ("lemon OR coffee AND milk", "any", {"tea lemon", "coffee milk"}),
        ("(lemon OR coffee) AND milk", "any", {"coffee milk"}),
        ("tea -(milk OR lemon)", "any", {"tea"}),
        ("coffee (lemon)", "any", {"tea lemon", "coffee milk"}),
        ("coffee AND", "any", {"coffee milk"}),
    ],
)
async def test_operators(quoth, query, match, expected):
    user = quoth.user("lexical-operators")
    await user.say("tea", "tea milk", "tea lemon", "coffee milk", headers={"Idempotency-Key": "once"})
    assert set(contents(await user.lexical(query, match=match))) == expected


async def test_operators_see_the_whole_of_a_long_message(user):
    phrase = " ".join(f"{word} thing" for word in "abcdefghijklmnopqrstuvwxyz")
    await user.say("alpha " + "filler " * 225 + phrase + " filler" * 2000 + " omega")
    for query, count in [("alpha AND omega", 1), ("alpha -omega", 0), (f'"{phrase}"', 1), ('"alpha omega"', 0)]:
        assert len((await user.lexical(query))["items"]) == count, query


async def test_scores_are_bm25_with_the_users_own_statistics(user, quoth):
    texts = ["fig fig plum", "fig", "plum pear pear pear kiwi", "kiwi", "fig kiwi"]
    await user.say(*texts)
    await quoth.user(user.id + "-other").say(*["plum"] * 50)
    documents = [text.split() for text in texts]
    mean = sum(map(len, documents)) / len(documents)

    def bm25(document):
        total = 0
        for term in ("fig", "plum"):
            holders, tf = sum(term in words for words in documents), document.count(term)
            idf = math.log(1 + (len(documents) - holders + 0.5) / (holders + 0.5))
            total += idf * tf * 2.2 / (tf + 1.2 * (0.25 + 0.75 * len(document) / mean))
        return total

    result = await user.lexical("fig plum")
    expected = sorted(filter(None, map(bm25, documents)), reverse=True)
    assert [entry["score"] for entry in result["scores"]] == pytest.approx(expected, abs=1e-5)
    assert ids(result, "scores") == ids(result) == ids(result, "highlights")


@pytest.mark.parametrize("seed", [None, 1, 2, 3])
async def test_paging_gives_each_match_once_while_more_is_written(user, seed):
    rng = random.Random(seed)

    def text():
        return " ".join(["fig", *rng.choices(["fig", "plum", "pad"], k=rng.randint(0, 6))]) if seed else "fig plum"

    stored = await user.say(*(text() for _ in range(100)))
    in_one_page = ids(await user.lexical("fig plum", page_size=200))
    seen, cursor = [], None
    while True:
        page = await user.lexical("fig plum", page_size=10, cursor=cursor)
        seen += ids(page)
        await user.say(text(), "plum " * 30)
        if seen[0] in stored and len(seen) == 10:
            await user.erase(f"/messages/{seen[0]}")
        if not (cursor := page["next_cursor"]):
            break
    assert seen == in_one_page and sorted(seen) == sorted(stored)


async def test_a_cursor_serves_only_its_own_search(user, quoth):
    other = quoth.user(user.id + "-other")
    for writer in (user, other):
        await writer.say("fig", "fig")
    cursor = (await user.lexical("fig", page_size=1))["next_cursor"]
    for searcher, query, body in [
        (other, "fig", {"cursor": cursor}),
        (user, "figs", {"cursor": cursor}),
        (user, "fig", {"cursor": cursor, "filter": {"role": "user"}}),
        (user, "fig", {"cursor": cursor[3:]}),
    ]:
        assert "cursor" in refused(await searcher.try_search("lexical_search", query, **body), 400)


async def test_highlights_are_stored_sentences_and_fields_can_be_chosen(user):
    await user.say("Nothing here. " * 30 + "The <b>otter</b> swam. " + "Nor here. " * 30)
    result = await user.lexical("otters", return_fields=["role"])
    assert result["highlights"][0]["snippets"] == ["The <b>otter</b> swam."]
    assert set(result["items"][0]) == {"message_id", "role"}


operator_soup = st.lists(st.sampled_from([*'()"-', "AND", "OR", "NOT", " ", " ", "tea", "辣", "'", "\\", ":*", "&"]))


@given(st.one_of(operator_soup.map("".join), st.text()), st.booleans())
def test_every_string_parses(text, match_all):
    query = parse_query(text, match_all)
    assert all(query.terms) and (query.terms or not query.finder)


async def test_no_string_is_a_syntax_error(corpus):
    rng = random.Random(7)
    pieces = [*"()\"-'\\&|!:*<>", " AND ", " OR ", " NOT ", " ", " ", "dogs", "辣", "the", "l'ami", "😀", "\ud800", "ﷺ"]
    queries = ["".join(rng.choices(pieces, k=rng.randint(1, 14))) for _ in range(150)]
    queries += ["(" * 8000, "-(" * 4000 + "a", "dogs AND " * 1700, "".join(map(chr, range(0x4E00, 0x4E00 + 15_000)))]
    queries += [" OR ".join(f"w{n}" for n in range(1700)), "- " * 8000, "a AND NOT " * 1500]
    for query in queries:
        await corpus.lexical(query, match=rng.choice(["any", "all"]))
