import asyncio
import json
import time
from contextlib import asynccontextmanager, nullcontext
from urllib.parse import quote

import httpx
import uvicorn

from app.api.application import create_app
from app.context.exchanges import chat_tokens
from app.service import open_service
from app.settings import Settings
from app.text.json_text import dump_json
from app.text.tokens import count_tokens
from tests.support.endpoints import malformed


class Quoth:
    def __init__(self, service, app, http, url):
        self.service, self.app, self.http, self.database_url = service, app, http, url

    def user(self, user_id="ada"):
        return User(self, user_id)

    async def post(self, path, body, headers=None):
        # Escaped by hand, since lone surrogates and NaN must reach the server.
        return await self.http.post(path, content=json.dumps(body), headers=headers)


class _Server(uvicorn.Server):
    def capture_signals(self):
        return nullcontext()


@asynccontextmanager
async def running_quoth(database_url, **settings):
    """The service behind a real HTTP server on loopback."""
    async with open_service(Settings(database_url=database_url, **settings)) as service:
        app = create_app(lambda: nullcontext(service))
        server = _Server(
            uvicorn.Config(
                app, port=0, log_config=None, access_log=False, timeout_graceful_shutdown=2, timeout_keep_alive=600
            )
        )
        serving = asyncio.create_task(server.serve())
        while not server.started:
            await asyncio.sleep(0.005)
        url = f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}"
        try:
            async with httpx.AsyncClient(base_url=url, timeout=120, trust_env=False) as http:
                yield Quoth(service, app, http, database_url)
        finally:
            server.should_exit = True
            await serving


class User:
    """One user's calls. The plain methods expect 200, and the `try_` ones return the response."""

    def __init__(self, quoth, user_id):
        self.quoth, self.id = quoth, user_id
        self.path = f"/v1/users/{quote(user_id, safe='')}"

    async def try_say(self, *items, headers=None):
        items = [
            {"role": "user", "content": item} if isinstance(item, str) else {"role": "user", **item} for item in items
        ]
        return await self.quoth.post(f"{self.path}/messages:batch", {"items": items}, headers)

    async def say(self, *items, headers=None):
        return ok(await self.try_say(*items, headers=headers))["message_ids"]

    async def try_get(self, path, **params):
        return await self.quoth.http.get(self.path + path, params=params)

    async def get(self, path, **params):
        return ok(await self.try_get(path, **params))

    async def erase(self, path="", **params):
        return ok(await self.quoth.http.delete(self.path + path, params=params))

    async def retract(self, *message_ids, operation="retract"):
        return await self.send("POST", f"/messages:{operation}", {"message_ids": message_ids})

    async def reinstate(self, *message_ids):
        return await self.retract(*message_ids, operation="reinstate")

    async def try_search(self, route, query_text=None, **body):
        query = {} if query_text is None else {"query_text": query_text}
        return await self.quoth.post(f"/v1/messages/{route}", {"user_id": self.id, **query, **body})

    async def lexical(self, query_text, **body):
        return ok(await self.try_search("lexical_search", query_text, **body))

    async def semantic(self, query_text=None, **body):
        return ok(await self.try_search("semantic_search", query_text, **body))

    async def search(self, query_text, **body):
        return ok(await self.try_search("search", query_text, **body))

    async def try_recall(self, question, **body):
        return await self.quoth.post("/v1/recall", {"question": question, **body}, {"X-User-Id": quote(self.id)})

    async def recall(self, question, **body):
        """Also holds every result to the promise that each claim carries a true quote."""
        result = ok(await self.try_recall(question, **body))
        stored = {message["message_id"]: message["content"] for message in result["evidence"]}
        for claim in result["claims"]:
            assert claim["citations"]
            for citation in claim["citations"]:
                assert (
                    citation["quote"]
                    and stored[citation["message_id"]][citation["start"] : citation["end"]] == citation["quote"]
                )
        return result

    async def try_send(self, method, path, body=None, **params):
        content = None if body is None else json.dumps(body)
        return await self.quoth.http.request(method, self.path + path, content=content, params=params)

    async def send(self, method, path, body=None, **params):
        return ok(await self.try_send(method, path, body, **params))

    async def try_load(self, file, **params):
        return await self.quoth.http.post(f"{self.path}/import", content=file, params=params)

    async def load(self, file, **params):
        return ok(await self.try_load(file, **params))

    async def try_context(self, conversation_id="c", **body):
        body = {"conversation_id": conversation_id, **body}
        return await self.quoth.post("/v1/context", body, {"X-User-Id": quote(self.id)})

    async def context(self, conversation_id="c", **body):
        """Also holds every context to its budget, and to what a provider accepts."""
        result = ok(await self.try_context(conversation_id, **body))
        size = sum(map(chat_tokens, result["messages"])) + bool(result["tools"]) * count_tokens(
            dump_json(result["tools"])
        )
        assert size <= result["tokens"] <= body.get("max_tokens", result["max_tokens"])
        assert not malformed([*result["messages"], {"role": "user", "content": "next"}])
        sections = {section["name"]: section for section in result["sections"]}
        return (
            result | sections | {"tools": result["tools"], "target": result["working_memory"], "text": text_of(result)}
        )

    async def status(self):
        return await self.get("/embeddings/status")

    async def embedded(self):
        async def settled():
            status = await self.status()
            return not status["pending"] and status

        return await eventually(settled)


def text_of(context):
    return "\n".join(message["content"] or "" for message in context["messages"])


def ok(response):
    assert response.status_code == 200, response.text
    return response.json()


def refused(response, status):
    """Checks the error format, and returns the message."""
    assert response.status_code == status, response.text
    body = response.json()
    assert body["detail"] == body["error"]["message"] and body["error"]["code"]
    return body["detail"]


def contents(result, key="items"):
    return [item["content"] for item in result[key]]


def ids(result, key="items"):
    return [item["message_id"] for item in result[key]]


async def eventually(check, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := await check()):
        assert time.monotonic() < deadline, "gave up waiting"
        await asyncio.sleep(0.03)
    return result
