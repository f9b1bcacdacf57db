import asyncio
import gzip
import io
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.transfer import json_stream
from app.transfer.file_times import FileTimes
from app.transfer.json_stream import JsonStream
from app.transfer.schemas import ImportOptions
from tests.support.files import chatgpt, claude, lines, zipped
from tests.support.quoth import contents, ok, refused

VISIBLE = ["I fly to Kyoto in April", "Take the train.", "And hotels?", "Try a ryokan."]
CSV = 'role,content,ts\nuser,"我不吃辣, ""真的""\n一点也不",2026-02-03 08:00\nassistant,café; noted,2026-02-03 08:01\n'


async def stored(user, *fields):
    items = (await user.get("/messages", order="asc", page_size=200))["items"]
    return [tuple(message[name] for name in fields) if fields else message["content"] for message in items]


@pytest.mark.parametrize(
    "file",
    [
        json.dumps([chatgpt()]),
        json.dumps({"conversations": [chatgpt(leaf="dangling")]}, indent=2),
        zipped({"conversations-000.json": [], "conversations-001.json": [chatgpt()], "shared_conversations.json": [1]}),
        zipped({"part.zip": zipped({"export/conversations.json": [chatgpt()], "chat.html": "<html>"})}),
        gzip.compress(json.dumps(chatgpt()).encode()),
    ],
    ids=["json", "wrapped", "split", "nested", "gzip"],
)
async def test_chatgpt_gives_the_visible_branch_with_its_dates(user, file):
    report = await user.load(file)
    assert (report["formats"], report["inserted"], report["failed"]) == (["chatgpt"], 4, 0)
    assert (
        report["skipped"].items()
        >= {"messages on other branches": 1, "hidden messages, reasoning and tool use": 4}.items()
    )
    assert await stored(user) == VISIBLE
    assert (await stored(user, "ts", "conversation_id"))[:2] == [("2023-11-14T22:13:20.500000Z", "trip")] * 2


async def test_a_cycle_and_odd_shapes_do_not_stop_an_export(user):
    looped = chatgpt()
    looped["mapping"]["u1"]["parent"] = "a2"
    odd = {"id": "odd", "current_node": [], "mapping": {"x": {"parent": {}, "message": {"author": 3}}, "y": None}}
    report = await user.load(json.dumps([{"mapping": None}, odd, looped, {"uuid": "blank", "chat_messages": []}]))
    assert (report["inserted"], report["failed"]) == (4, 2)


async def test_claude_gives_the_newest_branch_with_what_was_pasted(user):
    report = await user.load(zipped({"conversations.json": [claude()], "users.json": [{}]}))
    assert report["formats"] == ["claude"] and report["skipped"]["other files in the archive"] == 1
    assert await stored(user, "role", "content") == [("user", "看看这个\n\n合同"), ("assistant", "好的")]


async def test_a_repeat_or_a_newer_export_adds_only_what_is_missing_and_a_dry_run_nothing(user):
    older, newer = json.dumps([chatgpt(leaf="a1")]), json.dumps([chatgpt("more"), chatgpt()])
    dry = await user.load(older, dry_run=True)
    assert (dry["inserted"], contents(dry, "preview")) == (2, VISIBLE[:2]) and await stored(user) == []
    assert not await user.quoth.service.db.fetch("SELECT FROM quoth.users WHERE user_id = $1", user.id)
    reports = [
        await user.load(older),
        await user.load(older),
        await user.load(newer, dry_run=True),
        await user.load(newer),
    ]
    assert [(report["inserted"], report["ignored"]) for report in reports] == [(2, 0), (0, 2), (6, 2), (6, 2)]


async def test_messages_without_ids_keep_their_repeats_and_are_not_added_twice(user):
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    yes = {"role": "user", "content": "yes"}
    chat = [yes, {"role": "assistant", "content": None, "tool_calls": [call]}, yes]
    files = [chat, [*chat, yes], [{"role": "user", "content": "Another chat"}, yes]]
    assert [(await user.load(json.dumps(file)))["inserted"] for file in files] == [3, 1, 2]
    assert (await stored(user, "extra"))[1] == ({"tool_calls": [call]},)
    dated = lines(*[yes | {"ts": "2020-01-01"}] * 2)
    longer = lines({**yes, "ts": "2019-01-01"}) + dated
    assert [(await user.load(file))["inserted"] for file in (dated, longer)] == [2, 1]


async def test_each_line_of_chats_is_a_conversation(user):
    hello = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "hello"}]
    file = lines({"messages": hello}, {"messages": hello}, {"id": "named", "messages": hello})
    assert [(await user.load(file))["inserted"] for _ in range(2)] == [6, 0]
    assert len({conversation_id for (conversation_id,) in await stored(user, "conversation_id")} - {None, "named"}) == 2


async def test_saved_pages_keep_their_order_and_never_mix_users(user, quoth):
    source = quoth.user(user.id + "-source")
    await source.say({"content": "one", "ts": "2020-01-01", "meta": {"k": 1}}, "two", "three")
    page = await source.get("/messages")
    await user.load(json.dumps(page) + json.dumps(page))
    fields = ("message_id", "ts", "content", "meta", "extra")
    assert await stored(user, *fields) == await stored(source, *fields)
    mixed = lines(*({"user_id": name, "role": "user", "content": f"{name}'s"} for name in ("ann", "bo")))
    assert "--source-user" in refused(await user.try_load(mixed), 422)
    assert (await user.load(mixed, source_user="bo"))["skipped"] == {"other users' messages": 1}
    assert (await stored(user))[3:] == ["bo's"]


async def test_a_bad_record_is_reported_by_file_and_position_and_the_rest_goes_in(user):
    good = {"role": "user", "content": "fine", "message_id": "m"}
    bad = ['{"role": "user", "content": "cut', {"role": "bogus", "content": "x"}, good | {"content": "other"}, "7"]
    file = lines(
        bad[0], good, *bad[1:], "", {"role": "user", "content": "\0", "ts": "soon"}, {"role": "ai", "text": "last"}
    )
    report = await user.load(
        zipped({"log.jsonl": file, "t.csv": 'role,content\nuser,a,b\nuser,"c"d\nuser,ok'}), filename="x.zip"
    )
    places = sorted((problem["file"], problem["position"]) for problem in report["problems"])
    assert places == [("x.zip/log.jsonl", f"line {number}") for number in (1, 3, 4, 5, 7)] + [
        ("x.zip/t.csv", "line 2"),
        ("x.zip/t.csv", "line 3 to 3"),
    ]
    assert await stored(user) == ["fine", "last", "ok"]


async def test_a_file_that_was_cut_short_gives_its_first_items_and_says_so(user):
    report = await user.load(json.dumps([chatgpt(), chatgpt("more")], indent=1)[:-200])
    assert report["inserted"] == 4 and "Nothing after this was read" in report["problems"][0]["message"]


@pytest.mark.parametrize(
    "file",
    [
        CSV.encode("utf-8-sig"),
        CSV.encode("utf-16"),
        CSV.encode("utf-16-le"),
        CSV.encode("gb18030"),
        CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        "sep=;\nMessages;;\n\n ROLE ;Content;Created At\n;;\nHuman;"
        '"我不吃辣, ""真的""\n一点也不";3 Feb 2026 8:00 AM\n\n'
        'AI;"café; noted";2026年2月3日 上午8:01\n',
        '日期\t时间\t发送者\t内容\n2026/2/3\t08:00\t用户\t"我不吃辣, ""真的""\n一点也不"\n'
        "2026/2/3\t8:01:00\t助手\tcafé; noted",
    ],
    ids=["bom", "utf-16", "no mark", "gb18030", "crlf", "cr", "spreadsheet", "tabs"],
)
async def test_csv_reads_the_same_however_it_was_saved(user, file):
    assert (await user.load(CSV))["inserted"] == 2
    again = await user.load(file)
    assert (again["inserted"], again["ignored"], again["failed"]) == (0, 2, 0)
    assert await stored(user) == ['我不吃辣, "真的"\n一点也不', "café; noted"]


async def test_other_columns_and_encodings(user):
    report = await user.load("Sender,Text,Mood\nRené,Grüße informação,calm\n".encode("cp1252"), conversation_id="c")
    assert await stored(user, "name", "content", "meta", "conversation_id") == [
        ("René", "Grüße informação", {"Mood": "calm"}, "c")
    ]
    assert all(word in warning for word, warning in zip(("cp1252", "René", "no time"), report["warnings"], strict=True))
    await user.load("role,content\nuser,繁體\n".encode("big5"), encoding="big5")
    assert (await stored(user))[1] == "繁體"


async def test_what_a_cell_holds_is_never_taken_for_the_files_structure(user):
    cell = 'see\n{""a"": 1}\nid,role,ts,content'
    await user.load(f'Speaker,Content,Text,Time (UTC+8)\nChatGPT,,"{cell}",2026-02-03 08:00\n')
    assert await stored(user, "role", "content", "ts") == [
        ("assistant", cell.replace('""', '"'), "2026-02-03T00:00:00Z")
    ]
    uploads = zipped(
        {"a.zip": zipped({"conversations.json": [claude()]}), "files.zip": zipped({"mine.csv": "content\nx"})}
    )
    assert (await user.load(uploads))["formats"] == ["claude"]
    assert "dmy or ymd" in refused(await user.try_load("content,ts\nx,26/03/14"), 422)


async def test_an_ambiguous_date_names_the_option_unless_the_file_settles_it(user):
    file = "role,content,date\nuser,a,02/03/2026\n"
    message = refused(await user.try_load(file), 422)
    assert "line 2" in message and "--date-order" in message and await stored(user) == []
    await user.load(file, date_order="mdy", timezone="Asia/Shanghai")
    await user.load(file + "user,b,25/03/2026\n")
    assert await stored(user, "ts") == [("2026-02-02T16:00:00Z",), ("2026-03-02T00:00:00Z",), ("2026-03-25T00:00:00Z",)]


@pytest.mark.parametrize(
    ("spelt", "meant"),
    [
        ("Tuesday, February 3rd, 2026 at 8:05 pm", "2026-02-03T20:05:00+00:00"),
        ("03-Feb-26 12:30 AM", "2026-02-03T00:30:00+00:00"),
        ("Tue Feb 03 2026 08:00:00 GMT+0800 (China Standard Time)", "2026-02-03T08:00:00+08:00"),
        ("13.02.2026 08:00:01,5", "2026-02-13T08:00:01.500000+00:00"),
        ("2026年2月3日 星期二 下午3点05分", "2026-02-03T15:05:00+00:00"),
        ("46056.5", "2026-02-03T12:00:00+00:00"),
        ("20260203080500", "2026-02-03T08:05:00+00:00"),
        ("14/03/99", "1999-03-14T00:00:00+00:00"),
        ("3 Feb 2026 8:00 PM (EST)", None),
        ("2026年2月3日 晚上12:30", None),
        ("1.77E+12", None),
        ("30 Feb 2026", None),
    ],
)
def test_date_spellings(spelt, meant):
    times = FileTimes(None, None, list)
    if meant:
        assert times.read(spelt, "").isoformat() == meant
    else:
        with pytest.raises(ValueError, match=r"time|spreadsheet"):
            times.read(spelt, "")


@pytest.mark.parametrize(
    ("file", "status", "named"),
    [
        (b"", 422, "empty"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), 422, "neither JSON nor CSV"),
        ('{"name": "settings"}', 422, "No record"),
        ("[" * 100_000, 422, "No record"),
        ('{"files": [{"url": "https://example.com/conversations-000.zip"}]}', 422, "manifest"),
        ('{"record": "quoth_export", "format_version": 99}', 422, "Upgrade"),
        (zipped({"a.png": "x"}), 422, "holds no"),
        (zipped({"xl/workbook.xml": "x"}), 422, "CSV"),
        (zipped({"conversations.json": [chatgpt()]})[:-30], 422, "damaged"),
        (zipped({"conversations.json": " " * 110_000_000}), 413, "200 times"),
    ],
    ids=range(10),
)
async def test_the_wrong_file_is_refused_with_its_cause(user, file, status, named):
    assert named in refused(await user.try_load(file), status)


async def test_uploads_and_archives_are_held_to_the_limit(start):
    async with start(embedding_model="none", max_import_bytes=5000, max_body_bytes=100) as quoth:
        text = "role,content\n" + "user,words\n" * 500
        for file in (
            text,
            gzip.compress(text.encode()),
            zipped({"a.csv": text[:3000], "b.zip": zipped({"c.csv": text[:3000]})}),
        ):
            assert "QUOTH_MAX_IMPORT_BYTES" in refused(await quoth.user().try_load(file), 413)
        assert (await quoth.user().load(text[:1113]))["inserted"] == 100


async def test_an_import_streams_reports_progress_and_resumes(start):
    chats = [chatgpt(f"c{number}") | {"padding": "x" * 100_000} for number in range(400)]
    file = json.dumps({"conversations": chats}).encode()
    async with start(embedding_model="none") as quoth:

        def interrupt(progress):
            if progress.messages:
                raise asyncio.CancelledError

        tracemalloc.start()
        with pytest.raises(asyncio.CancelledError):
            async with quoth.service.importer.admitted("ada") as admitted:
                await admitted.run([("f", io.BytesIO(file))], ImportOptions(), interrupt)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < len(file) / 4
        response = await quoth.http.post("/v1/users/ada/import", content=file, headers={"Accept": "text/event-stream"})
        *steps, report = (json.loads(line[6:]) for line in response.text.splitlines() if line.startswith("data: "))
        assert (report["inserted"], report["ignored"]) == (1100, 500)
        assert steps[0]["bytes_read"] < steps[-1]["bytes_read"] == steps[-1]["bytes_total"] == len(file)
        assert ok(await quoth.http.get("/v1/users"))["items"][0]["messages"] == 1600


values = st.recursive(
    st.none() | st.integers() | st.text(max_size=20) | st.booleans(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
)


@given(st.lists(values, min_size=1, max_size=8), st.sampled_from([None, 1]), st.integers(16, 60))
def test_json_reads_the_same_in_blocks_of_any_size(items, indent, block):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_stream, "_BLOCK", block)
        text = json.dumps([*items, "x" * 200], indent=indent)
        assert [item.value for item in JsonStream(io.StringIO(text), 10**6).values()] == [*items, "x" * 200]
