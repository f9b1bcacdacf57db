import shlex

from tests.support.commands import Commands
from tests.support.docs import examples, run_example
from tests.support.endpoints import ChatEndpoint, call, completion


async def test_the_working_memory_page(start, tmp_path):
    async with start(embedding_model="none") as quoth:
        await run_example(examples("docs/working-memory.md", "sh")[0], "sh", quoth, tmp_path)
        assert (await quoth.user().get("/working-memory"))["content"] == "- Name: Ada\n- Goal:"


async def test_the_chat_loop(start, tmp_path):
    async with start(embedding_model="none") as quoth:
        with ChatEndpoint() as chat:
            chat.play(completion(call("update_working_memory", content="Kyoto, April")), completion(content="Lovely!"))
            [loop] = examples("docs/context.md", "python")
            printed = await run_example(loop, "python", quoth, tmp_path, OPENAI_BASE_URL=chat.url, OPENAI_API_KEY="x")
    assert printed == "Lovely!\n" and not chat.refusals
    assert [each["role"] for each in chat.requests[1]["messages"]] == ["system", "user", "assistant", "tool"]
    assert "Kyoto, April" in chat.requests[1]["messages"][0]["content"]


async def test_a_notes_life(start):
    quoth = Commands(start.url, QUOTH_EMBEDDING_MODEL="none")
    printed = ""
    for line in examples("docs/notes.md", "sh")[0].splitlines():
        if line.startswith("quoth "):
            printed += await quoth(*shlex.split(line)[1:])
    assert all(said in printed for said in ("suggested winner: due-2", "caused by", "Deep: 1 promoted", "Archived 1"))
