"""Erasing by age and by import."""

from datetime import UTC, datetime, timedelta

import pytest

from app.log import erase
from tests.support.commands import Commands
from tests.support.files import lines
from tests.support.quoth import contents, eventually, refused


def message_in(year, conversation="c"):
    return {"content": f"{conversation} {year}", "ts": f"{year}-01-01", "conversation_id": conversation}


async def remaining(user):
    return contents(await user.get("/messages", order="asc", include_retracted=True))


@pytest.mark.parametrize(
    ("bounds", "kept"),
    [
        ({"until": "2021-01-01"}, ["c 2021", "c 2022"]),
        ({"since": "2020-01-01", "until": "2022-01-01"}, ["c 2019", "c 2022"]),
        ({"until": "2022-01-01", "conversation_id": "d"}, ["c 2019", "c 2020", "c 2021", "c 2022"]),
    ],
)
async def test_a_dry_run_counts_what_then_goes(user, monkeypatch, bounds, kept):
    monkeypatch.setattr(erase, "_STEP_MESSAGES", 2)
    message_ids = await user.say(*map(message_in, (2022, 2019, 2021, 2020)), message_in(2020, "d"))
    await user.retract(message_ids[-1])
    await user.embedded()
    dry = await user.erase("/messages", **bounds, dry_run=True)
    assert dry["messages"] == dry["vectors"] == 5 - len(kept) and len(await remaining(user)) == 5
    assert await user.erase("/messages", **bounds) == dry | {"dry_run": False}
    assert await remaining(user) == kept and (await user.status())["messages"] == len(kept)
    assert dry["until"] == f"{bounds['until']}T00:00:00Z"


async def test_a_date_that_reads_as_a_future_epoch_time_erases_nothing(user):
    await user.say(message_in(2020))
    assert "2099" in refused(await user.try_send("DELETE", "/messages", until="4075010100"), 422)
    assert (await user.erase("/messages", until="1600000000"))["messages"] == 1


@pytest.mark.parametrize(
    "bounds", [{}, {"since": "2020-01-01"}, {"conversation_id": "c"}, {"until": ""}, {"import_id": "7"}]
)
async def test_it_needs_an_end_or_an_import(user, bounds):
    await user.say(message_in(2020))
    refused(await user.try_send("DELETE", "/messages", **bounds), 422)
    assert await remaining(user) == ["c 2020"]


async def test_an_import_is_undone_without_what_was_there_before(user):
    first, second = ({"role": "user", **message_in(year)} for year in (2020, 2021))
    await user.load(lines(first))
    report = await user.load(lines(first, second))
    await user.say(message_in(2022))
    assert (await user.erase("/messages", import_id=report["import_id"]))["messages"] == 1
    assert await remaining(user) == ["c 2020", "c 2022"]
    assert (await user.load(lines(first, second)))["inserted"] == 1


async def test_retention_is_off_until_it_is_set_and_then_runs_again_and_again(start):
    async with start(embedding_model="none") as quoth:
        for user in (quoth.user(), quoth.user("bob")):
            await user.say(message_in(2001), message_in(2999))
        assert "retention" not in quoth.service.handlers
    async with start(embedding_model="none", retention_days=0.0001) as quoth:

        async def only_the_future_is_left():
            return [await remaining(quoth.user(name)) for name in ("ada", "bob")] == [["c 2999"]] * 2

        await eventually(only_the_future_is_left)
        await quoth.user().say(message_in(2002))
        await eventually(only_the_future_is_left)


async def test_the_commands(start):
    async with start(embedding_model="none") as service:
        ada, quoth = service.user(), Commands(start.url, QUOTH_EMBEDDING_MODEL="none")
        month_ago = (datetime.now(UTC) - timedelta(days=30)).isoformat()
        await ada.say(message_in(2001), message_in(2002), {"content": "a month ago", "ts": month_ago}, "today")
        assert "Would erase 1" in await quoth("erase", "--until", "2002-01-01", "--dry-run")
        for unsafe in (
            ["--since", "2002-01-01"],
            ["--dry-run"],
            ["--until", ""],
            ["--message", "m", "--until", "2030-01-01"],
        ):
            assert (await quoth.run("erase", "--yes", *unsafe))[0]
        assert (await quoth.run("retention", "--yes"))[0] and (await quoth.run("retention", "--days", 1, stdin="n"))[0]
        assert "Would erase 3 messages of 1 user," in await quoth("retention", "--days", 29, "--dry-run")
        assert "Erased 1" in await quoth("erase", "--until", "2002-01-01", stdin="y")
        await quoth("retention", "--days", 31, "--yes")
        assert await remaining(ada) == ["a month ago", "today"]
