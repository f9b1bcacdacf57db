from functools import partial

from tests.support.commands import Commands


async def test_every_command_prints_for_people_and_for_pipes(start, embeddings):
    quoth = Commands(start.url, QUOTH_EMBEDDING_BASE_URL=embeddings.url, QUOTH_EMBEDDING_MODEL="m")
    notes = partial(quoth, "notes")
    await notes("write", "-", "--id", "a", "--tag", "work", stdin="The deadline is next Friday\r\n".encode("utf-16"))
    assert "conflicts with: a" in await notes("write", "The deadline is next Monday", "--id", "b", "--type", "project")
    assert "contradiction" in await notes("relations", "a") and "Monday" in await notes("related", "a")
    assert "2 notes, 2 relations" in await notes("graph") and "1 open conflicts" in await notes("status")
    assert "status: active" in await notes("resolve", "b")
    await notes("update", "b", "[bold]截止[/bold] \x1b[2J deadline")
    for printed in (await notes("read", "b"), await notes("search", "deadline"), await notes("list")):
        assert "[bold]截止[/bold]" in printed and "\x1b" not in printed
    assert "Deleted" in await notes("delete", "b") and "delete" in await notes("history", "b")
    assert (await quoth.json("notes", "revert", "b", "--version", 1))["content"] == "The deadline is next Monday"
    assert "Light: 1 notes staged" in await notes("dream", "--dry-run")
    assert (await quoth.json("notes", "expire", "--max-age-days", 0))["note_ids"] == ["b"]
    assert (await quoth.json("notes", "reinforce", "b"))["status"] == "active"
    for arguments, named in ((["read", "nope"], "nope"), (["write", "x", "--tier", "L9"], "tier")):
        code, message = await quoth.run("notes", *arguments)
        assert code == 1 and named in message
