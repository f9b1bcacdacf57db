"""The same story through each door, with the real SDK and a real Quoth."""

import asyncio

import agents
import anthropic
import openai
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import quoth.langchain
import quoth.openai_agents
import quoth.pydantic_ai
from quoth import AsyncQuoth, Quoth, with_memory
from tests.support import story
from tests.support.story import SYSTEM, WEATHER, WEATHER_SCHEMA, StoryModel, check_story

OPENAI_TOOL = {"name": "weather", "parameters": WEATHER_SCHEMA}


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    agents.set_tracing_disabled(True)
    with StoryModel() as model:
        yield model


@pytest.fixture
def url(quoth):
    return str(quoth.http.base_url)


@pytest.fixture(params=["whole history", "new message"])
def resends(request):
    return request.param == "whole history"


@pytest.fixture(params=["whole", "streamed"])
def stream(request):
    return request.param == "streamed"


async def tell(say, resends=True):
    """`say` takes a conversation, a history and a text, and returns the history after that turn."""
    told = await say("first", [], story.FACT)
    called = await say("first", told if resends else [], story.TOOL_QUESTION)
    for _ in range(2):
        await say("first", called if resends else [], story.REGENERATED)
    await say("second", [], story.LATER_QUESTION)


def in_thread(say):
    return lambda *arguments: asyncio.to_thread(say, *arguments)


def weather(city: str) -> str:
    """Today's weather."""
    return WEATHER


def chat_turn(llm, history, text, stream, **options):
    """What an app does with Chat Completions."""
    messages = [*(history or [{"role": "system", "content": SYSTEM}]), {"role": "user", "content": text}]
    while True:
        tools = [{"type": "function", "function": OPENAI_TOOL}]
        answer = llm.chat.completions.create(model="quoth", messages=messages, tools=tools, stream=stream, **options)
        if stream:
            state = openai.lib.streaming.chat.ChatCompletionStreamState()
            for chunk in answer:
                state.handle_chunk(chunk)
            answer = state.get_final_completion()
        messages.append(reply := answer.choices[0].message)
        if not reply.tool_calls:
            return messages
        messages.append({"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": WEATHER})


@pytest.mark.parametrize(("resends", "names_conversation"), [(True, True), (True, False), (False, True)])
async def test_the_proxy(start, model, stream, resends, names_conversation):
    async with start(proxy=True, proxy_base_url=model.url, proxy_model="m") as server:
        llm = openai.OpenAI(base_url=f"{server.http.base_url}/v1", api_key="x", default_headers={"X-User-Id": "ada"})

        def say(conversation, history, text):
            headers = {"X-Conversation-Id": conversation} if names_conversation else {}
            return chat_turn(llm, history, text, stream, extra_headers=headers)

        await tell(in_thread(say), resends)
        await check_story(server.user(), model)


async def test_chat_completions(user, url, model, stream, resends):
    def say(conversation, history, text):
        llm = with_memory(openai.OpenAI(base_url=model.url, api_key="x"), user.id, conversation, quoth=Quoth(url))
        return chat_turn(llm, history, text, stream)

    await tell(in_thread(say), resends)
    await check_story(user, model)


@pytest.mark.parametrize("way", ["create", "events", "stream"])
async def test_responses(user, url, model, way, resends):
    def output_of(llm, **request):
        if way == "stream":
            with llm.responses.stream(**request) as events:
                return events.get_final_response().output
        answer = llm.responses.create(**request, stream=way == "events")
        return list(answer)[-1].response.output if way == "events" else answer.output

    def say(conversation, history, text):
        llm = with_memory(openai.OpenAI(base_url=model.url, api_key="x"), user.id, conversation, quoth=Quoth(url))
        items, tools = [*history, {"role": "user", "content": text}], [{"type": "function", **OPENAI_TOOL}]
        while True:
            items += output_of(llm, model="m", input=items, instructions=SYSTEM, tools=tools)
            if items[-1].type == "message":
                return items
            result = {"type": "function_call_output", "call_id": items[-1].call_id, "output": WEATHER}
            items = [*items, result] if resends else [result]

    await tell(in_thread(say), resends)
    await check_story(user, model)


@pytest.mark.parametrize("way", ["create", "events", "stream"])
async def test_anthropic(user, url, model, way, resends):
    async def content_of(llm, **request):
        if way == "stream":
            async with llm.messages.stream(**request) as events:
                return (await events.get_final_message()).content
        answer = await llm.messages.create(**request, stream=way == "events")
        if way == "create":
            return answer.content
        return (
            await anthropic.lib.streaming.AsyncMessageStream(answer, anthropic.NOT_GIVEN).get_final_message()
        ).content

    async def say(conversation, history, text):
        client = anthropic.AsyncAnthropic(base_url=model.url.removesuffix("/v1"), api_key="x")
        llm = with_memory(client, user.id, conversation, quoth=AsyncQuoth(url))
        messages = [*history, {"role": "user", "content": text}]
        tools = [{"name": "weather", "input_schema": WEATHER_SCHEMA}]
        while True:
            content = await content_of(llm, model="m", max_tokens=99, system=SYSTEM, messages=messages, tools=tools)
            messages.append({"role": "assistant", "content": content})
            if content[-1].type == "text":
                return messages
            block = {"type": "tool_result", "tool_use_id": content[-1].id, "content": WEATHER}
            messages = [*(messages if resends else []), {"role": "user", "content": [block]}]

    await tell(say, resends)
    await check_story(user, model)


@pytest.mark.parametrize("kind", [agents.OpenAIResponsesModel, agents.OpenAIChatCompletionsModel])
async def test_the_agents_sdk(user, url, model, stream, resends, kind):
    llm = kind("m", openai.AsyncOpenAI(base_url=model.url, api_key="x"))
    agent = agents.Agent("Assistant", instructions=SYSTEM, model=llm, tools=[agents.function_tool(weather)])

    async def say(conversation, history, text):
        memory = quoth.openai_agents.QuothMemory(user.id, conversation, quoth=Quoth(url))
        given = [*history, {"role": "user", "content": text}]
        options = {"hooks": memory, "run_config": memory.run_config()}
        if not stream:
            return (await agents.Runner.run(agent, given, **options)).to_input_list()
        result = agents.Runner.run_streamed(agent, given, **options)
        assert [event async for event in result.stream_events()]
        return result.to_input_list()

    await tell(say, resends)
    await check_story(user, model)


@pytest.mark.parametrize("shape", ["agent", "graph"])
@pytest.mark.parametrize("is_async", [False, True])
async def test_langchain(user, url, model, resends, shape, is_async):
    llm, memory = ChatOpenAI(model="m", base_url=model.url, api_key="x"), quoth.langchain.QuothMemory(quoth=Quoth(url))
    if shape == "agent":
        graph = create_agent(llm, [weather], system_prompt=SYSTEM, middleware=[memory])
    else:
        node = (lambda state: [SystemMessage(SYSTEM), *state["messages"]]) | memory.around(llm.bind_tools([weather]))
        builder = StateGraph(MessagesState).add_node("model", node | (lambda reply: {"messages": [reply]}))
        builder.add_node("tools", ToolNode([weather])).add_edge(START, "model").add_edge("tools", "model")
        graph = builder.add_conditional_edges("model", tools_condition).compile()

    async def say(conversation, history, text):
        arguments = (
            {"messages": [*history, HumanMessage(text)]},
            {"configurable": {"user_id": user.id, "thread_id": conversation}},
        )
        state = await (graph.ainvoke(*arguments) if is_async else asyncio.to_thread(graph.invoke, *arguments))
        assert "quoth:" not in str(state["messages"])
        return state["messages"]

    await tell(say, resends)
    await check_story(user, model)


@pytest.mark.parametrize("prompt", ["instructions", "system_prompt"])
async def test_pydantic_ai(user, url, model, stream, resends, prompt):
    llm = OpenAIChatModel("m", provider=OpenAIProvider(base_url=model.url, api_key="x"))
    memory = quoth.pydantic_ai.QuothMemory(lambda ctx: ctx.deps, quoth=AsyncQuoth(url))
    agent = pydantic_ai.Agent(llm, tools=[weather], capabilities=[memory], **{prompt: SYSTEM})

    async def say(conversation, history, text):
        options = {"message_history": history, "conversation_id": conversation, "deps": user.id}
        if stream:
            async with agent.run_stream(text, **options) as result:
                assert await result.get_output()
        else:
            result = await agent.run(text, **options)
            assert result.output
        return result.all_messages()

    await tell(say, resends)
    await check_story(user, model)
