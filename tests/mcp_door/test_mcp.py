import json
import signal
import subprocess
from contextlib import asynccontextmanager
from urllib.parse import quote

import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.support.processes import BIN, environment
from tests.support.quoth import contents, refused


@asynccontextmanager
async def over_http(user, mode="auto", **headers):
    async with httpx2.AsyncClient(
        headers={"X-User-Id": quote(user.id), **headers}, timeout=60, trust_env=False
    ) as http:
        url = str(user.quoth.http.base_url.join("/mcp"))
        async with Client(streamable_http_client(url, http_client=http), mode=mode) as client:
            yield client


async def use(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    assert json.loads(result.content[0].text) == result.structured_content
    return result.structured_content


async def use_every_tool(client):
    messages = [
        {"role": "user", "content": "I am allergic to peanuts"},
        {"role": "assistant", "content": "Noted. " * 3000},
    ]
    [first, _] = (await use(client, "append_messages", messages=messages, conversation_id="c"))["message_ids"]
    assert "peanuts" in (await use(client, "recall", question="What am I allergic to?"))["memory_view"]
    assert contents(await use(client, "search_messages", query="peanuts", by="keyword")) == [messages[0]["content"]]
    assert len((await use(client, "list_messages", role="user"))["items"]) == 1
    assert len(contents(await use(client, "get_neighbors", message_id=first))[1]) < 2000
    assert (await use(client, "retract_messages", message_ids=[first]))["changed"] == 1
    assert (await use(client, "list_messages", role="user"))["items"] == []
    assert (await use(client, "reinstate_messages", message_ids=[first]))["changed"] == 1
    quotes = [{"message_id": first, "quote": text} for text in ("allergic to peanuts", "allergic to wasps")]
    checked = await use(
        client, "check_citations", claims=[{"text": "An allergy", "citations": [citation]} for citation in quotes]
    )
    assert len(checked["claims"]) == 1 and "wasps" not in checked["memory_view"] and "claim 2" in checked["problems"][0]
    assert (await use(client, "get_working_memory"))["content"] is None
    await use(client, "update_working_memory", content="- No peanuts")
    assert (await use(client, "get_working_memory"))["content"] == "- No peanuts"
    old = await use(client, "write_note", content="Is allergic to peanuts", evidence=quotes[:1])
    new = await use(client, "write_note", content="Is not allergic to peanuts")
    assert (await use(client, "resolve_conflict", note_id=new["note_id"], keep="other"))["status"] == "rejected"
    await use(client, "update_note", note_id=old["note_id"], content="Avoids peanuts")
    assert contents(await use(client, "search_notes", query="peanuts")) == ["Avoids peanuts"]
    assert (await use(client, "delete_note", note_id=old["note_id"]))["status"] == "deleted"
    assert "health" in [item["topic"] for item in (await use(client, "get_profile"))["items"]]
    tools = (await client.list_tools()).tools
    assert len(tools) == 16 and all(tool.description for tool in tools)
    assert not any(word in json.dumps(tool.input_schema) for tool in tools for word in ("user_id", "$ref"))
    assert "user-profile" in [prompt.name for prompt in (await client.list_prompts()).prompts]
    prompt = (await client.get_prompt("user-profile", {"question": "我是谁？"})).messages[0].content.text
    assert "check_citations" in prompt and "schema" in prompt and prompt.endswith('"我是谁？"')


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_over_http(user, mode):
    async with over_http(user, mode) as client:
        await use_every_tool(client)
    assert len(contents(await user.get("/messages"))) == 2


async def test_over_stdio(start, tmp_path):
    variables = environment(DATABASE_URL=start.url, QUOTH_EMBEDDING_MODEL="none")
    server = StdioServerParameters(
        command=str(BIN / "quoth"), args=["mcp", "--user", "张三"], env=variables, cwd=tmp_path
    )
    async with Client(server) as client:
        await use_every_tool(client)
    async with start(embedding_model="none") as quoth:
        assert len(contents(await quoth.user("张三").get("/messages"))) == 2


def test_a_signal_ends_it_while_its_input_is_open(start, tmp_path):
    variables = environment(DATABASE_URL=start.url, QUOTH_EMBEDDING_MODEL="none")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([BIN / "quoth", "mcp", "-u", "ada"], env=variables, cwd=tmp_path, **pipes) as server:
        server.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        server.stdin.flush()
        assert json.loads(server.stdout.readline())["id"] == 1
        server.send_signal(signal.SIGTERM)
        assert server.wait(30) == 0


async def test_the_user_is_bound_and_mistakes_go_back_to_the_model(user, quoth):
    other = quoth.user(user.id + "-other")
    await other.say({"message_id": "theirs", "content": "a secret"})
    async with over_http(user) as client:
        for tool, arguments, named in (
            ("recall", {"question": "secret", "user_id": other.id}, "user_id: unknown key"),
            ("get_neighbors", {"message_id": "theirs"}, "no message"),
        ):
            result = await client.call_tool(tool, arguments)
            assert result.is_error and named in result.content[0].text
        stolen = [{"text": "x", "citations": [{"message_id": "theirs", "quote": "a secret"}]}]
        assert (await use(client, "check_citations", claims=stolen))["claims"] == []
        with pytest.raises(MCPError, match="nope"):
            await client.get_prompt("nope")
        with pytest.raises(MCPError, match="question"):
            await client.get_prompt("user-profile")
        with pytest.raises(MCPError, match="no tool"):
            await client.call_tool("erase", {})
        hints = {tool.name: tool.annotations.destructive_hint for tool in (await client.list_tools()).tools}
        assert (
            hints["delete_note"] and hints["update_note"] and hints["update_working_memory"] and not hints["write_note"]
        )
    assert "X-User-Id" in refused(await quoth.post("/mcp", {}), 401)
    refused(await quoth.post("/mcp", {}, {"X-User-Id": "a", "Origin": "https://evil.example"}), 403)


async def test_a_key_guards_it(start):
    async with start(api_key="sesame", embedding_model="none") as quoth:
        refused(await quoth.post("/mcp", {}, {"X-User-Id": "ada"}), 401)
        async with over_http(quoth.user(), Authorization="Bearer sesame", Host="quoth.example") as client:
            assert (await use(client, "list_messages"))["items"] == []
