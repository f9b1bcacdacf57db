import uuid

import pytest

from tests.support.endpoints import ChatEndpoint
from tests.support.quoth import running_quoth

HISTORY = [
    {
        "message_id": "tea",
        "content": "I only drink “green”  tea\nin the morning.",
        "ts": "2026-01-02T08:00:00+08:00",
        "meta": {"app": "chef"},
    },
    {"message_id": "ack", "role": "assistant", "content": "Noted, you like tea.", "ts": "2026-01-02T08:01:00+08:00"},
    {"message_id": "move", "content": "I moved to Oslo last Friday.", "ts": "2026-03-10T10:00:00Z", "name": "Ada"},
]


@pytest.fixture(scope="session")
def chat_endpoint():
    with ChatEndpoint() as endpoint:
        yield endpoint


@pytest.fixture
def chat(chat_endpoint):
    chat_endpoint.play()
    yield chat_endpoint
    chat_endpoint.open.set()


@pytest.fixture(scope="session")
def skills_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("skills")


@pytest.fixture(scope="session")
async def agent(databases, chat_endpoint, skills_dir):
    async with running_quoth(await databases.create(), skills_dir=skills_dir, **chat_endpoint.settings) as quoth:
        yield quoth


@pytest.fixture
def history():
    return HISTORY


@pytest.fixture
async def ada(agent, chat):
    user = agent.user(f"ada-{uuid.uuid4().hex}")
    await user.say(*HISTORY)
    return user
