import json

import httpx
import pytest

from tests.support.quoth import contents, ok, refused


def from_afar(quoth, **options):
    """A client whose address is not loopback. No packet is sent: it calls the application directly."""
    transport = httpx.ASGITransport(quoth.app, client=("203.0.113.7", 5000))
    return httpx.AsyncClient(transport=transport, base_url="http://localhost", **options)


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "evil.example"},
        {"Host": "127.0.0.1.evil.example:8001"},
        {"Host": "["},
        {"Origin": "https://evil.example"},
        {"Origin": "null"},
        {"X-Forwarded-For": "127.0.0.1"},
        {"Forwarded": "for=203.0.113.7"},
    ],
)
async def test_without_a_key_foreign_requests_are_refused(quoth, headers):
    assert "QUOTH_API_KEY" in refused(await quoth.http.get("/v1/users", headers=headers), 403)


async def test_without_a_key_only_this_machine_is_served(quoth):
    async with from_afar(quoth) as far:
        refused(await far.get("/v1/users"), 403)
    for host in ("localhost:8001", "[::1]:8001", "127.0.0.1"):
        ok(await quoth.http.get("/v1/users", headers={"Host": host, "Origin": f"http://{host}"}))


async def test_with_a_key_every_route_but_the_probes_needs_it(start):
    async with start(api_key="sesame", embedding_model="none") as quoth:
        for path, methods in ok(await quoth.http.get("/openapi.json"))["paths"].items():
            for method in methods:
                for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer 芝麻".encode()}):
                    response = await quoth.http.request(method, path, headers=headers)
                    assert response.status_code == (200 if path in ("/healthz", "/readyz") else 401), path
        assert (await quoth.http.get("/docs")).status_code == 200
        async with from_afar(quoth, headers={"Authorization": "bearer sesame", "Host": "quoth.example"}) as far:
            ok(await far.get("/v1/users"))


async def test_the_request_id_is_echoed_or_made(quoth):
    assert (await quoth.http.get("/nope", headers={"X-Request-Id": "r-1"})).headers["X-Request-Id"] == "r-1"
    assert len({(await quoth.http.get("/healthz")).headers["X-Request-Id"] for _ in range(2)}) == 2


async def test_the_frameworks_own_errors_have_our_format(quoth):
    assert (await quoth.http.get("/nope")).json()["error"]["code"] == "NOT_FOUND"
    refused(await quoth.http.put("/healthz"), 405)
    refused(await quoth.http.get("/v1/users/%FF/messages"), 422)
    assert "verbose" in refused(await quoth.http.get("/v1/users/ada/messages/m?verbose=1"), 422)
    assert "X-User-Id" in refused(await quoth.post("/v1/recall", {"question": "x"}), 401)


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"[]", b"null", b"[" * 100_000, b'{"items": "\xff"}', b"1" * 5000, b'{"items": [], "\\ud800": 1}'],
    ids=range(8),
)
async def test_a_bad_body_is_a_422(user, body):
    refused(await user.quoth.http.post(f"{user.path}/messages:batch", content=body), 422)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_json_is_read_however_it_was_saved_or_labelled(user, encoding):
    body = json.dumps({"items": [{"role": "user", "content": "我不吃辣"}]}, ensure_ascii=False).encode(encoding)
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    ok(await user.quoth.http.post(f"{user.path}/messages:batch", content=body, headers=headers))
    assert contents(await user.get("/messages")) == ["我不吃辣"]


async def test_a_bug_is_a_500_that_shows_and_logs_no_text(user, monkeypatch, caplog):
    secret = "a user's words"

    async def broken(*_):
        raise KeyError(secret)

    monkeypatch.setattr(user.quoth.service.reader, "range", broken)
    response = await user.try_get("/messages")
    assert response.headers["X-Request-Id"] in refused(response, 500)
    assert "KeyError" in caplog.text and secret not in caplog.text + response.text


async def test_the_examples_on_the_api_page_work(quoth):
    document = ok(await quoth.http.get("/openapi.json"))
    tried, outcomes = [], ("items", "evidence", "inserted", "changed", "content", "messages", "dry_run", "stored")
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            schema = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
            if name := schema.get("$ref", "").rpartition("/")[2]:
                [example] = document["components"]["schemas"][name]["examples"]
                if path.endswith(":resolve"):
                    await quoth.user().send("POST", "/notes", {"content": "Ada is not allergic to peanuts."})
                if path.endswith(":commit"):
                    example["turn"] = (await quoth.user().send("POST", "/turns:prepare", {"messages": []}))["turn"]
                url = path.format(user_id="ada", note_id="n1")
                result = ok(await quoth.http.request(method, url, json=example, headers={"X-User-Id": "ada"}))
                assert any(map(result.get, outcomes)), path
                tried.append(path)
    assert len(tried) == 19
    page = (await quoth.http.get("/docs")).text
    assert "https://" not in page and (await quoth.http.get("/docs-assets/swagger-ui.css")).status_code == 200


async def test_punctuation_inside_strings_does_not_count_as_values(start):
    async with start(embedding_model="none", max_body_values=20) as quoth:
        text = '{"a": [1, 2], "b": "\\"},' * 20 + "\\"
        await quoth.user().say(text, text)
        assert "QUOTH_MAX_BODY_VALUES" in refused(await quoth.user().try_say(*[text] * 10), 413)
