"""Each provider's documented quirks, imitated by the scripted endpoint. No hosted API is called."""

import json
import socket

import pytest

from tests.support.endpoints import Reply, call, claim, completion, failure, submit
from tests.support.quoth import refused

TEA = claim("Tea.", "tea", "I only drink")


def replayed(body):
    return [message for message in body["messages"] if message["role"] == "assistant"]


def refuses_all_but_the_basics(body):
    unshared = {"tool_choice", "response_format", "temperature", "max_completion_tokens", "parallel_tool_calls"}
    return (unshared & body.keys() or "strict" in json.dumps(body["tools"])) and failure(400, "1210")


def needs_reasoning_back(body):
    return any("reasoning_content" not in message for message in replayed(body)) and failure(400, "reasoning")


def needs_signature_back(body):
    unsigned = any("extra_content" not in message["tool_calls"][0] for message in replayed(body))
    return unsigned and Reply([{"error": {"code": 400, "status": "INVALID_ARGUMENT"}}], 400)


def parses_earlier_arguments(body):
    try:
        for tool_call in (tool_call for message in replayed(body) for tool_call in message["tool_calls"]):
            json.loads(tool_call["function"]["arguments"]).keys()
    except (ValueError, TypeError):
        return failure(500, "template")
    return None


def search(**changes):
    return {**call("search", query="tea"), **changes}


SIGNED = {"google": {"thought_signature": "opaque"}}
QUIRKS = {
    "bigmodel": (refuses_all_but_the_basics, completion(search(), content="<think>hm</think>", reasoning_content="hm")),
    "deepseek": (needs_reasoning_back, completion(search(), reasoning_content="")),
    "siliconflow": (refuses_all_but_the_basics, completion(search(), finish="eos")),
    "gemini": (needs_signature_back, completion(search(id="", extra_content=SIGNED), search(id=""), finish="stop")),
    "ollama": (
        parses_earlier_arguments,
        completion(search(function={"name": "search", "arguments": {"query": "tea"}})),
    ),
    "llama.cpp": (parses_earlier_arguments, completion(search(id="same"), search(id="same"), content="")),
    "vllm": (parses_earlier_arguments, completion(search(function={"name": "search", "arguments": '{"que'}), search())),
}


@pytest.mark.parametrize("provider", QUIRKS)
async def test_two_rounds_pass_each_providers_checks(ada, chat, provider):
    quirk, first_reply = QUIRKS[provider]
    chat.play(first_reply, submit(TEA), quirk=quirk)
    result = await ada.recall("tea", mode="agent")
    assert result["status"] == "ok" and not chat.refusals and result["trace"][-3]["hits"]


async def test_openais_newer_models_get_the_fields_that_they_ask_for(start, chat, history):
    def newer_model(body):
        if "max_tokens" in body:
            return failure(400, "unsupported_parameter", "Use 'max_completion_tokens' instead.")
        return body.get("reasoning_effort") != "none" and Reply({"error": {"param": "reasoning_effort"}}, 400)

    async with start(embedding_model="none", **chat.settings) as quoth:
        user = quoth.user()
        await user.say(*history)
        chat.play(submit(TEA), quirk=newer_model)
        for _ in range(2):
            assert (await user.recall("tea", mode="agent"))["status"] == "ok"
        assert len(chat.refusals) == 2


@pytest.mark.parametrize(
    ("reply", "status", "calls", "cause"),
    [
        (failure(429, "1302", Retry_After_Ms=10), 429, 3, "too many requests"),
        (failure(429, Retry_After=100), 429, 1, "too many requests"),
        (failure(429, "1113"), 429, 1, "balance"),
        (failure(429, "1308"), 429, 1, "allowance"),
        (Reply({"error": {"type": "insufficient_quota", "code": "billing"}}, 429), 429, 1, "balance"),
        (failure(429, "1305", Retry_After_Ms=10), 503, 3, "overloaded"),
        (failure(503, X_Should_Retry="false"), 503, 1, "overloaded"),
        (failure(500, Retry_After_Ms=10), 502, 3, "500"),
        (failure(402), 502, 1, "balance"),
        (failure(401, message="Incorrect key sk-secret"), 502, 1, "QUOTH_LLM_API_KEY"),
        (failure(400, "1301"), 502, 1, "content filter"),
        (failure(403, 403, "Your input was flagged by moderation"), 502, 1, "content filter"),
        (Reply({"choices": [{"finish_reason": "content_filter"}]}), 502, 1, "content filter"),
        (Reply({"error": {"code": 502, "message": "Provider returned error"}}), 502, 3, "502"),
        (completion(content="Half", finish="error"), 503, 3, "failed while replying"),
        (failure(400, "1261"), 502, 1, "QUOTH_LLM_CONTEXT_TOKENS"),
        (failure(500, message="tools param requires --jinja flag"), 502, 1, "--jinja"),
        (Reply([{"error": {"code": 404, "status": "NOT_FOUND"}}], 404), 502, 1, "QUOTH_LLM_MODEL"),
        (completion(content="", finish="sensitive"), 502, 1, "content filter"),
        (completion(content="", finish="network_error"), 503, 3, "network_error"),
        (completion(content="<think>so far", finish="length"), 502, 3, "QUOTH_LLM_MAX_OUTPUT_TOKENS"),
    ],
)
async def test_a_failure_has_its_status_and_cause_and_is_retried_only_if_that_can_help(
    ada, chat, reply, status, calls, cause
):
    chat.play(reply)
    message = refused(await ada.try_recall("tea", mode="agent"), status)
    assert cause in message and "sk-secret" not in message and len(chat.requests) == calls
    assert cause in (await ada.recall("tea"))["warnings"][0]


async def test_a_passing_failure_is_not_seen_by_the_caller(ada, chat):
    chat.play(failure(429, Retry_After_Ms=10), submit(TEA))
    assert (await ada.recall("tea"))["warnings"] == []


async def test_a_prompt_that_the_endpoint_cuts_in_silence_is_reported(ada, chat):
    chat.play(completion(search(), usage=(4000, 5)), completion(call("submit_view", claims=[TEA]), usage=(2100, 5)))
    assert "QUOTH_LLM_CONTEXT_TOKENS" in (await ada.recall("tea"))["warnings"][0]


async def test_an_unreachable_endpoint_is_a_503(start):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        async with start(embedding_model="none", llm_base_url=url, llm_model="m") as quoth:
            assert "QUOTH_LLM_BASE_URL" in refused(await quoth.user().try_recall("tea", mode="agent"), 503)


async def test_extra_fields_are_sent_and_stray_openai_variables_are_not(start, chat, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "stray")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: stray\nAuthorization: Bearer stray")
    chat.play(submit())
    extra = '{"thinking": {"type": "disabled"}, "max_tokens": null}'
    async with start(embedding_model="none", llm_extra_body=extra, **chat.settings) as quoth:
        await quoth.user().recall("tea", mode="agent")
    assert chat.requests[0]["thinking"] == {"type": "disabled"} and "max_tokens" not in chat.requests[0]
    assert "stray" not in str(chat.headers[-1])


async def test_a_base_url_keeps_its_query(start, chat, embeddings):
    chat.play(submit())
    urls = {"llm_base_url": f"{chat.url}/?api-version=1", "embedding_base_url": f"{embeddings.url}?api-version=1"}
    async with start(**chat.settings | embeddings.settings | urls) as quoth:
        await quoth.user().recall("tea", mode="agent")
    assert (chat.paths[-1], embeddings.paths[0]) == (
        "/v1/chat/completions?api-version=1",
        "/v1/embeddings?api-version=1",
    )
