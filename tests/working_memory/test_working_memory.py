import asyncio
import select
import socket
import time
from datetime import datetime, timedelta

import asyncpg
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.working_memory.document import Document, written
from app.working_memory.schemas import Write
from tests.support.quoth import ok, refused

WM = "/working-memory"
TEMPLATE = "# Profile\n- Name:\n- Goal:\n"
SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "task": {"type": "object", "properties": {"status": {"enum": ["open", "done"]}}},
    },
    "required": ["name"],
}


async def put(user, content=None, conversation_id=None, **body):
    where = {"conversation_id": conversation_id} if conversation_id else {}
    return await user.send("PUT", WM, {"content": content, **body}, **where)


async def content(user, **params):
    return (await user.get(WM, **params))["content"]


async def test_the_user_and_each_conversation_have_their_own(user):
    refused(await user.try_get(WM), 404)
    await put(user, "shared")
    await put(user, "own", "a/b:张")
    assert [await content(user), await content(user, conversation_id="a/b:张")] == ["shared", "own"]
    refused(await user.try_get(WM, conversation_id="other"), 404)
    refused(await user.quoth.user(user.id + "x").try_get(WM), 404)


async def test_a_template_starts_the_document_stays_and_cannot_wipe_it(user):
    assert (await put(user, template=TEMPLATE))["content"] == TEMPLATE
    assert (await put(user, "- Name: Ada"))["template"] == TEMPLATE
    assert "blank template" in refused(await user.try_send("PUT", WM, {"content": TEMPLATE.strip()}), 422)
    assert "wipe" in refused(await user.try_send("PATCH", WM, {"content": ""}), 422)
    assert "template" in refused(await user.try_send("PUT", WM, {"content": {"a": 1}}), 422)
    assert (await put(user, {"a": 1}, template=None))["format"] == "json"


async def test_initial_content_is_used_only_while_there_is_none(user):
    setup = {"template": TEMPLATE, "initial_content": "- Name: unknown"}
    assert (await put(user, **setup))["content"] == "- Name: unknown"
    await put(user, "- Name: Ada")
    again = await put(user, **setup)
    assert (again["content"], again["version"]) == ("- Name: Ada", 2)


async def test_a_patch_merges_objects_deletes_by_null_and_replaces_arrays(user):
    await put(user, {"name": "Ada", "tags": [1, 2], "task": {"status": "open", "due": "May"}, "ok": 1}, schema=SCHEMA)
    patch = {"tags": [3], "task": {"due": None, "owner": {"id": 7, "gone": None}}, "ok": True}
    merged = await user.send("PATCH", WM, {"content": patch})
    assert merged["content"] == {"name": "Ada", "tags": [3], "task": {"status": "open", "owner": {"id": 7}}, "ok": True}
    assert merged["schema"] == SCHEMA
    assert (await user.send("PATCH", WM, {"content": {}}))["version"] == 2
    assert (await user.send("PATCH", WM, {"content": '{"ok": 1}'}))["version"] == 3


@pytest.mark.parametrize(
    ("method", "body", "named"),
    [
        ("PATCH", {"content": {"task": {"status": "lost"}}}, "content.task.status"),
        ("PATCH", {"content": {"name": None}}, "'name' is a required"),
        ("PUT", {"content": {"name": 5}}, "content.name"),
        ("PUT", {"content": "Markdown"}, "content"),
        ("PUT", {"content": [1]}, "content"),
        ("PUT", {"content": {"name": "Ada", "n": float("nan")}}, "NaN"),
        ("PUT", {"schema": {"required": ["age"]}}, "'age'"),
        ("PUT", {"schema": {"type": "thing"}}, "schema"),
        ("PUT", {"schema": {"$schema": 5}}, "schema"),
        ("PUT", {"schema": {"$schema": "http://json-schema.org/draft-03/schema#", "type": "foo"}}, "schema"),
        ("PUT", {"schema": {"$ref": "#"}}, "schema"),
        ("PUT", {"schema": {}, "template": "x"}, "not both"),
        ("PUT", {"content": {"name": "Bo"}, "evidence": [{"message_id": "m", "quote": "x"}]}, "evidence[0]"),
        ("PUT", {"ttl_seconds": 0}, "ttl_seconds"),
        ("PUT", {}, "content"),
    ],
)
async def test_a_refusal_names_the_field_and_changes_nothing(user, method, body, named):
    before = await put(user, {"name": "Ada"}, schema=SCHEMA)
    assert named in refused(await user.try_send(method, WM, body), 422)
    assert await user.get(WM) == before


async def test_a_schema_can_be_set_before_its_required_fields_are_known(user):
    for _ in range(2):
        assert (await put(user, schema=SCHEMA))["content"] == {}
    refused(await user.try_send("PATCH", WM, {"content": {"task": {}}}), 422)


async def test_a_schema_fetches_nothing(user):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        for schema in ({"$ref": url}, {"$id": url, "properties": {"a": {"$ref": "b.json"}}}):
            assert "$ref" in refused(await user.try_send("PUT", WM, {"content": {"a": 1}, "schema": schema}), 422)
        assert select.select([listener], [], [], 0)[0] == []
    await put(user, {"a": 1}, schema={"$defs": {"n": {"type": "integer"}}, "properties": {"a": {"$ref": "#/$defs/n"}}})
    refused(await user.try_send("PATCH", WM, {"content": {"a": "x"}}), 422)


@pytest.mark.parametrize(
    "schema",
    [
        {"patternProperties": {"^(a|a)+$": {}}},
        {
            "$ref": "#/$defs/0",
            "$defs": {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)} | {"40": {}},
        },
    ],
)
async def test_a_schema_that_would_run_for_ever_is_stopped(user, schema):
    body = {"content": {"a" * 60 + "!": 1}, "schema": schema}
    assert "too slow" in refused(await user.try_send("PUT", WM, body), 422)


async def test_find_and_replace(user):
    async def edit(find, replace="X"):
        return await user.try_send("POST", f"{WM}:replace", {"find": find, "replace": replace})

    refused(await edit("a"), 404)
    assert ok(await edit("", "tea (hot)\r\naaa"))["content"] == "tea (hot)\r\naaa"
    assert ok(await edit("", "茶"))["content"] == "tea (hot)\r\naaa\n茶"
    assert "does not occur" in refused(await edit("t.a"), 422)
    assert "2 times" in refused(await edit("aa"), 422)
    assert ok(await edit("(hot)\naaa", r"\1"))["content"] == "tea \\1\n茶"
    await put(user, {"a": 1})
    assert "PATCH" in refused(await edit("a"), 422)


async def test_it_expires_and_keeps_its_template(user):
    first = await put(user, "- Name: Ada", template=TEMPLATE, ttl_seconds=1)
    assert await content(user) == "- Name: Ada"
    await asyncio.sleep(datetime.fromisoformat(first["expires_at"]).timestamp() - time.time() + 0.01)
    assert "expired" in refused(await user.try_get(WM), 404)
    assert await content(user, as_of=first["updated_at"]) == "- Name: Ada"
    text = (await user.context())["text"]
    assert "- Goal:" in text and "Ada" not in text
    assert (await user.send("POST", f"{WM}:revert", {"expected_version": 0}))["content"] == "- Name: Ada"
    lasting = await put(user, "- Name: Bo", ttl_seconds=None)
    assert (lasting["template"], lasting["expires_at"]) == (TEMPLATE, None)


async def test_the_size_limit_holds_however_it_grows(user):
    half = "茶" * 12_000
    await put(user, half)
    await put(user, {"a": half}, "c")
    for response in (
        await user.try_send("POST", f"{WM}:replace", {"find": "", "replace": half}),
        await user.try_send("PATCH", WM, {"content": {"b": half}}, conversation_id="c"),
        await user.try_send("PUT", WM, {"content": "x", "template": half * 2}),
    ):
        assert "QUOTH_MAX_WORKING_MEMORY_BYTES" in refused(response, 413)


async def test_of_writers_who_expect_one_version_only_one_wins(user):
    for version in (0, 1):
        bodies = [{"content": f"{version} {n}", "expected_version": version} for n in range(5)]
        responses = await asyncio.gather(*(user.try_send("PUT", WM, body) for body in bodies))
        assert sorted(response.status_code for response in responses) == [200, 409, 409, 409, 409]


async def test_writers_who_patch_different_fields_at_once_all_survive(user):
    await asyncio.gather(*(user.send("PATCH", WM, {"content": {"deep": {f"k{n}": n}}}) for n in range(20)))
    assert await content(user) == {"deep": {f"k{n}": n for n in range(20)}}


async def test_history_revert_and_as_of(user):
    revisions = [await put(user, text) for text in ("one", "two")]
    await user.send("DELETE", WM)
    refused(await user.try_get(WM), 404)
    assert "deletion" in refused(await user.try_send("POST", f"{WM}:revert", {"version": 3}), 422)
    refused(await user.try_send("POST", f"{WM}:revert", {"version": 9}), 404)
    assert (await user.send("POST", f"{WM}:revert"))["content"] == "two"
    assert (await user.send("POST", f"{WM}:revert", {"version": 1}))["version"] == 5
    page = await user.get(f"{WM}/history", page_size=3)
    rest = await user.get(f"{WM}/history", page_size=3, cursor=page["next_cursor"])
    assert [(revision["operation"], revision["content"]) for revision in page["items"] + rest["items"]] == [
        ("revert", "one"), ("revert", "two"), ("delete", None), ("put", "two"), ("put", "one"),
    ]  # fmt: skip
    assert await content(user, as_of=revisions[1]["updated_at"]) == "two"
    before = datetime.fromisoformat(revisions[0]["updated_at"]) - timedelta(microseconds=1)
    refused(await user.try_get(WM, as_of=before.isoformat()), 404)
    await user.send("DELETE", WM, erase=True)
    assert (await user.get(f"{WM}/history"))["items"] == []


async def test_evidence_is_checked_and_goes_with_its_message(user):
    await user.say({"message_id": "m", "content": "🙂 I am  unable to swim"})
    false = {"content": "swims", "evidence": [{"message_id": "m", "quote": "able to swim"}]}
    assert "evidence[0].quote" in refused(await user.try_send("PUT", WM, false), 422)
    stored = await put(user, "no swimming", evidence=[{"message_id": "m", "quote": "am unable"}])
    assert stored["evidence"] == [{"message_id": "m", "quote": "am  unable", "start": 4, "end": 14}]
    await put(user, "later")
    assert (await user.send("POST", f"{WM}:revert"))["evidence"] == stored["evidence"]
    await user.erase("/messages/m")
    after = await user.get(WM)
    assert (after["content"], after["evidence"], after["erased_citations"]) == ("no swimming", [], 1)


async def test_it_goes_with_its_conversation_or_user_and_cannot_be_updated(user):
    await put(user, "own", "c")
    await put(user, "shared")
    with pytest.raises(asyncpg.RestrictViolationError):
        await user.quoth.service.db.fetch("UPDATE quoth.working_memory SET template = '' WHERE user_id = $1", user.id)
    await user.erase("/conversations/c")
    assert (await user.get(f"{WM}/history", conversation_id="c"))["items"] == []
    assert await content(user) == "shared"
    await user.erase()
    assert (await user.get(f"{WM}/history"))["items"] == []


objects = st.dictionaries(
    st.sampled_from("abc"),
    st.recursive(
        st.none() | st.integers() | st.lists(st.integers()),
        lambda values: st.dictionaries(st.sampled_from("abc"), values),
    ),
)


@given(objects, objects)
def test_a_patch_is_idempotent_and_leaves_other_keys_alone(base, patch):
    once = written(Document(base), Write(content=patch), True, 10**6)
    assert written(once, Write(content=patch), True, 10**6) == once
    for key in "abc":
        if key not in patch:
            assert once.content.get(key, "absent") == base.get(key, "absent")
        else:
            assert (key in once.content) == (patch[key] is not None)


async def test_costly_keywords_are_quick_and_stored_patterns_keep_their_meaning(user):
    many = [{"n": n} for n in range(3000)]
    await put(user, {"a": many}, schema={"properties": {"a": {"uniqueItems": True}}})
    assert "non-unique" in refused(await user.try_send("PATCH", WM, {"content": {"a": [*many, {"n": 7.0}]}}), 422)
    await user.send("PATCH", WM, {"content": {"a": [1, True, [0], [False]]}})
    huge = {"properties": {"a": {"pattern": "(a{1000}){5000}"}}}
    assert "content.a" in refused(await user.try_send("PUT", WM, {"content": {"a": "aaa"}, "schema": huge}), 422)
    await put(user, {"a": "张三7"}, schema={"properties": {"a": {"pattern": r"^(?=.*\d)\w+\Z"}}})
