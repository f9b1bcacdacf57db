"""The tutorial and the recipes, run as they are printed."""

import json
import re

import pytest

from app.transfer import readers
from tests.support.docs import examples, run_example
from tests.support.endpoints import ChatEndpoint, completion
from tests.support.files import chatgpt, zipped
from tests.support.processes import ROOT
from tests.support.quoth import contents

RECIPES = "docs/recipes.md"


def variables_for(quoth):
    return {
        "QUOTH_URL": str(quoth.http.base_url),
        "DATABASE_URL": quoth.database_url,
        "PYTHONPATH": str(ROOT / "client"),
    }


@pytest.fixture
async def follow_recipe(start, tmp_path):
    """Runs the one example that holds some words, against a server with no embedder."""
    async with start(embedding_model="none") as quoth:

        async def follow(words, language="sh"):
            [code] = [example for example in examples(RECIPES, language) if words in example]
            return await run_example(
                code, language, quoth, tmp_path, QUOTH_EMBEDDING_MODEL="none", **variables_for(quoth)
            )

        follow.quoth = quoth
        yield follow


async def test_the_tutorial(start, tmp_path):
    code = "\nprint('=====')\n".join(examples("docs/tutorial.md", "python"))
    async with start() as quoth:
        with ChatEndpoint() as chat:
            chat.play(completion(content="Lovely!"))
            model = {"OPENAI_BASE_URL": chat.url, "OPENAI_API_KEY": "x"}
            printed = await run_example(code, "python", quoth, tmp_path, **variables_for(quoth), **model)
    stored, recalled, _, context, replies, moved, erased = printed.split("=====\n")
    assert stored == "4 messages stored\n" and "Kyoto" in recalled.splitlines()[0]
    assert re.search(r"<quoth:profile>.*allergic to peanuts.*</quoth:profile", context, re.DOTALL)
    assert replies == "Lovely!\n" * 2 and "cello" in str(chat.requests[1]["messages"][:-1])
    assert moved.index("Leeds") < moved.index("York")
    assert erased == "9 messages erased\n"


async def test_a_tenant_sees_only_its_own_users(follow_recipe):
    await follow_recipe.quoth.user("globex:bob").say("Hello")
    printed = await follow_recipe("ACME_KEY")
    assert "acme:ada" in printed and "globex" not in printed


async def test_retention_erases_only_old_messages(follow_recipe):
    user = follow_recipe.quoth.user()
    await user.say({"content": "Old", "ts": "2001-01-01"}, "New")
    await follow_recipe("quoth retention")
    assert contents(await user.get("/messages")) == ["New"]


async def test_a_corrected_mistake_is_not_recalled(follow_recipe):
    printed = await follow_recipe("retract_messages", "python")
    assert "peanuts" in printed and "pears" not in printed
    assert "4471" not in str(await follow_recipe.quoth.user().get("/messages", include_retracted=True))


async def test_imported_history_is_recalled(follow_recipe, tmp_path):
    (tmp_path / "chatgpt-export.zip").write_bytes(zipped({"conversations.json": [chatgpt()]}))
    assert "“I fly to Kyoto in April”" in await follow_recipe("quoth import")


async def test_the_production_checklist(follow_recipe, tmp_path):
    assert "PostgreSQL" in await follow_recipe("quoth doctor")
    assert (tmp_path / "quoth.backup").stat().st_size > 0


def _anchors(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"(?ms)^```.*?^```", "", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_in_the_manual_leads_somewhere():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in _anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


@pytest.mark.parametrize("page", ["README.md", "README.zh-CN.md"])
async def test_the_readme_prints_the_answer_that_its_example_gets(start, tmp_path, page):
    async with start() as quoth:
        printed = await run_example(examples(page, "sh")[1], "sh", quoth, tmp_path)
    recalled = json.loads(printed[printed.index("}") + 1 :])
    assert recalled["memory_view"].strip() == examples(page, "text")[0].strip()


def test_every_json_example_parses():
    for page in ROOT.glob("docs/*.md"):
        for example in examples(page, "json"):
            assert json.loads(example), page


async def test_the_example_importer_reads_the_example_file(user, monkeypatch):
    module = {}
    exec(examples("CONTRIBUTING.md", "python")[0], module)
    monkeypatch.setattr(readers, "FORMATS", (module["FORMAT"], *readers.FORMATS))
    reports = [await user.load(examples("CONTRIBUTING.md", "json")[0]) for _ in range(2)]
    assert [(report["format"], report["inserted"]) for report in reports] == [("parrot", 2), ("parrot", 0)]
    assert (await user.get("/conversations"))["items"][0]["title"] == "Alps"
