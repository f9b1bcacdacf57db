import json

import asyncpg
import pytest

from tests.support.commands import Commands
from tests.support.databases import run_sql
from tests.support.quoth import contents, eventually, ids, refused, running_quoth

WRONG, RIGHT = "I am allergic to peanuts.", "I keep bees."


async def say_both(user):
    items = [{"message_id": "wrong", "content": WRONG}, {"message_id": "right", "content": RIGHT}]
    await user.say(*({**item, "conversation_id": "c"} for item in items))


async def places_that_show_it(user):
    question = "What am I allergic to? peanuts"
    results = {
        "list": await user.get("/messages"),
        "neighbours": await user.get("/messages/right/neighbors"),
        "lexical": await user.lexical("peanuts"),
        "semantic": await user.semantic(question),
        "ranked": await user.search(question),
        "recall": await user.recall(question),
        "window": await user.context("c"),
        "evidence": await user.context("other", query=question),
    }
    return [name for name, result in results.items() if WRONG in json.dumps(result)]


async def test_a_retracted_message_leaves_every_view_until_it_is_reinstated(user):
    await say_both(user)
    everywhere = await places_that_show_it(user)
    assert len(everywhere) == 8
    assert [(await user.retract("wrong", "wrong"))["changed"] for _ in range(2)] == [1, 0]
    assert await places_that_show_it(user) == []
    listed = (await user.get("/messages", include_retracted=True))["items"]
    assert [(item["content"], item.get("retracted")) for item in listed] == [(RIGHT, None), (WRONG, True)]
    assert (await user.get("/messages/wrong"))["retracted"]
    assert (await user.reinstate("wrong", "right")) == {"user_id": user.id, "changed": 1, "unchanged": 1}
    assert await places_that_show_it(user) == everywhere


async def test_it_leaves_no_trace_in_scores_whatever_follows(user, quoth):
    async def score(someone):
        return (await someone.lexical("bees"))["scores"][0]["score"]

    twin = quoth.user(user.id + "-twin")
    await twin.say(RIGHT)
    await say_both(user)
    with_both = await score(user)
    await user.retract("wrong")
    assert await score(user) == await score(twin) != with_both
    await Commands(quoth.database_url)("reindex", "--user", user.id, "--only", "terms")
    assert await score(user) == await score(twin)
    await user.reinstate("wrong")
    assert await score(user) == with_both
    await user.retract("wrong")
    await user.erase("/messages/wrong")
    assert await score(user) == await score(twin)


async def test_an_unknown_id_changes_nothing(user, quoth):
    await say_both(user)
    assert "'typo'" in refused(
        await user.try_send("POST", "/messages:retract", {"message_ids": ["wrong", "typo"]}), 404
    )
    refused(await quoth.user("nobody").try_send("POST", "/messages:retract", {"message_ids": ["wrong"]}), 404)
    refused(await user.try_send("POST", "/messages:retract", {"message_ids": list(range(1001))}), 413)
    assert len((await user.get("/messages"))["items"]) == 2


async def test_it_is_no_evidence_for_a_note_and_earlier_citations_are_marked(user):
    await say_both(user)
    note = {"content": "Avoids nuts", "evidence": [{"message_id": "wrong", "quote": "allergic to peanuts"}]}
    await user.send("POST", "/notes", note | {"note_id": "n"})
    await user.retract("wrong")
    assert (await user.get("/notes/n"))["evidence"][0]["retracted"]
    assert "retracted" in refused(await user.try_send("POST", "/notes", note), 422)
    await user.reinstate("wrong")
    await user.send("POST", "/notes", note | {"note_id": "rule", "content": "Never offer satay", "tier": "L0"})
    assert "retracted" not in str((await user.context(query="Do I avoid nuts?"))["messages"])
    await user.retract("wrong")
    prompt = str((await user.context(query="Do I avoid nuts?"))["messages"])
    assert all(
        f'"{text}" (it cites a message that was retracted)' in prompt for text in ("Avoids nuts", "Never offer satay")
    )
    assert (
        "(it cites a message that was retracted): Avoids nuts" in (await user.recall("Do I avoid nuts?"))["memory_view"]
    )
    assert "was retracted" in refused(await user.try_get("/messages/wrong/neighbors"), 404)


async def test_observations_are_made_again_without_it_and_with_it(start):
    async with start(embedding_model="none", observe_tokens=200) as quoth:
        user = quoth.user()
        texts = ["My locker code is 4711 since last May.", *(f"Filler number {n}, ok" for n in range(40))]
        await user.say(
            *({"message_id": f"m{n}", "content": text, "conversation_id": "c"} for n, text in enumerate(texts))
        )
        await user.context(observations=True)

        async def shows_it():
            page = await user.get("/observations", page_size=200)
            return page["items"] and not page["pending"] and ["4711" in json.dumps(page)]

        assert await eventually(shows_it) == [True]
        await user.retract("m0")
        assert "4711" not in (await user.context())["text"] and await eventually(shows_it) == [False]
        await user.reinstate("m0")
        assert await eventually(shows_it) == [True]


async def test_it_survives_export_import_backup_and_restore(start, databases, tmp_path):
    async with start(embedding_model="none") as quoth:
        ada, bob = quoth.user(), quoth.user("bob")
        await say_both(ada)
        await ada.send("POST", "/notes", {"content": "Nuts", "evidence": [{"message_id": "wrong", "quote": "peanuts"}]})
        await ada.retract("wrong", "right")
        await ada.reinstate("right")
        exported = (await ada.try_get("/export")).text
        assert WRONG in exported and (await bob.load(exported, dry_run=True))["revisions_inserted"] == 4
        reports = [await bob.load(exported) for _ in range(2)]
        assert [(report["failed"], report["revisions_inserted"]) for report in reports] == [(0, 4), (0, 0)]
        assert (await bob.try_get("/export")).text == exported and ids(await bob.get("/messages")) == ["right"]
    await Commands(start.url)("backup", tmp_path / "backup")
    await Commands(url := await databases.create())("restore", tmp_path / "backup")
    async with running_quoth(url, embedding_model="none") as quoth:
        assert (await quoth.user().try_get("/export")).text == exported
        assert contents(await quoth.user().get("/messages")) == [RIGHT]
    with pytest.raises(asyncpg.RestrictViolationError):
        await run_sql(url, "UPDATE quoth.retractions SET operation = 'reinstate'")


async def test_the_commands(user):
    await say_both(user)
    quoth = Commands(user.quoth.database_url, QUOTH_USER=user.id)
    assert "Retracted 1" in await quoth("retract", "wrong")
    assert WRONG not in await quoth("messages") and f"(retracted) {WRONG}" in await quoth(
        "messages", "--include-retracted"
    )
    assert (await quoth.json("reinstate", "wrong"))["changed"] == 1
