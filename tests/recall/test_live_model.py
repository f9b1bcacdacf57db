"""Opt-in: the loop against a real OpenAI-compatible server. See docs/recall.md for how to run it."""

import os
from collections import Counter

import pytest

from experiments.fitting import SAMPLE
from experiments.histories import load

URL = os.environ.get("TEST_LLM_BASE_URL")


@pytest.mark.skipif(not URL, reason="set TEST_LLM_BASE_URL to run against a real chat model")
async def test_twenty_questions_give_no_500_and_no_unchecked_claim(start):
    given = {name[5:].lower(): value for name, value in os.environ.items() if name.startswith("TEST_LLM_")}
    settings = {"llm_model": "default", "recall_max_seconds": 100, **given}
    outcomes = Counter()
    async with start(**settings) as quoth:
        for history in load(SAMPLE):
            user = quoth.user(history.id)
            await user.say(*history.messages)
            await user.embedded()
            for each in history.questions[:10]:
                result = await user.recall(each.question)  # It checks the status and every quote.
                assert result["mode"] == "agent" or result["warnings"]
                assert result["claims"] or (result["answer"], result["data"]) == (None, None)
                outcomes[result["mode"], result["status"], *result["warnings"][:1]] += 1
                outcomes.update(("step", step["tool"], bool(step["error"])) for step in result["trace"][1:])
    print(*(f"{count:3} {outcome}" for outcome, count in outcomes.most_common()), sep="\n")
    assert outcomes["step", "model", False] >= 10, "the endpoint hardly answered, so little was tested"
