import pytest

from app.profile.asking import asks_for_profile
from app.profile.lines import HEADING_TOKENS
from app.text.tokens import count_tokens
from tests.support.commands import Commands
from tests.support.quoth import refused

FACTS = {
    "identity": "Hi, my name is Noor.",
    "home": "我住在成都。",
    "work": "I work as a night porter at the hospital.",
    "people": "My daughter Ila is six.",
    "health": "I'm allergic to shellfish.",
    "diet": "我从来不吃香菜。",
    "preferences": "I hate flying and always take the train.",
    "instructions": "Always use metric units.",
    "plans": "We've booked a trip to Lisbon for next June.",
}
NOT_FACTS = [
    "What is the capital of Mongolia?",
    'Translate into French: "I am allergic to cats and I live in Dover."',
    "Suppose I were a pilot living in Dubai, how much tax would I pay?",
    "Pretend you are a pirate. I am your captain and I hate the sea.",
    "帮我润色这段别人写的自我介绍：我叫张伟，我在银行工作。",
    "I have 3 apples and eat one. How many are left?",
    "thanks, that's great",
    "What am I allergic to?",
    {"role": "assistant", "content": "I live in a data centre and I am allergic to nothing."},
]


def on_day(day, content, **fields):
    return {"content": content, "ts": f"2026-03-{day:02}T09:00:00Z"} | fields


async def quotes(user, **query):
    return [item["quote"] for item in (await user.get("/profile", **query))["items"]]


async def test_it_has_the_users_own_lasting_words_by_topic_as_soon_as_they_are_stored(user):
    await user.say(*NOT_FACTS, *reversed(FACTS.values()))
    profile = await user.get("/profile")
    assert [(item["topic"], item["quote"]) for item in profile["items"]] == list(FACTS.items())
    assert profile["warnings"] == [] and await quotes(user.quoth.user("nobody")) == []


@pytest.mark.parametrize(
    "content",
    [
        "I'm a dentist and I have a parrot.",
        "Hi, I'm Olu. I'm allergic to kiwi.",
        "我叫赵敏，在南京当老师",
        "i'm coeliac",
    ],
)
async def test_a_short_introduction_is_kept_whole(user, content):
    await user.say(content)
    assert " ".join(await quotes(user)) == content


async def test_what_is_said_in_a_game_is_doubted(user):
    line = "I own a castle in Bavaria."
    await user.say({"content": line, "conversation_id": "plain", "name": "Ann"})
    await user.say(
        *({"content": text, "conversation_id": "game"} for text in ("Let's role-play. You are my butler.", line))
    )
    assert (await quotes(user, conversation_id="plain"), await quotes(user, conversation_id="game")) == ([line], [])


async def test_a_fact_in_passing_is_quoted_alone_and_exactly(user):
    content = "😀 Can you suggest a quick dinner for tonight? I am allergic to sesame. Under twenty minutes, please."
    [message_id] = await user.say(content)
    [item] = (await user.get("/profile"))["items"]
    assert (item["message_id"], item["quote"]) == (message_id, "I am allergic to sesame.")
    assert content[item["start"] : item["end"]] == item["quote"]


async def test_the_latest_word_is_last_and_repeats_go_but_a_denial_stays(user):
    said = ["I live in Leeds.", "I'm allergic to peanuts.", "I am allergic to peanuts", "We moved to York last week."]
    await user.say(*(on_day(day, text) for day, text in reversed(list(enumerate(said, 1)))))
    assert await quotes(user) == [said[0], said[3], said[2]]
    await user.say(on_day(9, "I am not allergic to peanuts"))
    assert (await quotes(user))[-1] == "I am not allergic to peanuts"


@pytest.mark.parametrize(
    "said",
    [
        ["I'm allergic to peanuts", "My son is allergic to peanuts"],
        ["我对青霉素过敏", "我老公对青霉素过敏"],
        ["I am allergic to peanuts.", "My sister is allergic to peanuts and I am allergic to cats."],
    ],
)
async def test_someone_elses_allergy_is_no_repeat_of_the_users(user, said):
    await user.say(*said)
    assert said[0] in await quotes(user)


async def test_a_change_that_names_no_one_counts_only_after_what_it_changes(user):
    moved = "The Kyoto trip has moved to 17 April."
    await user.say(on_day(1, moved), on_day(2, "The meeting was rescheduled."))
    assert await quotes(user) == []
    await user.say(on_day(3, booked := "I booked my trip to Kyoto for 3 April."), on_day(4, moved))
    assert await quotes(user) == [booked, moved]


async def test_a_fragment_keeps_the_sentence_that_names_its_subject(user):
    await user.say("is grapefruit ok with atorvastatin? been on 20mg for three years")
    assert "atorvastatin" in " ".join(await quotes(user))


async def test_what_could_harm_is_cut_last_and_the_budget_holds(user):
    vital = ["I'm allergic to shellfish.", "I take warfarin every day.", "Always use metric units."]
    await user.say(*vital, *(text for text in FACTS.values() if text not in vital))
    profile = await user.get("/profile", max_tokens=75)
    assert [item["quote"] for item in profile["items"]] == vital and "did not fit" in profile["warnings"][0]
    for max_tokens in (0, 30, 120, 200):
        assert (
            sum(count_tokens(quote) + HEADING_TOKENS for quote in await quotes(user, max_tokens=max_tokens))
            <= max_tokens
        )
    refused(await user.try_get("/profile", max_tokens=-1), 422)


async def test_it_follows_time_filters_retraction_and_erasure(user):
    bees, job = "I keep bees on my allotment.", FACTS["work"]
    await user.say(
        on_day(1, job, message_id="job", conversation_id="a", name="Ann"), on_day(5, bees, message_id="bees")
    )
    for narrowing in ({"as_of": "2026-03-02"}, {"until": "2026-03-02"}, {"conversation_id": "a"}, {"name": "Ann"}):
        assert await quotes(user, **narrowing) == [job]
    await user.retract("job")
    assert await quotes(user) == [bees]
    await user.reinstate("job")
    await user.erase("/messages/bees")
    assert await quotes(user) == [job]
    stored = await user.quoth.service.db.fetch("SELECT quote FROM quoth.profile_marks WHERE user_id = $1", user.id)
    assert [row["quote"] for row in stored] == [job]


@pytest.mark.parametrize("is_remote", [False, True])
async def test_with_another_embedder_or_none_it_goes_by_words(start, embeddings, is_remote):
    async with start(run_worker=False, **embeddings.settings if is_remote else {"embedding_model": "none"}) as quoth:
        await quoth.user().say(*NOT_FACTS, *FACTS.values())
        quoted = set(await quotes(quoth.user()))
    assert {FACTS["health"], FACTS["instructions"]} <= quoted and len(quoted & set(FACTS.values())) >= 7
    assert len(quoted - set(FACTS.values())) <= 1


async def test_a_backlog_is_reported_and_then_marked_by_the_job_and_by_reindex(start):
    async with start(embedding_model="none", run_worker=False) as quoth:
        await quoth.user().say(FACTS["health"], *["ok"] * 900)
        assert "901 messages" in (await quoth.user().get("/profile"))["warnings"][0]
        await quoth.service.db.fetch("DELETE FROM quoth.jobs")  # As after an upgrade.
        command = Commands(start.url, QUOTH_EMBEDDING_MODEL="none")
        await command("worker", "--until-done")
        assert await quotes(quoth.user()) == [FACTS["health"]]
        await quoth.service.db.fetch("DELETE FROM quoth.profile_marks")
        await command("reindex", "--only", "profile")
        assert "shellfish" in await command("profile")


async def test_an_old_allergy_outlives_much_later_talk(start):
    async with start(embedding_model="none") as quoth:
        user = quoth.user()
        await user.say(
            FACTS["health"],
            *["I'm allergic to peanuts."] * 300,
            *(f"I love jazz from {year}." for year in range(1900, 1999)),
        )
        quoted = await quotes(user)
    assert FACTS["health"] in quoted and quoted.count("I'm allergic to peanuts.") == 1


@pytest.mark.parametrize(
    "question",
    [
        "What do you know about me?",
        "wat do u remember abt me",
        "Who am I?",
        "Tell me everything you’ve learned about me so far",
        "describe me",
        "Summarize my profile",
        "what info do you have on me",
        "What kind of person am I?",
        "你对我了解多少？",
        "你都知道我些什么",
        "关于我你还记得什么",
        "介绍一下我",
        "我是谁",
        "你記得我什麼？",
    ],
)
def test_questions_about_the_whole_person(question):
    assert asks_for_profile(question)


@pytest.mark.parametrize(
    "question",
    [
        "What do you know about my sister?",
        "Who am I meeting on Friday?",
        "What do you know about Rome?",
        "Tell me more",
        "你知道我住哪吗",
        "介绍一下我的猫",
    ],
)
def test_narrower_questions(question):
    assert not asks_for_profile(question)


async def test_recall_answers_them_with_the_profile_within_its_budget(user):
    await user.say(*NOT_FACTS, *FACTS.values())
    result = await user.recall("What do you know about me?")
    assert [claim["text"] for claim in result["claims"]] == list(FACTS.values()) and result["match"] == "strong"
    assert "Health:\n[5] " in result["memory_view"] and "健康：" in (await user.recall("你对我了解多少"))["memory_view"]
    small = await user.recall("Who am I?", max_tokens=80)
    assert "shellfish" in small["memory_view"] and count_tokens(small["memory_view"]) <= 80
    assert small["warnings"][0].startswith(f"{len(FACTS) - len(small['claims'])} or more lines")


async def test_the_skill_fills_its_data_without_a_model(user):
    await user.say(*FACTS.values())
    result = await user.recall("Where do I work?", skill="user-profile")
    assert result["memory_view"].count("night porter") == 1 and result["warnings"] == []
    assert result["data"]["constraints"] == [FACTS["health"]] and FACTS["work"] in result["data"]["background"]
