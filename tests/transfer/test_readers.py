import json
import random
import re

import pytest

from tests.support import exports
from tests.support.commands import Commands
from tests.support.exports import ANSWERED, ASKED, BETWEEN_PEOPLE, FRIENDS_FACT, T0, WITH_AN_ASSISTANT
from tests.support.files import chatgpt, lines
from tests.support.quoth import contents, refused


async def stored(user, *fields):
    items = (await user.get("/messages", order="asc", page_size=200))["items"]
    return [tuple(message[name] for name in fields) for message in items]


@pytest.mark.parametrize("name", WITH_AN_ASSISTANT)
async def test_a_chat_with_an_assistant_gives_its_speech_and_nothing_else(user, name):
    format, file = WITH_AN_ASSISTANT[name]
    report = await user.load(file)
    assert (report["format"], report["failed"]) == (format, 0)
    assert await stored(user, "role", "name", "content") == [("user", None, ASKED), ("assistant", None, ANSWERED)]
    [conversation] = (await user.get("/conversations"))["items"]
    assert conversation["first_ts"] == T0 or format == "sharegpt"
    assert conversation["title"] == (None if format in ("gemini", "codex", "sharegpt") else "Alps")
    again = await user.load(file)
    assert (again["inserted"], again["ignored"]) == (0, 2)


@pytest.mark.parametrize("name", BETWEEN_PEOPLE)
async def test_a_friends_words_keep_their_name_and_are_not_the_users(user, name):
    format, file, says_who = BETWEEN_PEOPLE[name]
    unsaid = await user.load(file, dry_run=True)
    assert [message["third_party"] for message in unsaid["preview"]] == [not says_who, True]
    assert any("--me" in warning for warning in unsaid["warnings"]) != says_who
    report = await user.load(file, **({} if says_who else {"me": "ada"}))
    assert (report["format"], report["failed"]) == (format, 0)
    assert await stored(user, "name", "content") == [("Ada", ASKED), ("Boris", FRIENDS_FACT)]
    assert (await stored(user, "ts"))[0] == (T0,) and (await user.get("/profile"))["items"] == []
    assert "Ada, Boris" in refused(await user.try_load(file, me="Eve"), 422)


async def test_a_friends_allergy_is_no_answer_about_the_users(user):
    await user.load(BETWEEN_PEOPLE["pywxdump"][1] + "4,74,文本,1,Ada,Boris,I live in Chur.,,2025/5/6 7:03\n")
    await user.embedded()
    assert [item["quote"] for item in (await user.get("/profile"))["items"]] == ["I live in Chur."]
    about_user, about_boris = (
        await user.recall("What am I allergic to?"),
        await user.recall("What is Boris allergic to?"),
    )
    assert about_user["match"] != "strong" and f"Boris (not the user): “{FRIENDS_FACT}”" in about_boris["memory_view"]


async def test_a_preview_has_the_speakers_clock(user):
    by_file = await user.load(BETWEEN_PEOPLE["telegram"][1], dry_run=True)
    by_option = await user.load(WITH_AN_ASSISTANT["deepseek"][1], dry_run=True, timezone="Asia/Shanghai")
    assert [(report["preview"][0]["ts"], report["preview"][0]["local_time"]) for report in (by_file, by_option)] == [
        (T0, "2025-05-06T09:00:00+02:00"),
        (T0, "2025-05-06T15:00:00+08:00"),
    ]


async def test_an_older_claude_export_is_sorted_and_keeps_its_times(user):
    report = await user.load(json.dumps(exports.claude_without_parents()))
    assert await stored(user, "content", "ts") == [(ASKED, T0), (ANSWERED, T0), ("Later", "2025-05-07T00:00:00Z")]
    assert "out of order" in report["warnings"][0]


async def test_a_time_that_is_moved_is_reported_and_a_distant_one_is_kept(user):
    chat = chatgpt()
    chat["mapping"]["a2"]["message"]["create_time"] = 1_600_000_000
    moved, kept = (await user.load(json.dumps([chat])))["warnings"]
    assert "1 messages had no time" in moved and "keep their time" in kept
    assert (await stored(user, "ts"))[0] == ("2020-09-13T12:26:40Z",)


@pytest.mark.parametrize("turn", [("assistant", "user"), ("user", "assistant")])
async def test_a_newest_first_file_keeps_each_question_before_its_answer(user, turn):
    rows = [{"role": role, "content": f"{role} {day}", "ts": f"2025-05-0{day}"} for day in (3, 2, 1) for role in turn]
    assert "newest message first" in (await user.load(lines(*rows)))["warnings"][0]
    assert await stored(user, "content") == [(f"{role} {day}",) for day in (1, 2, 3) for role in ("user", "assistant")]


async def test_ids_that_start_again_do_not_collide_and_the_first_keep_theirs(user):
    header = "conversation_id,id,role,content,ts\n"
    first = header + "a,1,user,Yes,2025-05-06 07:00\nb,1,user,Yes,2025-05-06 07:00\n"
    second = header + "a,1,user,Another day,2025-06-06 08:01\n"
    files = (first, second, json.dumps(exports.deepseek("d") + exports.deepseek("e")))
    assert [(await user.load(file))["inserted"] for file in (*files, *reversed(files))] == [2, 1, 4, 0, 0, 0]
    assert (await user.get("/messages/1"))["conversation_id"] == "a"
    assert (await user.load(first, timezone="Asia/Shanghai"))["inserted"] <= 1


async def test_whatsapp_has_lines_that_go_on_and_commas_that_make_no_table(user):
    file = "21.03.25, 9:05 - Ada: Phone, text, or mail:\nall work\n\n22.03.25, 下午9:06 - Boris: Ok, fine\n"
    assert (await user.load(file))["format"] == "whatsapp"
    assert await stored(user, "content", "ts") == [
        ("Phone, text, or mail:\nall work", "2025-03-21T09:05:00Z"),
        ("Ok, fine", "2025-03-22T21:06:00Z"),
    ]
    assert "--date-order" in refused(await user.try_load("1/2/25, 9:05 - Ada: Hi\n1/3/25, 9:05 - Ada: Hi\n"), 422)


async def test_slacks_markup_is_resolved(user):
    files = exports.slack()
    files["alps/2025-05-06.json"][0]["text"] = "<@U2> see <https://a.example|the map> in <#C1|alps> &lt;now&gt;"
    await user.load(exports.zipped(files))
    assert (await stored(user, "content", "conversation_id"))[0] == (
        "@Boris see the map (https://a.example) in #alps <now>",
        "alps",
    )


GOOD = {"role": "user", "content": "fine"}


@pytest.mark.parametrize(
    ("row", "field", "mapping"),
    [
        ({"role": "model", "parts": [{"text": "Hi"}]}, "parts", {"content_field": "parts.0.text"}),
        ({"role": "user", "utterance": "Hi"}, "utterance", {"content_field": "utterance"}),
        ({"role": "user", "message": "Hi", "response": "Hello"}, "response", {"content_field": "message"}),
        ({"role": "user", "text": "Hi", "replies": [GOOD]}, "replies", {"content_field": "text"}),
        ({"kind": "assistant", "text": "Hi"}, "kind", {"speaker_field": "kind"}),
        (
            {"sender": "Marmot", "isBot": True, "text": "Hi"},
            "isBot",
            {"speaker_field": "sender", "assistant": "marmot"},
        ),
        ({"author": {"name": "Ada"}, "text": "Hi"}, "author", {"speaker_field": "author.name"}),
        ({"role": "user", "text": "Hi", "timestamp_ms": 1746514800000}, "timestamp_ms", {"time_field": "timestamp_ms"}),
        ({"role": "user", "text": "Hi", "logged": "2025-05-06 07:00"}, "logged", {"time_field": "none"}),
    ],
)
async def test_a_row_that_would_be_misread_refuses_the_whole_file_until_it_is_mapped(user, row, field, mapping):
    message = refused(await user.try_load(lines(*[GOOD] * 1200, row)), 422)
    assert f"'{field}'" in message and ", ".join(row) in message and next(iter(mapping)) in message
    assert await stored(user) == []
    assert contents(await user.load(lines(row), **mapping), "preview") == ["Hi"]


async def test_a_table_with_other_names_is_mapped(user):
    file = f"who,said,when\nuser,{ASKED},{T0}\n"
    assert "who,said,when" in refused(await user.try_load(file), 422)
    assert "'who'" in refused(await user.try_load(file, content_field="said"), 422)
    await user.load(file, content_field="Said", speaker_field="who", time_field="when")
    assert await stored(user, "role", "content", "ts", "meta") == [("user", ASKED, T0, None)]


async def test_mem0_becomes_notes_and_the_import_can_be_undone(user):
    memory = {"id": "1", "memory": "Skis in March", "user_id": "u", "created_at": T0, "categories": ["sport"]}
    file = json.dumps({"results": [memory, memory | {"id": "2", "state": "deleted"}]})
    await user.send("POST", "/notes", {"content": "Written by hand"})
    report, again = await user.load(file), await user.load(file)
    assert (report["format"], report["inserted"], report["revisions_inserted"], again["revisions_ignored"]) == (
        "mem0",
        0,
        1,
        1,
    )
    note = (await user.get("/notes"))["items"][0]
    assert (note["content"], note["source"], note["tags"], note["created_at"]) == (
        "Skis in March",
        "mem0",
        ["sport"],
        T0,
    )
    assert (await user.erase("/messages", import_id=report["import_id"]))["notes"] == 1
    assert contents(await user.get("/notes")) == ["Written by hand"]


async def test_a_folder_of_coding_sessions(start, tmp_path):
    files = {"a/one.jsonl": exports.claude_code(), "b/two.jsonl": exports.codex(with_events=True)}
    files |= {"a/one/tool-results/x.txt": "role,content\nuser,output", "a/agent.meta.json": "{}", "a/empty.jsonl": ""}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    printed = await Commands(start.url, QUOTH_EMBEDDING_MODEL="none")("import", tmp_path, "--user", "ada")
    assert "Imported 4 messages (claude_code, codex)" in printed and "Left out 3: other files" in printed
    async with start(embedding_model="none") as quoth:
        assert {meta["project"] for (meta,) in await stored(quoth.user(), "meta")} == {"/srv/alps"}


async def test_takeout_as_html_is_named(user):
    assert "JSON" in refused(await user.try_load('<html><body><div class="mdl-grid">Prompted</div>'), 422)


@pytest.mark.parametrize("name", [*WITH_AN_ASSISTANT, *BETWEEN_PEOPLE])
async def test_a_file_that_is_cut_or_damaged_is_never_a_crash(user, name):
    file, rng = (WITH_AN_ASSISTANT | BETWEEN_PEOPLE)[name][1], random.Random(name)
    data = file if isinstance(file, bytes) else file.encode()
    for offset in rng.sample(range(1, len(data) - 1), 8):
        cut = await user.try_load(data[:offset], dry_run=True)
        assert cut.status_code in (200, 422)
        is_one_value = data.startswith((b"[{", b"PK")) or (data.startswith(b"{") and data.count(b"\n{") == 0)
        assert not is_one_value or cut.status_code == 422 or cut.json()["failed"]
        assert (await user.try_load(data[:offset] + b"\xff" + data[offset + 9 :], dry_run=True)).status_code in (
            200,
            422,
        )


def _with_one_value_changed(value, rng):
    if not (isinstance(value, dict | list) and value) or rng.random() < 0.15:
        return rng.choice([None, 7, "x", [], {}, [[]], [{}], {"a": []}, True])
    key = rng.choice(list(value)) if isinstance(value, dict) else rng.randrange(len(value))
    changed = value.copy()
    changed[key] = _with_one_value_changed(value[key], rng)
    return changed


JSON_FILES = {
    name: file
    for name, (_, file, *_) in (WITH_AN_ASSISTANT | BETWEEN_PEOPLE).items()
    if isinstance(file, str) and re.match(r'[\[{\s]+"', file)
} | {
    "gemini": json.dumps(exports.gemini()),
    "chatgpt and claude": json.dumps([chatgpt(), *exports.claude_without_parents()]),
}


@pytest.mark.parametrize("name", JSON_FILES)
async def test_no_value_of_another_shape_is_a_crash(user, name):
    file = JSON_FILES[name]
    values, rng = [json.loads(line) for line in (file.splitlines() if "\n{" in file else [file])], random.Random(name)
    for _ in range(40):
        changed = _with_one_value_changed(values, rng)
        response = await user.try_load(lines(*changed) if isinstance(changed, list) else "", dry_run=True)
        assert response.status_code in (200, 422), changed


async def test_rows_with_their_reply_and_rows_with_a_flag(user):
    file = f"id,time,message,response\n1,{T0},{ASKED},{ANSWERED}\n"
    assert "--reply-field" in refused(await user.try_load(file), 422)
    flagged = lines({"text": ASKED, "isBot": False}, {"text": ANSWERED, "isBot": True})
    for report in (await user.load(file, reply_field="response"), await user.load(flagged, speaker_field="isBot")):
        assert [(message["role"], message["content"]) for message in report["preview"]] == [
            ("user", ASKED),
            ("assistant", ANSWERED),
        ]


async def test_the_caller_knows_best_who_they_are(user):
    alone, with_claude = "sender,text\nBoris,Hi\n", "sender,text\nClaude,Hi\nMarie,Hi\n"
    assert "Boris is taken to be the user" in (await user.load(alone, dry_run=True))["warnings"][0]
    previews = [
        (await user.load(file, dry_run=True, me=me))["preview"]
        for file, me in ((alone, "Ada"), (with_claude, "Claude"))
    ]
    assert [[(message["role"], message["third_party"]) for message in preview] for preview in previews] == [
        [("user", True)],
        [("user", False), ("user", True)],
    ]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("23/2/25, 09:05 - Ada: <3 you>", "<3 you>"),
        ("23/2/25, 09:05 - Ada: <sigh>", "<sigh>"),
        ("\u200e[23.02.25, 09:05:00] Ada: Mein Hund \u200eBild weggelassen", "Mein Hund"),
        (
            json.dumps(
                [{"sender_name": "Ada", "timestamp_ms": 1746514800000, "content": "it’s 好".encode().decode("latin-1")}]
            ),
            "it’s 好",
        ),
        (
            exports.claude_code("<command-name>/remember</command-name>\n<command-args>Use tabs</command-args>"),
            "Use tabs",
        ),
    ],
)
async def test_what_a_person_wrote_is_told_from_what_their_app_added(user, file, text):
    assert (await user.load(file, dry_run=True))["preview"][0]["content"] == text


async def test_an_unlikely_time_and_an_unknown_clock_are_named(user):
    assert "before 2000" in (await user.load(lines(GOOD | {"ts": 791632800})))["warnings"][0]
    assert "WhatsApp" in refused(await user.try_load("13.2.2025 klo 21.01 - Ada: Moi"), 422)
