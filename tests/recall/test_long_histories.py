"""What the agent is shown of a long history, and how it gets the rest."""

import re
import uuid

import pytest

from tests.support.endpoints import call, claim, completion, submit


@pytest.fixture
def user(agent, chat):
    return agent.user(f"long-{uuid.uuid4().hex}")


def said(content, month=1, day=1, **fields):
    return {
        "content": content,
        "ts": f"2026-{month:02}-{day:02}T09:00:00Z",
        "conversation_id": f"{month}-{day}",
    } | fields


def shown(text):
    return re.findall(r"^\[(\S+)] \d", text, re.MULTILINE)


async def first_prompt(user, chat, question, *replies):
    await user.embedded()
    chat.play(*replies, submit())
    await user.recall(question)
    return chat.told(0)


async def test_the_first_prompt_marks_the_best_with_its_question_and_has_the_profile_and_an_outline(user, chat):
    await user.say(
        said("I am allergic to penicillin.", message_id="allergy"),
        said("What are the new shoes for?", 2, role="assistant", message_id="asked"),
        said('These are for running, the "Harbour Half" in May', 2, message_id="shoes"),
        *(said(text, 3, day) for day in range(1, 11) for text in ("Hello!", "Sounds good!", "Thanks, bye")),
    )
    prompt = await first_prompt(user, chat, "Which race am I running?")
    assert "(The best of these: [shoes]" in prompt and {"asked", "allergy"} <= set(shown(prompt))
    assert 'the "Harbour Half" in May' in prompt and len(shown(prompt)) < 12
    assert "2026-01-01 (1), 2026-02-01 (2), 2026-03-01 (3)" in prompt


async def test_a_summary_gets_every_month_though_one_matches_best(user, chat):
    often = "More on my greenhouse project: I fitted greenhouse pane number {} today, and sealed it against the rain."
    await user.say(
        *(said(often.format(n), 3, 1 + n % 20) for n in range(80)),
        *(said(f"Spent a while in the greenhouse ({month})", month, message_id=f"m{month}") for month in (1, 6, 9, 12)),
    )
    prompt = await first_prompt(user, chat, "Summarise how my greenhouse project went")
    assert {"m1", "m6", "m9", "m12"} <= set(shown(prompt)) and "by month" in prompt
    assert re.search(r"\(\d+ more did not fit, from 2026-03-\d\d to 2026-03-\d\d", prompt)


async def test_a_repeated_search_brings_new_hits_counts_them_and_takes_a_speaker(user, chat):
    await user.say(*(said(f"Lap {n} of the quarry", name=("Ann", "Bo")[n % 2], message_id=f"q{n}") for n in range(200)))
    search = call("lexical_search", query="quarry", speaker="Bo", limit=4)
    before = shown(await first_prompt(user, chat, "zebra", completion(search), completion(search | {"id": "again"})))
    first, second = shown(chat.told(1)), shown(chat.told(2))
    assert len({*before, *first, *second}) == len(before) + 8 and all(
        int(message_id[1:]) % 2 for message_id in first + second
    )
    assert "(Messages that match: 100.)" in chat.told(2)


async def test_prose_is_shown_before_code_and_a_long_message_can_be_read_on(user, chat):
    code = "".join(f"invoice_total_{n} = invoice.total(retry={n})\n" for n in range(300))
    content = f"```\n{code[:1500]}```\nOur invoice run is late.\n```\n{code}```\nThe auditor is Ms Okoro."
    await user.say(said(content, message_id="long"))

    def read_on(body):
        told = body["messages"][-1]["content"]
        if "Okoro" in told:
            return submit(claim("Okoro audits", "long", "The auditor is Ms Okoro"))
        offset = re.search(r"offset (\d+)", told)
        return completion(call("read_message", message_id="long", offset=offset[1] if offset else len(content) - 5000))

    await user.embedded()
    chat.play(read_on)
    result = await user.recall("What about the invoice total?")
    assert "Our invoice run is late" in chat.told(0) and "Read on with offset" in chat.told(1) and result["claims"]


async def test_a_message_too_long_to_embed_does_not_discredit_search_by_meaning(start, chat, embeddings):
    async with start(embedding_max_chunks=2, **embeddings.settings, **chat.settings) as quoth:
        await quoth.user().say("I like tea. " * 2000)
        assert "incomplete" not in await first_prompt(quoth.user(), chat, "tea")
        assert (await quoth.user().status())["truncated"] == 1


@pytest.mark.parametrize(
    ("finding", "kept", "match"),
    [("wrong_premise", "wrong_premise", "strong"), ("not_given", "not_given", "weak"), ("unsure", None, "strong")],
)
async def test_the_model_can_correct_a_question_or_say_what_is_missing(ada, chat, finding, kept, match):
    chat.play(submit(claim("Ada moved to Oslo", "move", "moved to Oslo"), answer="Oslo, not Rome.", finding=finding))
    result = await ada.recall("What did my move to Rome cost?")
    assert (result["status"], result["answer"], result["finding"], result["match"]) == (
        "ok",
        "Oslo, not Rome.",
        kept,
        match,
    )
