import json

from tests.support.notes import Notes
from tests.support.processes import ROOT


async def fill(user):
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    await user.say(
        {
            "message_id": "m",
            "content": "我不吃辣\u2028\r\n",
            "ts": "2026-02-02T08:00:00+08:00",
            "meta": {"b": 1.5, "a": None},
        },
        {"message_id": "gone", "content": "I keep bees", "name": "Ada", "conversation_id": "c"},
        {"role": "assistant", "content": None, "tool_calls": [call], "ts": "0001-01-01T00:00:00Z"},
    )
    quotes = [{"message_id": "m", "quote": "不吃辣"}, {"message_id": "gone", "quote": "bees"}]
    await user.send("PUT", "/working-memory", {"template": "- Diet:", "ttl_seconds": 10**9})
    await user.send("PUT", "/working-memory", {"content": "- Diet: mild", "evidence": quotes})
    await user.send("PUT", "/working-memory", {"content": {"a": 1}, "schema": {"required": ["a"]}}, conversation_id="d")
    await user.send("DELETE", "/working-memory", conversation_id="d")
    notes = Notes(user)
    diet = await notes.write("Avoids spice", evidence=quotes, tags=["food"], type="preference", note_id="diet")
    await notes.do("reinforce", diet)
    await notes.write("The deadline is Friday", note_id="open")
    await notes.write("The deadline is Monday")
    await notes.write("The rent is 900")
    await notes.do("resolve", await notes.write("The rent is 950"), keep="both")
    await notes.delete(await notes.update(await notes.write("draft"), content="final"))
    await user.erase("/messages/gone")


async def exported(user):
    response = await user.try_get("/export")
    assert response.status_code == 200
    return response.text


async def test_export_import_and_export_again_gives_the_same(user, start):
    await fill(user)
    first = await exported(user)
    assert json.loads(first.splitlines()[0]) == {"record": "quoth_export", "format_version": 1}
    async with start(embedding_model="none") as empty:
        copy = empty.user("copy")
        reports = [await copy.load(first, dry_run=True), await copy.load(first), await copy.load(first)]
        assert [(report["inserted"], report["revisions_inserted"], report["failed"]) for report in reports] == [
            (2, 14, 0), (2, 14, 0), (0, 0, 0),
        ]  # fmt: skip
        assert await exported(copy) == first
        assert await copy.get("/notes", status="all") == await user.get("/notes", status="all")
        assert (await Notes(copy).search("spice"))["items"][0]["erased_citations"] == 1
        await Notes(user).update({"note_id": "diet"}, tier="L1")
        assert (await copy.load(await exported(user)))["revisions_inserted"] == 1


async def test_a_history_that_has_diverged_or_an_export_cut_short_is_reported(user, quoth):
    await fill(user)
    other = quoth.user(user.id + "-other")
    await Notes(other).write("Mine", note_id="diet")
    report = await other.load((await exported(user)).removesuffix('{"record":"end"}\n'))
    assert report["failed"] == 3 and "cut short" in str(report["problems"])
    assert (await other.get("/notes/diet"))["version"] == 1


async def test_an_export_of_format_1_still_reads_whole(user):
    kept = (ROOT / "tests/transfer/export-1.jsonl").read_text()
    assert (await user.load(kept))["failed"] == 0
    assert await exported(user) == kept
