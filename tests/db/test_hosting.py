"""As a managed database offers itself: to a role with few rights, and through a pooler."""

import asyncio
import os
import shutil
import subprocess
import uuid
from pathlib import Path
from urllib.parse import parse_qs, quote, urlsplit

import pytest

from tests.support.commands import Commands
from tests.support.databases import run_sql
from tests.support.processes import wait_for
from tests.support.quoth import contents, running_quoth

PGBOUNCER = os.environ.get("TEST_PGBOUNCER") or shutil.which("pgbouncer", path=f"/usr/sbin:{os.environ['PATH']}")


@pytest.fixture
async def plain_role(databases):
    """A URL whose role owns the schema and nothing else."""
    url, role = await databases.create(), f"quoth_test_{uuid.uuid4().hex[:8]}"
    for statement in (
        f"CREATE ROLE {role} LOGIN PASSWORD 'secret'",
        "CREATE EXTENSION vector",
        "CREATE EXTENSION btree_gin",
        f"CREATE SCHEMA quoth AUTHORIZATION {role}",
    ):
        await run_sql(url, statement)
    netloc = urlsplit(url).netloc
    yield url.replace(netloc, f"{role}:secret@{netloc.rpartition('@')[2]}", 1)
    await run_sql(url, f"DROP OWNED BY {role} CASCADE")
    await run_sql(url, f"DROP ROLE {role}")


@pytest.fixture
def pooled(plain_role, open_folder):
    """Two server connections for ten clients, so that they change hands all the time."""
    if not PGBOUNCER:
        assert os.environ.get("TEST_TOOLS") != "required"
        pytest.skip("install pgbouncer to test through it")
    parts = urlsplit(plain_role)
    host = parts.hostname or parse_qs(parts.query)["host"][0]
    open_folder.chmod(0o777)
    (open_folder / "pgbouncer.ini").write_text(
        f"[databases]\npooled = host={host} port={parts.port or 5432} dbname={parts.path[1:]} "
        f"user={parts.username} password=secret\n[pgbouncer]\nunix_socket_dir = {open_folder}\n"
        "auth_type = any\npool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
    )
    # It refuses root, and must be able to reach the embedded server's private socket.
    account = {"user": "nobody" if parts.hostname else Path(host).stat().st_uid} if os.geteuid() == 0 else {}
    version = subprocess.run([PGBOUNCER, "--version"], capture_output=True, text=True).stdout.split()[1]
    options = "" if tuple(map(int, version.split(".")[:2])) >= (1, 24) else "&pgbouncer=true"
    with subprocess.Popen([PGBOUNCER, "--quiet", open_folder / "pgbouncer.ini"], **account) as process:
        wait_for((open_folder / ".s.PGSQL.6432").exists, 20)
        yield f"postgresql://{parts.username}@/pooled?host={quote(str(open_folder))}&port=6432{options}"
        process.kill()


async def use(user):
    [cited] = await user.say({"content": f"{user.id} keeps bees", "conversation_id": "c"})
    await user.send("POST", "/notes", {"content": "Bees", "evidence": [{"message_id": cited, "quote": "keeps bees"}]})
    await user.send("PUT", "/working-memory", {"content": "- Bees"})
    await user.embedded()
    assert contents(await user.search("bees")) == contents(await user.semantic("bees")) == [f"{user.id} keeps bees"]
    assert "- Bees" in (await user.context(query="bees", observations=True))["text"]
    assert (await user.erase("/conversations/c"))["vectors"] == 1


async def use_everything(url, embeddings, tmp_path):
    async with running_quoth(url, **embeddings.settings) as quoth:
        await asyncio.gather(*(use(quoth.user(f"user-{n}")) for n in range(6)))
    await Commands(url)("backup", tmp_path / "backup")
    assert "6 notes" in await Commands(url)("restore", tmp_path / "backup", "--replace")


async def test_a_role_that_is_no_superuser(plain_role, embeddings, tmp_path):
    await use_everything(plain_role, embeddings, tmp_path)


async def test_through_pgbouncer_in_transaction_mode(pooled, embeddings, tmp_path):
    await use_everything(pooled, embeddings, tmp_path)
