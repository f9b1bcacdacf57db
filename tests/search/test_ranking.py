import json

import numpy as np
import pytest

from app.errors import SetupError
from app.log.visibility import Visibility
from app.search.ranking.ordering import MeasuredCandidates, in_order
from app.search.ranking.relevance import RELEVANCE_FILE, features
from app.search.ranking.scorer import RankingMode, Scorers
from app.text.times import parse_time
from experiments import retrieval
from experiments.driver import Driver
from experiments.fitting import SAMPLE
from experiments.histories import load
from tests.support.quoth import contents, ids

LUNCHES = [
    {"content": "I had ramen for lunch", "ts": "2026-03-01T13:00:00+08:00"},
    {"content": "I had pizza for lunch", "ts": "2026-03-09T07:00:00+08:00"},
    {"content": "I had salad for lunch", "ts": "2026-03-15T13:00:00+08:00"},
    {"content": "Last Friday I had dumplings for lunch", "ts": "2026-03-24T13:00:00+08:00"},
]


async def recall_at_5(quoth, histories):
    summary = retrieval.summarise(await retrieval.run(Driver(quoth.http), histories))
    return {method: figures["recall"]["5"] for method, figures in summary.items()}


@pytest.mark.parametrize("left_out", [(), ("conversation_id",)])
async def test_the_ranking_beats_plain_fusion_on_the_sample(quoth, left_out):
    """The ranking's weights were not fitted on the sample."""
    recall = await recall_at_5(quoth, [history.without(*left_out) for history in load(SAMPLE)])
    assert recall["ranked"] >= 0.85 and recall["ranked"] > recall["fusion"] + 0.05


async def test_without_vectors_the_ranking_beats_bm25_on_the_sample(start):
    async with start(embedding_model="none") as quoth:
        recall = await recall_at_5(quoth, load(SAMPLE))
    assert recall["ranked"] > recall["lexical"] + 0.15


@pytest.mark.parametrize(
    ("question", "now", "dish"),
    [
        ("What did I have for lunch yesterday?", "2026-03-02T09:00:00+08:00", "ramen"),
        ("What did I have for lunch yesterday?", "2026-03-10T09:00:00+08:00", "pizza"),
        ("我昨天午饭吃了什么？", "2026-03-09T22:00:00Z", "pizza"),  # Already the 10th on the user's own clock.
        ("3月15日我午饭吃了什么？", "2026-06-01", "salad"),
        ("What did I have for lunch on 20 March 2026?", "2026-06-01", "dumplings"),
    ],
)
async def test_dates_in_the_question_choose_the_day(user, question, now, dish):
    await user.say(*LUNCHES)
    assert dish in contents(await user.search(question, now=now))[0]


async def test_a_question_with_no_topic_gets_what_was_said_then(user):
    await user.say(*LUNCHES)
    for question in ("What did I say last week?", "上周我们聊了什么？"):
        assert contents(await user.recall(question, now="2026-03-17"), "evidence") == [
            lunch["content"] for lunch in LUNCHES[1:3]
        ]
    assert (await user.recall("What did I say yesterday?", now="2026-03-05"))["status"] == "no_evidence"
    assert (await user.recall("What did we talk about?"))["status"] == "ok"
    at_the_edge = {"now": "2026-03-09T12:00:00Z", "timezone": "Europe/London"}
    assert contents(await user.recall("What did I say yesterday?", **at_the_edge), "evidence") == [
        LUNCHES[1]["content"]
    ]


async def test_a_named_speaker_is_who_spoke_not_a_keyword(user):
    await user.say(
        {"name": "Ben", "content": "Ada, I adopted a dog!"},
        {"name": "Ada", "content": "I adopted a cat."},
        {"name": "Ben", "content": "Nice weather, Ada."},
    )
    assert contents(await user.search("What did Ada adopt?"))[0] == "I adopted a cat."
    assert contents(await user.search("What did Ben adopt?"))[0] == "Ada, I adopted a dog!"


async def test_ids_and_order_of_arrival_do_not_matter(user, quoth):
    [history, _] = load(SAMPLE)
    twin = quoth.user(user.id + "-twin")
    await user.say(*history.messages)
    await twin.say(
        *(
            {**message, "message_id": None, "conversation_id": message["conversation_id"][::-1]}
            for message in reversed(history.messages)
        )
    )
    results = []
    for searcher in (user, twin):
        await searcher.embedded()
        results.append(contents(await searcher.search("Who is my manager?")))
    assert results[0] == results[1]


async def test_the_candidates_are_bounded_and_an_old_match_is_among_them(start):
    async with start(embedding_model="none") as quoth:
        user = quoth.user()
        [needle] = await user.say({"content": "My locker is number 88", "ts": "2020-01-01"})
        for _ in range(3):
            await user.say(*(f"My number {n} is fine" for n in range(1000)))
        assert ids(await user.search("What is my locker number?"))[0] == needle
        assert (await user.recall("What is my locker number?"))["limits"]["messages_considered"] < 300
        assert len(ids(await user.search("number", top_k=200))) == 200


@pytest.mark.parametrize("now", ["0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z", "2026-01-01"])
@pytest.mark.parametrize(
    "question", ["today, yesterday, tomorrow, last year, in May, 999 years ago", "?", "the", "辣" * 16_000]
)
async def test_no_question_and_no_present_is_an_error(user, question, now):
    await user.say({"content": "I keep bees today", "name": "(", "ts": now}, {"content": "", "name": " x"}, "!!")
    result = await user.search(question, now=now, explain=True, timezone="Asia/Tokyo")
    assert all(np.isfinite(item["score"]) for item in result["items"])


@pytest.mark.parametrize("mode", RankingMode)
async def test_the_shipped_weights_name_exactly_the_signals_that_are_measured(user, mode):
    await user.say("I keep bees")
    gatherer, now = user.quoth.service.ranker.gatherer, parse_time("2026-01-01")
    measured = MeasuredCandidates.of(await gatherer.gather(Visibility(user.id), "bees", now, 10, mode=mode))
    scorer, relevance = Scorers.load(None)[mode], Scorers.load(RELEVANCE_FILE)[mode]
    assert list(measured.signals) == scorer.signals
    assert set(features(measured, *in_order(measured, scorer))) == set(relevance.signals)


async def test_weights_in_the_first_releases_form_still_load_and_decide(start, tmp_path):
    """They have nothing for the tuned model, and name a signal that is gone."""
    shortest_first = {"signals": {"form.length": [-9, 0], "pace.slow": [1, 0]}, "bias": [0], "output": [0]}
    path = tmp_path / "mine.json"
    path.write_text(json.dumps({"with_vectors": shortest_first, "keywords_only": shortest_first}))
    async with start(ranking_weights=path) as quoth:
        await quoth.user().say("I keep bees on the roof", "Hello")
        assert contents(await quoth.user().search("Do I keep bees?")) == ["Hello", "I keep bees on the roof"]
        assert "I keep bees on the roof" in contents(await quoth.user().recall("Do I keep bees?"), "evidence")


def test_shares_add_up_to_the_difference_in_score():
    scorer = Scorers.load(None)[RankingMode.TUNED]
    rows = np.random.default_rng(0).random((50, len(scorer.signals)))
    assert scorer.shares(rows, rows[0]).sum(axis=1) == pytest.approx(scorer.score(rows) - scorer.score(rows[0]))


def test_a_bad_weights_file_names_its_setting(tmp_path):
    with pytest.raises(SetupError, match="QUOTH_RANKING_WEIGHTS"):
        Scorers.load(tmp_path / "missing.json")


async def test_with_another_embedder_the_only_message_with_all_the_words_comes_first(start):
    topics = ["the garden", "my laptop", "the yearly report", "our holiday", "a leaking tap", "the school play"]
    frames = [
        "Could you help with {}?",
        "Take {} one step at a time.",
        "I spent all day on {}.",
        "A break from {} may help.",
    ]
    talk = [
        {
            "role": ["user", "assistant"][number % 2],
            "content": frames[number % 4].format(topics[number // 2 * 5 % 6]),
            "ts": 1_700_000_000 + 3600 * number,
            "conversation_id": f"c{number // 40}",
        }
        for number in range(160)
    ]
    talk[80]["content"] = "My bike padlock is 9052"
    async with start(embedding_model="Xenova/all-MiniLM-L6-v2") as quoth:
        await (user := quoth.user()).say(*talk)
        await user.embedded()
        for query in ("bike padlock", "What is my bike padlock?"):
            assert contents(await user.search(query))[0] == "My bike padlock is 9052"
