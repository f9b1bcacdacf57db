import asyncio
import time

import pytest

from app.text.tokens import count_tokens
from tests.support.endpoints import Reply, failure
from tests.support.quoth import contents, eventually, ok, refused

TEXTS = ["apple pie", "blue whale", "bad text", "cold river", "dry desert"]


async def assert_on_the_right_messages(user, embeddings, texts):
    for text in texts:
        [hit] = (await user.semantic(query_embedding=embeddings.vector(text), top_k=1))["items"]
        assert (hit["content"], hit["semantic_score"]) == (text, pytest.approx(1, abs=0.01))


async def held_up(user):
    async def check():
        status = await user.status()
        return status["error"] and status

    return await eventually(check)


async def test_a_message_of_a_moment_ago_is_found_by_meaning_without_the_worker(start):
    async with start(run_worker=False) as quoth:
        user = quoth.user()
        await user.say("我不吃辣", "")
        assert (await user.status())["pending"] == 2
        assert contents(await user.recall("我有哪些饮食偏好？"), "evidence") == ["我不吃辣"]
        await user.say(*(f"line {n} on bees" for n in range(50)))
        result = await user.recall("bees")
        assert result["status"] == "ok" and result["limits"]["coverage"]["pending"] == 50
        assert "50 of 52" in result["warnings"][0]


@pytest.mark.parametrize("down_from_the_start", [True, False])
@pytest.mark.parametrize("status", [500, 503])
async def test_an_outage_leaves_a_gap_that_closes_by_itself(start, embeddings, status, down_from_the_start):
    def down(*_):
        return failure(status)

    healthy = embeddings.fault
    embeddings.fault = down if down_from_the_start else healthy
    async with start(**embeddings.settings) as quoth:
        embeddings.fault = down
        user = quoth.user()
        await user.say(*TEXTS)
        assert contents(await user.lexical("whale")) == ["blue whale"]
        ranked = await user.search("whale")
        assert contents(ranked)[0] == "blue whale" and ranked["coverage"]["pending"] == 5
        assert str(status) in (await user.recall("whale"))["warnings"][0]
        assert str(status) in refused(await user.try_search("semantic_search", "whale"), 503)
        assert (await held_up(user))["failed"] == 0
        embeddings.fault = healthy
        assert (await user.embedded())["embeddings"] == 5
        await assert_on_the_right_messages(user, embeddings, TEXTS)


async def test_a_rate_limited_job_stays_pending_and_waits_as_told(start, embeddings):
    async with start(**embeddings.settings) as quoth:
        await quoth.service.resume_jobs()  # Starting up does this too, and must not cut the backoff short later.
        times = []

        def refuse_the_first_call(*_):
            times.append(time.monotonic())
            return len(times) == 1 and failure(429, Retry_After=2)

        embeddings.fault = refuse_the_first_call
        user = quoth.user()
        await user.say(*TEXTS)
        status = await held_up(user)
        assert (status["pending"], status["failed"]) == (5, 0) and "429" in status["error"]
        await user.embedded()

        async def error_is_gone():  # It goes with the job's row, a moment after the last vector is stored.
            return (await user.status())["error"] is None

        await eventually(error_is_gone)
        assert times[1] - times[0] >= 2


def reject(status):
    return lambda texts, _: "bad text" in texts and failure(status)


def corrupt(embedding):
    def fault(texts, items):
        if "bad text" in texts:
            items[texts.index("bad text")]["embedding"] = embedding

    return fault


def omit(texts, items):
    return Reply({"data": [item for text, item in zip(texts, items, strict=True) if text != "bad text"]})


@pytest.mark.parametrize(
    "fault", [reject(400), reject(500), corrupt([1, 2, 3]), corrupt([0] * 64), corrupt("AAAA"), corrupt(None), omit]
)
async def test_one_bad_text_fails_alone_and_can_be_retried(start, embeddings, fault):
    async with start(**embeddings.settings) as quoth:
        healthy, embeddings.fault = embeddings.fault, fault
        user = quoth.user()
        await user.say(*TEXTS)
        status = await user.embedded()
        assert (status["embeddings"], status["failed"]) == (4, 1) and status["error"]
        await assert_on_the_right_messages(user, embeddings, [text for text in TEXTS if text != "bad text"])
        assert "could not be embedded" in (await user.search("river"))["warnings"][0]
        embeddings.fault = healthy
        queued = ok(await quoth.http.post(f"{user.path}/embeddings/enqueue"))
        assert (queued["missing"], queued["scheduled"]) == (1, 1)
        assert (await user.embedded())["embeddings"] == 5


async def test_answers_out_of_order_go_to_the_right_messages(start, embeddings):
    embeddings.fault = lambda _, items: items.reverse()
    async with start(**embeddings.settings) as quoth:
        await quoth.user().say(*TEXTS)
        await quoth.user().embedded()
        await assert_on_the_right_messages(quoth.user(), embeddings, TEXTS)


async def test_requests_keep_within_providers_limits(start, embeddings):
    embeddings.fault = lambda texts, _: len(texts) > 10 and failure(413)
    async with start(**embeddings.settings, embedding_api_key="secret") as quoth:
        user = quoth.user()
        await user.say("长" * 20_000, "word " * 20_000, "", " \n", *(f"line {n}" for n in range(100)))
        status = await user.embedded()
        assert (status["embeddings"], status["failed"], status["truncated"]) == (104, 0, 0)
        await user.search("很长的问题" * 3000)
    assert max(len(request["input"]) for request in embeddings.requests) <= 32
    assert max(map(count_tokens, embeddings.texts)) <= 400
    assert {headers["Authorization"] for headers in embeddings.headers} == {"Bearer secret"}


@pytest.mark.parametrize("name", ["scripted", "renamed"])
async def test_a_change_of_model_and_size_starts_the_backfill_by_itself(start, embeddings, name):
    async with start(**embeddings.settings) as quoth:
        await quoth.user().say(*TEXTS)
        await quoth.user().embedded()
    embeddings.dimensions = 3072
    async with start(**{**embeddings.settings, "embedding_model": name}) as quoth:
        user = quoth.user()
        assert (await user.embedded())["model"] == name
        await assert_on_the_right_messages(user, embeddings, TEXTS)
        refused(await user.try_search("semantic_search", query_embedding=[1] * 64), 422)
        sizes = "SELECT array_agg(DISTINCT vector_dims(embedding)) FROM quoth.vectors"
        assert await quoth.service.db.fetchval(sizes) == [64, 3072]
        await quoth.service.db.fetch("UPDATE quoth.embedding_progress SET embedded_at = now() - interval '8 days'")
        await user.say("one more")

        async def old_vectors_gone():
            return await quoth.service.db.fetchval(sizes) == [3072]

        await eventually(old_vectors_gone)


async def test_a_restart_embeds_nothing_twice(start, embeddings):
    for _ in range(2):
        async with start(**embeddings.settings) as quoth:
            await quoth.user().say({"message_id": "m", "content": "apple pie"})
            await quoth.user().embedded()
    assert embeddings.texts.count("apple pie") == 1


async def test_an_import_does_not_hold_up_another_users_new_message(start):
    async with start() as quoth:
        importers = [quoth.user(f"importer{n}") for n in range(6)]
        items = [f"Entry {n}" for n in range(600)]
        await asyncio.gather(*(importer.say(*items) for importer in importers))
        await quoth.user().say("I keep bees")
        await quoth.user().embedded()
        assert min([(await importer.status())["pending"] for importer in importers]) > 300


async def test_a_backlog_is_embedded_newest_first(start, embeddings):
    async with start(**embeddings.settings) as quoth:
        await quoth.user().say(*(f"line {n}" for n in range(300)))
        await quoth.user().embedded()
    assert embeddings.texts.index("line 299") < embeddings.texts.index("line 150") < embeddings.texts.index("line 0")


@pytest.mark.parametrize("broken", [False, True])
async def test_without_a_model_keywords_and_recall_work_and_say_so(start, tmp_path, broken):
    async with start(embedding_model=str(tmp_path) if broken else "none", cache_dir=tmp_path / "cache") as quoth:
        user = quoth.user()
        await user.say("I am allergic to peanuts", "The train is late")
        result = await user.recall("What am I allergic to?")
        assert contents(result, "evidence")[0] == "I am allergic to peanuts"
        assert "QUOTH_EMBEDDING_MODEL" in result["warnings"][0]
        assert "QUOTH_EMBEDDING_MODEL" in refused(await user.try_search("semantic_search", "nuts"), 503)
        assert ok(await quoth.http.get("/readyz"))["warnings"]
        assert (await user.status())["enabled"] is broken


async def test_reindexing_while_the_backlog_is_planned_completes(start, embeddings):
    async with start(**embeddings.settings) as quoth:
        user = quoth.user()
        for batch in range(8):
            await asyncio.gather(
                user.say(*(f"line {batch} {n}" for n in range(100))), quoth.service.embeddings.rebuild(user.id)
            )
        assert (await user.embedded())["error"] is None
        assert await quoth.service.db.fetchval("SELECT count(*) FROM quoth.vectors") == 800


async def test_a_backlog_with_gaps_and_vectors_past_its_planned_seq_goes_on(start, embeddings):
    async with start(**embeddings.settings) as quoth:
        user, db = quoth.user(), quoth.service.db
        await user.say("one", "two")
        await user.embedded()
        await db.fetch("INSERT INTO quoth.embedding_gaps SELECT user_id, seq, model FROM quoth.vectors WHERE seq = 1")
        await db.fetch("DELETE FROM quoth.embedding_progress")
        await user.say("three")
        assert (await user.embedded())["embeddings"] == 3


async def test_after_one_wait_for_a_silent_endpoint_calls_skip_it_until_it_answers(start, embeddings):
    async with start(**embeddings.settings, embedding_timeout_seconds=1) as quoth:
        user = quoth.user()
        await user.say("I keep bees")
        await user.embedded()
        embeddings.open.clear()
        for question in ("bees first", "bees second", "bees third"):
            result = await user.search(question)
            assert contents(result) == ["I keep bees"] and "did not answer" in result["warnings"][0]
        assert [text for text in embeddings.texts if text.startswith("bees")] == ["bees first"]
        embeddings.open.set()

        async def is_back():
            return not (await user.search("bees"))["warnings"]

        await eventually(is_back)


async def test_a_remote_embedder_that_is_slow_to_load_becomes_ready(start, embeddings, monkeypatch):
    """Like Ollama, it starts loading again whenever its caller has given up."""
    monkeypatch.setattr("app.models.remote._URGENT_TIMEOUT_SECONDS", 0.2)
    embeddings.fault = lambda *_: time.sleep(1)
    async with start(**embeddings.settings) as quoth:

        async def is_ready():
            return quoth.service.model.problem is None

        assert not await is_ready() and await eventually(is_ready, 20)


async def test_the_users_own_words_are_embedded_before_any_reply(start, embeddings):
    async with start(**embeddings.settings) as quoth:
        embeddings.requests.clear()
        messages = [{"role": role, "content": f"{role} {n}"} for n in range(300) for role in ("user", "assistant")]
        await quoth.user().say(*messages)
        await quoth.user().embedded()
    assert embeddings.texts == [f"{role} {n}" for role in ("user", "assistant") for n in reversed(range(300))]


async def test_a_turn_embeds_its_question_once_and_another_user_does_not_share_that(start, embeddings):
    async with start(run_worker=False, **embeddings.settings) as quoth:
        user, question = quoth.user(), "Where are my keys?"
        await user.send("POST", "/notes", {"content": "Keys hang by the door"})
        await user.say({"content": question, "conversation_id": "c"})
        await user.context(query=question)
        assert embeddings.texts.count(question) == 1 and (await user.status())["pending"] == 0
        await quoth.user("bob").search(question)
        assert embeddings.texts.count(question) == 2
