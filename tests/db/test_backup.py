import gzip
import json
from pathlib import Path
from unittest.mock import patch

import pytest

from app.db.address import Address
from app.db.catalog import stored_tables
from app.db.migrate import upgrade_to
from tests.support.commands import Commands
from tests.support.databases import run_sql
from tests.support.quoth import contents, eventually, ok, refused, running_quoth

# Made by the first release, and never to be edited. Every later release must open it whole.
FIRST_BACKUP = Path(__file__).with_name("backup-1.txt")
FIRST_KEY = "quoth_000000000001_" + "0" * 64
FIRST_EXPORT = Path(__file__).parents[1] / "transfer" / "export-1.jsonl"
# Also by the first release: a large attachment, a schema with a lookahead, and a dream's accepted proposal.
EDGES_BACKUP, EDGES_EXPORT = FIRST_BACKUP.with_stem("backup-1-edges"), FIRST_EXPORT.with_stem("export-1-edges")
AWKWARD = ["\\.", "a\r\n\\.\nb\tc\\N", "我不吃辣 😀"]

# These undo every migration after 0004. A new migration must be undone here too.
FIRST_RELEASE = [
    "DROP TABLE quoth.segments",
    "ALTER TABLE quoth.embedding_gaps DROP by_user",
    "ALTER TABLE quoth.messages DROP fingerprint",
    "ALTER TABLE quoth.notes DROP import_id",
    "DROP TABLE quoth.profile_marks, quoth.profile_progress",
    "DROP TABLE quoth.sentences, quoth.erasures, quoth.retractions, quoth.retracted",
    "ALTER TABLE quoth.api_keys DROP user_prefix",
    "ALTER TABLE quoth.messages DROP attached_bytes, DROP import_id",
    "ALTER TABLE quoth.jobs DROP bugs",
    "ALTER TABLE quoth.notes DROP attempts, DROP retry_at, DROP quotes_sources",
    "UPDATE quoth.alembic_version SET version_num = '0004'",
    "UPDATE quoth.terms SET analyser = 1, terms = '過敏:1'",
    "UPDATE quoth.note_terms SET analyser = 1, terms = '過敏:1'",
    "UPDATE quoth.notes SET model = split_part(model, '+', 1)",
    "DELETE FROM quoth.note_vectors WHERE model LIKE '%+%'",
    "DELETE FROM quoth.embedding_progress WHERE model LIKE '%+%'",
    "UPDATE quoth.instance SET value = value - 'tuning' WHERE name LIKE 'embedding:%'",
]


async def every_row(url):
    connection = await Address.from_url(url).connect()
    try:
        return {
            table.name: sorted(
                row["t"] for row in await connection.fetch(f"SELECT t::text AS t FROM quoth.{table.name} t")
            )
            for table in await stored_tables(connection)
        }
    finally:
        await connection.close()


async def test_a_backup_moves_every_row_to_another_database(start, databases, embeddings, tmp_path):
    file, target = tmp_path / "all of it.backup", await databases.migrated()
    async with start(**embeddings.settings) as quoth:
        await quoth.user().say(*AWKWARD)
        await quoth.user("bob").load(FIRST_EXPORT.read_bytes())
        await quoth.user().embedded()
        await quoth.service.keys.create("a name", "read", "ada", 5)
    assert "2 users" in await Commands(start.url)("backup", file)
    assert file.stat().st_mode & 0o777 == 0o600
    await Commands(target)("restore", file)
    rows = await every_row(target)
    assert rows == await every_row(start.url) and all(rows[name] for name in ("vectors", "notes", "api_keys"))
    code, message = await Commands(target).run("restore", file)
    assert code == 1 and "--replace" in message
    await run_sql(target, "DELETE FROM quoth.users WHERE user_id = 'ada'")
    await Commands(target)("restore", "-", "--replace", stdin=file.read_bytes())
    assert await every_row(target) == rows


async def test_the_first_releases_backup_opens_whole(databases):
    url = await databases.create()
    summary = await Commands(url).json("restore", FIRST_BACKUP)
    assert all(summary["rows"][name] for name in ("vectors", "note_vectors", "observed_batches", "note_citations"))
    async with running_quoth(url, api_key="sesame", embedding_model="none") as quoth:
        quoth.http.headers["Authorization"] = f"Bearer {FIRST_KEY}"
        exported = (await quoth.user().try_get("/export")).text
        assert list(map(json.loads, exported.splitlines())) == list(
            map(json.loads, FIRST_EXPORT.read_text().splitlines())
        )
        first = json.loads(exported.splitlines()[1])["content"]
        assert contents(await quoth.user().lexical(first))[0] == first
        await quoth.user().say("And it takes new messages.")
        assert [user["user_id"] for user in ok(await quoth.http.get("/v1/users"))["items"]] == ["ada"]


async def test_an_upgrade_renews_terms_and_adds_tuned_vectors_by_itself(start):
    """The database is taken back to what the first release left: its schema, its terms, and plain vectors alone."""
    question = "我对什么过敏？"
    async with start() as quoth:
        user = quoth.user()
        await user.say("我對花生過敏", "Our beagle chewed the sofa")
        await user.send("POST", "/notes", {"content": "使用者對貓過敏"})
        await user.embedded()
        await user.recall(question)
        plain_scores = (await user.semantic(question))["items"]
    for statement in FIRST_RELEASE:
        await run_sql(start.url, statement)
    vectors = await run_sql(start.url, "SELECT xmin::text, embedding::text FROM quoth.vectors ORDER BY seq")
    async with start() as quoth:
        user = quoth.user()

        async def is_idle():
            return not (await user.status())["pending"] and not await run_sql(start.url, "SELECT FROM quoth.jobs")

        await eventually(is_idle)
        assert contents(await user.lexical("过敏")) == ["我對花生過敏"]
        assert contents(await user.recall(question), "notes") == ["使用者對貓過敏"]
        assert "need.sentence" in (await user.search("Any pets?", explain=True))["items"][0]["explain"]
        assert (await user.semantic(question))["items"] == plain_scores
        assert "我對花生過敏" in [item["quote"] for item in (await user.get("/profile"))["items"]]
    assert await run_sql(start.url, "SELECT xmin::text, embedding::text FROM quoth.vectors ORDER BY seq") == vectors
    assert await run_sql(start.url, "SELECT FROM quoth.note_terms WHERE terms @@ '过敏'")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: gzip.compress(text)[:-300], "damaged"),
        (lambda text: gzip.compress(text)[:-8] + b"\0" * 8, "CRC"),
        (lambda text: text[: text.index(b'{"table": "terms"')], "cut short"),
        (lambda text: text.replace(b'"revision": "0', b'"revision": "9'), "newer release"),
        (lambda _: FIRST_EXPORT.read_bytes(), "quoth import"),
    ],
)
async def test_a_bad_file_changes_nothing(start, tmp_path, spoil, cause):
    await run_sql(start.url, "INSERT INTO quoth.users (user_id, epoch) VALUES ('kept', gen_random_uuid())")
    (tmp_path / "bad").write_bytes(spoil(FIRST_BACKUP.read_bytes()))
    code, message = await Commands(start.url).run("restore", tmp_path / "bad", "--replace")
    assert code == 1 and cause in message
    assert [row["user_id"] for row in await run_sql(start.url, "SELECT user_id FROM quoth.users")] == ["kept"]


async def open_edges_as_database(url):
    """Its rows in its own schema, as a server of that release leaves them. The next start migrates them."""
    with patch("app.db.backup.upgrade_to", lambda _: upgrade_to("0004")):
        await open_edges_as_backup(url)
    assert (await run_sql(url, "SELECT version_num FROM quoth.alembic_version"))[0]["version_num"] == "0004"


async def open_edges_as_backup(url):
    await Commands(url)("restore", EDGES_BACKUP)


async def open_edges_as_export(url):
    await Commands(url, QUOTH_EMBEDDING_MODEL="none")("import", EDGES_EXPORT)


@pytest.mark.parametrize("open_it", [open_edges_as_database, open_edges_as_backup, open_edges_as_export])
async def test_what_the_first_release_stored_is_all_there_and_still_behaves(databases, open_it):
    await open_it(url := await databases.create())
    async with running_quoth(url, embedding_model="none") as quoth:
        user = quoth.user()
        exported = (await user.try_get("/export")).text.splitlines()
        assert list(map(json.loads, exported)) == list(map(json.loads, EDGES_EXPORT.read_text().splitlines()))
        assert (await user.search("beehive"))["items"][0]["extra"] == json.loads(exported[1])["extra"]
        assert "My beehive [image_url]" in (await user.context())["text"]
        await user.send("PATCH", "/working-memory", {"content": {"name": "李四8"}})
        refused(await user.try_send("PATCH", "/working-memory", {"content": {"name": "李四"}}), 422)
        await user.retract("zh")
        await user.send("DELETE", "/notes/n0", erase=True)
        assert contents(await user.get("/notes", type="reflection")) == ["An easy traveller"]
