import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.notes import Notes
from tests.support.quoth import contents, eventually, refused

QUERIES = ["peanut allergy", "allergic to peanuts", "severely allergic", "peanuts"]


def later(days):
    return (datetime.now(UTC) + timedelta(days)).isoformat()


async def write_and_use(notes, content="Is severely allergic to peanuts", **fields):
    note = await notes.write(content, **fields)
    for query in QUERIES:
        await notes.search(query)
    return note


async def test_deep_promotes_what_proved_useful_once_and_a_dry_run_changes_nothing(notes):
    useful, idle = await write_and_use(notes), await notes.write("Once mentioned a film about glaciers")
    before = await notes.list()
    dry = await notes.do("dream", dry_run=True)
    assert dry["deep"]["promoted"] == [useful["note_id"]] and await notes.list() == before
    best, weights = dry["deep"]["candidates"][0], dry["deep"]["weights"]
    assert (weights["frequency"], weights["relevance"], dry["light"]["staged"]) == (0.24, 0.30, 2)
    assert best["score"] == pytest.approx(
        sum(weights[name] * value for name, value in best["signals"].items()), abs=1e-3
    )
    assert (await notes.do("dream"))["deep"]["promoted"] == [useful["note_id"]]
    assert [(await notes.get(note))["tier"] for note in (useful, idle)] == ["L1", "L2"]
    after = await notes.list()
    assert (await notes.do("dream"))["deep"]["promoted"] == [] and await notes.list() == after
    assert (await notes.do("revert", useful))["tier"] == "L2" and (await notes.do("dream"))["deep"]["promoted"] == []


async def test_each_signal_moves_with_its_cause(notes):
    async def signals(**body):
        report = await notes.do("dream", dry_run=True, **body)
        return {candidate["content"]: candidate["signals"] for candidate in report["deep"]["candidates"]}

    bees = await notes.write("Keeps bees")
    await notes.write("Born in Lagos", type="identity", confidence="high")
    for query in ("keeps bees", "Bees, keeps?", "keeps bees"):
        await notes.search(query)
    await notes.search("born in Lagos", count_use=False)
    await notes.do("reinforce", bees)
    by_content = await signals(now=later(14))
    assert by_content["Keeps bees"] == pytest.approx(
        {"frequency": 0.58, "relevance": 0.95, "diversity": 0.2, "recency": 0.5, "reinforcement": 0.5}, abs=0.05
    )
    assert by_content["Born in Lagos"]["recency"] > 0.8 and by_content["Born in Lagos"]["frequency"] == 0
    assert await signals(now=later(31)) == {}


async def test_light_finds_duplicates_and_only_one_of_them_is_promoted(notes):
    first = await notes.write("Is severely allergic to peanuts")
    copies = [
        await notes.write("is severely  allergic to peanuts."),
        await write_and_use(notes, "Has a severe allergy to peanuts"),
    ]
    for text in ("Locker 14 is mine", "Locker 15 is mine"):
        await notes.write(text)
    report = await notes.do("dream")
    [group] = report["light"]["duplicates"]
    assert group["note_ids"] == [note["note_id"] for note in (first, *copies)]
    assert report["deep"]["promoted"] == [group["keep"]] == [first["note_id"]]


async def test_a_note_in_conflict_is_not_promoted(notes):
    await notes.write("Is not allergic to peanuts")
    await write_and_use(notes)
    deep = (await notes.do("dream"))["deep"]
    assert deep["promoted"] == [] and "conflict" in deep["candidates"][0]["held_back"]


async def test_rem_proposes_reflections_that_become_notes_only_when_accepted(notes):
    trips = [await notes.write(text, tags=["travel"]) for text in ("Takes night trains", "Packs light", "Avoids tours")]
    for text in ("喜欢喝绿茶", "每天早上泡一壶乌龙茶", "爱喝普洱茶"):
        await notes.write(text)
    by_tag, by_meaning = (await notes.do("dream"))["rem"]["proposals"]
    assert by_tag["note"]["sources"] == [note["note_id"] for note in trips] and "茶" in by_meaning["note"]["content"]
    assert contents(await notes.list(type="reflection")) == []
    refused(await notes.user.try_send("POST", "/notes:dream", {"accept": ["reflection-0"]}), 409)
    for _ in range(2):
        await notes.do("dream", accept=[by_tag["proposal_id"]])
    await notes.user.send("POST", "/notes", by_meaning["note"] | {"content": "是个爱茶的人"})
    assert contents(await notes.list(type="reflection")) == ["是个爱茶的人", by_tag["note"]["content"]]
    assert (await notes.do("dream"))["rem"]["proposals"] == []
    for source in (trips[0], {"note_id": by_meaning["note"]["sources"][0]}):
        await notes.delete(source, erase=True)
    assert contents(await notes.list(type="reflection", status="all")) == ["是个爱茶的人"]


async def test_it_dreams_on_a_schedule_set_after_the_notes_were_written(start):
    async with start(embedding_model="none") as quoth:
        note = await write_and_use(Notes(quoth.user()))
    async with start(embedding_model="none", dream_interval_hours=0.0001) as quoth:

        async def promoted():
            return (await Notes(quoth.user()).get(note))["tier"] == "L1"

        await eventually(promoted)
        assert (await quoth.user().get("/notes:status"))["dreamed_at"]


async def test_expiry_archives_only_what_is_old_and_unused_and_can_be_undone(notes, user):
    await user.say({"message_id": "m", "content": "I saw a film", "ts": "2001-01-01"})
    old = await notes.write("Once mentioned a film", type="episode", evidence=[{"message_id": "m", "quote": "a film"}])
    await notes.write("Be brief", tier="L0")
    await notes.write("Born in Lagos", tier="L1")
    await notes.do("reinforce", await notes.write("Keeps bees"))
    await write_and_use(notes)
    assert (await notes.do("expire", max_age_days=90, now=later(89)))["count"] == 0
    for dry_run, status in ((True, "active"), (False, "archived")):
        assert (await notes.do("expire", max_age_days=90, now=later(91), dry_run=dry_run))["note_ids"] == [
            old["note_id"]
        ]
        assert await notes.statuses(old) == [status]
    assert old["content"] not in contents(await notes.search("film"))
    assert contents(await notes.search("film", status="archived")) == [old["content"]]
    status = await user.get("/notes:status")
    assert (status["total"], status["by_status"]) == (5, {"active": 4, "archived": 1})
    assert (status["by_tier"], status["by_type"]) == ({"L0": 1, "L1": 1, "L2": 2}, {"untyped": 4})
    assert (await notes.do("revert", old))["evidence"] == old["evidence"]
    assert contents(await notes.search("film"))[0] == old["content"] and contents(await user.get("/messages"))


async def propose_reflection(notes):
    texts = ("The trip is on Friday", "Packs light", "Avoids tours")
    sources = [await notes.write(text, tags=["travel"]) for text in texts]
    [proposal] = (await notes.do("dream"))["rem"]["proposals"]
    return sources, proposal["note"]


async def test_a_reworded_proposal_is_still_erased_with_a_note_that_it_quotes(notes):
    sources, proposal = await propose_reflection(notes)
    reworded = {"note_id": "mine", "content": "On travel" + proposal["content"].partition(")")[2]}
    await notes.user.send("POST", "/notes", proposal | reworded)
    copy = Notes(notes.user.quoth.user(notes.user.id + "-copy"))
    await copy.user.load((await notes.user.try_get("/export")).text)
    for notebook in (notes, copy):
        await notebook.delete(sources[0], erase=True)
        assert "Friday" not in (await notebook.user.try_get("/export")).text


@pytest.mark.parametrize("how", ["rejected", "deleted", "reworded"])
async def test_a_reflection_that_quotes_a_withdrawn_note_is_flagged_and_left_out(notes, how):
    (source, *_), proposal = await propose_reflection(notes)
    reflection = await notes.user.send("POST", "/notes", proposal | {"tier": "L1"})

    async def is_shown():
        question = "A recurring theme of travel"
        results = [
            await notes.user.context(query=question),
            await notes.user.recall(question),
            await notes.search(question),
        ]
        [shown] = {"Friday”" in json.dumps(result, ensure_ascii=False) for result in results}
        return shown

    assert await is_shown()
    if how == "rejected":
        await notes.do("resolve", await notes.write("The trip is on Monday"), keep=True)
    else:
        await (notes.delete(source) if how == "deleted" else notes.update(source, content="The trip is off"))
    assert (await notes.get(reflection))["withdrawn_sources"] == [source["note_id"]] and not await is_shown()
    await notes.do("revert", source)
    assert (await notes.get(reflection))["withdrawn_sources"] == [] and await is_shown()


async def test_a_summary_in_the_callers_own_words_outlives_its_deleted_sources(notes):
    (source, *_), proposal = await propose_reflection(notes)
    summary = await notes.user.send("POST", "/notes", proposal | {"content": "An easy traveller"})
    await notes.delete(source)
    assert (await notes.get(summary))["withdrawn_sources"] == []
