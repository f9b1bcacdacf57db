import random
from urllib.parse import quote

import pytest

from tests.support.quoth import contents, ids, ok, refused


async def pages(get, **params):
    items, cursor = [], {}
    while True:
        page = await get(**params, **cursor)
        items += page["items"]
        if not page["next_cursor"]:
            return items
        cursor = {"cursor": page["next_cursor"]}


async def test_messages_of_one_time_keep_their_order_of_arrival(user):
    order = ["f", "b", "e", "a", "d", "c"]
    await user.say(*({"message_id": message_id, "content": message_id, "ts": "2026-01-01"} for message_id in order))
    assert ids(await user.get("/messages", order="asc")) == order
    assert ids(await user.get("/messages")) == order[::-1]
    assert ids(await user.get("/messages/e/neighbors", before=1, after=2)) == ["b", "e", "a", "d"]


@pytest.mark.parametrize("seed", range(6))
async def test_paging_gives_each_matching_message_once_in_order(user, seed):
    rng = random.Random(seed)
    items = [
        {
            "message_id": str(n),
            "content": "",
            "ts": f"2026-01-0{rng.randint(1, 6)}",
            "role": rng.choice(["user", "tool"]),
        }
        for n in range(60)
    ]
    await user.say(*items)
    order = rng.choice(["asc", "desc"])
    params = {"since": "2026-01-02", "until": "2026-01-06", "role": "user", "order": order}
    listed = await pages(lambda **query: user.get("/messages", **query), page_size=rng.randint(1, 9), **params)
    wanted = [item for item in items if item["role"] == "user" and "2026-01-02" <= item["ts"] < "2026-01-06"]
    wanted = [item["message_id"] for item in sorted(wanted, key=lambda item: item["ts"])]
    assert [item["message_id"] for item in listed] == (wanted if order == "asc" else wanted[::-1])


async def test_a_cursor_serves_only_its_own_request(user, quoth):
    other = quoth.user(user.id + "-other")
    for someone in (user, other):
        await someone.say("a", "b")
    cursor = (await user.get("/messages", page_size=1))["next_cursor"]
    refused(await other.try_get("/messages", cursor=cursor), 400)
    for params in ({"role": "user"}, {"order": "asc"}, {"as_of": "2030-01-01"}):
        refused(await user.try_get("/messages", cursor=cursor, **params), 400)
    for damaged in (cursor[:-2], "A" + cursor, "辣", "..."):
        refused(await user.try_get("/messages", cursor=damaged), 400)
    await user.erase()
    await user.say("a", "b")
    refused(await user.try_get("/messages", cursor=cursor), 400)


@pytest.mark.parametrize(
    ("params", "field"),
    [
        ({"role": "bogus"}, "role"),
        ({"conversation": "x"}, "conversation"),
        ({"since": "2026-02-02", "until": "2026-01-01"}, "since"),
        ({"since": "02/03/2026"}, "since"),
        ({"page_size": 201}, "page_size"),
        ({"role": ["user", "tool"]}, "role"),
    ],
)
async def test_a_bad_query_string_names_the_field(user, params, field):
    assert field in refused(await user.try_get("/messages", **params), 422)


async def test_neighbours_within_a_conversation_and_as_of_a_time(user):
    await user.say(
        *(
            {"message_id": f"{n}", "content": "", "ts": f"2026-01-0{n}", "conversation_id": "ab"[n % 2]}
            for n in range(1, 8)
        )
    )
    assert ids(await user.get("/messages/3/neighbors")) == ["1", "2", "3"]
    assert ids(await user.get("/messages/3/neighbors", after=9, scope="conversation")) == ["1", "3", "5", "7"]
    assert ids(await user.get("/messages/3/neighbors", before=0, after=9, as_of="2026-01-05")) == ["3", "4", "5"]
    refused(await user.try_get("/messages/7/neighbors", as_of="2026-01-05"), 404)
    refused(await user.try_get("/messages/nope/neighbors"), 404)


async def test_an_unknown_user_has_an_empty_history(user):
    assert await user.get("/messages") == await user.get("/conversations") == {"items": [], "next_cursor": None}
    for search in (user.lexical, user.semantic, user.search):
        assert (await search("anything"))["items"] == []
    assert (await user.recall("anything"))["status"] == "no_evidence"
    assert (await user.status())["messages"] == 0


@pytest.mark.parametrize("user_id", ["张三", "a+b@example.com", "a b?c#d:e", "'; DROP TABLE x; --"])
async def test_awkward_ids_work_on_every_route(quoth, user_id):
    user = quoth.user(user_id)
    names = ["a/b", "D1:3", "x/neighbors", "50%2F", "100%", "消息?#"]
    await user.say(*({"message_id": name, "conversation_id": name, "content": f"I keep bees {name}"} for name in names))
    assert ids(await user.recall("Do I keep bees?"), "evidence")
    raw_header = await quoth.post("/v1/recall", {"question": "bees"}, {"X-User-Id": user_id.encode()})
    assert ok(raw_header)["evidence"][0]["user_id"] == user_id
    for place, name in enumerate(names):
        encoded = quote(name, safe="")
        assert (await user.get(f"/messages/{encoded}"))["message_id"] == name
        assert ids(await user.get(f"/messages/{encoded}/neighbors", scope="conversation")) == [name]
        kind = "messages" if place % 2 else "conversations"
        assert (await user.erase(f"/{kind}/{encoded}"))["messages"] == 1


@pytest.mark.parametrize("user_id", ["a/b", "50%", "a\x00", " a"])
async def test_a_user_id_that_a_header_could_not_carry_is_refused(quoth, user_id):
    assert "user_id" in refused(await quoth.user(user_id).try_say("x"), 422)


async def test_a_slash_in_a_user_id_cannot_reach_another_users_route(user, quoth):
    await user.say({"message_id": "m", "content": "mine"})
    refused(await quoth.http.delete(f"{user.path}%2Fmessages%2Fm"), 422)
    refused(await quoth.http.delete(f"{user.path}/"), 404)
    assert contents(await user.get("/messages")) == ["mine"]


async def test_conversations_page_by_last_activity_while_more_is_written(user):
    await user.say(
        *({"content": "", "conversation_id": f"c{n % 5}", "ts": f"2026-01-{n + 10}"} for n in range(10)), "none"
    )
    first = await user.get("/conversations", page_size=2)
    assert first["items"][0] == {
        "conversation_id": "c4",
        "title": None,
        "messages": 2,
        "first_ts": "2026-01-14T00:00:00Z",
        "last_ts": "2026-01-19T00:00:00Z",
    }
    await user.say({"content": "", "conversation_id": "c0"})
    rest = await user.get("/conversations", cursor=first["next_cursor"])
    assert [item["conversation_id"] for item in first["items"] + rest["items"]] == ["c4", "c3", "c2", "c1", "c0"]


async def test_users_are_listed_with_their_counts(start):
    async with start(embedding_model="none") as quoth:
        for count, name in enumerate(["c", "a", "张"], 1):
            await quoth.user(name).say(*["x"] * count)

        async def get(**params):
            return ok(await quoth.http.get("/v1/users", params=params))

        assert [(user["user_id"], user["messages"]) for user in await pages(get, page_size=2)] == [
            ("a", 2),
            ("c", 1),
            ("张", 3),
        ]


async def test_activity_counts_each_message_in_the_span_that_lists_it(user):
    assert (await user.get("/activity"))["items"] == []
    times = [
        "0001-01-01",
        "2026-01-01",
        "2026-01-01",
        "2026-01-02T00:00:00.000001",
        "2026-01-04",
        "9999-12-31T23:59:59",
    ]
    await user.say(*({"content": "x", "ts": ts} for ts in times))
    for query, total in (({}, 6), ({"since": "2026-01-01", "until": "2027-01-01"}, 4)):
        buckets = (await user.get("/activity", buckets=3, **query))["items"]
        assert sum(bucket["messages"] for bucket in buckets) == total and len(buckets) == 3
        for bucket in buckets:
            span = {name: bucket[name] for name in ("since", "until") if bucket[name]}
            assert len((await user.get("/messages", **span))["items"]) == bucket["messages"]
