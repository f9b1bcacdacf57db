import asyncio

import asyncpg
import pytest

from tests.support.quoth import contents, ids, ok, refused


def nested(depth):
    value = {"leaf": 1}
    for _ in range(depth - 1):
        value = {"a": value}
    return value


async def test_a_message_is_read_back_whole(user):
    item = {
        "message_id": "m1",
        "ts": "2026-02-02T16:00:00+08:00",
        "role": "user",
        "content": "  我不吃辣\r\n",
        "meta": {"tags": ["food"], "big": 10**30},
        "conversation_id": "c1",
        "name": "Ada",
    }
    result = ok(await user.try_say(item))
    assert result == {"inserted": 1, "ignored": 0, "failed": 0, "message_ids": ["m1"], "masked": 0, "warnings": []}
    assert await user.get("/messages/m1") == {**item, "ts": "2026-02-02T08:00:00Z", "user_id": user.id, "extra": None}


async def test_a_message_that_was_read_can_be_posted_back(user):
    await user.say({"message_id": "t", "role": "tool", "content": "42", "tool_call_id": "c"})
    result = ok(await user.try_say(await user.get("/messages/t")))
    assert (result["ignored"], result["warnings"]) == (1, [])
    assert "user_id" in refused(await user.try_say({"content": "x", "user_id": "someone else"}), 422)


@pytest.mark.parametrize(
    ("items", "headers"),
    [
        ([{"message_id": "a", "content": "one"}, {"message_id": "b", "content": "two"}], None),
        (["same", "same"], {"Idempotency-Key": "k1"}),
    ],
)
async def test_a_repeated_batch_is_stored_once_also_at_the_same_moment(user, items, headers):
    results = [
        ok(response) for response in await asyncio.gather(*(user.try_say(*items, headers=headers) for _ in range(6)))
    ]
    assert sorted(result["inserted"] for result in results) == [0, 0, 0, 0, 0, 2]
    stored = ids(await user.get("/messages", order="asc"))
    assert len(stored) == 2 and all(result["message_ids"] == stored for result in results)


async def test_equal_text_without_an_id_or_key_is_a_new_message(user):
    assert await user.say("hello") != await user.say("hello")
    assert contents(await user.get("/messages")) == ["hello", "hello"]


async def test_a_known_id_with_other_text_refuses_the_whole_batch(user):
    await user.say({"message_id": "a", "content": "one"})
    assert "items[1]" in refused(await user.try_say("new", {"message_id": "a", "content": "other"}), 409)
    refused(await user.try_say({"message_id": "b", "content": "x"}, {"message_id": "b", "content": "y"}), 409)
    assert contents(await user.get("/messages")) == ["one"]


async def test_a_reused_key_with_other_text_is_a_conflict(user):
    await user.say("one", headers={"Idempotency-Key": "k"})
    refused(await user.try_say("two", headers={"Idempotency-Key": "k"}), 409)


async def test_an_ignored_item_says_what_it_did_not_change(user):
    await user.say({"message_id": "a", "content": "one", "meta": {"v": 1}})
    result = ok(await user.try_say({"message_id": "a", "content": "one", "meta": {"v": 2}}))
    assert result["ignored"] == 1 and "meta" in result["warnings"][0]


@pytest.mark.parametrize("bad", ["\x00", "\ud83d"])
async def test_unstorable_characters_are_replaced_in_text_and_refused_in_ids(user, bad):
    item = {"message_id": "m", "content": f"a{bad}b", "meta": {f"k{bad}": [bad]}, "name": f"n{bad}"}
    assert len(ok(await user.try_say(item))["warnings"]) == 3
    stored = await user.get("/messages/m")
    assert (stored["content"], stored["meta"]) == ("a\ufffdb", {"k\ufffd": ["\ufffd"]})
    assert ok(await user.try_say(item))["ignored"] == 1
    for field in ("message_id", "conversation_id"):
        assert field in refused(await user.try_say({"content": "x", field: f"a{bad}"}), 422)


@pytest.mark.parametrize(
    ("item", "field"),
    [
        ({"meta": nested(300)}, "meta"),
        ({"meta": nested(33)}, "meta"),
        ({"meta": {"x": float("nan")}}, "meta"),
        ({"tool_calls": [float("inf")]}, "extra"),
        ({"ts": "9999-12-31T23:00:00-05:00"}, "ts"),
        ({"ts": "0001-01-01T00:00:00+08:00"}, "ts"),
        ({"ts": "02/03/2026"}, "ambiguous"),
        ({"role": "narrator"}, "role"),
        ({"message_id": "x" * 257}, "QUOTH_MAX_ID_CHARS"),
        ({"message_id": ".."}, "message_id"),
        ({"content": 5}, "content"),
        ({"content": [{"text": "no type"}]}, "content[0]"),
        ({"name": 5}, "name"),
    ],
)
async def test_a_bad_item_is_named_and_nothing_is_stored(user, item, field):
    message = refused(await user.try_say("good", {"content": "x", **item}), 422)
    assert "items[1]" in message and field in message
    assert (await user.get("/messages"))["items"] == []


async def test_content_under_another_key_is_not_stored_as_an_empty_message(user):
    assert "content" in refused(await user.try_say({"text": "hello"}), 422)
    assert "timestamp" in ok(await user.try_say({"content": "hello", "timestamp": 5}))["warnings"][0]


@pytest.mark.parametrize(
    "item",
    [
        {"ts": "0001-01-01T00:00:00Z"},
        {"ts": "0001-01-01T00:00:00-23:00"},
        {"ts": "9999-12-31T23:59:59.999999Z"},
        {"ts": "9999-12-31T23:59:59+23:00"},
        {"meta": nested(32)},
        {"meta": {"x": 1e308, "y": -5e-324}},
    ],
)
async def test_whatever_is_accepted_is_read_back_through_every_route(user, item):
    stored = await user.say(*[{"content": "I keep bees", "conversation_id": "c", **item}] * 2)
    first = await user.get("/messages", page_size=1, order="asc")
    assert ids(first) + ids(await user.get("/messages", order="asc", cursor=first["next_cursor"])) == stored
    assert ids(await user.get(f"/messages/{stored[1]}/neighbors")) == stored
    assert (await user.get("/conversations"))["items"][0]["messages"] == 2
    for search in (user.lexical, user.semantic, user.search):
        assert set(ids(await search("bees"))) == set(stored)
    assert ids(await user.recall("Do I keep bees in 2026?", timezone="Asia/Tokyo"), "evidence")


async def test_awkward_texts_are_stored_and_searchable(start):
    words = [f"{n:06x}".translate(str.maketrans("0123456789", "klmnopqrst")) for n in range(230_000)]
    huge = " ".join(words)
    assert len(huge) > 1_500_000
    async with start(embedding_max_chunks=8) as quoth:
        user = quoth.user()
        stored = await user.say(huge, "the marker <|endoftext|> ends a text", "", "x" * 3000, "辣" * 700)
        assert ids(await user.lexical(f'"{words[-2]} {words[-1]}"', return_fields=["ts"])) == stored[:1]
        assert ids(await user.lexical("<|endoftext|>")) == stored[1:2]
        assert ids(await user.lexical("x" * 3000)) == stored[3:4]
        status = await user.embedded()
        assert (status["embeddings"], status["failed"], status["truncated"]) == (5, 0, 1)


async def test_times_and_roles_as_people_write_them(user):
    await user.say(
        {"content": "a", "role": "User", "ts": "2019-05-01"},
        {"content": "b", "role": "human", "ts": 1556755200},
        {"content": "c", "role": "ai", "ts": 1556841600000},
    )
    assert [(item["role"], item["ts"]) for item in (await user.get("/messages", order="asc"))["items"]] == [
        ("user", "2019-05-01T00:00:00Z"),
        ("user", "2019-05-02T00:00:00Z"),
        ("assistant", "2019-05-03T00:00:00Z"),
    ]


async def test_openai_messages_are_accepted_as_they_stand(user):
    calls = [{"id": "c1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}]
    parts = [{"type": "text", "text": "What is this?"}, {"type": "image_url", "image_url": {"url": "data:,"}}]
    result = await user.try_say(
        {"content": parts},
        {"role": "assistant", "content": None, "tool_calls": calls, "refusal": None},
        {"role": "tool", "content": [{"type": "text", "text": "sunny"}], "tool_call_id": "c1"},
    )
    assert ok(result)["warnings"] == []
    assert [(item["content"], item["extra"]) for item in (await user.get("/messages", order="asc"))["items"]] == [
        ("What is this?", {"content": parts}),
        ("", {"tool_calls": calls}),
        ("sunny", {"tool_call_id": "c1"}),
    ]


async def test_the_conversation_falls_back_to_meta(user):
    await user.say({"content": "a", "meta": {"conversation_id": "c"}})
    assert contents(await user.get("/messages", conversation_id="c")) == ["a"]


async def test_the_longest_ids_fit_in_the_indexes(quoth):
    def wide(seed):
        return "".join(chr(0x20000 + (seed + n * 7919) % 40_000) for n in range(256))

    user = quoth.user(wide(1))
    await user.say({"content": "fits", "message_id": wide(2), "conversation_id": wide(3)})
    assert ids(await user.lexical("fits")) == [wide(2)]


async def test_each_limit_names_its_setting(start):
    limits = {"max_body_bytes": 2000, "max_batch_items": 2, "max_content_bytes": 8, "max_meta_bytes": 20}
    async with start(embedding_model="none", max_query_chars=5, **limits) as quoth:
        user = quoth.user()

        async def chunked():
            yield b" " * 1500
            yield b" " * 1500

        responses = {
            "QUOTH_MAX_BATCH_ITEMS": await user.try_say("a", "b", "c"),
            "QUOTH_MAX_CONTENT_BYTES": await user.try_say("不吃辣"),
            "QUOTH_MAX_META_BYTES": await user.try_say({"content": "a", "meta": {"k": "v" * 20}}),
            "QUOTH_MAX_QUERY_CHARS": await user.try_recall("too long"),
            "QUOTH_MAX_BODY_BYTES": await user.try_say("a" * 3000),
            "(QUOTH_MAX_BODY_BYTES)": await quoth.http.post(f"{user.path}/messages:batch", content=chunked()),
        }
        for setting, response in responses.items():
            assert setting in refused(response, 413)


async def test_the_database_refuses_to_change_a_message(user):
    await user.say("said once")
    with pytest.raises(asyncpg.RestrictViolationError, match="append-only"):
        await user.quoth.service.db.fetch("UPDATE quoth.messages SET content = 'x' WHERE user_id = $1", user.id)
