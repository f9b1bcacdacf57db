"""The same history as different apps would store it."""

import random
from collections.abc import Iterator
from datetime import timedelta
from itertools import groupby
from typing import Any

from app.text.analysis import is_chinese
from app.text.times import parse_time
from experiments.histories import History, Question

# Replies, by whether the question is Chinese. None is in the tuning text. An empty one stands for an app that stores
# no reply.
_UNHELPFUL = {
    False: ("", "Sorry, I don't know that.", "", "That hasn't come up between us, as far as I can tell."),
    True: ("", "抱歉，这个我不清楚。", "", "咱们好像还没聊过这个，你跟我说说？"),
}


def variants(history: History) -> Iterator[tuple[str, History]]:
    """The history in each way of sending it, with that way's name, so that no fitted weight leans on one of them."""
    yield "as given", with_conversations(history)
    yield "stripped", with_conversations(history.without("name", "conversation_id"))
    if history.never_discussed:  # Only histories of everyday questions have these.
        yield "questions stored", with_conversations(history, store_questions=True)
    names = list(dict.fromkeys(message.get("name") for message in history.messages))
    if len(names) == 2 and all(message["role"] == "user" for message in history.messages):
        messages = [
            {**message, "role": "user" if message.get("name") == names[0] else "assistant"}
            for message in history.messages
        ]
        as_roles = history.model_copy(update={"messages": messages})
        yield "as roles", as_roles
        yield "as roles, stripped", as_roles.without("name", "conversation_id")


def with_conversations(history: History, store_questions: bool = False) -> History:
    """Each follow-up gets a conversation that holds the turns before it.

    With `store_questions`, every question is also stored before any is asked, and half get an unhelpful reply.
    """
    messages, questions = list(history.messages), []
    for number, question in enumerate(history.questions):
        turns = list(question.previous)
        if store_questions:
            replies = _UNHELPFUL[is_chinese(question.question)]
            # A follow-up's reply would become its last turn, and no app has a reply before it asks.
            turns += [question.question, "" if question.previous else replies[number % len(replies)]]
        conversation = f"asked-{number}" if turns else None
        messages += _turns(history, question, conversation, [turn for turn in turns if turn])
        questions.append(question.model_copy(update={"conversation_id": conversation, "now": history.now(question)}))
    return history.model_copy(update={"messages": messages, "questions": questions})


def _turns(history: History, question: Question, conversation: str | None, turns: list[str]) -> list[dict[str, Any]]:
    roles = ["assistant" if index % 2 else "user" for index in range(len(question.previous))] + ["user", "assistant"]
    return [
        {
            "message_id": f"{conversation}-{index}",
            "ts": (parse_time(history.now(question)) - timedelta(seconds=len(turns) - index)).isoformat(),
            "role": roles[index],
            "content": turn,
            "conversation_id": conversation,
        }
        for index, turn in enumerate(turns)
    ]


def buried(history: History, unrelated: History) -> History:
    """The history with half of the unrelated conversations spread among its own, and the other half after them."""
    chats = [list(turns) for _, turns in groupby(unrelated.messages, lambda message: message["conversation_id"])]
    random.Random(history.id).shuffle(chats)
    times = sorted(parse_time(message["ts"]) for message in history.messages)
    between, added = len(chats) // 2, []
    for number, chat in enumerate(chats):
        after = times[0] + (times[-1] - times[0]) * number / between if number < between else times[-1]
        began = after + timedelta(minutes=10 * (1 + max(0, number - between)))
        added += [
            message
            | {"message_id": f"unrelated-{message['message_id']}", "conversation_id": f"unrelated-{number}"}
            | {"ts": (began + timedelta(seconds=10 * turn)).isoformat()}
            for turn, message in enumerate(chat)
        ]
    messages = sorted([*history.messages, *added], key=lambda message: parse_time(message["ts"]))
    return history.model_copy(update={"messages": messages})
