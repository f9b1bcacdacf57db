import pytest


def as_messages(texts):
    """A text that begins with > is the assistant's."""
    roles = {True: "assistant", False: "user"}
    return [
        {"role": roles[text.startswith(">")], "content": text.removeprefix(">")} if isinstance(text, str) else text
        for text in texts
    ]


def as_texts(messages):
    return [
        (">" if message["role"] == "assistant" else "") + message["content"]
        for message in messages
        if message["role"] != "system"
    ]


class App:
    """A chat app that takes the two steps itself."""

    def __init__(self, user, conversation_id):
        self.user, self.conversation_id = user, conversation_id

    async def prepare(self, *texts, **fields):
        body = {"conversation_id": self.conversation_id, "messages": as_messages(texts), **fields}
        prepared = await self.user.send("POST", "/turns:prepare", body)
        return prepared | {"said": [body["messages"][index] for index in prepared["new"]]}

    async def commit(self, prepared, *reply):
        body = {"turn": prepared["turn"], "messages": [*prepared["said"], *as_messages(reply)]}
        return await self.user.send("POST", "/turns:commit", body)

    async def turn(self, *texts, **fields):
        """The last text is the reply. Returns the prompt."""
        await self.commit(prepared := await self.prepare(*texts[:-1], **fields), texts[-1])
        return prepared["messages"]

    async def sees(self, *texts, **fields):
        return as_texts(await self.turn(*texts, **fields))

    async def chat(self, *texts):
        for end in range(2, len(texts) + 1, 2):
            await self.turn(*texts[:end])

    async def messages(self, **query):
        return (await self.user.get("/messages", order="asc", page_size=200, **query))["items"]

    async def log(self, **query):
        return as_texts(await self.messages(**query))


@pytest.fixture
def named(user):
    return App(user, "c")


@pytest.fixture
def unnamed(user):
    return App(user, None)


@pytest.fixture(params=["c", None], ids=["named", "unnamed"])
def app(request, user):
    return App(user, request.param)
