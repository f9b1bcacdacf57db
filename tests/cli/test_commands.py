import json
import signal
import subprocess
import sys

from tests.support.commands import Commands
from tests.support.databases import run_sql
from tests.support.endpoints import ChatEndpoint, call, completion, failure
from tests.support.files import chatgpt
from tests.support.notes import Notes
from tests.support.processes import Server, postgres_processes, run, wait_for
from tests.support.quoth import contents, ok


def with_embedder(start, embeddings, **variables):
    return Commands(start.url, QUOTH_EMBEDDING_BASE_URL=embeddings.url, QUOTH_EMBEDDING_MODEL="scripted", **variables)


async def test_import_query_export_and_erase(start, embeddings, tmp_path):
    quoth = with_embedder(start, embeddings)
    (tmp_path / "conversations-000.json").write_text(json.dumps([chatgpt()]))
    assert "Would import 4 messages (chatgpt)" in await quoth("import", tmp_path, "--dry-run")
    assert "Left out 1: messages on other branches" in await quoth("import", tmp_path)
    code, printed = await quoth.run("import", "-", stdin="role,content\nuser,\x1b[2J[red]bees\nnobody,x\n")
    assert code == 1 and "-, line 3: role" in printed
    assert "“I fly to Kyoto in April”" in await quoth("recall", "When do I fly to Kyoto?")
    for by in ("rank", "keyword", "meaning"):
        assert contents(await quoth.json("search", "ryokan", "--by", by, "--role", "assistant"))[0] == "Try a ryokan."
    listed = await quoth("messages", "--limit", 1)
    assert "[red]bees" in listed and "\x1b" not in listed and "--cursor" in listed
    await quoth("export", "-o", tmp_path / "ada.jsonl")
    assert (tmp_path / "ada.jsonl").read_text() == await quoth("export")
    assert (await quoth.run("erase", stdin="n\n"))[0] == (await quoth.run("erase", "--conversation", "", "-y"))[0] == 1
    assert "Erased 4" in await quoth("erase", "--conversation", "trip", stdin="y\n")
    assert (await quoth.json("erase", "--yes"))["messages"] == 1
    assert (await quoth.json("import", tmp_path / "ada.jsonl"))["inserted"] == 5


async def test_reindex_rebuilds_all_that_is_derived(start, embeddings):
    async def derived(user):
        await user.embedded()
        results = (
            await user.lexical("bees"),
            await user.semantic("bees"),
            await Notes(user).search("rent", count_use=False),
        )
        return results, [observation["text"] for observation in (await user.get("/observations"))["items"]]

    async with start(**embeddings.settings, observe_tokens=100, run_worker=False) as service:
        user, quoth = service.user(), with_embedder(start, embeddings, QUOTH_OBSERVE_TOKENS="100")
        await user.say(
            *({"content": f"I keep {number} bees in hive {number}", "conversation_id": "c"} for number in range(20))
        )
        await user.context(observations=True)
        for text in ("The rent is 900", "The rent is 950"):
            await Notes(user).write(text)
        assert "No job is due" in await quoth("worker", "--until-done")
        before = await derived(user)
        for table in ("terms", "vectors", "note_terms", "note_vectors", "note_relations", "observed_batches"):
            await run_sql(start.url, f"DELETE FROM quoth.{table}")
        assert await quoth.json("reindex") == {"users": 1, "messages": 20, "notes": 2, "jobs_left": 0, "warnings": []}
        assert await derived(user) == before and before[1]
        assert "Reindexed 1 users: terms." in await quoth("reindex", "--only", "terms")


async def test_doctor_gives_each_fault_a_remedy(start, embeddings):
    async def checks(quoth, code):
        status, printed = await quoth.run("doctor", "--json")
        reported = json.loads(printed[printed.index("{\n") :])["checks"]
        assert status == code and all(check["remedy"] for check in reported if check["status"] != "ok")
        return {check["name"]: check["status"] for check in reported if check["status"] != "ok"}

    with ChatEndpoint() as chat:
        quoth = with_embedder(start, embeddings, QUOTH_LLM_BASE_URL=chat.url, QUOTH_LLM_MODEL="m")
        chat.play(completion(call("ping")))
        assert await checks(quoth, 0) == {} and "ok      database: PostgreSQL" in await quoth("doctor")
        await quoth("import", "-", stdin="content\nhello\n")
        await run_sql(start.url, "UPDATE quoth.jobs SET run_at = now() - interval '1 hour'")
        await run_sql(start.url, "UPDATE quoth.terms SET analyser = 0")
        chat.play(failure(401))
        embeddings.fault = lambda *_: failure(401)
        assert await checks(quoth, 1) == {
            "embedder": "failed",
            "chat model": "failed",
            "backlog": "warning",
            "index": "warning",
        }
    assert await checks(Commands("mysql://nope"), 1) == {"settings and database": "failed"}


def test_commands_work_with_and_without_a_server_and_a_worker_runs_alone(open_folder, embeddings):
    data = open_folder / "data"
    variables = {"QUOTH_DATA_DIR": data, "QUOTH_EMBEDDING_BASE_URL": embeddings.url, "QUOTH_EMBEDDING_MODEL": "m"}
    (open_folder / "a.csv").write_text("content\nI keep bees\n")
    assert run("quoth", "import", "a.csv", "-u", "ada", cwd=open_folder, **variables).returncode == 0
    assert not postgres_processes(data)
    with Server(open_folder, QUOTH_RUN_WORKER="false", **variables).ready() as server:
        assert "I keep bees" in run("quoth", "messages", "-u", "ada", cwd=open_folder, **variables).stdout
        with Server(open_folder, "quoth", "worker", **variables) as worker:
            wait_for(lambda: ok(server.http.get("/v1/users/ada/embeddings/status"))["embeddings"])
            assert worker.stop(signal.SIGTERM) == 0
    missing = run("quoth", "import", "nope.csv", "-u", "ada", cwd=open_folder, **variables)
    assert (missing.returncode, missing.stderr) == (1, "quoth: nope.csv: No such file or directory\n")


def test_help_imports_nothing_slow():
    code = "import sys, app.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pydantic", "fastapi", "numpy", "asyncpg", "mcp"} & set(loaded)
