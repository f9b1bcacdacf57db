"""A model that takes tools only through the Responses API. Requests and replies are held to the SDK's own types."""

import json

import pytest
from openai.types.responses import ResponseOutputItem, response_create_params
from pydantic import TypeAdapter

from tests.support.endpoints import Endpoint, Reply, claim, failure
from tests.support.quoth import refused

TEA = claim("Drinks green tea", "tea", "I only drink")
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "x" * 200_000}
ELSEWHERE = "Function tools with reasoning_effort are not supported here. Please use /v1/responses instead."
OUTPUT = TypeAdapter(list[ResponseOutputItem])
REQUEST = TypeAdapter(response_create_params.ResponseCreateParamsNonStreaming)


def calling(tool, **arguments):
    return {
        "type": "function_call",
        "id": f"fc_{tool}",
        "call_id": tool,
        "name": tool,
        "arguments": json.dumps(arguments),
    }


def response(*output, **fields):
    OUTPUT.validate_python(output)
    return Reply(
        {"status": "completed", "error": None, "output": output, "usage": {"input_tokens": 90, "output_tokens": 9}}
        | fields
    )


class ResponsesOnly(Endpoint):
    def __init__(self, *script):
        super().__init__()
        self.script = list(script)

    def answer(self, body):
        if "messages" in body:
            return failure(400, "invalid_request_error", ELSEWHERE)
        checked = REQUEST.validate_python(body)
        assert checked.keys() == body.keys() and list(checked["tools"]) and list(checked["input"])
        return self.script.pop(0)


async def ask(start, endpoint, history, times=1, **settings):
    async with start(embedding_model="none", **{"llm_base_url": endpoint.url, "llm_model": "m"} | settings) as quoth:
        await quoth.user().say(*history)
        return [await quoth.user().try_recall("What tea do I drink?", mode="agent") for _ in range(times)][-1]


async def test_it_switches_once_and_replays_reasoning_with_the_results_of_tools(start, history):
    search, done = calling("lexical_search", query="Oslo"), response(calling("submit_view", claims=[TEA]))
    with ResponsesOnly(response(THOUGHT, search), done, done) as endpoint:
        result = (await ask(start, endpoint, history, times=2, llm_extra_body={"reasoning_effort": "low"})).json()
    assert (result["status"], result["usage"]["total_tokens"]) == ("ok", 99)
    first, second, third = (request for request in endpoint.requests if "input" in request)
    assert endpoint.requests[-3:] == [first, second, third]
    assert (first["store"], first["reasoning"], first["max_output_tokens"]) == (False, {"effort": "low"}, 4096)
    assert not any(tool["strict"] for tool in first["tools"]) and len(second["tools"]) > 1
    *_, thought, call, output = second["input"]
    assert (thought, call, output["call_id"]) == (THOUGHT, search, "lexical_search") and "[move]" in output["output"]


@pytest.mark.parametrize("by_url", [False, True])
async def test_it_can_be_chosen_and_a_reply_that_was_cut_off_is_asked_again(start, history, by_url):
    cut = response(THOUGHT, status="incomplete", incomplete_details={"reason": "max_output_tokens"})
    failed = response(status="failed", error={"code": "server_error", "message": "Try again"})
    with ResponsesOnly(failed, cut, response(calling("submit_view", claims=[TEA]))) as endpoint:
        choice = {"llm_base_url": f"{endpoint.url}/responses"} if by_url else {"llm_api": "responses"}
        assert (await ask(start, endpoint, history, **choice)).json()["status"] == "ok"
    assert len(endpoint.requests) == 3 and "cut off" in endpoint.requests[-1]["input"][-1]["content"]
    assert THOUGHT not in endpoint.requests[-1]["input"]


@pytest.mark.parametrize(("api", "cause"), [("chat", "Responses API"), ("responses", "not a response")])
async def test_the_wrong_api_is_named(start, history, api, cause):
    with ResponsesOnly(Reply("<html>")) as endpoint:
        assert cause in refused(await ask(start, endpoint, history, llm_api=api), 502)
