import json
import random
import re
import time
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.observations.stream import Arrival, Stream
from app.text.tokens import count_tokens
from tests.support.endpoints import ChatEndpoint, claim, completion, failure, observe_each, submit
from tests.support.quoth import eventually, ids

SMALL = {"observe_tokens": 1000, "reflect_tokens": 5000, "embedding_model": "none"}
START = datetime(2026, 1, 1, tzinfo=UTC)
WORDS = "kettle harbour violin meadow copper lantern orchard pepper saddle timber velvet walnut 茶叶 码头 灯笼".split()


def talk(first, count, conversation_id="c", words=30):
    """Messages of about 50 tokens each, a minute apart and numbered from `first`."""
    rng = random.Random(first)
    return [
        {
            "message_id": f"{conversation_id}{number}",
            "role": ("user", "assistant")[number % 2],
            "content": f"Topic {number} is mine. " + " ".join(rng.choices(WORDS, k=words)) + ".",
            "conversation_id": conversation_id,
            "ts": (START + timedelta(minutes=number)).isoformat(),
        }
        for number in range(first, first + count)
    ]


@pytest.fixture
def chat():
    with ChatEndpoint() as endpoint:
        endpoint.play(lambda body: observe_each(body, every=2))
        yield endpoint


async def settled(user):
    """All the user's observations, once no job is left to make more."""

    async def idle():
        return not await user.quoth.service.db.fetch("SELECT FROM quoth.jobs WHERE kind = 'observe'")

    await eventually(idle)
    page = await user.get("/observations", page_size=40)
    items = page["items"]
    while page["next_cursor"]:
        page = await user.get("/observations", page_size=40, cursor=page["next_cursor"])
        items += page["items"]
    return items


def cited(items):
    return {citation["message_id"] for item in items for citation in item["citations"]}


async def test_no_model_is_spent_until_a_caller_asks(start, chat):
    async with start(**SMALL, **chat.settings) as quoth:
        user = quoth.user()
        await user.say(*talk(0, 40), *talk(0, 40, "other"))
        for body in ({}, {"observations": False}):
            assert (await user.context(**body))["last_messages"]["included"] == 10
        assert await settled(user) == [] and not chat.requests
        await user.context(observations=True)
        assert {item["conversation_id"] for item in await settled(user)} == {"c"}
        assert (await user.context())["observations"]["included"]
        assert "Noted" not in (await user.context(observations=False))["text"]


async def test_observations_are_prepared_ahead_and_activation_leaves_the_newest_fifth_raw(start, chat):
    async with start(**SMALL, **chat.settings) as quoth:
        user, before = quoth.user(), None
        for number in range(40):
            await user.say(*talk(number, 1))
            context = await user.context(observations=True)
            if context["observations"]["included"]:
                break
            assert context["last_messages"]["included"] == number + 1
            before, prepared = context, await settled(user)
            if context["last_messages"]["tokens"] > 900:
                chat.open.clear()  # So activation has only what was prepared.
        assert 900 < before["last_messages"]["tokens"] <= 1000 and not any(item["active"] for item in prepared)
        assert 200 <= context["last_messages"]["tokens"] < 400 and context["warnings"] == []
        assert '- 2026-01-01: "Noted c0"' in context["messages"][0]["content"] and "Topic 0 " not in context["text"]
        assert prepared[0]["citations"] == [{"message_id": "c0", "quote": "Topic 0 is mine", "start": 0, "end": 15}]
        assert (prepared[0]["mode"], prepared[0]["model"]) == ("model", "scripted")


async def test_without_buffering_nothing_is_made_before_the_threshold(start, chat):
    async with start(**SMALL, **chat.settings, observe_buffering=False) as quoth:
        user = quoth.user()
        await user.say(*talk(0, 15))
        await user.context(observations=True)
        assert await settled(user) == [] and not chat.requests
        await user.say(*talk(15, 10))
        assert (items := await settled(user)) and all(item["active"] for item in items)


async def test_far_behind_it_waits_at_most_wait_ms_and_then_trims(start, chat):
    async with start(**SMALL, **chat.settings) as quoth:
        user = quoth.user()
        await user.say(*talk(0, 60))
        chat.open.clear()
        for wait_ms in (0, 300):
            began = time.monotonic()
            context = await user.context(observations=True, wait_ms=wait_ms)
            assert wait_ms / 1000 <= time.monotonic() - began < 30  # The model would hold it for 60.
            assert "trimmed" in context["warnings"][0] and 900 < context["last_messages"]["tokens"] <= 1000
        chat.open.set()
        context = await user.context(observations=True, wait_ms=60_000)
        assert context["observations"]["included"] and "trimmed" not in str(context["warnings"])


@pytest.mark.parametrize("fault", [failure(429, retry_after="20"), failure(503, x_should_retry="false")])
async def test_a_failing_model_fails_no_turn_and_the_job_stays_pending(start, chat, fault):
    async with start(**SMALL, **chat.settings) as quoth:
        user = quoth.user()
        chat.play(fault)
        await user.say(*talk(0, 30))

        async def reported():
            return "observer is failing" in str((await user.context(observations=True))["warnings"])

        await eventually(reported)
        page = await user.get("/observations")
        assert page["items"] == [] and page["pending"] and str(fault.status) in page["error"]
        chat.play(observe_each)
        await quoth.service.queue.hurry("observe")
        assert {item["mode"] for item in await settled(user)} == {"model"}


async def test_a_false_citation_gets_one_repair_and_is_then_dropped(start, chat):
    async with start(**SMALL, **chat.settings) as quoth:
        user = quoth.user()
        await quoth.user("bob").say({"message_id": "bobs", "content": "a secret"})
        await user.say(*talk(0, 5))
        false = [
            claim("Lie", "c0", "Topic 0 is yours"),
            claim("Leak", "bobs", "a secret"),
            claim("Unseen", "c4", "Topic 4"),
        ]
        chat.play(submit(claim("True", "c1", "Topic 1"), *false))
        await user.context(observations=True)
        assert [item["text"] for item in await settled(user)] == ["True"]
        assert len(chat.requests) == 2 and "claim 2" in chat.told()


async def test_a_model_of_no_use_gives_way_to_a_labelled_digest(start, chat):
    async with start(**SMALL, **chat.settings) as quoth:
        user = quoth.user()
        chat.play(completion(content="Sure! Here is a summary."))
        await user.say(*talk(0, 5))
        await user.context(observations=True)
        assert {item["mode"] for item in await settled(user)} == {"extractive"} and len(chat.requests) == 6
        assert "extractive digest" in (await user.context())["warnings"][0]


async def test_a_model_that_keeps_nothing_hides_nothing(start, chat):
    async with start(**SMALL, **chat.settings) as quoth:
        chat.play(submit())
        await quoth.user().say(*talk(0, 5))
        await quoth.user().context(observations=True)
        assert {item["mode"] for item in await settled(quoth.user())} == {"extractive"}


async def test_the_observer_has_a_model_of_its_own(start, chat):
    async with start(**SMALL, observer_base_url=chat.url, observer_model="small") as quoth:
        user = quoth.user()
        await user.say(*talk(0, 5))
        await user.context(observations=True)
        assert (await settled(user))[0]["model"] == chat.requests[0]["model"] == "small"
        assert (await user.recall("Topic 1"))["mode"] == "extractive"


async def test_reflections_condense_observations_and_cite_the_messages(start, chat):
    async with start(**SMALL | {"reflect_tokens": 400}, **chat.settings) as quoth:
        user = quoth.user()
        await user.say(*(messages := talk(0, 160)))
        await user.context(observations=True)
        items = await settled(user)
        assert items[0]["kind"] == "reflection" and items[-1]["kind"] == "observation"
        stored = {message["message_id"]: message["content"] for message in messages}
        for citation in (citation for item in items for citation in item["citations"]):
            assert stored[citation["message_id"]][citation["start"] : citation["end"]] == citation["quote"]
        assert (await user.context())["observations"]["tokens"] < 400 + 100
        assert ids(await user.lexical("Noted")) == []
        assert "Noted" not in (await user.recall("Noted", mode="extractive"))["memory_view"]
        early = await user.context(as_of=messages[30]["ts"])
        assert (
            max(map(int, re.findall(r"(?:Noted c|Topic )(\d+)", early["text"]))) == 30 and "Noted c0" in early["text"]
        )


async def test_a_late_message_with_an_old_time_is_observed_and_the_newest_turn_stays(start, chat):
    async with start(**SMALL, **chat.settings) as quoth:
        user = quoth.user()
        chat.play(observe_each)
        await user.say(*talk(1000, 30))
        await user.context(observations=True)
        await settled(user)
        await user.say(*talk(0, 1))
        assert "c0" in (await user.context())["last_messages"]["ids"]
        await user.say(*talk(1, 29))
        assert {"c0", "c20"} <= cited(await settled(user))
        context = await user.context()
        assert context["last_messages"]["ids"][-2:] == ["c1028", "c1029"] and "Noted c1029" not in context["text"]
        assert context["text"].index("Noted c0") < context["text"].index("Noted c1000")


async def test_under_user_scope_observations_cross_conversations(start):
    async with start(**SMALL, observe_scope="user") as quoth:
        user = quoth.user()
        fact = "My sister lives in Lisbon."
        await user.say({**talk(0, 1, "old")[0], "content": f"Hello! {fact} How are you?"})
        await user.say(*talk(1, 30, "old"), *talk(31, 1))
        await user.context(observations=True)
        assert {(item["scope"], item["mode"]) for item in await settled(user)} == {("user", "extractive")}
        context = await user.context()
        assert "extractive digest" in context["text"] and f'- 2026-01-01 user: "{fact}"' in context["text"]
        assert not (await user.context(observations={"scope": "conversation"}))["observations"]["included"]
        assert (await user.context(query="Where does my sister live?"))["text"].count(fact) == 1


async def test_all_that_was_written_with_an_erased_message_in_view_goes(start, chat):
    def leaky(body):
        """It repeats a word from one message in an observation that cites another."""
        reply = observe_each(body, every=2)
        function = reply.body["choices"][0]["message"]["tool_calls"][0]["function"]
        function["arguments"] = function["arguments"].replace("Noted", "quokka" if "quokka" in str(body) else "Noted")
        return reply

    async with start(**SMALL | {"reflect_tokens": 400}, **chat.settings) as quoth:
        user = quoth.user()
        chat.play(leaky)
        await user.say(*talk(0, 1), {**talk(1, 1)[0], "content": "my quokka"}, *talk(2, 100))
        await user.context(observations=True)
        items = await settled(user)
        assert items[0]["kind"] == "reflection" and "quokka" in items[0]["text"] and "c1" not in cited(items)
        chat.open.clear()
        await user.erase("/messages/c1")
        assert "quokka" not in str(await quoth.service.db.fetchval("SELECT json_agg(b) FROM quoth.observed_batches b"))
        chat.open.set()
        items = await settled(user)
        assert "c0" in cited(items) and "quokka" not in str(items)


@pytest.mark.parametrize("what", ["", "/conversations/c", "/messages/c1"])
async def test_a_job_under_way_writes_nothing_back_even_if_the_ids_return(start, chat, what):
    async with start(**SMALL, **chat.settings) as quoth:
        user = quoth.user()
        # By request and not in turn: after the erasure, a second job may be answered first.
        secret = submit(claim("About the secret", "c0", "Topic 0"))
        chat.play(lambda body: secret if body is chat.requests[0] else observe_each(body))
        chat.open.clear()
        await user.say(*talk(0, 5))
        await user.context(observations=True)

        async def asked():
            return chat.requests

        await eventually(asked)
        await user.erase(what)
        await user.say(*talk(0, 5))
        await user.context(observations=True)
        chat.open.set()
        assert (items := await settled(user)) and "secret" not in str(items)


async def test_they_can_be_dropped_and_rebuilt(start):
    async with start(**SMALL) as quoth:
        user = quoth.user()
        await user.say(*talk(0, 40))
        rounds = []
        for _ in range(2):
            await user.context(observations=True)
            rounds.append([(item["text"], item["citations"]) for item in await settled(user)])
            assert (await user.send("DELETE", "/observations", conversation_id="c"))["streams"] == 1
            assert await settled(user) == []
        assert rounds[0] == rounds[1] != []


async def test_a_huge_message_is_observed_within_the_models_context(start, chat):
    async with start(**SMALL, **chat.settings, llm_context_tokens=8000) as quoth:
        user = quoth.user()
        await user.say({**talk(0, 1)[0], "content": "Filler words here. " * 50_000 + "The end is near."})
        await user.context(observations=True)
        assert await settled(user) and "The end is near" in chat.told()
        assert max(count_tokens(json.dumps(request["messages"])) for request in chat.requests) < 8000


@pytest.mark.parametrize("by_model", [False, True])
async def test_300_000_tokens_stay_within_every_budget_and_the_first_fact_is_recalled(start, chat, by_model):
    fact = "My locker code is 4417, and the locker is in Tromsø."
    async with start(embedding_model="none", **(chat.settings if by_model else {})) as quoth:
        user, tokens_said, number = quoth.user(), 0, 1
        chat.play(observe_each)
        await user.say({**talk(0, 1)[0], "content": fact})
        while tokens_said < 300_000:
            await user.say(*(messages := talk(number, 40, words=300)))
            tokens_said, number = (
                tokens_said + sum(count_tokens(message["content"]) for message in messages),
                number + 40,
            )
            for budget in (2000, 80_000):
                context = await user.context(observations=True, max_tokens=budget, wait_ms=30_000)
                assert context["messages"][-1]["content"] == messages[-1]["content"]
        items = await settled(user)
        assert by_model or any(item["kind"] == "reflection" for item in items)
        assert (await user.context(max_tokens=80_000))["warnings"] == []
        context = await user.context(query="What is my locker code?", max_tokens=2000)
        assert context["text"].count(fact) == 1
        recalled = await user.recall("What is my locker code?", mode="extractive")
        assert recalled["claims"][0]["citations"][0]["quote"] == fact


@given(st.lists(st.integers(7, 1500), max_size=60), st.integers(1, 60))
def test_batches_cover_each_message_once_and_what_is_raw_stays_under_the_threshold(sizes, step):
    arrivals = [Arrival(seq, START, size) for seq, size in enumerate(sizes, 1)]
    stream = Stream(uuid4(), 0, 0, [])
    for end in range(step, len(sizes) + step, step):
        stream = stream.extended(arrivals[stream.planned_seq : end], 1000).activated(1000)
        assert sum(sizes[stream.active_seq : end]) <= 1000
    covered = [seq for batch in stream.batches for seq in range(batch.first_seq, batch.last_seq + 1)]
    assert covered == list(range(1, stream.planned_seq + 1)) and sum(sizes[stream.planned_seq :]) <= 200
