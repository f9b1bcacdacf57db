import asyncio
import json

import httpx
import openai
import pytest

from quoth import Quoth, with_memory
from tests.support.endpoints import ChatEndpoint, call, chunk, completion

WEATHER = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]


class Chat:
    def __init__(self, either, endpoint, user, stream):
        self.either, self.endpoint, self.user, self.stream = either, endpoint, user, stream

    def llm(self, conversation_id="c", **options):
        kind = openai.AsyncOpenAI if self.either.is_async else openai.OpenAI
        llm = kind(base_url=self.endpoint.url, api_key="x")
        return with_memory(llm, self.user.id, conversation_id, quoth=self.either.client, **options)

    async def say(self, llm, *messages, **options):
        """Returns the reply as the caller sees it."""
        messages = [
            {"role": "user", "content": message} if isinstance(message, str) else message for message in messages
        ]
        answer = await self.either(
            llm.chat.completions.create, model="m", messages=messages, stream=self.stream, **options
        )
        if not self.stream:
            return answer.choices[0].message.model_dump(exclude_none=True)
        deltas = [chunk.choices[0].delta for chunk in answer]
        assert [bool(chunk.choices[0].finish_reason) for chunk in answer] == [False] * (len(answer) - 1) + [True]
        calls = [tool_call.model_dump(exclude={"index"}) for delta in deltas for tool_call in delta.tool_calls or []]
        reply = {"role": "assistant", "content": "".join(delta.content or "" for delta in deltas), "tool_calls": calls}
        return {key: value for key, value in reply.items() if value}

    async def log(self):
        return [(item["role"], item["content"]) for item in (await self.user.get("/messages", order="asc"))["items"]]

    def prompt(self):
        return [message.get("content") for message in self.endpoint.requests[-1]["messages"]]


@pytest.fixture(params=["whole", "streamed"])
def chat(request, either, user):
    with ChatEndpoint() as endpoint:
        yield Chat(either, endpoint, user, request.param == "streamed")
        assert not endpoint.refusals


async def test_it_loads_memory_runs_updates_and_stores_only_the_turn(chat, user):
    await user.send("PUT", "/working-memory", {"schema": {"properties": {"city": {"type": "string"}}}})
    wrong, right = (call("update_working_memory", content={"city": city}, schema=None) for city in (5, "Kyoto"))
    chat.endpoint.play(completion(wrong), completion(right, content="Oh! "), completion(content="Lovely."))
    llm, system = chat.llm(), {"role": "system", "content": "Be brief."}
    reply = await chat.say(llm, system, "I fly to Kyoto")
    assert reply == {"role": "assistant", "content": "Oh! Lovely."} and "content.city" in chat.endpoint.told(1)
    memory = await user.get("/working-memory")
    assert (memory["content"], memory["version"], bool(memory["schema"])) == ({"city": "Kyoto"}, 2, True)
    await chat.say(llm, system, "I fly to Kyoto", reply, "When?")  # The caller sends its whole history.
    assert chat.prompt()[0].startswith("Be brief.\n\n") and "Kyoto" in chat.prompt()[0]
    assert chat.prompt()[1:] == ["I fly to Kyoto", "Oh! Lovely.", "When?"]
    assert await chat.log() == [
        ("user", "I fly to Kyoto"),
        ("assistant", "Oh! Lovely."),
        ("user", "When?"),
        ("assistant", "Lovely."),
    ]


async def test_the_callers_own_tools_pass_through(chat):
    theirs = call("weather", city="Kyoto")
    chat.endpoint.play(
        completion(call("update_working_memory", content="x"), theirs, content="Checking"), completion(content="Sunny")
    )
    llm, earlier = chat.llm(), ["Hello", {"role": "assistant", "content": "Hi"}]
    reply = await chat.say(llm, *earlier, "Weather?", tools=WEATHER)
    assert reply["tool_calls"] == [theirs] and set(chat.endpoint.tools()) == {"weather", "update_working_memory"}
    await chat.say(llm, reply, {"role": "tool", "tool_call_id": theirs["id"], "content": "21C"})
    assert chat.prompt()[1:] == ["Hello", "Hi", "Weather?", "Checking", "21C"]
    assert [text for _, text in await chat.log()] == ["Hello", "Hi", "Weather?", "Checking", "21C", "Sunny"]


@pytest.mark.parametrize("stage", ["input_processors", "output_processors"])
async def test_a_guardrail_that_aborts_leaves_nothing_stored(chat, user, stage):
    await user.send("PUT", "/working-memory", {"content": "before"})
    chat.endpoint.play(completion(call("update_working_memory", content="after")), completion(content="Secret"))

    def guard(messages):
        raise PermissionError(json.dumps(messages))

    with pytest.raises(PermissionError, match="before" if stage == "input_processors" else "Secret"):
        await chat.say(chat.llm(**{stage: [guard]}), "Hi")
    assert await chat.log() == [] and (await user.get("/working-memory"))["content"] == "before"


async def test_processors_change_what_is_sent_and_what_is_stored(chat):
    def redact(messages):
        return [message | {"content": message["content"].replace("4417", "****")} for message in messages]

    async def later(messages):
        await asyncio.sleep(0)
        return redact(messages)

    chat.endpoint.play(completion(content="4417 it is"))
    await chat.say(
        chat.llm(input_processors=[redact], output_processors=[later if chat.either.is_async else redact]), "PIN 4417"
    )
    assert chat.prompt() == ["PIN ****"] and await chat.log() == [("user", "PIN ****"), ("assistant", "**** it is")]


async def test_a_stream_is_stored_by_its_last_chunk_and_not_if_it_is_left(quoth, user):
    with ChatEndpoint() as endpoint:
        endpoint.play(completion(content="One two three"))
        llm = with_memory(
            openai.OpenAI(base_url=endpoint.url, api_key="x"), user.id, "c", quoth=Quoth(str(quoth.http.base_url))
        )

        def read(until):
            with llm.chat.completions.create(
                model="m", messages=[{"role": "user", "content": "Hi"}], stream=True
            ) as stream:
                next(chunk for chunk in stream if until(chunk.choices[0]))

        for until, stored in ((lambda choice: choice.delta.content, 0), (lambda choice: choice.finish_reason, 2)):
            await asyncio.to_thread(read, until)
            assert len((await user.get("/messages"))["items"]) == stored


async def test_no_way_round_the_wrapper_is_silent(chat):
    chat.endpoint.play(completion(content="Secret"))
    llm = chat.llm(output_processors=[lambda turn: turn[:-1]]).with_options(timeout=30)
    reply = await chat.say(llm, "Hi")
    assert await chat.log() == [("user", "Hi")] and (chat.stream or "content" not in reply)
    with pytest.raises(AttributeError, match="bypass"):
        llm.chat.completions.parse(model="m", messages=[])


@pytest.mark.parametrize("erased", ["user", "conversation", "messages"])
async def test_erased_history_is_not_stored_again_from_the_callers_copy(chat, user, erased):
    chat.endpoint.play(completion(content="Noted."))
    history = ["My secret is 4711", await chat.say(chat.llm(), "My secret is 4711")]
    paths = {"user": [""], "conversation": ["/conversations/c"]}
    paths["messages"] = [f"/messages/{message['message_id']}" for message in (await user.get("/messages"))["items"]]
    for path in paths[erased]:
        await user.erase(path)
    await chat.say(chat.llm(), *history, "Hello again")
    assert await chat.log() == [("user", "Hello again"), ("assistant", "Noted.")]


@pytest.mark.parametrize("path", ["", "/conversations/c"])
async def test_a_turn_under_way_does_not_undo_an_erasure(chat, user, path):
    def erase(_):
        httpx.delete(url, trust_env=False).raise_for_status()

    async def erase_in_loop(_):
        await user.erase(path)

    url = f"{user.quoth.http.base_url}/v1/users/{user.id}{path}"
    chat.endpoint.play(completion(call("update_working_memory", content="4711")), completion(content="Noted."))
    llm = chat.llm(input_processors=[erase_in_loop if chat.either.is_async else erase])
    assert (await chat.say(llm, "My secret is 4711"))["content"] == "Noted."
    assert await chat.log() == [] and "4711" not in (await user.try_send("GET", "/working-memory")).text
    await chat.say(chat.llm(), "Hello again")
    assert len(await chat.log()) == 2


async def test_with_no_conversation_the_whole_log_is_one(chat, user):
    chat.endpoint.play(completion(content="Noted."))
    llm, history = chat.llm(None, last_messages=0), ["Hello", {"role": "assistant", "content": "Hi"}, "It rains"]
    await chat.say(llm, *history, await chat.say(llm, *history), "It stopped")
    assert [text for _, text in await chat.log()] == ["Hello", "Hi", "It rains", "Noted.", "It stopped", "Noted."]


async def test_an_image_in_the_history_reaches_the_model(chat):
    chat.endpoint.play(completion(content="A cat."))
    picture = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]}
    await chat.say(chat.llm(), picture, await chat.say(chat.llm(), picture), "What colour is it?")
    assert chat.prompt() == [picture["content"], "A cat.", "What colour is it?"]


@pytest.mark.parametrize("failing", ["working-memory", "turns:commit"])
async def test_the_reply_survives_a_quoth_that_goes_away_after_it(user, failing, caplog):
    class Failing(httpx.HTTPTransport):
        def handle_request(self, request):
            is_final = request.url.path.endswith(failing) and b'"dry_run": true' not in request.content
            return httpx.Response(503) if is_final else super().handle_request(request)

    with ChatEndpoint() as endpoint:
        endpoint.play(completion(call("update_working_memory", content="Kyoto")), completion(content="Lovely."))
        client = Quoth(str(user.quoth.http.base_url), transport=Failing(), retries=0)
        llm = with_memory(openai.OpenAI(base_url=endpoint.url, api_key="x"), user.id, "c", quoth=client)
        for _ in range(2):
            messages = [{"role": "user", "content": "I fly to Kyoto"}]
            answer = await asyncio.to_thread(llm.chat.completions.create, model="m", messages=messages)
            assert answer.choices[0].message.content == "Lovely."
    stored = 2 if failing == "working-memory" else 0
    assert len((await user.get("/messages"))["items"]) == stored and "stored" in caplog.text


async def test_other_providers_replies_are_put_together_and_replayed(chat):
    calls = [call("weather", city=city) for city in ("Kyoto", "Rome")]
    parts, details = [{"type": "text", "text": "Checking"}], [{"index": 0, "type": "reasoning.text", "text": "ab"}]
    pieces = [{"reasoning_details": [details[0] | {"text": text}]} for text in "ab"]
    pieces += [{"content": parts}, *({"tool_calls": [tool_call | {"index": 0}]} for tool_call in calls)]
    whole = completion(*calls, content=parts, reasoning_details=details)
    chat.endpoint.play(
        [*map(chunk, pieces), chunk(finish="stop")] if chat.stream else whole, completion(content="Sunny")
    )
    request = {"model": "m", "messages": [{"role": "user", "content": "Weather?"}], "stream": chat.stream}
    await chat.either(chat.llm().chat.completions.create, **request)
    await chat.say(
        chat.llm(), *({"role": "tool", "tool_call_id": tool_call["id"], "content": "21C"} for tool_call in calls)
    )
    replayed = chat.endpoint.requests[-1]["messages"][1]
    assert (replayed["tool_calls"], replayed["reasoning_details"], replayed["content"]) == (calls, details, "Checking")


async def test_what_a_processor_redacted_does_not_come_in_with_the_history(chat):
    chat.endpoint.play(completion(content="Noted."))
    llm = chat.llm(output_processors=[lambda turn: [message for message in turn if "4417" not in message["content"]]])
    await chat.say(llm, "PIN 4417", await chat.say(llm, "PIN 4417"), "Thanks")
    assert [text for _, text in await chat.log()] == ["Noted.", "Thanks", "Noted."]
