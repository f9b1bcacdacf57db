import inspect
import subprocess
import sys
from datetime import UTC, datetime

import httpx
import pytest

from app.main import app
from quoth import Conflict, ConnectionFailed, InvalidArgument, NotFound, Quoth, Unavailable
from scripts.generate_client import NOT_FOR_CLIENTS, PACKAGE, Generator


def test_it_has_not_drifted_from_the_openapi_document():
    document = app.openapi()
    for name, source in Generator(document).files().items():
        assert (PACKAGE / name).read_text() == source, "run python scripts/generate_client.py"
    client = Quoth()
    for spec in (spec for methods in document["paths"].values() for spec in methods.values()):
        if spec["operationId"] in NOT_FOR_CLIENTS:
            continue
        taken = inspect.signature(getattr(client, spec["operationId"])).parameters
        assert {
            parameter["name"] for parameter in spec.get("parameters", []) if parameter["in"] != "header"
        } <= taken.keys()


def test_it_needs_only_httpx_and_pydantic():
    code = "import sys, quoth; print(*sys.modules)"
    result = subprocess.run(
        [sys.executable, "-c", code], cwd=PACKAGE.parent, capture_output=True, text=True, check=True
    )
    assert not {"app", "openai", "fastapi"} & set(result.stdout.split())


async def test_calls_pages_streams_and_files(either, user, tmp_path):
    client, name = either.client, f"张 {user.id}+@"
    items = [
        {"role": "user", "content": f"bee {day}", "message_id": f"a/{day}?#%", "ts": datetime(2026, 1, day, tzinfo=UTC)}
        for day in (1, 2, 3)
    ]
    assert (await either(client.append_messages, name, items)).inserted == 3
    assert (await either(client.get_message, name, "a/1?#%")).ts == items[0]["ts"]
    messages = await either(client.iter_messages, name, page_size=1, since=items[1]["ts"])
    assert [message.content for message in messages] == ["bee 3", "bee 2"]
    assert len(await either(client.iter_lexical_search, name, "bee", page_size=2)) == 3
    step, result = await either(client.stream_recall, name, "bee 2")
    assert step.tool == "search" and result.claims == (await either(client.recall, name, "bee 2")).claims
    note = await either(client.write_note, name, result.claims[0].text, evidence=result.claims[0].citations)
    assert note.evidence == result.claims[0].citations
    await either(client.put_working_memory, name, {"a": 1}, schema={"required": ["a"]})
    assert (await either(client.patch_working_memory, name, {"a": None}, schema=None)).schema_ is None
    (tmp_path / "a.jsonl").write_bytes(b"".join(await either(client.export_user, name)))
    report = await either(client.import_file, user.id, tmp_path / "a.jsonl")
    assert (report.inserted, report.revisions_inserted) == (3, 3)


async def test_errors_are_typed(either, user):
    client = either.client
    await user.say({"message_id": "m", "content": "x"})
    with pytest.raises(NotFound) as missing:
        await either(client.get_message, user.id, "nope")
    assert (missing.value.status, missing.value.code) == (404, "NOT_FOUND") and missing.value.request_id
    with pytest.raises(Conflict):
        await either(client.append_messages, user.id, [{"message_id": "m", "role": "user", "content": "y"}])
    with pytest.raises(InvalidArgument, match="ambiguous"):
        await either(client.import_file, user.id, b"content,ts\nx,02/03/2026")
    for blank in ("", ".."):
        with pytest.raises(InvalidArgument, match="conversation_id"):
            await either(client.erase_conversation, user.id, blank)


class LossyTransport(httpx.BaseTransport, httpx.AsyncBaseTransport):
    """Each request reaches the server, and the first answers are lost on the way back."""

    def __init__(self, *faults):
        self.faults, self.sent = list(faults), 0

    def handle_request(self, request):
        return self._spoil(httpx.HTTPTransport().handle_request(request))

    async def handle_async_request(self, request):
        return self._spoil(await httpx.AsyncHTTPTransport().handle_async_request(request))

    def _spoil(self, response):
        self.sent += 1
        if not self.faults:
            return response
        if isinstance(fault := self.faults.pop(0), int):
            return httpx.Response(fault, text="<html>")
        raise fault


async def test_a_retry_cannot_duplicate_a_write(either, user):
    lost = httpx.ReadError("lost")
    for method, argument in (("append_messages", [{"role": "user", "content": "once"}]), ("write_note", "once")):
        lossy = LossyTransport(lost, 503)
        client = either.make(transport=lossy)
        await either(getattr(client, method), user.id, argument)
        assert lossy.sent == 3
    assert len((await user.get("/messages"))["items"]) == len((await user.get("/notes"))["items"]) == 1
    for fault, error in ((lost, ConnectionFailed), (503, Unavailable)):
        with pytest.raises(error):
            await either(either.make(transport=LossyTransport(fault)).replace_in_working_memory, user.id, "", "line")
    assert (await user.get("/working-memory"))["content"] == "line\nline"
