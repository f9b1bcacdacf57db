"""Schemathesis sends every route valid and invalid requests, made from the OpenAPI document."""

import asyncio
from collections import Counter

import hypothesis
import requests
import schemathesis
from hypothesis import strategies as st
from schemathesis.generation import GenerationMode

from tests.support.endpoints import ChatEndpoint, submit
from tests.support.quoth import ok

STORED = {"user_id": "ada", "message_id": "m1", "conversation_id": "c", "note_id": "n1"}


async def restock(user):
    await user.erase()
    await user.say({"message_id": "m1", "content": "I am allergic to peanuts.", "conversation_id": "c"}, "我不吃辣")
    await user.send("PUT", "/working-memory", {"content": "- Name: Ada"})
    for note_id, day in (("n1", "Friday"), ("n2", "Monday")):
        await user.send("POST", "/notes", {"note_id": note_id, "content": f"The deadline is next {day}."})


def aim_at_stored(case):
    """Random ids would find nothing, and so reach little of the code."""
    case.path_parameters = {name: STORED[name] for name in case.path_parameters or {}}
    case.headers = {**(case.headers or {}), "x-user-id": "ada"}
    if isinstance(case.body, dict) and "user_id" in case.body:
        case.body["user_id"] = "ada"


def fuzz(operation, url, full, seed, session):
    """Making ready to send invalid requests is slow, so the short form leaves them out."""
    modes, examples = (GenerationMode, 300) if full else ([GenerationMode.POSITIVE], 3)
    statuses = Counter()

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=examples, phases=[hypothesis.Phase.generate], suppress_health_check=list(hypothesis.HealthCheck)
    )
    @hypothesis.given(st.one_of(operation.as_strategy(mode) for mode in modes), st.integers(0, 3))
    def send(case, dice):
        if dice < 3:
            aim_at_stored(case)
        response = case.call(base_url=url, session=session)
        statuses[response.status_code] += 1
        # The scripted model answers a judge wrongly, and gives a chat no text. That is rightly a 502.
        blames_model = response.status_code == 502 and ("judge" in case.path or case.path.endswith("turns:chat"))
        assert response.status_code < 500 or blames_model, f"{case.as_curl_command()}\n{response.text}"
        assert response.status_code != 500

    send()
    return statuses


async def test_no_route_answers_500(start, rng, full):
    with ChatEndpoint() as chat, requests.Session() as session:
        chat.play(submit())
        session.trust_env = False
        async with start(bench_routes=True, **chat.settings) as quoth:
            document, statuses = ok(await quoth.http.get("/openapi.json")), Counter()
            operations = [operation.ok() for operation in schemathesis.openapi.from_dict(document).get_all_operations()]
            assert len(operations) == sum(map(len, document["paths"].values()))
            for operation in operations:
                await restock(quoth.user())
                arguments = (operation, str(quoth.http.base_url), full, rng.random(), session)
                statuses += await asyncio.to_thread(fuzz, *arguments)
    assert statuses[200] and statuses[422]
    print(f"\nSchemathesis: {statuses.total()} requests to {len(operations)} routes: {dict(sorted(statuses.items()))}")
