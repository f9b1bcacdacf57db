import subprocess
from itertools import count

import pytest

from app.db.embedded.programs import ensure_programs
from app.db.tables import metadata
from app.errors import Conflict
from tests.support.endpoints import failure
from tests.support.files import lines
from tests.support.quoth import contents, eventually, refused


async def rows_of(user):
    tables = [table.name for table in metadata.tables.values() if "user_id" in table.columns]
    count = user.quoth.service.db.fetchval
    return {name: await count(f"SELECT count(*) FROM quoth.{name} WHERE user_id = $1", user.id) for name in tables}


async def test_erasing_a_user_takes_every_row_and_no_one_elses(start, embeddings):
    async with start(**embeddings.settings) as quoth:
        ada, bob = quoth.user("ada"), quoth.user("bob")
        for user in (ada, bob):
            await user.say(*(f"message {n}" for n in range(450)))
            await user.embedded()
        embeddings.fault = lambda *_: failure(503)
        await ada.say("still pending")
        assert await ada.erase() == {"user_id": "ada", "messages": 451, "vectors": 450}
        assert not any((await rows_of(ada)).values())
        assert [(await rows_of(bob))[table] for table in ("messages", "terms", "vectors")] == [450] * 3
        assert (await ada.erase())["messages"] == 0


async def test_erased_messages_leave_no_trace_in_results_or_scores(user, quoth):
    kept = ["I keep bees", "Honey is sweet"]
    await user.say(*kept, {"content": "bees bees", "conversation_id": "c"}, {"content": "more bees", "message_id": "m"})
    await user.embedded()
    assert (await user.erase("/conversations/c"))["vectors"] == 1
    assert (await user.erase("/messages/m"))["messages"] == 1
    assert (await user.erase("/messages/m"))["messages"] == 0
    refused(await user.try_get("/messages/m"), 404)
    twin = quoth.user(user.id + "-twin")
    await twin.say(*kept)
    assert contents(await user.semantic("bees")) == kept
    assert (await user.lexical("bees"))["scores"][0]["score"] == (await twin.lexical("bees"))["scores"][0]["score"]
    assert (await user.status())["messages"] == 2


@pytest.mark.parametrize("what", ["", "/conversations/c", "/messages/m"])
async def test_the_tuned_vectors_of_sentences_go_with_their_message(user, what):
    await user.say(
        {"message_id": "m", "conversation_id": "c", "content": "I keep bees on the roof. They swarm in May."}
    )
    await user.embedded()
    assert (await rows_of(user))["sentences"] == 3
    await user.erase(what)
    assert (await rows_of(user))["sentences"] == 0


@pytest.mark.parametrize("what", ["", "/conversations/c", "/messages/m"])
async def test_a_job_under_way_writes_nothing_back_even_if_the_ids_return(start, embeddings, what):
    async with start(**embeddings.settings) as quoth:
        user = quoth.user()
        embeddings.open.clear()
        await user.say({"message_id": "m", "conversation_id": "c", "content": "secret plan"})

        async def asked():
            return "secret plan" in embeddings.texts

        await eventually(asked)
        await user.erase(what)
        await user.say({"message_id": "m", "conversation_id": "c", "content": "harmless weather"})
        embeddings.open.set()
        await user.embedded()
        hits = await user.semantic(query_embedding=embeddings.vector("harmless weather"))
        assert hits["items"][0]["semantic_score"] == pytest.approx(1, abs=0.01)
        assert (await rows_of(user))["vectors"] == 1


async def test_erased_text_is_absent_from_a_dump(start, embeddings):
    # This endpoint quotes what it rejects, as some providers do.
    embeddings.fault = lambda texts, _: any("quokka" in text for text in texts) and failure(400, message=str(texts))
    async with start(**embeddings.settings) as quoth:
        ada, bob = quoth.user("ada"), quoth.user("bob")
        await ada.say({"content": "zanzibar", "meta": {"k": "zanzibar"}}, headers={"Idempotency-Key": "k"})
        await bob.say({"content": "quokka", "conversation_id": "c"}, {"content": "okapi", "message_id": "m"}, "walrus")
        for user in (ada, bob):
            await user.embedded()
            await user.recall("zanzibar quokka okapi")
        programs = await ensure_programs(quoth.service.settings.cache_dir)

        def dumped():
            dump = subprocess.run([programs / "pg_dump", start.url], check=True, capture_output=True, text=True).stdout
            return [word for word in ("zanzibar", "quokka", "okapi", "walrus") if word in dump]

        assert len(dumped()) == 4
        await ada.erase()
        await bob.erase("/conversations/c")
        await bob.erase("/messages/m")
        assert dumped() == ["walrus"]


@pytest.mark.parametrize("batches_before", [0, 1])
@pytest.mark.parametrize(("path", "named"), [("", "user"), ("/conversations/c", "conversation 'c'")])
async def test_an_import_under_way_stops_and_brings_nothing_back(start, path, named, batches_before):
    file = lines(*({"role": "user", "content": f"line {n}", "conversation_id": "c"} for n in range(1500))).encode()
    async with start(embedding_model="none") as quoth:
        user, appender = quoth.user(), quoth.service.appender
        store, calls = appender.store, count()

        async def erase_on_the_way(*arguments):
            if next(calls) == batches_before:
                await user.erase(path)
            return await store(*arguments)

        appender.store = erase_on_the_way
        assert f"The {named} was erased" in refused(await user.try_load(file), 409)
        assert (await rows_of(user))["messages"] == 0 and (path or not any((await rows_of(user)).values()))
        assert (await user.load(file))["inserted"] == 1500


async def test_what_remembers_an_erasure_holds_no_id(start):
    async with start(embedding_model="none") as quoth:
        user = quoth.user("zanzibar")
        await user.say({"content": "x", "conversation_id": "quokka", "message_id": "okapi"})
        for path in ("/messages/okapi", "/conversations/quokka", ""):
            await user.erase(path)
        programs = await ensure_programs(quoth.service.settings.cache_dir)
        dump = subprocess.run([programs / "pg_dump", start.url], check=True, capture_output=True, text=True).stdout
        assert not [word for word in ("zanzibar", "quokka", "okapi") if word in dump or word.encode().hex() in dump]
        assert (await user.get("/conversations/quokka"))["erased"]
        assert not (await quoth.user().get("/conversations/quokka"))["erased"]


async def test_an_export_that_an_erasure_cuts_into_does_not_pass_for_whole(user):
    await user.say("I keep bees")
    blocks = await user.quoth.service.export(user.id)
    await user.erase()
    with pytest.raises(Conflict, match="erased"):
        [block async for block in blocks]
