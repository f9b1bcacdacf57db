"""Questions as people type them, with default settings and no chat model."""

import numpy as np
import pytest

from app.cli import demo
from experiments import views
from experiments.driver import Driver
from experiments.histories import CORPUS, load
from tests.support.quoth import contents, ok

FACTS = {
    "home": "Just moved to Leeds last month",
    "pet": "Our beagle chewed the sofa",
    "car": "I drive an old Corolla",
    "allergy": "I'm allergic to shellfish.",
    "job": "Been a plumber for twelve years now",
    "sister": "Priya, my little sister, is getting married in June",
    "sport": "Did 10k along the canal this morning, new best",
    "music": "Been practising the cello every evening",
    "language": "Started Portuguese lessons on Tuesdays",
    "coffee": "I only drink decaf these days",
}


def best(result):
    [claim] = [claim for claim in result["claims"] if claim["rank"] == 1]
    return claim["citations"][0]["quote"]


def quoted(result):
    return contents(result, "evidence")


@pytest.mark.parametrize(
    ("question", "fact"),
    [
        ("Where do I live?", "home"),
        ("我住在哪里？", "home"),
        ("Do I have any pets?", "pet"),
        ("What car do I have?", "car"),
        ("Is there anything I can't eat?", "allergy"),
        ("what do i do for a living", "job"),
        ("Do I have siblings?", "sister"),
        ("How do I keep fit?", "sport"),
        ("Am I musical?", "music"),
        ("我在学什么外语", "language"),
    ],
)
async def test_a_reworded_question_gets_the_right_line_first(user, question, fact):
    await user.say(*FACTS.values())
    result = await user.recall(question)
    assert result["status"] == "ok" and best(result) == FACTS[fact]
    assert FACTS[fact] in next(line for line in result["memory_view"].splitlines() if line.startswith("["))
    assert contents(await user.search(question))[0] == FACTS[fact]


async def test_a_request_gets_the_fact_that_bears_on_it(user):
    await user.say(*FACTS.values())
    result = await user.recall("Suggest a restaurant")
    assert FACTS["allergy"] in [claim["text"] for claim in result["claims"] if claim["rank"] <= 2]


async def test_a_clear_answer_is_strong_and_comes_with_little_else(user):
    await user.say(*FACTS.values())
    result = await user.recall("What car do I have?")
    assert result["match"] == "strong" and len(result["evidence"]) <= 3
    assert [claim["text"] for claim in result["claims"] if claim["match"] == "strong"] == [FACTS["car"]]


@pytest.mark.parametrize(
    ("question", "heading"),
    [("What colour is my bike?", "possibly relevant"), ("我的车牌号是多少？", "可能相关")],
)
async def test_a_near_miss_is_weak_and_the_view_says_so(user, question, heading):
    await user.say(*FACTS.values())
    result = await user.recall(question)
    assert (result["status"], result["match"]) == ("ok", "weak")
    assert heading in result["memory_view"].splitlines()[0]
    assert sorted(claim["rank"] for claim in result["claims"]) == list(range(1, len(result["claims"]) + 1))


@pytest.mark.parametrize("reply", [None, "Sorry, I don't know that", "Could you remind me which town that is?"])
@pytest.mark.parametrize("stored", ["Where do I live?", "remind me what city im in, the form wants it", "我住哪儿来着"])
async def test_a_stored_question_and_an_empty_reply_are_no_evidence(user, stored, reply):
    await user.say(*FACTS.values(), stored, *([{"role": "assistant", "content": reply}] if reply else []))
    result = await user.recall("Where do I live?")
    assert best(result) == FACTS["home"] and not {stored, reply} & set(quoted(result))
    assert contents(await user.search("Where do I live?"))[0] == FACTS["home"]


async def test_a_stored_question_is_no_evidence_without_any_model(start):
    async with start(embedding_model="none") as quoth:
        user = quoth.user()
        await user.say("My locker is number 88", "What is my locker number?")
        assert quoted(await user.recall("What is my locker number?")) == ["My locker is number 88"]


async def test_a_question_is_still_found_when_questions_are_asked_for(user):
    await user.say({"content": FACTS["home"], "ts": "2026-03-01"}, {"content": "Where do I live?", "ts": "2026-03-09"})
    for question in ("What did I ask yesterday?", "我昨天问了什么？"):
        assert quoted(await user.recall(question, now="2026-03-10")) == ["Where do I live?"]
    assert "Where do I live?" in quoted(await user.recall("Did I ever ask you where I live?"))


async def test_a_fact_inside_a_question_is_evidence(user):
    fact = "which harness is best for my beagle? he pulls like mad"
    await user.say(FACTS["car"], fact, FACTS["home"])
    assert best(await user.recall("Do I have any pets?")) == fact


async def test_a_changed_fact_comes_with_its_update_last(user):
    old, new = "im on 50mcg levothyroxine", "GP upped me to 75"
    await user.say(
        {"content": old, "ts": "2026-01-05"}, *({"content": fact, "ts": "2026-02-01"} for fact in FACTS.values())
    )
    await user.say({"content": new, "ts": "2026-03-09"})
    for question in ("What dose of levothyroxine am I on?", "What's my dose?"):
        view = (await user.recall(question))["memory_view"]
        assert 0 < view.find(old) < view.find(new)


@pytest.mark.parametrize(
    ("old", "new", "question"),
    [
        ("i live in denver", "we finally moved to austin last wk", "where do i live"),
        ("rent is 1450 a month ugh", "landlord bumped it to 1600", "how much is my rent"),
        ("房租一个月4500 心疼", "房东涨到5000了", "房租多少"),
    ],
)
async def test_an_update_in_other_words_follows_a_fact_in_the_questions_words(user, old, new, question):
    await user.say(old, *(fact for name, fact in FACTS.items() if name != "home"), new)
    view = (await user.recall(question))["memory_view"]
    assert 0 < view.find(old) < view.find(new)


async def test_a_denial_by_the_assistant_is_not_the_last_word_on_an_allergy(user):
    denial = {"role": "assistant", "content": "I have no record of any allergies."}
    await user.say("cant eat shrimp, throat swells up", "any allergies?", denial)
    assert quoted(await user.recall("any allergies?")) == ["cant eat shrimp, throat swells up"]


async def test_a_bare_no_is_found_by_the_question_that_it_answers(user):
    await user.say(*FACTS.values(), {"role": "assistant", "content": "Do you smoke?"}, "nope")
    for question in ("do i smoke", "am i a smoker"):
        assert {"Do you smoke?", "nope"} <= set(quoted(await user.recall(question)))


async def test_an_earlier_home_is_found_too(user):
    await user.say({"content": "Renting a flat in Bristol for now", "ts": "2024-05-01"}, *FACTS.values())
    assert "Renting a flat in Bristol for now" in quoted(await user.recall("Where did I live before Leeds?"))


async def test_the_demo_answers_what_the_inspector_suggests(user):
    await user.quoth.service.appender.append(user.id, demo._batch())
    assert "Kyoto" in best(await user.recall("What are my plans?"))


async def test_a_short_answer_comes_with_the_turn_that_it_answers(user):
    asked = {"role": "assistant", "content": "Happy to plan the party. What are the twins called?"}
    await user.say(*FACTS.values(), asked, "Ida and Mo")
    view = (await user.recall("What are my children's names?"))["memory_view"]
    assert 0 < view.find("What are the twins called?") < view.find("Ida and Mo")


@pytest.mark.parametrize("is_stored", [False, True])
async def test_a_follow_up_is_read_with_its_conversation(user, is_stored):
    sister, cousin = "My sister Hana is a pharmacist", "My cousin Ruth flies cargo planes for DHL"
    await user.say(*FACTS.values(), sister, cousin)
    for name, opening, expected in (("Hana", "I need a present for", sister), ("Ruth", "Plan a day out with", cousin)):
        turns = [("user", f"{opening} {name}"), ("assistant", "Sure, what is your budget?")]
        if is_stored:
            turns.append(("user", "what does she do for work?"))
        await user.say(*({"role": role, "content": text, "conversation_id": name} for role, text in turns))
        assert best(await user.recall("what does she do for work?", conversation_id=name)) == expected
    assert best(await user.recall("What car do I have?", conversation_id="Ruth")) == FACTS["car"]


async def test_the_turn_before_a_follow_up_may_be_its_answer(user):
    said = "My sister Hana is a pharmacist"
    await user.say(*FACTS.values(), {"content": said, "conversation_id": "c"})
    assert said in quoted(await user.recall("what does she do for work?", conversation_id="c"))


async def test_notes_that_bear_on_the_question_are_shown_apart(user):
    await user.say(FACTS["car"])
    for content in ("The user is vegetarian.", "Prefers window seats on flights."):
        await user.send("POST", "/notes", {"content": content})
    result = await user.recall("Suggest something to cook tonight")
    assert contents(result, "notes") == ["The user is vegetarian."] and result["status"] == "ok"
    assert result["memory_view"].splitlines()[-2].startswith("Stored notes")
    assert all("vegetarian" not in claim["text"] for claim in result["claims"])
    for hidden in ({"filter": {"role": "user"}}, {"as_of": "2020-01-01"}):
        result = await user.recall("Am I vegetarian?", **hidden)
        assert result["notes"] == [] and "vegetarian" not in result["memory_view"]
    assert (await user.recall("What car do I have?"))["notes"] == []


@pytest.mark.parametrize("max_tokens", [1, 30, 60, 90, 200])
async def test_notes_and_headings_keep_within_max_tokens(user, max_tokens):
    await user.say(*FACTS.values())
    for day in ("Monday", "Friday", "Sunday"):
        await user.send("POST", "/notes", {"content": f"The user walks the dog on {day}."})
    result = await user.recall("Who walks my dog?", max_tokens=max_tokens)
    assert result["usage"]["view_tokens"] <= max_tokens and result["status"] != "no_evidence"


@pytest.mark.parametrize(
    ("question", "days"),
    [
        ("from 2026-07-04 to 2026-07-15", [4, 9, 15]),
        ("2026-07-04/09", [4, 9]),
        ("What did I say between 5 and 15 July?", [9, 15]),
        ("What happened since 9 July?", [9, 15, 30]),
        ("before 9 July", [1, 4]),
        ("after July 9", [15, 30]),
        ("7月4日到15日我说了什么？", [4, 9, 15]),
        ("7月9号之前聊了啥", [1, 4]),
    ],
)
async def test_a_range_gives_every_day_in_it(user, question, days):
    said = dict(
        zip([1, 4, 9, 15, 30], ["Tiled the porch", "Went rowing", "Sold a lamp", "Mended it", "Baked"], strict=True)
    )
    await user.say(*({"content": text, "ts": f"2026-07-{day:02}T12:00:00Z"} for day, text in said.items()))
    assert quoted(await user.recall(question, now="2026-08-20")) == [said[day] for day in days]


async def test_one_busy_day_does_not_hide_the_others_of_a_range(user):
    await user.say(*({"content": f"Chat line {n}", "ts": "2026-07-04T12:00:00Z"} for n in range(120)))
    await user.say({"content": "Sold a lamp", "ts": "2026-07-09"}, {"content": "Mended it", "ts": "2026-07-15"})
    assert {"Sold a lamp", "Mended it"} <= set(quoted(await user.recall("from 2026-07-04 to 2026-07-15")))


@pytest.mark.parametrize("between", [25, 400])
async def test_a_long_message_gives_a_passage_for_each_part_of_a_question(user, between):
    filler = "The committee then went over the remaining items on the agenda. " * between
    await user.say(f"The ferry leaves from pier nine. {filler}The hostel is called Sea Holly.")
    await user.embedded()
    view = (await user.recall("Where does the ferry leave from, and what is the hostel called?"))["memory_view"]
    assert "pier nine" in view and "Sea Holly" in view


async def test_code_keeps_its_lines(user):
    code = "def retry(call):\n    for attempt in range(3):\n        call()"
    await user.say(f"My retry helper:\n{code}")
    lines = (await user.recall("What was my retry helper?"))["memory_view"].splitlines()
    assert "\n".join(line.removeprefix("  | ") for line in lines[-3:]) == f"{code}”"
    assert code.replace("\n", "\\n") in (await user.context("other", query="my retry helper"))["text"]


async def test_an_operator_in_a_meta_filter_gets_a_warning(user):
    await user.say({"content": "lunch idea", "meta": {"price": 20, "like": True}})
    for meta, warns in (({"price": {"gte": 10}}, True), ({"price": {"$in": [20]}}, True), ({"like": True}, False)):
        scope = {"filter": {"meta": meta}}
        results = [await ask("lunch", **scope) for ask in (user.search, user.lexical, user.semantic, user.recall)]
        results.append(ok(await user.try_context(query="lunch", semantic_recall=scope)))
        assert [any("containment" in warning for warning in result["warnings"]) for result in results] == [warns] * 5


async def test_the_small_held_out_histories_keep_their_figures(quoth):
    """A guard, with bounds a little under what is measured. `python -m experiments.views` gives the real figures."""
    histories = [history for history in load(CORPUS / "check") if len(history.messages) <= 30]
    trials = [await views.run(Driver(quoth.http), histories, stored) for stored in (False, True)]
    means = {name: np.mean(values) for name, values in views.summarise(*trials).items()}
    assert means["Search, recall@3"] >= 0.85
    assert means["The view holds all the evidence"] >= 0.85 and means["Messages quoted in a view"] <= 5
    assert means["The same, after the questions were stored"] >= 0.85
    assert means["Answerable, but no_evidence"] <= 0.05
    assert means["Answerable, and strong"] >= 0.5 and means["Never discussed, and not strong"] >= 0.7
