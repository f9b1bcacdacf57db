import asyncio
import json
import signal

import pytest
from prometheus_client.parser import text_string_to_metric_families
from pydantic import ValidationError

from app.db.address import Address
from app.settings import Settings
from tests.support.databases import run_sql
from tests.support.endpoints import ChatEndpoint, claim, failure, submit
from tests.support.processes import Server
from tests.support.quoth import contents, eventually, ok, refused


async def scraped(quoth):
    text = (await quoth.http.get("/metrics")).text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def total(name, **labels):
        return sum(
            sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items()
        )

    return total


async def test_metrics_count_requests_model_calls_tokens_and_dropped_citations(start):
    with ChatEndpoint() as chat:
        async with start(embedding_model="none", **chat.settings) as quoth:
            before, user = await scraped(quoth), quoth.user("a-private-id")
            await user.say({"message_id": "m1", "content": "I keep bees"})
            chat.play(submit(claim("Wasps", "m1", "I keep wasps")))
            await user.recall("What do I keep?")
            after = await scraped(quoth)
            assert "a-private-id" not in (await quoth.http.get("/metrics")).text
    for name, labels, rise in (
        ("quoth_request_seconds_count", {"route": "/v1/users/{user_id}/messages:batch", "status": "200"}, 1),
        ("quoth_model_call_seconds_count", {"kind": "chat", "outcome": "ok"}, 2),
        ("quoth_model_tokens_total", {"direction": "prompt"}, 200),
        ("quoth_dropped_citations_total", {}, 2),
    ):
        assert after(name, **labels) - before(name, **labels) == rise, name


async def test_metrics_show_the_backlog_and_its_age(start, embeddings):
    async with start(run_worker=False, **embeddings.settings) as quoth:
        await quoth.user().say("waiting")
        await run_sql(start.url, "UPDATE quoth.jobs SET run_at = now() - interval '90 seconds'")
        metric = await scraped(quoth)
    assert metric("quoth_jobs", kind="embed", state="due") == 1 == metric("quoth_ready")
    assert 90 <= metric("quoth_job_age_seconds", kind="embed") < 150


async def test_a_slow_statement_is_cancelled_and_the_probes_say_so(start, monkeypatch):
    monkeypatch.setattr("app.monitoring._PATIENCE_SECONDS", 0.2)
    async with start(embedding_model="none", statement_timeout_seconds=1.5) as quoth:
        await quoth.user().say("first")
        blocker = await Address.from_url(start.url).connect()
        await blocker.execute(
            "BEGIN; LOCK quoth.alembic_version; SELECT FROM quoth.users WHERE user_id = 'ada' FOR UPDATE"
        )
        assert "QUOTH_STATEMENT_TIMEOUT_SECONDS" in refused(await quoth.user().try_say("second"), 503)
        assert "did not answer" in refused(await quoth.http.get("/readyz"), 503)
        assert (await scraped(quoth))("quoth_ready") == 0

        async def none_waits():
            sql = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
            return not await run_sql(start.url, sql)

        await eventually(none_waits, 10)
        await blocker.close()
        ok(await quoth.http.get("/readyz"))
        await quoth.user().say("third")
        assert contents(await quoth.user().get("/messages")) == ["third", "first"]


async def test_the_log_is_json_with_request_ids_and_holds_no_key_and_no_text(start, tmp_path):
    secrets = {"QUOTH_API_KEY": "admin-sesame", "QUOTH_LLM_API_KEY": "sk-provider-sesame"}
    with ChatEndpoint() as chat:
        chat.play(failure(401, "invalid_api_key", "Incorrect API key provided: sk-provider-sesame"))
        variables = {"QUOTH_LLM_BASE_URL": chat.url, "QUOTH_LLM_MODEL": "m", "QUOTH_LOG_LEVEL": "debug", **secrets}
        with Server(tmp_path, DATABASE_URL=start.url, QUOTH_EMBEDDING_MODEL="none", **variables) as server:
            await asyncio.to_thread(server.ready)
            headers = {"Authorization": "Bearer admin-sesame", "X-User-Id": "ada", "X-Request-Id": "r-1"}
            failed = server.http.post("/v1/recall", json={"question": "sesame?", "mode": "agent"}, headers=headers)
            wrong = server.http.get("/v1/users/sesame/messages?sesame", headers={"Authorization": "Bearer a-sesame"})
            server.stop(signal.SIGTERM)
    assert "sesame" not in server.output + refused(failed, 502) + refused(wrong, 401)
    lines = [json.loads(line) for line in server.output.splitlines() if not line.startswith("Quoth is serving")]
    expected = {"request_id": "r-1", "route": "/v1/recall", "status": 502, "key_id": "admin", "level": "info"}
    assert expected.items() <= lines[-2].items() and lines[-1]["request_id"] == wrong.headers["X-Request-Id"]


def test_a_provider_key_that_no_header_could_hold_is_refused():
    with pytest.raises(ValidationError, match="one line of ASCII"):
        Settings(embedding_api_key="sk-first\nsecond")


def test_the_password_in_a_url_counts_as_a_secret():
    assert "p@ss word" in Settings(database_url="postgres://u:p%40ss%20word@h/db").secrets()
