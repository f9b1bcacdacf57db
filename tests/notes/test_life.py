import asyncio
import subprocess

import asyncpg
import pytest

from app.db.embedded.programs import ensure_programs
from tests.support.endpoints import failure
from tests.support.notes import Notes
from tests.support.quoth import contents, eventually, ok, refused


async def test_a_note_keeps_its_fields_and_lists_by_each(notes):
    fields = {
        "type": "preference",
        "tags": ["food", "口味"],
        "confidence": "high",
        "source": "user_explicit",
        "tier": "L1",
    }
    note = await notes.write("我不吃辣", **fields)
    assert note.items() >= (fields | {"version": 1, "status": "active", "conflicts_with": []}).items()
    assert await notes.get(note) == note
    await notes.write("Learn the cello", type="Goal", tags=["music"])
    for wanted in ({"tag": "口味"}, {"type": "preference"}, {"tier": "l1"}):
        assert contents(await notes.list(**wanted)) == ["我不吃辣"]
    page = await notes.list(page_size=1)
    await notes.write("written between pages")
    rest = await notes.list(page_size=1, cursor=page["next_cursor"])
    assert (contents(page) + contents(rest), rest["next_cursor"]) == (["Learn the cello", "我不吃辣"], None)
    refused(await notes.user.try_get("/notes", tag="food", cursor=page["next_cursor"]), 400)
    refused(await Notes(notes.user.quoth.user("someone else")).try_send("GET", note), 404)


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        ({"content": " "}, 422, "content"),
        ({"content": "x", "type": "rumour"}, 422, "type"),
        ({"content": "x", "tags": [" "]}, 422, "tags[0]"),
        ({"content": "x", "sources": ["nope"]}, 422, "sources"),
        ({"content": "x", "evidence": [{"message_id": "m", "quote": "I love wasps"}]}, 422, "evidence[0].quote"),
        ({"content": "x" * 16_001}, 413, "QUOTH_MAX_NOTE_CHARS"),
    ],
)
async def test_a_bad_note_is_refused_by_name(notes, body, status, named):
    await notes.user.say({"message_id": "m", "content": "I love bees"})
    assert named in refused(await notes.user.try_send("POST", "/notes", body), status)
    assert contents(await notes.list()) == []


async def test_a_retry_stores_one_note(notes, user):
    async def post():
        return ok(await user.quoth.post(f"{user.path}/notes", {"content": "once"}, {"Idempotency-Key": "k"}))

    assert len({note["note_id"] for note in await asyncio.gather(post(), post(), post())}) == 1
    await notes.write("mine", note_id="a/b:c")
    assert (await user.get("/notes/a%2Fb:c"))["content"] == "mine"
    refused(await user.try_send("POST", "/notes", {"content": "other", "note_id": "a/b:c"}), 409)


async def test_a_claim_is_saved_as_it_stands_and_shows_an_erased_citation(notes, user):
    [message_id] = await user.say("I am allergic to peanuts")
    [claim] = (await user.recall("What am I allergic to?"))["claims"]
    note = await user.send("POST", "/notes", claim)
    assert (await notes.update(note, tags=["health"]))["evidence"] == claim["citations"]
    assert (await notes.update(note, content="Avoids nuts"))["evidence"] == []
    assert (await notes.do("revert", note))["evidence"] == claim["citations"]
    await user.erase(f"/messages/{message_id}")
    after = await notes.get(note)
    assert (after["content"], after["evidence"], after["erased_citations"]) == (claim["text"], [], 1)
    recalled = await user.recall("What am I allergic to?")
    assert (recalled["claims"], recalled["evidence"], contents(recalled, "notes")) == ([], [], [claim["text"]])


async def test_search_by_meaning_and_keyword(notes):
    for text in ("我不吃辣", "The invoice number is ORD-77812", "Runs every morning before work"):
        await notes.write(text, tags=[text[:1]])
    assert contents(await notes.search("我有哪些饮食偏好？"))[0] == "我不吃辣"
    assert contents(await notes.search("77812")) == ["The invoice number is ORD-77812"]
    hits = await notes.search("jogging habit", min_score=0)
    assert contents(hits)[0].startswith("Runs") and len(hits["items"]) == 3 and hits["coverage"]["complete"]
    assert len((await notes.search("jogging habit", min_score=hits["items"][0]["score"]))["items"]) == 1
    assert contents(await notes.search("jogging habit", min_score=0, tag="我")) == ["我不吃辣"]


async def test_versions_history_revert_and_as_of(notes):
    first = await notes.write("Keeps bees")
    second = await notes.update(first, content="Keeps goats", expected_version=1)
    assert (await notes.update(first, content="Keeps goats"))["version"] == 2
    refused(await notes.try_send("PATCH", first, body={"tags": [], "expected_version": 1}), 409)
    assert contents(await notes.search("bees", min_score=0.6)) == []
    await notes.delete(first)
    for method, body in (("GET", None), ("PATCH", {"content": "x"})):
        assert "deleted" in refused(await notes.try_send(method, first, body=body), 404)
    assert contents(await notes.search("goats")) == contents(await notes.list()) == []
    assert contents(await notes.list(status="deleted")) == ["Keeps goats"]
    assert (await notes.do("revert", first))["content"] == "Keeps goats" == contents(await notes.search("goats"))[0]
    assert (await notes.do("revert", first, version=1))["content"] == "Keeps bees"
    page = await notes.get(first, "/history", page_size=3)
    versions = page["items"] + (await notes.get(first, "/history", cursor=page["next_cursor"]))["items"]
    assert [revision["operation"] for revision in versions] == ["revert", "revert", "delete", "update", "create"]
    then = {"as_of": second["updated_at"]}
    assert (
        (await notes.get(first, **then))["version"] == 2 == len((await notes.get(first, "/history", **then))["items"])
    )
    assert contents(await notes.list(**then)) == contents(await notes.search("goats", **then)) == ["Keeps goats"]
    refused(await notes.try_send("GET", first, as_of="2020-01-01"), 404)
    with pytest.raises(asyncpg.RestrictViolationError):
        await notes.user.quoth.service.db.fetch(
            "UPDATE quoth.note_revisions SET tier = '' WHERE user_id = $1", notes.user.id
        )


async def test_an_erased_note_and_its_queries_are_absent_from_a_dump(start, embeddings):
    async with start(**embeddings.settings) as quoth:
        notes = Notes(quoth.user())
        await notes.write("The vendor shipped late")
        note = await notes.write("Launch slipped because the quokka vendor shipped late", tags=["okapi"])
        await notes.update(note, content="Launch slipped because the walrus vendor shipped late")
        assert (await notes.search("zanzibar vendor shipped late"))["items"]
        programs = await ensure_programs(quoth.service.settings.cache_dir)

        def dumped():
            dump = subprocess.run([programs / "pg_dump", start.url], check=True, capture_output=True, text=True).stdout
            return [word for word in ("quokka", "okapi", "walrus", "zanzibar", "vendor") if word in dump]

        assert dumped() == ["quokka", "okapi", "walrus", "vendor"]
        await notes.delete(note, erase=True)
        refused(await notes.try_send("GET", note, "/history"), 404)
        assert dumped() == ["vendor"]
        await notes.user.erase()
        assert dumped() == []


async def test_notes_work_while_the_embedder_is_down_and_follow_a_new_model(start, embeddings):
    async def embedded():
        return not (await notes.user.get("/notes:status"))["pending"]

    async with start(**embeddings.settings) as quoth:
        notes = Notes(quoth.user())
        embeddings.fault = lambda *_: failure(503)
        await notes.write("Keeps bees")
        hits = await notes.search("bees")
        assert contents(hits) == ["Keeps bees"] and hits["coverage"]["pending"] == 1 and hits["warnings"]
        embeddings.fault = lambda *_: None
        await eventually(embedded)
    embeddings.dimensions = 32
    async with start(**embeddings.settings) as quoth:
        notes = Notes(quoth.user())
        await eventually(embedded)
        assert (await notes.search("keeps bees"))["items"][0]["semantic_score"] == pytest.approx(1, abs=0.01)


async def test_a_vector_under_way_is_not_stored_for_a_changed_note(start, embeddings):
    async with start(**embeddings.settings) as quoth:
        notes = Notes(quoth.user())
        embeddings.open.clear()
        note = await notes.write("secret plan", note_id="n")

        async def asked():
            return "secret plan" in embeddings.texts

        await eventually(asked)
        await notes.user.erase()
        await notes.write("harmless weather", note_id=note["note_id"])
        embeddings.open.set()
        assert (await notes.search("harmless weather"))["items"][0]["semantic_score"] == pytest.approx(1, abs=0.01)


async def test_tiers_in_a_context(notes, user):
    await notes.write("Always answer in Chinese", tier="L0")
    await notes.write("Works as a beekeeper. " + "More of that. " * 100, tier="L1")
    await notes.write("The hive is behind the barn")
    await user.say({"content": "word " * 500, "conversation_id": "c"})
    plain = await user.context()
    assert [text in plain["text"] for text in ("Always answer", "beekeeper", "hive")] == [True, True, False]
    assert plain["note_index"]["tokens"] < 120
    asked = await user.context(query="Where is the hive of the beekeeper?")
    assert asked["messages"][0] == plain["messages"][0] and asked["text"].count("Works as") == 1
    assert "behind the barn" in asked["messages"][1]["content"]
    assert "Always answer" in (await user.context(max_tokens=150))["text"]
    for hidden in ({"notes": False}, {"as_of": "2020-01-01"}):
        assert "quoth:" not in (await user.context(query="hive", **hidden))["text"]


async def test_a_known_id_is_a_retry_only_if_the_note_is_the_same(notes, user):
    note = await notes.write("Be brief", note_id="n")
    body = {"content": "Be brief", "note_id": "n"}
    assert "tier" in refused(await user.try_send("POST", "/notes", body | {"tier": "L0"}), 409)
    await notes.delete(note)
    assert "deleted" in refused(await user.try_send("POST", "/notes", body), 409)


async def test_a_context_finds_the_passage_of_a_long_note_behind_rules_and_copies(notes, user):
    for number in range(3):
        await notes.write(f"Rule {number}: never say the locker code aloud", tier="L0")
        await notes.write("The locker is blue")
    await notes.write("Born in Lagos. " + "Much else happened. " * 200 + "The locker code is 4471.", tier="L1")
    text = (await user.context(query="What is the locker code?"))["text"]
    assert [text.count(phrase) for phrase in ("4471", "Born in Lagos", "locker is blue", "Rule 1")] == [1, 1, 1, 1]
    await user.say(
        {"content": "Hello there", "conversation_id": "c"},
        {"role": "assistant", "content": "Hi", "conversation_id": "c"},
    )
    for budget in range(40, 130, 6):
        assert (await user.context(max_tokens=budget))["last_messages"]["included"] == 2


async def test_a_note_that_failed_to_embed_is_retried_as_a_message_is(start, embeddings):
    embeddings.fault = lambda texts, _: "Keeps bees" in texts and failure(400)
    async with start(**embeddings.settings) as quoth:
        notes = Notes(quoth.user())
        await notes.write("Keeps bees")

        async def has(count):
            return (await notes.search("hives"))["coverage"][count]

        await eventually(lambda: has("failed"))
        wait = await quoth.service.db.fetchval("SELECT extract(epoch FROM retry_at - now()) FROM quoth.notes")
        assert 0 < wait <= 60
        embeddings.fault = lambda *_: None
        await notes.user.send("POST", "/embeddings/enqueue")
        await eventually(lambda: has("embedded"))
