"""One user sends each worst legal input in turn, while another searches without a pause.

The short form shrinks the limits and times nothing. It holds that every case is served, and that none is missing.
"""

import re
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import cycle, product
from pathlib import Path

import httpx
import pytest

from app.settings import MIB, Settings
from tests.support.noise import WORDS, Noise, said
from tests.support.processes import Server, wait_for
from tests.support.quoth import ok

MOST_TIMES_IDLE, MOST_MIB = 3, 200
SMALL_LIMITS = {
    "max_body_bytes": MIB,
    "max_content_bytes": MIB // 4,
    "max_body_values": 20_000,
    "max_meta_bytes": 4096,
    "max_batch_items": 600,
    "max_query_chars": 5000,
    "max_note_chars": 3000,
}
# It counts requests, which is a matter for rate limits, and says nothing of how large one may be.
NOT_A_SIZE = {"max_concurrent_recalls"}

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")


class Neighbour:
    def __init__(self, server, rng):
        self._http = httpx.Client(base_url=server.url, trust_env=False, timeout=60)
        # None comes again within minutes, since the server would answer a recent one without running its model.
        self._questions = cycle(
            "What did I say about the {}, the {}, the {} and the {}?".format(*words)
            for words in product(WORDS, repeat=4)
        )
        items = [said(" ".join(rng.choices(WORDS, k=12))) for _ in range(600)]
        ok(self._http.post("/v1/users/quiet/messages:batch", json={"items": items}))
        wait_for(self.is_embedded, 300)

    def is_embedded(self):
        time.sleep(0.2)
        status = ok(self._http.get("/v1/users/quiet/embeddings/status"))
        return not (status["enabled"] and status["pending"])

    def search(self):
        """Returns its seconds."""
        ok(self._http.get("/readyz"))
        began = time.perf_counter()
        body = {"user_id": "quiet", "query_text": next(self._questions)}
        assert ok(self._http.post("/v1/messages/search", json=body))["items"]
        return time.perf_counter() - began


def p95(seconds):
    return statistics.quantiles(seconds, n=20, method="inclusive")[-1] if len(seconds) > 1 else seconds[0]


def peak_mib(server, start_anew=False):
    """Without mapped files. The model's vocabulary is one, whose pages come in as words are met, and can be dropped."""
    proc = Path(f"/proc/{server.process.pid}")
    if start_anew:
        (proc / "clear_refs").write_text("5")
    kilobytes = dict(re.findall(r"(\w+):\s*(\d+) kB", (proc / "status").read_text()))
    return (int(kilobytes["VmHWM"]) - int(kilobytes["RssFile"])) // 1024


async def test_another_users_search_stays_quick(databases, tmp_path, embeddings, rng, full):
    limits = {} if full else SMALL_LIMITS | embeddings.settings
    variables = {Settings.variable(name): value for name, value in limits.items()}
    with (
        Server(tmp_path, DATABASE_URL=await databases.migrated(), **variables) as server,
        ThreadPoolExecutor(1) as thread,
    ):
        neighbour, noise = (
            Neighbour(server.ready(), rng),
            Noise(server.http, Settings(**limits), rng, 300 if full else 3),
        )
        idle = p95([neighbour.search() for _ in range(300 if full else 2)])
        at_rest, busy, rises = peak_mib(server, start_anew=True), [], []
        for label, send in noise.cases():
            peak_mib(server, start_anew=True)
            sending, began, times = thread.submit(send), time.monotonic(), [neighbour.search()]
            while not sending.done():
                wait([sending], timeout=0 if full else 0.3)
                times.append(neighbour.search())
            status, busy = sending.result(), busy + times
            rises.append(peak_mib(server) - at_rest)
            if full:
                figures = (
                    f"p95 {p95(times) / idle:.1f} and slowest {max(times) / idle:.1f} times idle, +{rises[-1]} MiB"
                )
                print(f"{label}: {status} in {time.monotonic() - began:.1f} s; {figures}")
        assert '"level": "error"' not in server.output
    assert noise.limits.used == {name for name in Settings.model_fields if name.startswith("max_")} - NOT_A_SIZE
    if full:
        print(f"Noisy neighbour: {len(rises)} cases, {len(busy)} searches, idle p95 {1000 * idle:.0f} ms")
        print(f"p95 {p95(busy) / idle:.2f} times idle, slowest {max(busy):.2f} s, memory +{max(rises)} MiB")
        assert max(rises) < MOST_MIB
        assert p95(busy) < MOST_TIMES_IDLE * idle
