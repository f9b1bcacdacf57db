import json
import tomllib

import pytest

from app.mcp.tools import TOOLS
from tests.support.commands import Commands
from tests.support.docs import examples, run_commands, run_example
from tests.support.endpoints import ChatEndpoint, call, completion
from tests.support.files import chatgpt, zipped
from tests.support.processes import ROOT
from tests.support.quoth import contents
from tests.support.story import StoryModel


async def test_the_working_memory_page(start, tmp_path):
    async with start(embedding_model="none") as quoth:
        await run_example(examples("docs/working-memory.md", "sh")[0], "sh", quoth, tmp_path)
        assert (await quoth.user().get("/working-memory"))["content"] == "- Name: Ada\n- Goal:"


async def test_the_chat_loop(start, tmp_path):
    async with start(embedding_model="none") as quoth:
        with ChatEndpoint() as chat:
            chat.play(completion(call("update_working_memory", content="Kyoto, April")), completion(content="Lovely!"))
            [loop] = examples("docs/context.md", "python")
            printed = await run_example(loop, "python", quoth, tmp_path, OPENAI_BASE_URL=chat.url, OPENAI_API_KEY="x")
    assert printed == "Lovely!\n" and not chat.refusals
    assert [message["role"] for message in chat.requests[1]["messages"]] == ["system", "user", "assistant", "tool"]
    assert "Kyoto, April" in chat.requests[1]["messages"][0]["content"]


async def test_a_notes_life(start):
    printed = await run_commands(Commands(start.url, QUOTH_EMBEDDING_MODEL="none"), "docs/notes.md")
    assert all(said in printed for said in ("suggested winner: due-2", "caused by", "Deep: 1 promoted", "Archived 1"))


async def test_the_import_and_command_line_pages(start, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "chatgpt-export.zip").write_bytes(zipped({"conversations.json": [chatgpt()]}))
    quoth = Commands(start.url, QUOTH_EMBEDDING_MODEL="none")
    assert "Imported 4 messages" in await run_commands(quoth, "docs/import.md")
    assert "“I fly to Kyoto in April”" in await run_commands(quoth, "docs/cli.md")
    async with start(embedding_model="none") as service:
        await run_example(examples("docs/import.md", "sh")[1], "sh", service, tmp_path)
    assert "Kyoto" in (tmp_path / "ada.jsonl").read_text()


async def test_the_client_page(start, tmp_path):
    async with start(embedding_model="none") as quoth:
        with ChatEndpoint() as chat:
            chat.play(completion(content="Lovely!"))
            variables = {"OPENAI_BASE_URL": chat.url, "OPENAI_API_KEY": "x", "PYTHONPATH": str(ROOT / "client")}
            code = "\n".join(examples("docs/client.md", "python"))
            printed = await run_example(
                code, "python", quoth, tmp_path, QUOTH_URL=str(quoth.http.base_url), **variables
            )
    assert "“I am allergic to peanuts.”" in printed and printed.endswith("Lovely!\n")


def test_the_mcp_page_has_valid_settings_and_names_every_tool():
    assert all(json.loads(example) for example in examples("docs/mcp.md", "json"))
    assert tomllib.loads(examples("docs/mcp.md", "toml")[0])["mcp_servers"]["quoth"]["args"] == ["mcp", "--user", "ada"]
    assert all(f"`{name}`" in (ROOT / "docs/mcp.md").read_text() for name in TOOLS)


@pytest.mark.parametrize(
    "example",
    [*examples("docs/integrations.md", "python"), *examples("docs/turns.md", "python")],
    ids=lambda code: code.split()[1],
)
async def test_each_integrations_example(start, tmp_path, example):
    async with start(embedding_model="none") as quoth:
        await quoth.user().say(
            "I never cook with peanuts, and I will go to Kyoto for dessert without an oven or a drink."
        )
        with StoryModel() as model:
            variables = {"OPENAI_BASE_URL": model.url, "ANTHROPIC_BASE_URL": model.url.removesuffix("/v1")}
            variables |= {"OPENAI_API_KEY": "x", "ANTHROPIC_API_KEY": "x", "PYTHONPATH": str(ROOT / "client")}
            variables |= {
                "QUOTH_URL": str(quoth.http.base_url),
                "OPENAI_AGENTS_DISABLE_TRACING": "1",
                "LANGSMITH_TRACING": "false",
            }
            printed = await run_example(example, "python", quoth, tmp_path, **variables)
        stored = contents(await quoth.user().get("/messages", role="assistant", order="asc"))
    assert stored and printed.splitlines() == list(filter(None, stored)) and "peanuts" in str(model.requests[0])


async def test_the_proxys_example(start, tmp_path):
    with StoryModel() as model:
        [settings] = examples("docs/integrations.md", "ini")
        given = {
            name.removeprefix("QUOTH_").lower(): value for name, value in (line.split("=") for line in settings.split())
        }
        async with start(embedding_model="none", **given | {"proxy_base_url": model.url}) as quoth:
            assert "Reply 1" in await run_example(examples("docs/integrations.md", "sh")[0], "sh", quoth, tmp_path)
