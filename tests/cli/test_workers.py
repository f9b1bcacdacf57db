"""`quoth serve --workers`, with the embedded database."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.endpoints import ChatEndpoint, submit
from tests.support.processes import Server, postgres_processes, run, wait_for

SERVE = ("quoth", "serve", "--workers", "2")


@pytest.fixture
def variables(open_folder):
    yield {"QUOTH_DATA_DIR": open_folder / "data", "QUOTH_EMBEDDING_MODEL": "none"}
    wait_for(lambda: not postgres_processes(open_folder / "data"))


def workers_of(server):
    children = psutil.Process(server.process.pid).children()
    return [child for child in children if child.status() != "zombie" and "app.cli.server.worker" in child.cmdline()]


@contextmanager
def clients_of_each_worker(server):
    """Connects until each worker has one client. A connection stays with the worker that took it."""
    workers, clients = workers_of(server), {}
    with ExitStack() as stack:
        while len(clients) < len(workers):
            client = stack.enter_context(httpx.Client(base_url=server.url, trust_env=False, limits=httpx.Limits()))
            address = client.get("/healthz").extensions["network_stream"].get_extra_info("client_addr")
            clients |= {
                worker: client for worker in workers if address in [tcp.raddr for tcp in worker.net_connections()]
            }
        yield [clients[worker] for worker in workers]


def samples(server, name):
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    return [sample for family in families for sample in family.samples if sample.name == name]


def test_a_rate_limit_and_the_metrics_count_all_workers(open_folder, variables):
    with Server(open_folder, *SERVE, **variables).ready() as server:
        made = run("quoth", "keys", "create", "--rate-limit", "5", "--json", cwd=open_folder, **variables)
        headers = {"Authorization": f"Bearer {json.loads(made.stdout)['key']}"}
        with clients_of_each_worker(server) as clients:
            statuses = [client.get("/v1/skills", headers=headers).status_code for client in clients * 4]
        assert statuses == [200] * 5 + [429] * 3
        counts = samples(server, "quoth_request_seconds_count")
        assert [sample.value for sample in counts if sample.labels["route"] == "/v1/skills"] == [5]
        assert len(samples(server, "process_resident_memory_bytes")) == 2
        assert [sample.value for sample in samples(server, "quoth_ready")] == [1]
        second = run(*SERVE, "--port", server.url.rpartition(":")[2], cwd=open_folder, **variables)
        assert second.returncode == 1 and "is in use" in second.stderr
        assert server.stop(signal.SIGINT) == 0 and "Traceback" not in server.output
        assert server.output.count("is serving on") == 1


def test_a_killed_worker_is_replaced_and_its_slots_are_freed(open_folder, variables):
    def recall(client):
        with suppress(httpx.TransportError):
            return client.post("/v1/recall", json={"question": "Anything?"}, headers={"X-User-Id": "ada"}).status_code

    with ChatEndpoint() as chat, ThreadPoolExecutor() as threads:
        chat.play(submit())
        chat.open.clear()
        variables |= {"QUOTH_LLM_BASE_URL": chat.url, "QUOTH_LLM_MODEL": "m", "QUOTH_MAX_CONCURRENT_RECALLS": 1}
        with Server(open_folder, *SERVE, **variables).ready() as server, clients_of_each_worker(server) as clients:
            threads.submit(recall, clients[0])
            wait_for(lambda: chat.requests)
            assert recall(clients[1]) == 429
            (killed := workers_of(server)[0]).kill()
            chat.open.set()
            wait_for(lambda: recall(clients[1]) == 200)
            wait_for(lambda: len(set(workers_of(server)) - {killed}) == 2)


def test_the_workers_and_the_database_stop_if_the_supervisor_is_killed(open_folder, variables):
    with Server(open_folder, *SERVE, TMPDIR=open_folder, **variables).ready() as server:
        assert list(open_folder.glob("quoth-workers-*"))
        workers = workers_of(server)
        server.stop(signal.SIGKILL)
        wait_for(lambda: all(not worker.is_running() or worker.status() == "zombie" for worker in workers))
    assert not list(open_folder.glob("quoth-workers-*"))


def test_more_workers_than_the_embedded_database_can_serve_are_refused(open_folder, variables):
    result = run("quoth", "serve", "--workers", "40", cwd=open_folder, **variables)
    assert result.returncode == 1 and "Lower --workers or QUOTH_DATABASE_POOL_SIZE" in result.stderr
