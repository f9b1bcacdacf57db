import numpy as np
import pytest

from tests.support.quoth import contents, ids, refused

SEARCHES = ("lexical_search", "semantic_search", "search")


async def test_finds_by_meaning_across_languages(user):
    await user.say("我不吃辣", {"role": "assistant", "content": "好的，我记住了"}, "The train leaves at nine")
    result = await user.semantic("饮食偏好 忌口 不吃辣", min_score=0.2)
    assert contents(result)[0] == "我不吃辣" and "The train leaves at nine" not in contents(result)
    assert contents(await user.semantic("spicy food", top_k=1)) == ["我不吃辣"]
    assert result["coverage"]["complete"]


async def test_a_fact_in_the_last_line_of_a_long_message(user):
    fact = "The spare key to the cabin is under the blue flowerpot."
    report = "".join(f"Quarterly revenue in region {n} was in line with the forecast.\n" for n in range(820)) + fact
    assert len(report) > 50_000
    stored = await user.say(report, "I had soup for lunch", "My phone needs a new battery")
    await user.embedded()
    assert (await user.lexical("flowerpot"))["highlights"] == [{"message_id": stored[0], "snippets": [fact]}]
    assert ids(await user.semantic("Where is the spare key for the cabin?"))[0] == stored[0]
    assert len((await user.semantic("revenue", top_k=3))["items"]) == 3
    assert fact in (await user.recall("Where is the spare key for the cabin?"))["claims"][0]["text"]


async def test_a_small_user_beside_a_large_one_gets_all_rows_nearest_first(start, embeddings):
    async with start(**embeddings.settings) as quoth:
        small, db = quoth.user("small"), quoth.service.db
        await small.say(*({"content": "fig " + "plum " * n, "role": ["user", "assistant"][n % 2]} for n in range(20)))
        await small.embedded()
        # The large user's vectors all equal the query, so they would fill any shared index's answer.
        await db.fetch("INSERT INTO quoth.users (user_id, epoch) VALUES ('large', gen_random_uuid())")
        await db.fetch(
            """INSERT INTO quoth.messages (user_id, seq, message_id, ts, utc_offset, role, content)
            SELECT 'large', n, n, now(), 0, 'user', 'fig ' FROM generate_series(1, 100000) n"""
        )
        await db.fetch("ANALYZE quoth.messages")  # Or the foreign key is checked by a plan made for twenty rows.
        await db.fetch(
            """INSERT INTO quoth.vectors SELECT 'large', n, model, 0, 3, ts, role, NULL, embedding
            FROM quoth.vectors, generate_series(1, 100000) n WHERE user_id = 'small' AND seq = 1"""
        )
        result = await small.semantic("fig", top_k=10, filter={"role": "user"})
        assert contents(result) == ["fig " + "plum " * n for n in range(0, 20, 2)]


async def test_search_by_vector_matches_search_by_text(user):
    await user.say("I keep bees", "The train is late")
    vector = await user.quoth.service.model.embed_query(user.id, "honey")
    by_text = await user.semantic("honey")
    assert (await user.semantic(query_embedding=vector.tolist()))["items"] == by_text["items"]
    assert ids(await user.semantic(query_embedding=(vector.astype(np.float64) * 1e300).tolist())) == ids(by_text)


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"query_embedding": [1.0] * 3}, "384"),
        ({"query_embedding": [0.0] * 384}, "zero"),
        ({"query_embedding": [float("nan")] * 384}, "NaN"),
        ({"query_embedding": [1.0] * 384, "query_text": "both"}, "either"),
        ({}, "either"),
        ({"query_text": " "}, "blank"),
        ({"query_text": "x", "model": "another"}, "configured"),
        ({"query_text": "x", "min_score": float("nan")}, "min_score"),
    ],
)
async def test_a_bad_semantic_query(user, body, named):
    assert named in refused(await user.try_search("semantic_search", **body), 422)


@pytest.mark.parametrize("route", SEARCHES)
@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"filter": {"conversation": "x"}}, "filter.conversation"),
        ({"filter": {"role": "bogus"}}, "filter.role"),
        ({"filter": {"time_range": {"since": "2026-02-02", "until": "2026-01-01"}}}, "since"),
        ({"filter": {"time_range": {"from": "2026-02-02"}}}, "from"),
        ({"filter": {"meta": {"x": float("nan")}}}, "meta"),
        ({"limit": 3}, "limit"),
        ({"return_fields": ["seq"]}, "return_fields"),
    ],
)
async def test_a_bad_request_names_the_field(user, route, body, field):
    assert field in refused(await user.try_search(route, "x", **body), 422)


@pytest.mark.parametrize("search", ["lexical", "semantic", "search"])
async def test_every_filter_holds_on_every_search(user, search):
    await user.say(
        {"message_id": "a", "content": "bees", "ts": "2026-01-01", "conversation_id": "c", "name": "Ada"},
        {"message_id": "b", "content": "bees", "ts": "2026-01-02", "role": "tool", "meta": {"t": ["x", "y"], "n": 1}},
        {"message_id": "c", "content": "bees", "ts": "2026-01-03", "conversation_id": "c"},
    )
    for body, expected in [
        ({"filter": {"role": "tool"}}, "b"),
        ({"filter": {"conversation_id": "c"}}, "ac"),
        ({"filter": {"name": "Ada"}}, "a"),
        ({"filter": {"meta": {"t": ["y"]}}}, "b"),
        ({"filter": {"meta": {"n": 2}}}, ""),
        ({"filter": {"time_range": {"since": "2026-01-02", "until": "2026-01-03"}}}, "b"),
        ({"as_of": "2026-01-02"}, "ab"),
    ]:
        assert "".join(sorted(ids(await getattr(user, search)("bees", **body)))) == expected, body


async def test_later_messages_do_not_show_as_of_an_earlier_time_not_even_in_scores(user, quoth):
    past = [
        {"message_id": f"past{n}", "content": text, "ts": f"2026-01-01T00:0{n}:00Z", "conversation_id": "c"}
        for n, text in enumerate(["I live in Lisbon", "It rains a lot", "Where will you live next?"])
    ]
    twin = quoth.user(user.id + "-twin")
    await twin.say(*past)
    await user.say(
        {"message_id": "later", "content": "I live in Oslo", "ts": "2026-01-01T00:03:00Z", "conversation_id": "c"},
        *past,
    )
    as_of = {"as_of": "2026-01-01T00:02:00Z"}

    async def observe(searcher):
        recall = await searcher.recall("Where do I live?", **as_of)
        ranked = await searcher.search("Where do I live?", explain=True, return_fields=["content"], **as_of)
        lexical = await searcher.lexical("live", **as_of)
        assert "later" not in str(recall) and "Oslo" not in str(recall)
        return recall["memory_view"], recall["limits"]["messages_considered"], ranked["items"], lexical["scores"]

    assert await observe(user) == await observe(twin)


async def test_explain_adds_up_to_the_score(user):
    await user.say("I keep bees", "Honey is sweet", "The train is late")
    items = (await user.search("Do I keep bees?", explain=True))["items"]
    assert items[0]["content"] == "I keep bees"
    assert all(sum(item["explain"].values()) == pytest.approx(item["score"], abs=1e-4) for item in items)
    assert "explain" not in (await user.search("bees"))["items"][0]
