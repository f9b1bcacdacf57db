"""Reads are bounded in bytes, and fetch only what they use."""

import json
import tracemalloc
from contextlib import contextmanager
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.db.budget import READ_BYTES, groups
from app.settings import MIB
from tests.support.databases import run_sql
from tests.support.endpoints import call
from tests.support.quoth import ids, running_quoth

PICTURES = 40
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * MIB}}


@pytest.fixture(scope="module")
async def server(databases):
    async with running_quoth(await databases.migrated(), embedding_model="none") as quoth:
        yield quoth


@pytest.fixture(scope="module")
async def pictures(server):
    user = server.user("pictures")
    for n in range(PICTURES):
        content = [{"type": "text", "text": f"My beehive, picture {n}"}, IMAGE]
        await user.say({"message_id": f"m{n}", "content": content, "conversation_id": "c", "meta": {"n": n}})
    return user


@contextmanager
def within(most):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < most
    finally:
        tracemalloc.stop()


def is_whole(item):
    return (
        bool(item["extra"])
        and item["extra"]["content"][1] == IMAGE
        and item["meta"] == {"n": int(item["message_id"][1:])}
    )


async def test_a_small_reply_reads_no_picture(pictures):
    with within(4 * MIB):
        context = await pictures.context(query="beehive", last_messages=30)
        assert context["last_messages"]["included"] == 30 and context["semantic_recall"]["included"]
        assert context["messages"][-1]["content"] == "My beehive, picture 39 [image_url]"
        for search in (pictures.search, pictures.lexical):
            size = {"top_k": 200} if search == pictures.search else {}
            assert len((await search("beehive", return_fields=["content"], **size))["items"]) == PICTURES


async def test_pages_are_cut_by_size_and_miss_nothing(pictures):
    for read in (lambda **page: pictures.get("/messages", **page), lambda **page: pictures.lexical("beehive", **page)):
        pages = [await read()]
        while cursor := pages[-1]["next_cursor"]:
            pages.append(await read(cursor=cursor))
        assert max(len(page["items"]) for page in pages) <= READ_BYTES // MIB
        assert sorted(message_id for page in pages for message_id in ids(page)) == sorted(
            f"m{n}" for n in range(PICTURES)
        )
        assert all(is_whole(item) for page in pages for item in page["items"])


async def test_a_reply_without_pages_keeps_its_items_and_says_what_they_lack(pictures):
    for result in (
        await pictures.search("beehive", top_k=200),
        await pictures.get("/messages/m39/neighbors", before=50),
    ):
        whole = sum(map(is_whole, result["items"]))
        assert len(result["items"]) == PICTURES and 5 < whole <= READ_BYTES // MIB
        assert f"{PICTURES - whole} messages come without their meta and extra" in result["warnings"][-1]
    assert is_whole(await pictures.get("/messages/m3"))
    assert all(map(is_whole, (await pictures.recall("beehive picture 3", max_tokens=150))["evidence"]))


async def test_long_texts_are_read_as_far_as_they_fit(server):
    user = server.user("long")
    await user.say(
        *({"content": "beehive" + " " * (2 * MIB - 10) + "x", "conversation_id": "c"} for _ in range(12)), "beehive"
    )
    result = await user.search("beehive", top_k=20)
    assert len(result["items"]) == 5 and "8 long messages were left out" in result["warnings"][-1]
    assert (await user.context())["last_messages"]["cut"] == 10


@pytest.mark.parametrize("size", [5 * MIB, 10 * MIB])
async def test_huge_tool_arguments_are_shortened_and_never_sent_cut_as_if_whole(server, size):
    user, calling = server.user(f"tools-{size}"), call("write", text=" " * size)
    result = {"role": "tool", "tool_call_id": calling["id"], "content": "done"}
    said = [{"content": "Write it"}, {"role": "assistant", "tool_calls": [calling]}, result]
    await user.say(*({**message, "conversation_id": "c"} for message in said))
    question, sent, _ = (await user.context())["messages"]
    assert question["content"].startswith("Write it") and sent["tool_calls"][0]["function"]["name"] == "write"
    assert list(json.loads(sent["tool_calls"][0]["function"]["arguments"])) == ["shortened"]


async def test_pages_of_notes_and_revisions_are_cut_by_size_too(server):
    user, text = server.user("notes"), " ".join(f"w{n:03}" for n in range(800))
    await user.say({"message_id": "m", "content": text})
    evidence = [{"message_id": "m", "quote": text[5 * n :]} for n in range(50)]
    await user.send("PUT", "/working-memory", {"content": "first", "evidence": evidence})
    await user.send("POST", "/notes", {"note_id": "n", "content": "first", "evidence": evidence})
    for _ in range(59):
        await user.send("POST", "/working-memory:revert", {"version": 1})
        await user.send("POST", "/notes/n:reinforce")
    for path in ("/working-memory/history", "/notes/n/history"):
        first = await user.get(path, page_size=200)
        rest = await user.get(path, page_size=200, cursor=first["next_cursor"])
        assert [revision["version"] for revision in first["items"] + rest["items"]] == list(range(60, 0, -1))


async def test_rows_from_before_sizes_were_stored_are_bounded_too(server, pictures):
    columns = "seq, message_id, ts, utc_offset, role, content, meta, extra"
    await run_sql(server.database_url, "INSERT INTO quoth.users (user_id, epoch) VALUES ('old', gen_random_uuid())")
    copy = f"INSERT INTO quoth.messages (user_id, {columns}) SELECT 'old', {columns} FROM quoth.messages"
    await run_sql(server.database_url, f"{copy} WHERE user_id = 'pictures' AND seq <= 20")
    page = await server.user("old").get("/messages")
    assert page["next_cursor"] and all(map(is_whole, page["items"]))


@given(st.lists(st.integers(0, 20)), st.integers(1, 30))
def test_groups_keep_every_item_in_order_and_are_as_full_as_allowed(sizes, most):
    found = list(groups(sizes, int, most))
    assert [size for group in found for size in group] == sizes
    assert all(group and (sum(group) <= most or len(group) == 1) for group in found)
    assert all(sum(group) + following[0] > most for group, following in pairwise(found))
