import json

import pytest

from tests.support.endpoints import call, malformed
from tests.support.quoth import refused

SYSTEM = {"role": "system", "content": "Be brief."}
LONG_TALK = [text for n in range(12) for text in (f"Explain step {n}", f">Step {n}: " + "so it goes on and on. " * 20)]


def tool_turn():
    made = call("weather")
    return [{"role": "assistant", "tool_calls": [made]}, {"role": "tool", "tool_call_id": made["id"], "content": "21C"}]


@pytest.fixture
async def known(user):
    await user.say(
        "I am allergic to peanuts.", "The spare key is under the blue flowerpot.", "The wifi is called Otter."
    )
    await user.embedded()


async def test_the_callers_messages_are_untouched_under_one_system_message(named, known):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 50_000, "detail": "low"}}
    sent = [
        {"role": "user", "content": [{"type": "text", "text": "Look \ud83d \x00"}, image], "name": "张三"},
        {"role": "assistant", "content": "A cat", "reasoning_details": [{"signature": "s"}], "refusal": None},
        {"role": "user", "content": "Where is the spare key?", "odd": 12345678901234567890},
    ]
    await named.turn(*sent[:2])
    for history in ("all", "fit"):
        later = {"role": "developer", "content": "In French."}
        system, *rest = (await named.prepare(SYSTEM, *sent[:2], later, sent[2], history=history))["messages"]
        assert rest == sent and system["content"].startswith("Be brief.\n\nIn French.\n\n<quoth:")
        assert system["content"].count("flowerpot") == system["content"].count("peanuts") == 1


async def test_anthropics_system_blocks_keep_their_cache_mark(named, known):
    block = {"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}
    prepared = await named.prepare("Dinner?", format="anthropic", system=[block])
    assert (
        prepared["system"] == [block, {"type": "text", "text": prepared["memory"]}] and len(prepared["messages"]) == 1
    )


async def test_a_long_history_is_the_same_prefix_from_turn_to_turn(named, known):
    history = [SYSTEM, *LONG_TALK]
    first = await named.turn(*history, "Where is the spare key?", ">Under it")
    second = await named.turn(*history, "Where is the spare key?", ">Under it", "What is the wifi called?", ">Otter")
    assert first[:-2] == second[: len(history)] and "peanuts" in first[0]["content"]
    assert "flowerpot" in first[-2]["content"] and "Otter" in second[-2]["content"] and first[-2]["role"] == "user"
    in_system = await named.prepare(*history, "Where is the spare key?", evidence_in="system")
    assert "flowerpot" in in_system["memory"] and len(in_system["messages"]) == len(history) + 1


async def test_memory_stays_the_same_between_a_turns_tool_calls(named, known, user):
    calling, result = tool_turn()
    first = await named.turn("Where is the spare key?", calling)
    await user.say("I moved the spare key to the shed.")
    assert (await named.turn("Where is the spare key?", calling, result, ">There"))[: len(first)] == first


@pytest.mark.parametrize("sent", [1, 2, 9, 10, 11])
async def test_a_prompt_opens_on_the_users_turn_however_the_history_was_cut(named, user, sent):
    talk = ["Weather?", *tool_turn(), ">Warm", *LONG_TALK[:6]]
    await named.turn(*talk)
    prompt = (await named.prepare(*[*talk, "Next"][-sent:]))["messages"]
    assert prompt[0]["content"] == "Weather?" and len(prompt) == 11 and not malformed(prompt)


async def test_a_context_does_not_open_on_a_tool_call(named, user):
    await named.turn("Weather?", *tool_turn(), ">Warm", *LONG_TALK[:6])
    await user.say({"content": "Next", "conversation_id": "c"})
    assert (await user.context(profile=False))["messages"][0] == {"role": "user", "content": LONG_TALK[0]}


async def test_a_greeting_gets_an_opening_before_it(named):
    prompt = (await named.prepare(">Welcome!", "Hi"))["messages"]
    assert [message["role"] for message in prompt] == ["user", "assistant", "user"]


async def test_a_history_can_be_fitted_to_the_contexts_limits(named):
    await named.turn(*LONG_TALK)
    assert len((await named.prepare(*LONG_TALK, "Next"))["messages"]) == 25
    for limits in ({"context": {"last_messages": 5}}, {"history": "fit", "context": {"max_tokens": 700}}):
        prepared = await named.prepare(*LONG_TALK, "Next", **limits)
        sources = [source for source in prepared["sources"] if source is not None]
        assert sources == list(range(sources[0], 25)) and sources[0] in (16, 18, 20, 22) and prepared["new"] == [24]


async def test_reasoning_is_replayed_whole_on_a_plain_reply(named, user):
    reasoning = {"reasoning_content": "", "reasoning_details": [{"data": "d"}], "thinking_blocks": [{"signature": "s"}]}
    reply = {"role": "assistant", "content": "Hello", **reasoning}
    await named.turn("Hi", reply)
    assert reply in (await named.prepare("More"))["messages"] and reply in (await user.context())["messages"]


@pytest.mark.parametrize(
    ("message", "named_in_error"),
    [
        ({"role": "wizard", "content": "x"}, "messages[0].role"),
        ({"role": "user", "content": [7]}, "messages[0].content[0]"),
        ({"role": "user", "content": "x", "deep": json.loads("[" * 99 + "]" * 99)}, "nested"),
    ],
)
async def test_a_bad_message_is_named(user, message, named_in_error):
    assert named_in_error in refused(await user.try_send("POST", "/turns:prepare", {"messages": [message]}), 422)


async def test_call_ids_that_anthropic_would_refuse_are_changed(named):
    for city in ("Kyoto?", "Rome?"):
        calling, result = tool_turn()
        calling["tool_calls"][0]["id"] = result["tool_call_id"] = "functions.weather:0"
        await named.commit(await named.prepare(city), calling, result, ">Warm")
    blocks = [message["content"][0] for message in (await named.prepare("More", format="anthropic"))["messages"]]
    ids = [block["id"] for block in blocks if isinstance(block, dict) and block["type"] == "tool_use"]
    assert len(set(ids)) == 2 and all(call_id.replace("_", "").isalnum() for call_id in ids)
