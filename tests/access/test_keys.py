"""The first tests walk the OpenAPI document, so they cover routes that are yet to be written."""

import asyncio
import json
from collections import namedtuple
from functools import reduce

import pytest

from app.access import keys
from tests.support.commands import Commands
from tests.support.databases import run_sql
from tests.support.endpoints import ChatEndpoint, submit
from tests.support.quoth import contents, eventually, ok, refused

Route = namedtuple("Route", "method path scope body user_fields by_header")

SECRET = "the vault code is 4711"
# Every other route must name a user, and so be subject to the check.
ABOUT_NO_ONE_USER = {"/healthz": 200, "/readyz": 200, "/v1/skills": 200, "/v1/users": 200, "/metrics": 403}
BENCH_JUDGE = "/v1/bench/locomo/judge"


@pytest.fixture
async def quoth(start):
    async with start(api_key="sesame", embedding_model="none", bench_routes=True) as quoth:
        quoth.http.headers["Authorization"] = "Bearer sesame"
        for user in map(quoth.user, ("ada", "bob")):
            text = SECRET if user.id == "bob" else "I am allergic to peanuts."
            await user.say({"message_id": "m1", "content": text, "conversation_id": "dinner"}, "Hello")
            await user.send("POST", "/notes", {"note_id": "n1", "content": text})
            await user.send("PUT", "/working-memory", {"content": text})
        yield quoth


async def key_header(quoth, scope, user_id=None, rate_limit=None, user_prefix=None):
    new = await quoth.service.keys.create(None, scope, user_id, rate_limit, user_prefix)
    return {"Authorization": f"Bearer {new.key}"}


async def routes(quoth):
    document = ok(await quoth.http.get("/openapi.json"))
    schemas = document["components"]["schemas"]

    def resolved(schema):
        """The schemas that this one may stand for, with references followed."""
        if "anyOf" in schema:
            return [alternative for option in schema["anyOf"] for alternative in resolved(option)]
        return [schemas[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema]

    def user_fields(schema, place=()):
        for alternative in resolved(schema):
            for name, field in alternative.get("properties", {}).items():
                yield from [(*place, name)] if name.endswith("user_id") else user_fields(field, (*place, name))

    documented = []
    for path, methods in document["paths"].items():
        for method, spec in methods.items():
            schema = spec.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
            parameters = {(parameter["in"], parameter["name"]) for parameter in spec.get("parameters", [])}
            assert not [name for place, name in parameters if place == "query" and "user_id" in name]
            body = resolved(schema)[0].get("examples", [{"question": "code?"} if "bench" in path else None])[0]
            by_header = ("header", "x-user-id") in parameters
            documented.append(Route(method.upper(), path, spec["x-scope"], body, list(user_fields(schema)), by_header))
    return [route for route in documented if route.path != BENCH_JUDGE]


async def send(quoth, route, headers, path_user="ada", header_user="ada", **changes):
    url = route.path.format(user_id=path_user, message_id="m1", note_id="n1", conversation_id="dinner")
    body = (route.body or {}) | changes if route.body or changes else None
    return await quoth.http.request(route.method, url, json=body, headers=headers | {"X-User-Id": header_user})


async def record(quoth, user_id):
    return (await quoth.user(user_id).try_get("/export")).text


@pytest.mark.parametrize("binding", [{"user_id": "ada"}, {"user_prefix": "ad"}])
async def test_a_bound_key_reaches_no_other_user_by_any_route(quoth, binding):
    headers, before, tried = await key_header(quoth, "admin", **binding), await record(quoth, "bob"), 0
    for route in await routes(quoth):
        attempts = [{"path_user": "bob"}, {"path_user": "b%6Fb"}] if "{user_id}" in route.path else []
        attempts += [{"header_user": "bob"}] if route.by_header else []
        attempts += [reduce(lambda inner, key: {key: inner}, reversed(place), "bob") for place in route.user_fields]
        if not attempts:
            response = await send(quoth, route, headers, header_user="bob")
            assert response.status_code == ABOUT_NO_ONE_USER[route.path] and "bob" not in response.text
        for attempt in attempts:
            assert "This key is bound to" in refused(await send(quoth, route, headers, **attempt), 403), route
            tried += 1
        if attempts and route.method != "DELETE":
            as_ada = await send(quoth, route, headers)
            assert as_ada.status_code not in (401, 403) and SECRET not in as_ada.text, route
    assert tried > 60 and await record(quoth, "bob") == before


@pytest.mark.parametrize(("scope", "allowed"), [("read", {"read"}), ("write", {"read", "write"})])
async def test_a_key_does_only_what_its_scope_allows(quoth, scope, allowed):
    headers, before = await key_header(quoth, scope), await record(quoth, "ada")
    for route in await routes(quoth):
        assert ((await send(quoth, route, headers)).status_code == 403) == (route.scope not in allowed), route
    for path in ("/notes/n1", "/working-memory"):
        assert refused(await quoth.http.delete(f"/v1/users/ada{path}?erase=true", headers=headers), 403)
    after = await record(quoth, "ada")
    assert after == before if scope == "read" else set(before.splitlines()) < set(after.splitlines())


async def test_a_bound_key_gets_nothing_from_a_cursor_a_batch_or_an_import(quoth):
    bob = quoth.user("bob")
    cursor, exported = (await bob.get("/messages", page_size=1))["next_cursor"], await record(quoth, "bob")
    users = ok(await quoth.http.get("/v1/users?page_size=1"))["next_cursor"]
    quoth.http.headers.update(await key_header(quoth, "write", "ada"))
    refused(await quoth.user().try_get("/messages", cursor=cursor), 400)
    assert ok(await quoth.http.get("/v1/users", params={"cursor": users}))["items"] == []
    refused(await quoth.user().try_say({"content": "planted", "user_id": "bob"}), 422)
    line = json.dumps({"user_id": "bob", "role": "user", "content": "planted"})
    assert (await quoth.user().load(line, source_user="bob"))["inserted"] == 1
    quoth.http.headers["Authorization"] = "Bearer sesame"
    assert await record(quoth, "bob") == exported and "planted" in contents(await quoth.user().get("/messages"))


async def test_a_tenants_key_lists_only_its_own_users_page_by_page(quoth):
    tenants_users = ["a_c" + name for name in (":", ":ada", ":张三", ":😀")]
    for user_id in [*tenants_users, "a_c", "a_c;", "abc:ada", "A_C:ada", "a_c2:ada"]:
        await quoth.user(user_id).say("Hello")
    new = await Commands(quoth.database_url, QUOTH_API_KEY="sesame").json("keys", "create", "--user-prefix", "a_c:")
    headers = {"Authorization": f"Bearer {new['key']}"}

    async def listed(**params):
        page = ok(await quoth.http.get("/v1/users", params={"page_size": 3, **params}, headers=headers))
        rest = await listed(**params | {"cursor": page["next_cursor"]}) if page["next_cursor"] else []
        return [user["user_id"] for user in page["items"]] + rest

    assert await listed() == await listed(prefix="a") == tenants_users and not new["warnings"]
    assert await listed(prefix="a_c:张") == ["a_c:张三"] and await listed(prefix="b") == []
    assert [user["user_id"] for user in ok(await quoth.http.get("/v1/users?prefix=b"))["items"]] == ["bob"]


async def test_a_prefix_that_would_bind_too_little_is_refused_or_warned_of(quoth):
    command = Commands(quoth.database_url)
    for options in (["--user-prefix", ""], ["--user-prefix", "a:", "--user", "ada"]):
        assert (await command.run("keys", "create", *options))[0] == 1
    assert "acme2" in (await command.json("keys", "create", "--user-prefix", "acme"))["warnings"][-1]


async def test_no_destructive_route_ignores_an_argument(quoth):
    before, tried = await record(quoth, "ada"), 0
    for route in await routes(quoth):
        if route.method == "DELETE":
            refused(await send(quoth, route, {}, until="2021-01-01"), 422)
            refused(await send(quoth, route._replace(path=f"{route.path}?before=2021-01-01"), {}), 422)
            refused(await send(quoth, route._replace(path=f"{route.path}?conversation_id="), {}), 422)
            tried += 1
    assert tried >= 7 and await record(quoth, "ada") == before
    assert (await quoth.user().send("DELETE", "/messages/m1", {}))["messages"] == 1


async def test_mcp_holds_a_key_to_its_user_and_scope(quoth):
    headers = await key_header(quoth, "read", "ada") | {"Accept": "application/json, text/event-stream"}

    async def ask(user_id, method, **params):
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return await quoth.http.post("/mcp", json=body, headers=headers | {"X-User-Id": user_id})

    refused(await ask("bob", "tools/call", name="list_messages"), 403)
    assert "peanuts" in (await ask("ada", "tools/call", name="list_messages")).text
    assert "write_note" not in (await ask("ada", "tools/list")).text
    result = ok(await ask("ada", "tools/call", name="write_note", arguments={"content": "x"}))["result"]
    assert result["isError"] and "scope write" in result["content"][0]["text"]


async def test_keys_are_created_listed_and_revoked_and_only_hashes_are_stored(quoth, monkeypatch):
    monkeypatch.setattr(keys, "TRUST_SECONDS", 0.1)
    command = Commands(quoth.database_url, QUOTH_EMBEDDING_MODEL="none")
    new = await command.json("keys", "create", "--scope", "write", "--name", "聊天")
    assert new["user_id"] is None, "QUOTH_USER must not bind a key unasked"
    headers, secret = {"Authorization": f"Bearer {new['key']}"}, new["key"].rpartition("_")[2]
    ok(await quoth.http.get("/v1/users", headers=headers))
    refused(await quoth.http.get("/v1/users", headers={"Authorization": f"Bearer {new['key'][:-64]}{'0' * 64}"}), 401)
    listed = await command("keys", "list")
    stored = str(await run_sql(quoth.database_url, "SELECT k::text FROM quoth.api_keys k"))
    assert "聊天" in listed and new["key_id"] in listed and secret not in listed + stored
    assert await command.run("keys", "revoke", "nope") == (
        1,
        "There is no such key. `quoth keys list` shows their ids.",
    )
    await command("keys", "revoke", new["key"])
    await asyncio.sleep(0.1)
    refused(await quoth.http.get("/v1/users", headers=headers), 401)


async def test_an_issued_key_keeps_its_limits_where_no_key_is_needed(start):
    async with start(embedding_model="none") as quoth:
        refused(await quoth.http.get("/v1/users/bob/messages", headers=await key_header(quoth, "read", "ada")), 403)
        ok(await quoth.http.get("/v1/users/bob/messages", headers={"Authorization": "Bearer anything"}))


async def test_each_key_has_its_own_rate(start):
    async with start(api_key="sesame", embedding_model="none", rate_limit=3) as quoth:
        for headers, limit in ((await key_header(quoth, "read"), 3), (await key_header(quoth, "read", None, 7), 7)):
            responses = [await quoth.http.get("/v1/skills", headers=headers) for _ in range(limit + 1)]
            assert [response.status_code for response in responses] == [200] * limit + [429]
            assert 60 / limit - 5 < int(responses[-1].headers["Retry-After"]) <= 60 / limit + 1
            ok(await quoth.http.get("/healthz", headers=headers))


async def test_recalls_past_the_cap_are_refused_until_one_ends(start):
    with ChatEndpoint() as chat:
        async with start(embedding_model="none", max_concurrent_recalls=2, **chat.settings) as quoth:
            chat.play(submit())
            chat.open.clear()
            running = [asyncio.create_task(quoth.user().recall("Anything?")) for _ in range(2)]
            await eventually(lambda: asyncio.sleep(0, len(chat.requests) == 2))
            response = await quoth.user().try_recall("More?")
            assert "QUOTH_MAX_CONCURRENT_RECALLS" in refused(response, 429) and response.headers["Retry-After"]
            chat.open.set()
            await asyncio.gather(*running)
            await quoth.user().recall("Now?")
