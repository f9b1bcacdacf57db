"""`quoth serve --demo`: a short invented history, a recall of it in each language, and a new conversation."""

from datetime import datetime, timedelta

from app.access.grant import OPERATOR
from app.context.schemas import ContextRequest
from app.errors import Conflict
from app.log.schemas import Batch, NewMessage
from app.recall.schemas import RecallRequest
from app.service import Service

USER = OPERATOR.authorise("demo")
_QUESTIONS = ("When is my trip to Kyoto?", "我有哪些饮食偏好？")
# Each conversation has its start time, then messages that alternate between the user and the assistant.
_HISTORY = {
    "hello": (
        "2026-01-20T08:40:00+08:00",
        "Hi, I'm Mei. Please always use metric units.",
        "Nice to meet you, Mei. Metric it is.",
        "What is the capital of Australia?",
        "Canberra.",
    ),
    "dinner": (
        "2026-02-02T18:30:00+08:00",
        "周末想请朋友吃火锅，不过我不吃辣。",
        "好的，我记住了。可以选番茄锅或菌汤锅。",
        "I'm also allergic to peanuts, so no satay sauce.",
        "Noted. Sesame oil with garlic makes a good dip.",
    ),
    "travel": (
        "2026-02-10T09:05:00+08:00",
        "I booked my trip to Kyoto for 3 April.",
        "That should be cherry blossom season. Do you need a hotel?",
        "No, I'm staying with my sister.",
    ),
    "pets": (
        "2026-02-21T21:10:00+08:00",
        "我们上周领养了一只橘猫，叫年糕。",
        "恭喜！记得带它去打疫苗。",
    ),
    "work": (
        "2026-03-02T10:00:00+08:00",
        "Our team is moving the billing service to PostgreSQL this quarter.",
        "Shall I draft a migration checklist?",
        "Later. Also, the Kyoto trip has moved to 17 April because of the launch.",
    ),
}


async def show_demo(service: Service, url: str) -> None:
    try:
        await service.appender.append(USER, _batch())
    except Conflict:
        print(f"The user '{USER}' already has other messages under the demo's ids, so none were added.")
    for question in _QUESTIONS:
        result = await service.recall(USER, RecallRequest(question=question))
        print(f"\n? {question}\n{result.memory_view}")
        for warning in result.warnings:
            print(f"! {warning}")
    context = await service.context(USER, ContextRequest(conversation_id="new", working_memory=None), OPERATOR)
    print("\nA new conversation begins with this, before anything is asked:")
    print("\n".join(message["content"] for message in context.messages))
    key = ' -H "Authorization: Bearer $QUOTH_API_KEY"' if service.settings.api_key else ""
    body = '{"question": "What is my cat called?"}'
    print(f"\nAsk your own:\n  curl {url}/v1/recall -H 'X-User-Id: {USER}'{key} -d '{body}'\n")


def _batch() -> Batch:
    # The ids are fixed, so a second start adds nothing.
    items = [
        NewMessage(
            message_id=f"{conversation}-{index + 1}",
            ts=datetime.fromisoformat(start) + timedelta(minutes=index),
            role="assistant" if index % 2 else "user",
            content=content,
            conversation_id=conversation,
        )
        for conversation, (start, *texts) in _HISTORY.items()
        for index, content in enumerate(texts)
    ]
    return Batch(items=items)
