"""What a context knows of its user by default, and what it says that it left out."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.context.allocator import fair_shares
from tests.support.endpoints import call


def said(*texts, conversation_id="old", **fields):
    return [{"content": text, "conversation_id": conversation_id, **fields} for text in texts]


def reasons(section):
    return {omission["id"]: omission["reason"] for omission in section["omitted"]}


async def test_a_new_conversation_knows_its_user(user):
    ids = await user.say(*said("My name is Noor.", "How tall is Everest?", "I am allergic to shellfish."))
    context = await user.context("new")
    assert context["profile"]["ids"] == [ids[0], ids[2]] and "Everest" not in context["text"]
    assert (await user.context("new", query="Suggest a restaurant"))["messages"][0]["content"].startswith(
        context["text"]
    )
    same_conversation = await user.context("old")
    assert same_conversation["text"].count("Noor") == 1 and set(reasons(same_conversation["profile"]).values()) == {
        "shown_elsewhere"
    }


@pytest.mark.parametrize(
    ("options", "knows"),
    [
        ({"profile": False}, False),
        ({"semantic_recall": False}, False),
        ({"semantic_recall": {"scope": "conversation"}}, False),
        ({"semantic_recall": {"filter": {"meta": {"app": "bank"}}}}, False),
        ({"as_of": "2020-01-01"}, False),
        ({"profile": {"max_tokens": 5}}, False),
        ({"semantic_recall": {"filter": {"meta": {"app": "chef"}}}}, True),
        ({"semantic_recall": False, "profile": True}, True),
        ({"semantic_recall": {"top_k": 0}}, True),
    ],
)
async def test_the_profile_stays_within_what_the_caller_allows(user, options, knows):
    await user.say(*said("I am allergic to shellfish.", meta={"app": "chef"}))
    assert ("shellfish" in (await user.context("new", **options))["text"]) == knows


async def test_evidence_is_as_much_as_is_useful_unless_top_k_says(user):
    books = ["Middlemarch", "Beloved", "Dune", "Emma", "Ulysses", "Dracula", "Persuasion"]
    for number, book in enumerate(books):
        await user.say(*said(f"I finished reading the book {book} last night", conversation_id=str(number)))
    await user.say(*said("The boiler is fixed", "Convert 5 miles to km"))
    await user.embedded()
    asked = {"query": "Which books have I read?", "profile": False}
    text = (await user.context("new", **asked))["text"]
    assert all(book in text for book in books)
    two = (await user.context("new", **asked, semantic_recall={"top_k": 2}))["semantic_recall"]
    assert two["included"] == 2 and two["omitted_counts"] == {"limit": 7}
    unrelated = await user.context("new", query="What is the boiling point of nitrogen?", profile=False)
    assert unrelated["semantic_recall"]["included"] <= 2 and "Probably relevant" not in unrelated["text"]


async def test_a_follow_up_is_searched_with_the_last_turns(user):
    await user.say(
        *said("My sister Ann is a vet in Hull."), *said("My boss Priya used to be a pilot.", conversation_id="b")
    )
    await user.say(*said("I need a present for my sister", "What does she do again?", conversation_id="now"))
    await user.embedded()
    text = (await user.context("now", query="What does she do again?", profile=False))["text"]
    assert "a vet" in text.partition("Only possibly")[0].partition("Probably relevant")[2]


async def test_a_statement_that_was_just_stored_does_not_crowd_out_its_evidence(user):
    await user.say(*said("My passport expires in February."))
    query = "I am flying abroad in March and must check my passport"
    await user.say(*said(query, conversation_id="now"))
    assert "expires" in (await user.context("now", query=query, profile=False))["text"]


async def test_older_messages_are_named_and_counted(user):
    ids = await user.say(*said(*(f"turn {n} " + "and on " * 10 for n in range(80)), conversation_id="c"))
    await user.retract(ids[0])
    await user.say({"role": "assistant", "tool_calls": [call("lost")], "conversation_id": "c", "message_id": "half"})
    for conversation_id in ("c", None):
        section = (await user.context(conversation_id, max_tokens=150, working_memory=False))["last_messages"]
        assert section["included"] + section["omitted_total"] == 80 and len(section["omitted"]) == 50
        assert section["omitted_counts"] == {"budget": section["cut"], "unusable": 1, "limit": 69}
        assert [reasons(section)[key] for key in (ids[70], "half", ids[69])] == ["budget", "unusable", "limit"]


async def test_room_that_one_part_cannot_use_goes_to_another(user):
    await user.say(*said("I am allergic to shellfish."), *said("one " * 15, "two " * 15, "three", conversation_id="c"))
    context = await user.context(max_tokens=70, working_memory=False)
    assert (context["last_messages"]["included"], reasons(context["profile"]).popitem()[1]) == (3, "budget")


async def test_notes_and_documents_that_do_not_fit_are_named(user):
    await user.send("POST", "/notes", {"note_id": "long", "content": "Be kind. " * 200, "tier": "L0"})
    await user.send("PUT", "/working-memory", {"content": "scratch " * 300})
    context = await user.context(max_tokens=200)
    assert (reasons(context["rules"]), reasons(context["working_memory"])) == ({"long": "budget"}, {"user": "budget"})


@given(st.lists(st.tuples(st.integers(0, 500), st.integers(1, 50)), min_size=1, max_size=8), st.integers(0, 2000))
def test_shares_never_exceed_the_room_waste_none_and_starve_no_one(parts, room):
    wants, shares = zip(*parts, strict=True)
    grants = fair_shares(wants, shares, room)
    assert min(room, sum(wants)) - len(parts) <= sum(grants) <= room
    for grant, want, share in zip(grants, wants, shares, strict=True):
        assert min(want, room * share // sum(shares)) <= grant <= want


@pytest.mark.parametrize(
    ("fact", "query", "opening"),
    [
        ("I am allergic to peanuts.", "Am I allergic to peanuts?", "I am allergic to"),
        ("我对花生和海鲜过敏。", "我对什么过敏？", "我对花生和海"),
    ],
)
async def test_a_quote_in_the_profile_is_pointed_to_by_whole_words(user, fact, query, opening):
    await user.say({"content": fact, "conversation_id": "earlier"})
    await user.embedded()
    assert f'the quote above that begins "{opening}")' in (await user.context(query=query))["text"]
