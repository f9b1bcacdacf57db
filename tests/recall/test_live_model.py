"""Opt-in: the loop against a real OpenAI-compatible server. See docs/recall.md for how to run it."""

import os
import re
from collections import Counter

import pytest

from experiments.fitting import SAMPLE
from experiments.histories import load
from tests.support.endpoints import call, completion, failure, submit

URL = os.environ.get("TEST_LLM_BASE_URL")
LEAST_AGENT_SHARE = 0.5
# The agent gives way for two reasons: its model failed, and the cause is named, or the budget ran out with no view.
FALLBACK = re.compile(
    r".+ This view is extractive instead\.|The model submitted no view\. This one is extractive instead\."
)


def explains_fallback(result):
    return any(FALLBACK.fullmatch(warning) for warning in result["warnings"])


@pytest.mark.parametrize("reply", [failure(400), completion(content="Tea."), completion(call("search", query="tea"))])
async def test_each_kind_of_fallback_is_recognised(ada, chat, reply):
    chat.play(reply)
    result = await ada.recall("tea")
    assert result["mode"] == "extractive" and explains_fallback(result)


async def test_another_warning_does_not_pass_for_a_fallback(ada, chat):
    chat.play(submit(answer="An answer with no claim"))
    for options in ({}, {"mode": "extractive", "max_tokens": 1}):
        result = await ada.recall("tea", **options)
        assert result["warnings"] and not explains_fallback(result)


@pytest.mark.skipif(not URL, reason="set TEST_LLM_BASE_URL to run against a real chat model")
async def test_the_agent_answers_with_checked_claims_or_says_why_it_fell_back(start):
    given = {
        name.removeprefix("TEST_").lower(): value for name, value in os.environ.items() if name.startswith("TEST_LLM_")
    }
    settings = {"llm_model": "default", "recall_max_seconds": 100, **given}
    results, outcomes = [], Counter()
    async with start(**settings) as quoth:
        for history in load(SAMPLE):
            user = quoth.user(history.id)
            await user.say(*history.messages)
            await user.embedded()
            for case in history.questions[:10]:
                result = await user.recall(case.question)  # It checks the status and every quote.
                assert explains_fallback(result) == (result["mode"] == "extractive"), result["warnings"]
                assert result["claims"] or (result["answer"], result["data"]) == (None, None)
                results.append(result)
                outcomes[result["mode"], result["status"], *result["warnings"][:1]] += 1
                outcomes.update(("step", step["tool"], bool(step["error"])) for step in result["trace"][1:])
    print(*(f"{count:3} {outcome}" for outcome, count in outcomes.most_common()), sep="\n")
    # A view without claims does not count, or a model that always submits nothing would pass.
    answered = sum(result["mode"] == "agent" and bool(result["claims"]) for result in results)
    assert results and answered >= LEAST_AGENT_SHARE * len(results), f"the agent answered {answered} of {len(results)}"
