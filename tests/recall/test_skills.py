import json
import re
import shutil

import pytest
import skills_ref

from app.recall.skills.skill import BrokenSkill, load_skill
from tests.support.endpoints import call, claim, completion, submit
from tests.support.processes import ROOT, run
from tests.support.quoth import ids, ok, refused

SHIPPED = ["recall-default", "retrieval-skill-creator", "short-answer", "timeline", "user-profile"]
TEA = claim("Likes tea.", "tea", "I only drink")
PROFILE = {"preferences": ["green tea"], "background": [], "constraints": []}


@pytest.fixture
def write_skill(skills_dir):
    def write(name, front="", body="BODY", **files):
        folder = skills_dir / name
        folder.mkdir()
        (folder / "SKILL.md").write_text(f"---\nname: {name}\ndescription: About {name}.\n{front}\n---\n{body}\n")
        for file, text in files.items():
            (folder / file).write_text(text)
        return folder

    yield write
    for folder in skills_dir.iterdir():
        shutil.rmtree(folder)


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_skills_pass_the_reference_validator(name):
    assert skills_ref.validate(ROOT / "skills" / name) == []
    assert load_skill(ROOT / "skills" / name).warnings == []


async def test_the_catalogue_is_always_shown_and_the_rest_on_demand(ada, chat, write_skill):
    write_skill("diet", "metadata:\n  quoth-role: user", "DIET BODY", glossary="DIET FILE")
    chat.play(
        completion(call("load_skill", name="diet")),
        completion(call("read_skill_file", name="diet", path="glossary"), call("lexical_search", query="tea")),
        submit(TEA),
    )
    result = await ada.recall("tea")
    first = json.dumps(chat.requests[0])
    assert "About diet." in first and "DIET" not in first
    assert "DIET BODY" in chat.told(1) and "glossary" in chat.told(1) and "DIET FILE" in chat.told(2)
    assert (result["skill"], result["limits"]["role"], result["trace"][-3]["hits"]) == ("diet", "user", ["tea"])
    chat.play(submit(TEA))
    await ada.recall("tea", skill="diet")
    assert "DIET BODY" in chat.requests[0]["messages"][0]["content"]


async def test_only_files_inside_the_folder_are_read_and_no_script_runs(ada, chat, write_skill, tmp_path):
    outside, mark = tmp_path / "outside", tmp_path / "ran"
    outside.write_text("SECRET")
    folder = write_skill("diet", **{"run.sh": f"touch {mark}", ".env": "SECRET"})
    write_skill("other", body="SECRET")
    (folder / "link").symlink_to(outside)
    paths = [str(outside), "../other/SKILL.md", "link", ".env", "a\x00b", "run.sh"]
    chat.play(completion(*(call("read_skill_file", name="diet", path=path) for path in paths)), submit())
    await ada.recall("tea")
    assert "SECRET" not in chat.told() and chat.told().count("Error") == 5 and not mark.exists()


async def test_a_skill_narrows_its_tools_and_loading_another_does_not_widen_them(ada, chat, write_skill):
    write_skill("narrow", "allowed-tools: lexical_search load_skill")
    chat.play(completion(call("load_skill", name="timeline"), call("search", query="tea")), submit(TEA))
    assert (await ada.recall("tea", skill="narrow"))["skill"] == "narrow"
    assert set(chat.tools()) == {"lexical_search", "load_skill", "submit_view"} and "no tool 'search'" in chat.told()


async def test_extractive_mode_honours_defaults_unless_the_caller_says_otherwise(ada, write_skill):
    write_skill("recent", "metadata:\n  quoth-role: user\n  quoth-window-days: 30")
    ask = {"skill": "recent", "mode": "extractive"}
    cited = ids(await ada.recall("tea", now="2026-01-20", **ask), "evidence")
    assert "tea" in cited and "ack" not in cited
    assert (await ada.recall("tea", now="2026-06-01", **ask))["status"] == "no_evidence"
    caller_filter = {"role": "assistant", "time_range": {"since": "2020-01-01"}}
    assert ids(await ada.recall("tea", now="2026-06-01", filter=caller_filter, **ask), "evidence") == ["ack"]
    await ada.recall("tea", now="0001-01-02", **ask)


async def test_structured_data_is_validated_and_still_needs_citations(ada, chat):
    chat.play(submit(TEA, data={"preferences": "tea"}), submit(TEA, data=json.dumps(PROFILE)))
    assert (await ada.recall("tea", skill="user-profile"))["data"] == PROFILE
    assert (
        "data" in chat.told()
        and "constraints" in chat.tools()["submit_view"]["parameters"]["properties"]["data"]["required"]
    )
    for reply, status in [(submit(TEA, data={}), "partial"), (submit(data=PROFILE), "no_evidence")]:
        chat.play(reply)
        result = await ada.recall("tea", skill="user-profile")
        assert (result["data"], result["status"]) == (None, status)


async def test_short_answer_insists_on_an_answer(ada, chat):
    chat.play(submit(TEA), submit(TEA, answer=42))
    assert (await ada.recall("tea", skill="short-answer"))["answer"] == "42"


async def test_one_history_gives_different_views_under_different_skills(ada):
    await ada.say(
        *({"role": role, "content": f"Tea note {n}: I tried a new tea."} for n in range(9) for role in ("user", "ai"))
    )
    await ada.embedded()
    views = {name: await ada.recall("tea", skill=name, mode="extractive") for name in set(SHIPPED) - {SHIPPED[1]}}
    assert len({view["memory_view"] for view in views.values()}) == 4
    assert len(views["short-answer"]["claims"]) == 3
    assert {message["role"] for message in views["user-profile"]["evidence"]} == {"user"}


@pytest.mark.parametrize(
    ("front", "files", "cause"),
    [
        ("metadata: [", {}, "not YAML"),
        ("description: ''", {}, "no description"),
        ("metadata:\n  quoth-max-rounds: 99", {}, "quoth-max-rounds: unknown key"),
        ("metadata:\n  quoth-role: boss", {}, "quoth-role"),
        ("metadata:\n  quoth-data-schema: ../x.json", {}, "inside the skill's folder"),
        ("metadata:\n  quoth-data-schema: s", {"s": '{"type": 5}'}, "not a JSON Schema"),
        ("metadata:\n  quoth-data-schema: s", {"s": '{"$ref": "http://127.0.0.1:1/s"}'}, "inside the schema"),
    ],
)
async def test_a_broken_skill_is_reported_and_stops_no_other(ada, write_skill, front, files, cause):
    write_skill("broken", front, **files)
    write_skill("fine", "version: 2")
    listing = ok(await ada.quoth.http.get("/v1/skills"))
    assert [skill["name"] for skill in listing["items"]] == [*SHIPPED, "fine"]
    assert "version" in listing["items"][-1]["warnings"][0] and cause in listing["errors"][0]["error"]
    assert cause in refused(await ada.try_recall("tea", skill="broken"), 422)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gb18030"])
def test_a_skill_reads_the_same_however_it_was_saved(tmp_path, encoding):
    text = "\n--- \nname: diet\ndescription: 饮食。Use when: food --- or drink\n"
    text += "allowed-tools: [search]\n---\n正文\n---\nmore"
    (tmp_path / "SKILL.md").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    skill = load_skill(tmp_path)
    assert (skill.description, skill.body, skill.tools) == (
        "饮食。Use when: food --- or drink",
        "正文\n---\nmore",
        {"search"},
    )
    (tmp_path / "SKILL.md").write_text("# No front matter")
    with pytest.raises(BrokenSkill, match="front matter"):
        load_skill(tmp_path)


def test_the_commands(tmp_path):
    def quoth(*words):
        return run("quoth", "skills", *words, cwd=tmp_path, QUOTH_SKILLS_DIR=tmp_path / "mine")

    assert quoth("new", "diet", "--description", 'Food: "likes"').returncode == 0
    assert skills_ref.validate(tmp_path / "mine/diet") == [] and quoth("validate").returncode == 0
    assert json.loads(quoth("list", "--json").stdout)["items"][-1]["description"] == 'Food: "likes"'
    assert "exists" in quoth("new", "diet").stderr and "lower-case" in quoth("new", "../Up").stderr
    (tmp_path / "mine/diet").rename(tmp_path / "mine/food")
    result = quoth("validate", "mine/food/SKILL.md", "missing")
    assert result.returncode == 1 and "differs" in result.stdout and "no SKILL.md" in result.stdout


async def test_the_skill_in_the_docs_works(ada, chat, write_skill):
    page = (ROOT / "docs/skills.md").read_text()
    text, schema = (re.search(rf"```{kind}\n(.*?)```", page, re.DOTALL)[1] for kind in ("markdown", "json"))
    folder = write_skill("commitments", **{"SKILL.md": text, "result.schema.json": schema})
    assert skills_ref.validate(folder) == []
    data = {"open": [{"what": "Move", "due": "2026-03-06"}]}
    chat.play(submit(claim("Moved.", "move", "I moved"), data=data))
    assert (await ada.recall("Oslo", skill="commitments", now="2026-03-11"))["data"] == data
