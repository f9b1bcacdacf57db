"""Input past each limit, sent to a real process whose memory is watched."""

import json
import re
import select
import socket
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
import pytest

from app.settings import MIB
from tests.support.processes import Server
from tests.support.quoth import ok, refused

ADA = "/v1/users/ada"
BATCH = f"{ADA}/messages:batch"
HEADERS = {"X-User-Id": "ada", "Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
MOST_MIB, MOST_CPU_SECONDS = 300, 8  # Far from what a refusal takes, and from what it would take to do the work.

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")


def batch(*contents, **fields):
    return json.dumps({"items": [{"role": "user", "content": content, **fields} for content in contents]})


def many(value, count, around='{"items": [%s]}'):
    return around % ",".join([value] * count)


def too_much():
    """A method and path, a body, and the setting that the refusal must name."""
    long, words = "x " * 15 * MIB, " ".join(map(str, range(250_000)))
    yield BATCH, " " * 33 * MIB, "BODY_BYTES"
    yield BATCH, many("{}", 10 * MIB), "BODY_VALUES"
    yield "/mcp", many("[]", 10 * MIB), "BODY_VALUES"
    yield BATCH, batch(*["x"] * 50_000), "BATCH_ITEMS"
    yield (
        BATCH,
        json.dumps({"items": [{"role": "user", "content": "茶" * 690_000}] * 15}, ensure_ascii=False),
        "BATCH_CJK_CHARS",
    )
    yield BATCH, batch(long), "CONTENT_BYTES"
    yield BATCH, batch(*[words] * 17, "x" * 3 * MIB), "CONTENT_BYTES"
    yield BATCH, batch("x", meta={"a": long}), "META_BYTES"
    yield BATCH, batch("x", meta=json.loads('{"a":' * 300 + "1" + "}" * 300)), "META_DEPTH"
    yield BATCH, batch("x", message_id=long), "ID_CHARS"
    for route in ("search", "lexical_search", "semantic_search"):
        yield f"/v1/messages/{route}", json.dumps({"user_id": "ada", "query_text": long}), "QUERY_CHARS"
    yield "/v1/recall", json.dumps({"question": long}), "QUERY_CHARS"
    yield "/v1/context", json.dumps({"conversation_id": "c", "query": long}), "QUERY_CHARS"
    yield f"{ADA}/notes", json.dumps({"content": long}), "NOTE_CHARS"
    yield f"PUT {ADA}/working-memory", json.dumps({"content": long}), "WORKING_MEMORY_BYTES"


class Watched:
    def __init__(self, server):
        self.server, self._process = server, psutil.Process(server.process.pid)
        self._proc = Path(f"/proc/{self._process.pid}")
        self.costs = []

    def __call__(self, label, send):
        (self._proc / "clear_refs").write_text("5")  # Starts the peak anew.
        memory, cpu, began = self._peak(), sum(self._process.cpu_times()[:2]), time.monotonic()
        result = send()
        self.costs.append((grown := self._peak() - memory, time.monotonic() - began))
        assert grown < MOST_MIB and sum(self._process.cpu_times()[:2]) - cpu < MOST_CPU_SECONDS, label
        return result

    def _peak(self):
        return int(re.search(r"VmHWM:\s*(\d+)", (self._proc / "status").read_text())[1]) // 1024


def chunked(path):
    headers = {"Host": "localhost", "Transfer-Encoding": "chunked", **HEADERS}
    return f"POST {path} HTTP/1.1\r\n" + "".join(f"{name}: {value}\r\n" for name, value in headers.items()) + "\r\n"


def send_without_end(server, head, piece):
    """Sends until the server answers or hangs up, and returns the answer's first line. Gives up at 512 MiB."""
    with socket.create_connection(("127.0.0.1", server.http.base_url.port), timeout=30) as connection:
        connection.sendall(head.encode())
        for _ in range(512 * MIB // len(piece)):
            if select.select([connection], [], [], 0)[0]:
                break
            with suppress(ConnectionError):
                connection.sendall(piece)
        else:
            pytest.fail(f"the server never stopped reading {head[:40]}")
        with suppress(ConnectionError):
            return connection.recv(100).decode().partition("\r")[0]
    return "hung up"


@pytest.fixture(scope="module")
async def watched(databases, tmp_path_factory):
    variables = {"QUOTH_EMBEDDING_MODEL": "none", "QUOTH_MAX_IMPORT_BYTES": 64 * MIB}
    with Server(tmp_path_factory.mktemp("limits"), DATABASE_URL=await databases.migrated(), **variables) as server:
        yield (watched := Watched(server.ready()))
        assert ok(server.http.get(f"{ADA}/messages"))["items"] == []
    memory, seconds = map(max, zip(*watched.costs, strict=True))
    print(f"\nLimits: {len(watched.costs)} refusals took at most {seconds:.1f} s and {memory} MiB each")


def test_every_limit_refuses_cheaply(watched):
    http = watched.server.http
    for place, body, setting in too_much():
        method, _, path = place.rpartition(" ")
        response = watched(setting, partial(http.request, method or "POST", path, content=body, headers=HEADERS))
        assert f"QUOTH_MAX_{setting}" in refused(response, 422 if setting in ("META_DEPTH", "ID_CHARS") else 413)
    for body in (many("{}", 120_000), "{" + ",".join(f'"{at}":0' for at in range(240_000)) + "}", "[" * 200_000):
        refused(watched(body[:20], partial(http.post, BATCH, content=body)), 422)
    for path in (BATCH, "/mcp", f"{ADA}/import"):
        chunk = b"10000\r\n" + b" " * 0x10000 + b"\r\n"
        assert " 413 " in watched(path, partial(send_without_end, watched.server, chunked(path), chunk))
    for head in ("GET /", "GET / HTTP/1.1\r\nX-Long: ", chunked(BATCH) + "0\r\nX-Trailer: "):
        answer = watched(head, partial(send_without_end, watched.server, head, b"x" * 0x10000))
        assert answer in ("hung up", "") or " 400 " in answer
