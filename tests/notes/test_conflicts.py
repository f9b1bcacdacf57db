import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.notes.conflicts.rules import contradiction, frame_terms
from app.notes.conflicts.statements import statements
from app.notes.relations.causes import cause_between
from app.text.numbers import read_number
from experiments import conflicts
from tests.support.commands import Commands
from tests.support.endpoints import ChatEndpoint, completion, failure
from tests.support.notes import Notes
from tests.support.quoth import contents, eventually, refused

FRIDAY, MONDAY = "The deadline is next Friday", "The deadline is next Monday"


def contradicts(earlier, later):
    return contradiction(statements(earlier), statements(later))


@pytest.mark.parametrize(
    ("earlier", "later", "conflict"),
    [
        ("截止日期是下周五", "截止日期改到下周一了", True),
        ("I live in Berlin", "I moved to Munich last month", True),
        ("我住在北京", "我住在上海", True),
        ("I drink coffee every morning", "I don’t drink coffee anymore", True),
        ("用户喜欢吃辣", "用户不喜欢吃辣", True),
        ("预算是五万元", "预算是８万元", True),
        ("Ada leads it. The budget is $5,000.", "The budget is $8,000. Ada leads it.", True),
        ("I go to the gym on Mondays", "I go to the gym on Thursdays", False),
        ("I own a red shirt", "I own a blue shirt", False),
        ("Alice likes Bob", "Bob does not like Alice", False),
        ("我喜欢吃面包", "我不喜欢吃面", False),
        ("likes tea", "likes coffee", False),
        ("我喜欢喝茶", "我喜欢喝咖啡", False),
        ("I like coffee", "I don't like iced coffee", False),
        ("预算是五万元", "预算是50,000元", False),
        ("Ada works at Acme", "Bob works at Globex", False),
        ("Invoice 41 is due on Monday", "Invoice 42 is due on Friday", False),
        ("Visited Rome in 2019", "Visited Rome in 2023", False),
    ],
)
def test_the_rules(earlier, later, conflict):
    assert bool(contradicts(earlier, later)) == conflict


@pytest.mark.parametrize(
    ("text", "number"),
    [("三千五", 3500), ("一百零五", 105), ("二〇二六", 2026), ("1,200.5", 1200.5), ("2.5万", 25_000)],
)
def test_numbers(text, number):
    assert read_number(text) == number


pieces = "the is not now 1 2, 3.4 : 十 万 一 点 半 月 号 初 周 日".split()
pieces += "在 是 因为 because may pm k th over prefer use as . ， ٣ İ 𠀀".split()
texts = st.lists(st.sampled_from([*pieces, " "]), max_size=12).map("".join) | st.text(max_size=30)


@given(texts, texts)
def test_any_two_texts_can_be_compared_and_none_contradicts_itself(first, second):
    contradicts(first, second)
    cause_between(first, second)
    frame_terms(statements(first))
    assert contradicts(first, first) is None


def test_the_rules_keep_their_figures_on_the_tuning_pairs():
    pairs = map(json.loads, (conflicts.PAIRS / "tuning.jsonl").read_text().splitlines())
    counts = Counter(("all", pair["conflict"], bool(contradicts(pair["a"], pair["b"]))) for pair in pairs)
    precision, recall = conflicts.precision_and_recall(counts)
    assert precision >= 0.95 and recall >= 0.75


async def test_both_are_marked_and_the_users_word_and_then_the_later_is_suggested(notes):
    first = await notes.write(FRIDAY, source="user_explicit")
    second = await notes.write(MONDAY, source="agent_inferred")
    assert (second["status"], second["conflicts_with"]) == ("conflict", [first["note_id"]])
    again = await notes.get(first)
    assert (again["status"], again["content"], again["version"]) == ("conflict", FRIDAY, 1)
    assert second["suggested_winner"] == again["suggested_winner"] == first["note_id"]
    assert (await notes.update(second, source="user_explicit"))["suggested_winner"] == second["note_id"]
    assert contents(await notes.list(status="conflict")) == [MONDAY, FRIDAY]
    assert contents(await notes.list(status="active")) == []
    assert (await notes.user.get("/notes:status"))["open_conflicts"] == 1
    assert (await notes.user.context(query="deadline"))["text"].count("another note contradicts") == 2


@pytest.mark.parametrize(
    ("keep", "statuses"),
    [
        (True, ["rejected", "active"]),
        (False, ["active", "rejected"]),
        ("first", ["active", "rejected"]),
        ("both", ["active", "active"]),
    ],
)
async def test_resolving(notes, keep, statuses):
    first, second = await notes.write(FRIDAY, note_id="first"), await notes.write(MONDAY)
    assert "keep" in refused(await notes.try_send("POST", second, ":resolve", {"keep": "third"}), 422)
    await notes.do("resolve", second, keep=keep)
    assert await notes.statuses(first, second) == statuses
    assert len((await notes.search("deadline"))["items"]) == statuses.count("active")
    refused(await notes.try_send("POST", second, ":resolve", {"keep": True}), 409)


async def test_a_conflict_follows_the_notes_as_they_change(notes):
    first, second = await notes.write(FRIDAY), await notes.write(MONDAY)
    await notes.update(second, content="The review is next Monday")
    assert await notes.statuses(first, second) == ["active", "active"]
    assert (await notes.do("revert", second))["status"] == "conflict"
    await notes.delete(second)
    assert await notes.statuses(first) == ["active"]
    await notes.do("revert", second)
    await notes.do("resolve", second, keep="both")
    await notes.delete(first)
    assert (await notes.do("revert", first))["status"] == "active"
    assert (await notes.update(first, content="The deadline is next Tuesday"))["status"] == "conflict"


async def test_a_rival_is_found_among_many_that_share_its_value(start):
    async with start(embedding_model="none") as quoth:
        notes = Notes(quoth.user())
        first = await notes.write("Rent is 900")
        for number in range(30):
            await notes.write(f"Ticket {number} mentions 1200")
        assert (await notes.write("Rent is 1200"))["conflicts_with"] == [first["note_id"]]
        await notes.write("I live in Berlin")
        assert (await notes.write("I moved to Munich"))["status"] == "conflict"


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [('{"conflict": true}', [True]), ('{"conflict": false}', []), ("Hard to say.", [False])],
)
async def test_a_chat_model_confirms_in_the_background(start, reply, outcome):
    with ChatEndpoint() as chat:
        async with start(embedding_model="none", **chat.settings) as quoth:
            notes = Notes(quoth.user())
            chat.play(failure(429, x_should_retry="false"), completion(content=reply))
            chat.open.clear()
            await notes.write(FRIDAY)
            note = await notes.write(MONDAY)
            assert note["status"] == "conflict"
            chat.open.set()

            async def done():
                return not await quoth.service.db.fetch("SELECT FROM quoth.jobs")

            await eventually(done)
            relations = await notes.get(note, "/relations", type="contradiction")
            assert [relation["confirmed"] for relation in relations["items"]] == outcome and len(chat.requests) == 2


async def test_a_chat_model_finds_a_conflict_in_other_words(start):
    def judge(body):
        asked = json.loads(body["messages"][1]["content"])
        rivals = [
            int(key)
            for key, text in asked["others"].items()
            if "steak" in text + asked["new"] and "vegan" in text + asked["new"]
        ]
        return completion(content=json.dumps({"conflicts": [*rivals, 99, "x"]}))

    with ChatEndpoint() as chat:
        async with start(**chat.settings) as quoth:

            async def done():
                return not await quoth.service.db.fetch("SELECT FROM quoth.jobs")

            notes = Notes(quoth.user())
            chat.play(judge)
            vegan = await notes.write("The user is a strict vegan")
            await notes.write("Dislikes spicy food")
            await eventually(done)
            steak = await notes.write("Eats steak most evenings")
            assert steak["status"] == "active"
            for _ in range(2):
                await eventually(done)
                [relation] = (await notes.get(steak, "/relations", type="contradiction"))["items"]
                assert (relation["note_id"], relation["confirmed"]) == (vegan["note_id"], True)
                await quoth.service.notes.rebuild(quoth.user().id)
            await eventually(done)
            await quoth.user().send("POST", f"/notes/{steak['note_id']}:resolve", {"keep": "both"})
            await quoth.user().send("PATCH", f"/notes/{vegan['note_id']}", {"type": "episode"})
            await eventually(done)
            assert (await notes.get(steak))["status"] == "active"


async def test_relations_have_a_type_a_reason_and_for_a_cause_a_direction(notes):
    cause = await notes.write("The vendor shipped the parts late")
    effect = await notes.write("We moved the launch because the vendor shipped late", tags=["work"])
    tagged = await notes.write("Buy a new office chair", tags=["work", "shopping"])
    chinese = await notes.write("供应商的零件发货晚了")
    await notes.write("Grandma knits scarves")
    [causal] = (await notes.get(cause, "/relations", type="causal"))["items"]
    assert (causal["from_id"], causal["note_id"]) == (cause["note_id"], effect["note_id"])
    assert "vendor" in causal["reason"]
    [by_tag] = (await notes.get(tagged, "/related"))["items"]
    assert by_tag["content"] == effect["content"] and by_tag["relations"][0]["reason"] == "Both are tagged work."
    assert "meaning" in (await notes.get(chinese, "/relations"))["items"][0]["reason"]
    graph = await notes.user.get("/notes:graph")
    assert (graph["node_count"], graph["edge_count"]) == (len(graph["nodes"]), len(graph["edges"]))
    assert graph["node_count"] == 5 and graph["edges_by_type"]["causal"] == 1
    await notes.update(tagged, tags=[])
    assert (await notes.get(tagged, "/relations"))["items"] == []


@pytest.mark.parametrize(
    ("cause", "effect", "linked"),
    [
        ("昨晚下了暴雨", "因为下暴雨，所以航班取消了", True),
        ("Heavy rain is forecast", "Because of the rain, the match is off", True),
        ("The disk filled up, so the server crashed", "The server crashed on Monday", True),
        ("The picnic is off because of the rain", "The match is off because of the rain", False),
        ("Ada likes tea", "Ada moved because rents rose", False),
    ],
)
def test_causes(cause, effect, linked):
    assert bool(cause_between(cause, effect)) == linked


async def test_relations_grow_with_the_notes_and_not_with_their_square(start):
    async with start(embedding_model="none") as quoth:
        notes = Notes(quoth.user())
        for number in range(50):
            await notes.write(f"Ticket {number} is about the billing page", tags=["all"])
        assert 50 < (await notes.user.get("/notes:graph", limit=1))["edge_count"] <= 10 * 50


async def test_naming_a_winner_settles_all_its_rivals_and_a_settlement_can_be_undone(notes):
    first, second, third = [await notes.write(f"The deadline is {day}") for day in ("Monday", "Tuesday", "Friday")]
    await notes.do("resolve", third, keep="both")
    assert len((await notes.do("revert", third))["conflicts_with"]) == 2
    await notes.do("resolve", first, keep=third["note_id"])
    assert await notes.statuses(first, second, third) == ["rejected", "rejected", "active"]
    await notes.update(third, type="episode")
    fourth = await notes.write("The deadline is Sunday", type="episode")
    assert [fourth["status"], (await notes.update(fourth, type=None))["status"]] == ["active", "conflict"]


async def test_keeping_all_of_three_leaves_none_in_conflict(notes):
    three = [await notes.write(f"The deadline is {day}") for day in ("Monday", "Tuesday", "Friday")]
    await notes.do("resolve", three[1], keep="both")
    assert await notes.statuses(*three) == ["active"] * 3
    await Commands(notes.user.quoth.database_url)("reindex", "--user", notes.user.id, "--only", "notes", "--no-wait")
    assert await notes.statuses(*three) == ["active"] * 3


async def chain(notes):
    """The first conflicts with the second, and the second with the third."""
    texts = {"a": "The deadline is Monday", "b": "The deadline is Friday. Rent is 900", "c": "Rent is 1200"}
    written = [await notes.write(text, note_id=note_id) for note_id, text in texts.items()]
    assert [(await notes.get(note))["conflicts_with"] for note in written] == [["b"], ["a", "c"], ["b"]]
    return written


async def test_keeping_one_of_a_chain_rejects_no_note_that_was_not_shown(notes):
    first, *others = await chain(notes)
    await notes.do("resolve", first, keep="b")
    assert await notes.statuses(first, *others) == ["rejected", "conflict", "conflict"]


async def test_a_caller_can_name_the_versions_that_it_saw(notes):
    first, *others = await chain(notes)
    for seen, named in (({"b": 1}, "'c' is part"), ({"b": 2, "c": 1}, "'b' is at another"), ({"a": 2}, "'b' is part")):
        body = {"keep": "b", "expected_versions": seen}
        assert named in refused(await notes.try_send("POST", first, ":resolve", body), 409)
    await notes.do("resolve", first, keep="b", expected_versions={"a": 1, "b": 1, "c": 1})
    assert await notes.statuses(first, *others) == ["rejected", "active", "rejected"]
