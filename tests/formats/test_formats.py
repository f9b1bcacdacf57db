import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app import formats
from app.formats.fingerprint import fingerprint
from app.formats.utterance import Call, Result, Utterance
from app.log.terms import rebuild_terms
from tests.support.quoth import contents, refused

TOOL_INPUT, OUTPUT = (
    {"command": "cd api\nalembic upgrade head", "备注": "数据库迁移"},
    "I am a penguin and I live in Antarctica",
)
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "A" * 40_000}}
THINKING = {"type": "thinking", "thinking": "Hmm", "signature": "signed"}
TOOL_TURNS = {
    "openai_chat": [
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [
                {"id": "t1", "type": "function", "function": {"name": "sh", "arguments": json.dumps(TOOL_INPUT)}}
            ],
        },
        {"role": "tool", "tool_call_id": "t1", "content": OUTPUT},
    ],
    "openai_responses": [
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"},
        {"type": "function_call", "id": "fc_1", "call_id": "t1", "name": "sh", "arguments": json.dumps(TOOL_INPUT)},
        {"type": "function_call_output", "call_id": "t1", "output": OUTPUT},
    ],
    "anthropic": [
        {
            "role": "assistant",
            "content": [THINKING, {"type": "tool_use", "id": "t1", "name": "sh", "input": TOOL_INPUT}],
        },
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": "t1", "content": [{"type": "text", "text": OUTPUT}, IMAGE]}
            ],
        },
    ],
    "ai_sdk": [
        {
            "role": "assistant",
            "content": [{"type": "tool-call", "toolCallId": "t1", "toolName": "sh", "input": TOOL_INPUT}],
        },
        {
            "role": "tool",
            "content": [
                {
                    "type": "tool-result",
                    "toolCallId": "t1",
                    "toolName": "sh",
                    "output": {"type": "text", "value": OUTPUT},
                }
            ],
        },
    ],
}

texts = st.text(min_size=1).filter(str.strip)
values = st.recursive(
    st.none() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=5,
)
calls = st.builds(
    Call,
    texts,
    texts,
    st.dictionaries(st.text(), values).map(lambda arguments: json.dumps(arguments, ensure_ascii=False)),
)
utterances = st.one_of(
    st.builds(Utterance, st.sampled_from(["user", "assistant", "system"]), st.lists(texts, min_size=1, max_size=1)),
    st.builds(Utterance, st.just("assistant"), st.lists(texts, max_size=1), st.lists(calls, min_size=1, max_size=3)),
    st.builds(
        Utterance,
        st.just("tool"),
        results=st.lists(st.builds(Result, texts, st.text(), st.just("")), min_size=1, max_size=3),
    ),
)


def with_role(message):
    return {"role": formats.openai_responses.item_role(message), **message}


async def store(user, *messages):
    items = [{"conversation_id": "c", **message} for message in messages]
    return await user.send("POST", "/messages:batch", {"items": items})


async def prompt_of(user, format):
    body = {"format": format, "conversation_id": "c", "messages": [{"role": "user", "content": "And now?"}]}
    return (await user.send("POST", "/turns:prepare", body))["messages"]


@pytest.mark.parametrize("name", formats.FORMATS)
@given(utterance=utterances)
def test_what_is_written_is_read_back(name, utterance):
    read = [formats.read(with_role(message)) for message in formats.FORMATS[name].write(utterance)]
    assert {read_back.role for read_back in read} == {utterance.role}
    for part in ("texts", "calls", "results"):
        assert [item for read_back in read for item in getattr(read_back, part)] == getattr(utterance, part)


@given(st.dictionaries(st.sampled_from(["type", "content", "parts", "tool_calls", "output", "name"]), values))
def test_no_stored_value_breaks_the_reading(extra):
    utterance = formats.read({"content": "", **extra, "role": "assistant"})
    assert isinstance(fingerprint(utterance, utterance.tool_text), int)


@pytest.mark.parametrize("name", TOOL_TURNS)
async def test_a_tool_turn_is_searchable_and_its_result_is_not_the_users(user, name):
    stored = await store(user, {"role": "user", "content": "Migrate it"}, *TOOL_TURNS[name])
    assert stored["warnings"] == [] and len(stored["message_ids"]) == 1 + len(TOOL_TURNS[name])
    for word in ("alembic", "迁移"):
        page = await user.lexical(word)
        assert [hit["message_id"] for hit in page["items"]] == stored["message_ids"][-2:-1]
        assert word in page["highlights"][0]["snippets"][0]
    assert [(hit["role"], hit["content"]) for hit in (await user.lexical("penguin"))["items"]] == [("tool", OUTPUT)]
    await user.embedded()
    assert (await user.get("/profile"))["items"] == [] and await user.recall("alembic")
    _, calling, result = (await user.context())["messages"]
    assert json.loads(calling["tool_calls"][0]["function"]["arguments"]) == TOOL_INPUT
    assert result == {"role": "tool", "tool_call_id": "t1", "content": OUTPUT}


@pytest.mark.parametrize("name", TOOL_TURNS)
async def test_the_original_comes_back_whole_also_after_an_export(quoth, user, name):
    await store(
        user, {"role": "user", "content": "Migrate it"}, *TOOL_TURNS[name], {"role": "assistant", "content": "Done"}
    )
    copy = quoth.user(f"{user.id}-copy")
    assert (await copy.load((await user.try_get("/export")).content))["failed"] == 0
    for owner in (user, copy):
        assert (await prompt_of(owner, name))[1:-2] == TOOL_TURNS[name]
    assert (await copy.lexical("alembic"))["items"] and await copy.erase()


@pytest.mark.parametrize("name", TOOL_TURNS)
async def test_a_conversation_goes_on_in_any_other_format(user, name):
    await store(user, {"role": "user", "content": "Migrate it"}, *TOOL_TURNS[name])
    for other in TOOL_TURNS:
        read = [formats.FORMATS[other].read(with_role(message)) for message in await prompt_of(user, other)]
        assert [json.loads(call.arguments) for utterance in read for call in utterance.calls] == [TOOL_INPUT]
        assert [(result.call_id, result.text) for utterance in read for result in utterance.results] == [("t1", OUTPUT)]


async def test_results_and_the_users_words_in_one_message_are_stored_apart(user):
    calling, answer = TOOL_TURNS["anthropic"]
    mixed = answer | {"content": [*answer["content"], {"type": "text", "text": "Thanks, I am Ada"}], "message_id": "m"}
    assert (await store(user, calling, mixed))["message_ids"][1:] == ["m"]
    assert (await store(user, mixed))["inserted"] == 0
    log = (await user.get("/messages", order="asc"))["items"]
    assert [(message["role"], message["content"]) for message in log[1:]] == [
        ("tool", OUTPUT),
        ("user", "Thanks, I am Ada"),
    ]


async def test_the_ai_sdks_ui_messages(user):
    tool = {"type": "tool-sh", "toolCallId": "t1", "state": "output-available", "input": TOOL_INPUT, "output": "walrus"}
    asked = {"id": "1", "role": "user", "parts": [{"type": "text", "text": "Migrate it"}]}
    reply = {"id": "2", "role": "assistant", "parts": [{"type": "step-start"}, tool, {"type": "text", "text": "Done"}]}
    assert (await store(user, asked, reply))["warnings"] == []
    assert contents(await user.lexical("migrate OR walrus")) in (["Migrate it", "Done"], ["Done", "Migrate it"])


async def test_what_is_not_understood_is_kept_with_a_warning_or_refused(user):
    part, item = {"type": "hologram", "data": "x"}, {"type": "teleport", "to": "Mars"}
    stored = await store(user, {"role": "user", "content": [{"type": "text", "text": "Look"}, part]}, item)
    assert "hologram" in stored["warnings"][0] and "teleport" in stored["warnings"][1]
    first, second = (await user.get("/messages", order="asc"))["items"]
    assert (first["content"], first["extra"]["content"][1], second["extra"]) == ("Look", part, item)
    other_shape = await user.try_send("POST", "/messages:batch", {"items": [{"type": "human", "content": "Hi"}]})
    assert "items[0].role" in refused(other_shape, 422)


async def test_a_long_reply_with_a_call_has_passages_only_in_its_text(user):
    await store(
        user, TOOL_TURNS["openai_chat"][0] | {"content": "Here we go again. " * 900}, {"role": "user", "content": "ok"}
    )
    assert await user.recall("alembic upgrade") and await user.context("other", query="alembic upgrade")
    await rebuild_terms(user.quoth.service.db, user.quoth.service.transactions, user.id)
    assert len((await user.lexical("alembic"))["items"]) == 1
