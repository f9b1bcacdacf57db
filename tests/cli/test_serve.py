"""The real command, with its own embedded server."""

import json
import os
import signal
import socket
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.processes import Server, postgres_processes, run, wait_for
from tests.support.quoth import contents, ok, refused

QUICK = {"QUOTH_EMBEDDING_MODEL": "none"}
UVICORN = ("uvicorn", "app.main:app", "--port", "0")
MESSAGES = "/v1/users/ada/messages"


def say(server, *texts):
    ok(server.http.post(f"{MESSAGES}:batch", json={"items": [{"role": "user", "content": text} for text in texts]}))


@pytest.fixture
def data(open_folder):
    folder = open_folder / "my data"
    yield folder
    left = postgres_processes(folder)
    for process in left:
        process.kill()
    assert not left


def test_the_demo_prints_a_cited_recall_and_ctrl_c_leaves_nothing_behind(open_folder, data):
    with Server(open_folder, "quoth", "serve", "--demo", QUOTH_DATA_DIR=data).ready() as server:
        assert "我不吃辣" in server.output and "[1] 2026-02-10" in server.output
        assert ok(server.http.get("/v1/users"))["items"][0]["user_id"] == "demo"
        [postgres, *_] = postgres_processes(data)
        assert not postgres.net_connections("tcp") and postgres.uids().real != 0
        assert stat.S_IMODE((data / "socket").stat().st_mode) == 0o700
        assert server.stop(signal.SIGINT) == 0 and "Traceback" not in server.output


def test_processes_share_one_server_and_the_last_stops_it(open_folder, data):
    data = data / ("long " * 30).strip()  # Too long for a socket's path.
    with (
        Server(open_folder, QUOTH_DATA_DIR=data, **QUICK) as first,
        Server(open_folder, *UVICORN, QUOTH_DATA_DIR=data, **QUICK) as second,
    ):
        say(first.ready(), "shared")
        second.ready()
        assert first.stop(signal.SIGTERM) == 0
        assert contents(ok(second.http.get(MESSAGES))) == ["shared"]


@pytest.mark.parametrize("kill_postgres", [False, True])
def test_after_kill_9_nothing_is_lost_and_vectors_finish(open_folder, data, embeddings, kill_postgres):
    variables = {"QUOTH_DATA_DIR": data, "QUOTH_EMBEDDING_BASE_URL": embeddings.url, "QUOTH_EMBEDDING_MODEL": "m"}
    with Server(open_folder, **variables).ready() as server:
        embeddings.open.clear()
        say(server, *(f"message {number}" for number in range(200)))
        wait_for(lambda: "message 199" in embeddings.texts)
        server.stop(signal.SIGKILL)
    if kill_postgres:
        postgres_processes(data)[0].kill()
    embeddings.open.set()
    with Server(open_folder, **variables).ready() as server:
        wait_for(lambda: ok(server.http.get("/v1/users/ada/embeddings/status"))["embeddings"] == 200)


def test_the_service_outlives_its_database(open_folder, data):
    with Server(open_folder, QUOTH_DATA_DIR=data, **QUICK).ready() as server:
        say(server, "before")
        postgres, *backends = postgres_processes(data)
        postgres.kill()
        psutil.wait_procs(backends, timeout=3)
        statuses = []
        wait_for(lambda: statuses.append(server.http.get(MESSAGES).status_code) or statuses[-1] == 200)
        assert set(statuses) <= {200, 503} and contents(ok(server.http.get(MESSAGES))) == ["before"]


@pytest.mark.parametrize(("command", "number"), [((), signal.SIGTERM), ((), signal.SIGKILL), (UVICORN, signal.SIGINT)])
def test_an_interrupted_first_start_leaves_nothing_half_made(open_folder, data, command, number):
    with Server(open_folder, *command, QUOTH_DATA_DIR=data, **QUICK) as server:
        wait_for((data / "postgres.new" / "PG_VERSION").exists, 300)
        server.stop(number)
    assert not (data / "postgres").exists()
    with Server(open_folder, QUOTH_DATA_DIR=data, **QUICK).ready() as server:
        say(server, "works")


def one_line(result):
    assert result.returncode != 0
    [line] = [line for line in result.stderr.splitlines() if not line.startswith("INFO") and "Exiting" not in line]
    return line


def test_a_port_in_use(open_folder, data):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = run("quoth", "serve", cwd=open_folder, PORT=taken.getsockname()[1], QUOTH_DATA_DIR=data)
    assert "is in use" in one_line(result) and "PORT" in one_line(result)


@pytest.mark.parametrize("command", [("quoth", "serve"), UVICORN])
def test_an_unreachable_database(tmp_path, command):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        line = one_line(run(*command, cwd=tmp_path, DATABASE_URL=f"postgres://ada:hunter2@{address}/db"))
    assert address in line and "DATABASE_URL" in line and "hunter2" not in line


@pytest.mark.parametrize(
    ("variable", "value"), [("PORT", "http"), ("DATABASE_URL", "mysql://h/db"), ("QUOTH_EMBEDDING_BASE_URL", "h:1")]
)
def test_a_bad_setting(tmp_path, variable, value):
    assert variable in one_line(run("quoth", "serve", cwd=tmp_path, **{variable: value}))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root runs PostgreSQL under another account")
def test_a_private_parent_folder_is_refused_and_left_as_it_was(open_folder):
    private = open_folder / "private"
    private.mkdir(0o700)
    line = one_line(run("quoth", "serve", cwd=open_folder, QUOTH_DATA_DIR=private / "data"))
    assert f"may not enter {private}." in line and stat.S_IMODE(private.stat().st_mode) == 0o700


@pytest.mark.parametrize("accept", ["application/json", "text/event-stream"])
def test_sigterm_during_a_long_import_gives_a_503_in_the_usual_format(open_folder, data, accept):
    file = "".join(f'{{"role": "user", "content": "line {number}"}}\n' for number in range(120_000))
    with Server(open_folder, QUOTH_DATA_DIR=data, **QUICK).ready() as server, ThreadPoolExecutor() as threads:
        importing = threads.submit(server.http.post, "/v1/users/ada/import", content=file, headers={"Accept": accept})
        wait_for(lambda: ok(server.http.get(MESSAGES))["items"])
        assert server.stop(signal.SIGTERM) == 0 and "Traceback" not in server.output
        response = importing.result()
    if accept == "application/json":
        assert "stopping" in refused(response, 503) and response.headers["Retry-After"]
    else:
        assert json.loads(response.text.rpartition("event: error\ndata: ")[2])["status"] == 503


def test_a_folder_that_is_moved_while_serving_never_becomes_a_new_database(open_folder, data):
    moved = data.with_name("moved")
    with Server(open_folder, QUOTH_DATA_DIR=data, **QUICK).ready() as server:
        say(server, "kept")
        [_, *backends] = postgres_processes(data)
        data.rename(moved)
        for backend in backends:
            if "postgres postgres [local]" in " ".join(backend.cmdline()):
                backend.terminate()
        wait_for(lambda: "was moved" in server.http.get(MESSAGES).text)
        assert "was moved" in run("quoth", "messages", "-u", "ada", cwd=open_folder, QUOTH_DATA_DIR=moved).stderr
    assert not data.exists() and not postgres_processes(data)
    assert "kept" in run("quoth", "messages", "-u", "ada", cwd=open_folder, QUOTH_DATA_DIR=moved).stdout


def test_a_copy_that_was_made_while_serving_starts_beside_the_original(open_folder, data):
    copy = data.with_name("copy")
    with Server(open_folder, QUOTH_DATA_DIR=data, **QUICK).ready() as server:
        say(server, "kept")
        subprocess.run(["cp", "-a", data, copy], check=True)
        assert "kept" in run("quoth", "messages", "-u", "ada", cwd=open_folder, QUOTH_DATA_DIR=copy).stdout
        say(server, "and the original goes on")
