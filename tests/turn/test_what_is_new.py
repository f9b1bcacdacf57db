import asyncio
import random

import pytest

from tests.support.quoth import refused

START = ("I need a holiday", ">Where to?")


async def test_a_regenerate_and_an_edit_retract_what_they_replace(app):
    await app.chat(*START, "Book Paris", ">Paris 1")
    assert await app.sees(*START, "Book Paris", ">Paris 2") == [*START, "Book Paris"]
    assert "Paris" not in str(await app.turn(*START, "Somewhere warmer, say Rome", ">Rome"))
    assert await app.log() == [*START, "Somewhere warmer, say Rome", ">Rome"]
    assert (await app.log(include_retracted=True))[2:5] == ["Book Paris", ">Paris 1", ">Paris 2"]


async def test_the_first_message_regenerated_and_then_edited(named):
    for text in ("Book Paris", "Book Paris", "Book Rome"):
        assert await named.sees(text, ">Booked") == [text]
    assert await named.log() == ["Book Rome", ">Booked"]


async def test_a_branch_that_is_taken_up_again_is_not_stored_twice(app):
    await app.chat(*START, "Book Paris", ">Paris")
    await app.turn(*START, "Book Rome", ">Rome")
    await app.turn(*START, "Book Paris", ">Paris", "For May", ">May")
    assert await app.log() == [*START, "Book Paris", ">Paris", "For May", ">May"]
    assert len(await app.log(include_retracted=True)) == 8


async def test_an_edit_far_back_in_a_long_conversation(app):
    talk = [text for n in range(60) for text in (f"Question {n}", f">Answer {n}")]
    await app.chat(*START, *talk[:2])
    await app.turn(*START, *talk)
    await app.turn(*START, "Never mind", ">Fine")
    assert await app.log() == [*START, "Never mind", ">Fine"]


@pytest.mark.parametrize("text", ["yes", "Continue.", "2", "继续", "再来一个", "ok thanks"])
async def test_what_people_do_say_twice_is_stored_twice(named, text):
    await named.turn(text, ">One")
    assert await named.sees(text, ">Two") == [text, ">One", text]
    assert await named.log() == [text, ">One", text, ">Two"]


async def test_alike_messages_sent_one_at_a_time_all_stay(named):
    for text in ("My sister is Anna", "My brother is Tom", "My sister is Anna"):
        await named.turn(text, ">Noted")
    assert len(await named.log()) == 6


@pytest.mark.parametrize("prefix", [("Translate: cat", ">chat"), (">Hello, how can I help?",)])
async def test_a_fixed_opening_does_not_make_each_message_an_edit(app, prefix):
    facts = ["I live in Leeds.", "My sister is Mia.", "My brother is Tom.", "I drive a red Volvo."]
    facts = [f"Answer politely. The customer says: {fact}" for fact in facts]
    for fact in facts:
        await app.turn(*prefix, fact, ">Noted")
    assert [text for text in await app.log() if text in facts] == facts


async def test_a_turn_that_was_never_committed_is_caught_up(app):
    await app.chat(*START)
    await app.prepare(*START, "Tell me a story")
    await app.turn(*START, "Tell me a story", ">Once upon", "Shorter", ">The end")
    assert await app.log() == [*START, "Tell me a story", ">Once upon", "Shorter", ">The end"]


async def test_history_that_the_app_has_reworded_is_not_stored_again(app):
    reply = ">The documents describe three ways to prune an apple tree, and when to use each."
    await app.turn("<context>docs</context> Summarise", reply)
    await app.turn("Summarise", reply.replace(", ", ",\n"), {"role": "assistant", "content": ""}, "Thanks", ">Sure")
    assert (await app.log(include_retracted=True))[1:] == [reply, "Thanks", ">Sure"]


async def test_another_picture_with_the_same_words_is_a_new_message(named):
    for url in ("data:,first", "data:,second"):
        content = [{"type": "text", "text": "What is this?"}, {"type": "image_url", "image_url": {"url": url}}]
        prompt = await named.turn({"role": "user", "content": content}, ">A cat")
    assert len(await named.log()) == 4 and "data:,first" in str(prompt)


async def test_a_commit_sent_twice_and_two_turns_at_once_store_each_message_once(named):
    await named.chat(*START)
    first, second = [await named.prepare(*START, "Book Paris") for _ in range(2)]
    await asyncio.gather(*(named.commit(prepared, ">Booked") for prepared in (first, first, second)))
    assert await named.log(include_retracted=True) == [*START, "Book Paris", ">Booked"]
    await named.user.erase(f"/messages/{(await named.messages())[2]['message_id']}")
    assert not (await named.commit(first, ">Booked"))["stored"]


async def test_what_was_stored_by_a_batch_is_neither_doubled_nor_replaced(named, user):
    await named.chat(*START)
    await user.say({"role": "assistant", "content": "Reminder: passport", "conversation_id": "c"})
    await named.turn(*START, "Book Paris", ">Booked")
    await user.say({"content": "And a hotel", "conversation_id": "c"})
    assert (await named.sees("And a hotel", ">Done")).count("And a hotel") == 1
    assert await named.log() == [*START, ">Reminder: passport", "Book Paris", ">Booked", "And a hotel", ">Done"]


async def test_messages_from_before_fingerprints_are_known(named, user):
    rows = [
        (1, "user", START[0], "1 day"),
        (2, "assistant", START[1][1:], "1 day"),
        (3, "user", "Book Paris", "1 hour"),
    ]
    db = user.quoth.service.db
    await db.fetch("INSERT INTO quoth.users (user_id, epoch, last_seq) VALUES ($1, gen_random_uuid(), 3)", user.id)
    for row in rows:
        await db.fetch(
            """INSERT INTO quoth.messages (user_id, seq, role, content, ts, message_id, utc_offset, conversation_id)
            VALUES ($1, $2::int, $3, $4, now() - $5::text::interval, $2::text, 0, 'c')""",
            user.id,
            *row,
        )
    await named.turn(*START, "Somewhere else", ">Rome")
    assert await named.log() == [*START, "Somewhere else", ">Rome"]


async def test_a_message_retracted_by_its_id_stays_so(app, user):
    await app.chat(*START, "My PIN is 4711", ">Noted")
    await user.retract(*(message["message_id"] for message in (await app.messages())[2:]))
    for text in ("Next", "Edited"):
        await app.turn(*START, "My PIN is 4711", ">Noted", text, ">Fine")
    assert await app.log() == [*START, "Edited", ">Fine"]


@pytest.mark.parametrize("erased", ["user", "conversation", "turn", "message"])
async def test_nothing_erased_comes_back(app, user, erased):
    await app.chat(*START, "My PIN is 4711", ">Noted")
    *_, asked, reply = await app.messages()
    paths = {
        "user": [""],
        "conversation": [f"/conversations/{asked['conversation_id']}"],
        "turn": [f"/messages/{asked['message_id']}", f"/messages/{reply['message_id']}"],
        "message": [f"/messages/{asked['message_id']}"],
    }
    for path in paths[erased]:
        await user.erase(path)
    await app.turn(*START, "My PIN is 4711", ">Noted 4711 again")
    await app.turn(*START, "My PIN is 4711", ">Noted", "Hello again", ">Hello")
    await app.turn(*START, "My PIN is 4711", ">Noted", "Hello again", ">Hello", "Bye", ">Bye")
    log = await app.log(include_retracted=True)
    assert "4711" not in str(log) and log[-4:] == ["Hello again", ">Hello", "Bye", ">Bye"]


async def test_a_user_who_was_erased_can_begin_the_same_way_again(app, user):
    for _ in range(2):
        await user.erase()
        await app.chat(*START, "Book Paris", ">Booked")
    assert await app.log() == [*START, "Book Paris", ">Booked"]


async def test_conversations_that_open_alike_stay_apart(unnamed):
    opening = ("hi", ">Hello!")
    await unnamed.chat(*opening, "Book Paris", ">Booked")
    await unnamed.chat(*opening, "Book Rome", ">Booked")
    await unnamed.turn(*opening, "Book Paris", ">Booked", "For May", ">May")
    await unnamed.turn("Unseen before", ">Booked", "Go on then", ">Fine")
    sizes = [conversation["messages"] for conversation in (await unnamed.user.get("/conversations"))["items"]]
    assert sizes == [4, 6, 4] and len(await unnamed.log()) == 14


async def test_in_a_whole_log_two_chats_do_not_replace_each_other(unnamed):
    for texts in (START, ("Fix my bike", ">How?"), (*START, "Rome", ">Booked")):
        await unnamed.turn(*texts, find_conversation=False)
    assert len(await unnamed.log()) == 6


async def test_a_caller_that_sends_only_new_messages_has_none_retracted(named):
    for _ in range(2):
        await named.turn("Write a poem", ">A poem", sends="new_messages")
    assert len(await named.log()) == 4


@pytest.mark.parametrize("seed", range(3))
async def test_the_log_follows_whatever_a_person_does_in_an_app(app, seed):
    """The app trims its history at random, and some turns fail before their commit."""
    rng, shown = random.Random(seed), list(START)
    await app.chat(*shown, "Go", ">Going")
    shown += ["Go", ">Going"]
    for step in range(25):
        action = rng.choice(["say", "say", "say", "regenerate", "edit", "fail"])
        kept = shown
        if action in ("regenerate", "edit"):
            question = rng.randrange(2, len(shown), 2)
            kept = shown[: question + 1] if action == "regenerate" else shown[:question]
        sent = kept if action == "regenerate" else [*kept, rng.choice(["yes", f"Thing {step}", f"Point {step}"])]
        if action == "fail":
            await app.prepare(*sent)
            continue
        shown = [*sent, f">Reply {step}"]
        await app.turn(*shown[-rng.choice([4, 5, 8, 99]) :])
        assert await app.log() == shown, (step, action)


async def test_a_ticket_serves_only_its_own_user(named, quoth):
    body = {"turn": (await named.prepare("Hi"))["turn"], "messages": []}
    assert "turn:" in refused(await quoth.user("another").try_send("POST", "/turns:commit", body), 422)


@pytest.mark.parametrize("resends", [True, False])
@pytest.mark.parametrize("history", ["all", "fit"])
async def test_a_prefill_reaches_the_model_and_is_no_part_of_the_conversation(named, resends, history):
    talk = []
    for fact in ("I am vegan", "我住在上海", "I have a cat"):
        seen = await named.sees(*(talk if resends else []), fact, ">Lily:", f">So {fact}", history=history)
        assert seen == [*talk, fact, ">Lily:"]
        talk += [fact, f">So {fact}"]
    assert await named.log(include_retracted=True) == talk


async def test_a_stored_reply_can_be_continued(app):
    await app.chat(*START)
    await app.turn(*START, ">Or stay at home.")
    assert await app.log() == [*START, ">Or stay at home."]


async def test_an_apps_summary_does_not_replace_the_turns_that_it_sums_up(named):
    await named.chat(*START, "Rome", ">Fine", "In May", ">Good")
    await named.turn(*START, "[Summary] Rome in May", "What next?", ">Pack")
    assert len(await named.log()) == 9


async def test_reasoning_in_a_replys_text_does_not_make_it_another(named):
    await named.turn("Hi", "><think>Hmm</think>Hello")
    await named.turn("Hi", '><details type="reasoning">Hmm</details>\nHello', "More", ">Yes")
    assert len(await named.log(include_retracted=True)) == 4


@pytest.mark.parametrize("is_erased", [False, True])
async def test_a_fork_under_another_id_stores_no_copy(named, user, is_erased):
    await named.chat(*START, "My PIN is 4711", ">Noted")
    if is_erased:
        await user.erase("/conversations/c")
    await named.turn(*START, "My PIN is 4711", ">Noted", "Fork", ">Forked", conversation_id="d")
    assert await named.log(conversation_id="d") == ["Fork", ">Forked"]


async def test_regenerating_the_only_turn_of_an_erased_conversation_stores_nothing(named, user):
    await named.turn("My PIN is 4711", ">Noted")
    await user.erase("/conversations/c")
    await named.turn("My PIN is 4711", ">Noted again")
    assert await named.log() == []


async def test_examples_are_not_the_users_words_for_a_caller_that_sends_new_messages(named):
    examples = ("I am Bob", ">Hello, Bob")
    await named.turn(*examples, "I am Ada", ">Hello, Ada", sends="new_messages")
    assert "I am Ada" in await named.sees(*examples, "I am Ada Smith", ">Yes", sends="new_messages")
    assert await named.log() == ["I am Ada", ">Hello, Ada", "I am Ada Smith", ">Yes"]
