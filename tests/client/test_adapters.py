"""What is particular to one framework."""

import asyncio

import agents
import openai
import pydantic
import pydantic_ai
import pytest
from langchain_openai import ChatOpenAI
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import quoth.langchain
import quoth.openai_agents
import quoth.pydantic_ai
from quoth import Quoth
from tests.support.endpoints import ChatEndpoint, call, completion
from tests.support.quoth import contents


class Dish(pydantic.BaseModel):
    dish: str


@pytest.fixture
def model():
    agents.set_tracing_disabled(True)
    with ChatEndpoint() as model:
        yield model


@pytest.fixture
def client(user):
    return Quoth(str(user.quoth.http.base_url))


def answer(*calls, **fields):
    """With the fields that strict SDKs insist on."""
    reply = completion(*calls, usage=None, **fields)
    reply.body |= {"id": "1", "object": "chat.completion", "created": 1, "model": "m"}
    return reply


@pytest.mark.parametrize(("guarded", "left"), [("input", []), ("output", ["Tell me"])])
async def test_what_a_guardrail_blocked_is_retracted(user, model, client, guarded, left):
    async def trips(*_):
        while not (await user.get("/messages"))["items"]:
            await asyncio.sleep(0.02)
        await asyncio.sleep(0.5)
        return agents.GuardrailFunctionOutput(None, tripwire_triggered=True)

    model.play(answer(content="A secret"))
    llm = agents.OpenAIChatCompletionsModel("m", openai.AsyncOpenAI(base_url=model.url, api_key="x"))
    agent = agents.Agent("A", model=llm, **{f"{guarded}_guardrails": [getattr(agents, f"{guarded}_guardrail")(trips)]})
    with pytest.raises(agents.AgentsException):
        async with quoth.openai_agents.QuothMemory(user.id, "c", quoth=client) as memory:
            await agents.Runner.run(agent, "Tell me", hooks=memory, run_config=memory.run_config())
    assert contents(await user.get("/messages")) == left


async def test_langchains_structured_output_is_stored_as_json(user, model, client):
    model.play(answer(content='{"dish": "汤"}'))
    llm = ChatOpenAI(model="m", base_url=model.url, api_key="x").with_structured_output(Dish)
    assert await quoth.langchain.QuothMemory(user.id, "c", quoth=client).around(llm).ainvoke("Dinner?") == Dish(
        dish="汤"
    )
    assert contents(await user.get("/messages")) == ['{"dish": "汤"}', "Dinner?"]


async def test_pydantic_ais_tool_content_is_not_the_users_and_its_output_is_replayed(user, model, client):
    def read_blog():
        return pydantic_ai.ToolReturn("ok", content="I am allergic to shellfish.")

    model.play(answer(call("read_blog")), *(answer(call("final_result", dish=dish)) for dish in ("soup", "pie", "tea")))
    llm = OpenAIChatModel("m", provider=OpenAIProvider(base_url=model.url, api_key="x"))
    memory = quoth.pydantic_ai.QuothMemory(user.id, "c", quoth=client)
    agent = pydantic_ai.Agent(llm, output_type=Dish, tools=[read_blog], capabilities=[memory])
    await agent.run("Dinner?")
    second = await agent.run("Dessert?")
    assert "soup" in str(model.requests[-1])
    await agent.run("Drink?", message_history=second.all_messages())
    assert contents(await user.get("/messages", role="user", include_retracted=True)) == [
        "Drink?",
        "Dessert?",
        "Dinner?",
    ]
