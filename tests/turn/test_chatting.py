from tests.support.endpoints import ChatEndpoint, completion, failure
from tests.support.quoth import contents

TURN = {"conversation_id": "c", "message_id": "q", "content": "Which snack, given that I am allergic?"}


async def test_the_model_sees_memory_and_history_and_a_repeat_stores_nothing(start):
    with ChatEndpoint() as chat:
        async with start(embedding_model="none", **chat.settings) as quoth:
            user = quoth.user()
            await user.say("I am allergic to peanuts.", {"content": "Good morning", "conversation_id": "c"})
            chat.play(failure(400), completion(content="An apple."))
            assert (await quoth.post("/v1/users/ada/turns:chat", TURN)).status_code == 502
            assert len(contents(await user.get("/messages"))) == 2
            for _ in range(2):
                assert (await user.send("POST", "/turns:chat", TURN))["reply"] == "An apple."
            assert len(chat.requests) == 2 and "tools" not in chat.requests[-1]
            system, *history = (message["content"] for message in chat.requests[-1]["messages"])
            assert "allergic to peanuts" in system and history == ["Good morning", TURN["content"]]
            stored = await user.get("/messages", conversation_id="c", order="asc")
            assert contents(stored) == ["Good morning", TURN["content"], "An apple."]
