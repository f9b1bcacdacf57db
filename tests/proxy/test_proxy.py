import asyncio
import json
import time
from contextlib import asynccontextmanager

import pytest

from app.errors import Unavailable
from tests.support.commands import Commands
from tests.support.endpoints import ChatEndpoint, Reply, call, chunk, completion, failure
from tests.support.quoth import contents, ok, refused

ADA = {"X-User-Id": "ada"}


class ProxyUnderTest:
    def __init__(self, quoth, upstream):
        self.quoth, self.upstream = quoth, upstream

    def body(self, *messages, **fields):
        listed = [{"role": "user", "content": message} if isinstance(message, str) else message for message in messages]
        return {"model": "quoth", "messages": listed, **fields}

    async def chat(self, *messages, headers=ADA, **fields):
        return await self.quoth.post("/v1/chat/completions", self.body(*messages, **fields), headers)

    async def log(self, user="ada"):
        return (await self.quoth.user(user).get("/messages", order="asc"))["items"]


@pytest.fixture
def proxied(start):
    @asynccontextmanager
    async def proxied(**settings):
        with ChatEndpoint() as upstream:
            upstream.play(completion(content="Hello"))
            async with start(**{"proxy": True, "embedding_model": "none", **upstream.settings, **settings}) as quoth:
                yield ProxyUnderTest(quoth, upstream)

    return proxied


@pytest.fixture
async def proxy(proxied):
    async with proxied(llm_api_key="operators-key") as proxy:
        yield proxy


def events(response):
    lines = [line.removeprefix("data: ") for line in response.text.split("\n") if line.startswith("data: ")]
    return [line if line == "[DONE]" else json.loads(line) for line in lines]


async def test_it_is_off_by_default(quoth):
    assert "QUOTH_PROXY" in refused(await quoth.post("/v1/chat/completions", {"messages": []}, ADA), 404)
    assert "QUOTH_PROXY" in refused(await quoth.http.get("/v1/models"), 404)


async def test_fields_pass_both_ways_and_the_callers_key_does_not(proxy):
    fields = {"tools": [{"type": "x"}], "response_format": {"type": "json_object"}, "odd": [1e100, None], "user": "u"}
    proxy.upstream.play(answer := completion(call("weather"), surprise=True))
    response = await proxy.chat("Hi", headers=ADA | {"Authorization": "Bearer callers", "Cookie": "c"}, **fields)
    assert ok(response) == answer.body and response.headers["x-quoth-memory"] == "on"
    assert proxy.upstream.requests == [proxy.body("Hi", **fields) | {"model": "scripted"}]
    sent = proxy.upstream.headers[-1]
    assert sent["Authorization"] == "Bearer operators-key" and not (sent["Cookie"] or sent["X-User-Id"])
    assert {message["conversation_id"] for message in await proxy.log()} == {response.headers["x-conversation-id"]}


@pytest.mark.parametrize("stream", [False, True])
async def test_an_upstream_error_keeps_its_status_and_nothing_is_stored(proxy, stream):
    proxy.upstream.play(failure(429, "slow_down", "Key operators-key is over its limit", Retry_After="7"))
    response = await proxy.chat("Hi", stream=stream)
    assert (response.status_code, response.headers["retry-after"]) == (429, "7") and await proxy.log() == []
    assert response.json() == {"error": {"code": "slow_down", "message": "Key *** is over its limit"}}


async def test_a_stream_passes_whole_and_its_fragments_are_stored_merged(proxy):
    first, second = (call("weather", city=city) | {"index": 0} for city in ("Kyoto", "北京"))
    deltas = [
        {"role": "assistant", "reasoning_content": "Le", "reasoning_details": [{"index": 0, "type": "t", "text": "a"}]},
        {"reasoning_content": "t me", "reasoning_details": [{"index": 0, "type": "t", "text": "b", "signature": "s"}]},
        {"reasoning_details": [{"index": 1, "type": "e", "data": "d"}], "content": ""},
        {
            "content": [{"type": "text", "text": "One\u2028"}],
            "thinking_blocks": [{"type": "thinking", "thinking": "x"}],
        },
        {"content": "moment", "thinking_blocks": [{"type": "thinking", "thinking": "y", "signature": "s"}]},
        {"tool_calls": [first]},
        {"tool_calls": [second]},
    ]
    sent = [*map(chunk, deltas), chunk(finish="stop"), {"choices": [], "usage": {"total_tokens": 9}}, "[DONE]"]
    proxy.upstream.play(sent)
    assert events(await proxy.chat("Hi", stream=True)) == sent
    reply = (await proxy.log())[-1]
    assert reply["content"] == "One\u2028moment" and reply["extra"] == {
        "reasoning_content": "Let me",
        "reasoning_details": [
            {"index": 0, "type": "t", "text": "ab", "signature": "s"},
            *deltas[2]["reasoning_details"],
        ],
        "thinking_blocks": [{"type": "thinking", "thinking": "xy", "signature": "s"}],
        "tool_calls": [{key: tool_call[key] for key in ("id", "type", "function")} for tool_call in (first, second)],
    }


@pytest.mark.parametrize("ending", [[], [{"error": {"code": 502}}, "[DONE]"], [chunk(finish="error"), "[DONE]"]])
async def test_a_stream_that_fails_midway_is_not_stored(proxy, ending):
    proxy.upstream.play(sent := [chunk({"content": "Half"}), *ending])
    assert events(await proxy.chat("Hi", stream=True)) == sent and await proxy.log() == []


async def test_a_stream_is_relayed_byte_for_byte(proxy):
    sent = [chunk({"content": "Hi"}), chunk(finish="stop")]
    proxy.upstream.play([*sent, "[DONE]"])
    expected = "".join(f"data: {json.dumps(event, ensure_ascii=False)}\n\n" for event in sent) + "data: [DONE]\n\n"
    assert (await proxy.chat("Hi", stream=True)).text == expected


async def test_a_caller_that_leaves_stops_the_upstream(proxy):
    def slowly():
        for _ in range(600):
            yield chunk({"content": "more "})
            time.sleep(0.05)

    proxy.upstream.play(slowly())
    request = {"json": proxy.body("Hi", stream=True), "headers": ADA}
    async with proxy.quoth.http.stream("POST", "/v1/chat/completions", **request) as response:
        assert "more" in await anext(response.aiter_lines())
    assert await asyncio.to_thread(proxy.upstream.hung_up.wait, 10) and await proxy.log() == []


async def test_an_upstream_that_is_away_is_a_502(proxied):
    with ChatEndpoint() as gone:
        pass
    async with proxied(proxy_base_url=gone.url) as proxy:
        assert "cannot be reached" in refused(await proxy.chat("Hi"), 502)


async def test_the_chat_goes_on_when_memory_fails_and_is_caught_up_later(proxied, monkeypatch):
    async def away(*_):
        raise Unavailable("The database is away.")

    async with proxied(proxy_memory_seconds=3) as proxy:
        service, hello = proxy.quoth.service, {"role": "assistant", "content": "Hello"}
        for step, name, fault in (
            (service.turn_preparer, "prepare", lambda *_: asyncio.sleep(60)),
            (service.turn_committer, "commit", away),
        ):
            with monkeypatch.context() as patch:
                patch.setattr(type(step), name, fault)
                response = await proxy.chat("Hi")
            assert ok(response)["choices"] and response.headers["x-quoth-memory"] == "failed"
        assert "database is away" in response.headers["x-quoth-memory-error"]
        unreadable = await proxy.chat({"role": "wizard", "content": "Hi"})
        assert "messages[0].role" in unreadable.headers["x-quoth-memory-error"] and ok(unreadable)
        await proxy.chat("Hi", hello, "Again")
        assert [message["content"] for message in await proxy.log()] == ["Hi", "Hello", "Again", "Hello"]


async def test_whose_memory_it_is(proxy):
    webui = {"X-OpenWebUI-User-Id": "w", "X-OpenWebUI-Chat-Id": "chat"}
    for text in ("I live in Paris", "I live in Rome"):
        await proxy.chat(text, headers=webui)
    assert [(message["content"], message["conversation_id"]) for message in await proxy.log("w")][::2] == [
        ("I live in Rome", "chat")
    ]
    await proxy.chat("Hi", headers={"X-User-Id": "%E5%BC%A0", "X-Conversation-Id": "{{LIBRECHAT_BODY_CONVERSATIONID}}"})
    assert (await proxy.log("张"))[0]["conversation_id"].startswith("auto-")
    assert ok(await proxy.chat("Hi", headers={}, user="lobe")) and await proxy.log("lobe")
    assert "placeholder" in refused(await proxy.chat("Hi", headers={"X-User-Id": "{{LIBRECHAT_USER_ID}}"}), 422)
    assert "X-User-Id" in refused(await proxy.chat("Hi", headers={}), 422)


async def test_keys(proxied, start):
    async def key(*options):
        made = json.loads(await Commands(start.url)("keys", "create", "--json", *options))
        return {"Authorization": f"Bearer {made['key']}"}

    async with proxied(api_key="admin-key-0123456789") as proxy:
        refused(await proxy.chat("Hi"), 401)
        refused(await proxy.chat("Hi", headers=ADA | await key("--scope", "read")), 403)
        bound = await key("--scope", "write", "--user", "bo")
        refused(await proxy.chat("Hi", headers=ADA | bound), 403)
        assert not proxy.upstream.requests and ok(await proxy.chat("Hi", headers=bound, user="ada"))
        assert contents(ok(await proxy.quoth.http.get("/v1/users/bo/messages", headers=bound))) == ["Hello", "Hi"]
        assert proxy.upstream.headers[-1]["Authorization"] is None


async def test_an_apps_own_requests_are_not_stored(proxy):
    listed = [model["id"] for model in ok(await proxy.quoth.http.get("/v1/models"))["data"]]
    assert listed == ["quoth", "quoth-no-memory"]
    for response in (
        await proxy.chat("Name this chat", headers={}, model=listed[1]),
        await proxy.chat("Name this chat", headers=ADA | {"X-Quoth-Task": "title_generation"}),
        await proxy.chat("### Task:\nMake up tags.\n<chat_history>\nUSER: Hi\n</chat_history>"),
        await proxy.chat({"role": "system", "content": "You are a professional conversation summarizer."}, "Hi"),
    ):
        assert ok(response) and response.headers["x-quoth-memory"] == "off"
    assert await proxy.log() == []
    await proxy.chat("### Task:\nAnswer from the sources.\n<context>x</context>", headers=ADA | {"X-Quoth-Task": ""})
    assert len(await proxy.log()) == 2


async def test_with_no_model_set_the_caller_chooses_among_the_upstreams(proxied):
    with ChatEndpoint() as upstream:
        upstream.play(completion(content="Hello"))
        settings = {
            "proxy_base_url": f"{upstream.url}?api-version=1",
            "proxy_default_user": "me",
            "llm_api_key": "not-for-it",
        }
        async with proxied(**settings) as proxy:
            listed = [model["id"] for model in ok(await proxy.quoth.http.get("/v1/models"))["data"]]
            assert ok(await proxy.chat("Hi", headers={}, model="llama")) and await proxy.log("me")
    assert listed == ["scripted", "scripted-no-memory"] and upstream.requests[0]["model"] == "llama"
    assert upstream.paths == ["/v1/chat/completions?api-version=1"] and upstream.headers[0]["Authorization"] is None


async def test_a_model_whose_roles_must_alternate_gets_its_evidence_in_the_system_message(proxy):
    def alternates(body):
        roles = [message["role"] for message in body["messages"]]
        return roles[-2:] == ["user", "user"] and Reply({"message": "Conversation roles must alternate"}, 400)

    await proxy.quoth.user().say("The spare key is under the flowerpot.")
    proxy.upstream.play(completion(content="There"), quirk=alternates)
    history = ["Tell a tale", {"role": "assistant", "content": "And so it went on. " * 300}]
    for _ in range(2):
        ok(await proxy.chat(*history, "Where is the spare key?"))
    assert len(proxy.upstream.refusals) == 1 and "flowerpot" in proxy.upstream.requests[-1]["messages"][0]["content"]
