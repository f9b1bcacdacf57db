"""Scripted OpenAI-compatible endpoints, as real HTTP servers on loopback."""

import json
import re
import threading
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Reply:
    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


def failure(status, code="error", message="scripted failure", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return Reply({"error": {"code": code, "message": message}}, status, headers)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class Endpoint:
    def __init__(self):
        self.requests, self.headers = [], []
        self.open = threading.Event()  # Clear it to make requests wait.
        self.open.set()

    def answer(self, body):
        raise NotImplementedError

    def __enter__(self):
        endpoint = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                endpoint.requests.append(body)
                endpoint.headers.append(self.headers)
                endpoint.open.wait(60)
                with suppress(ConnectionError):
                    self._send(endpoint.answer(body))

            def _send(self, reply):
                is_text = isinstance(reply.body, str)
                data = (reply.body if is_text else json.dumps(reply.body)).encode()
                self.send_response(reply.status)
                kind = "text/html" if is_text else "application/json"
                for name, value in {"Content-Type": kind, "Content-Length": len(data), **reply.headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(data)

            def log_message(self, *_):
                pass

        self._server = _Server(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        return self

    def __exit__(self, *_):
        self.open.set()
        self._server.shutdown()
        self._server.server_close()


class EmbeddingsEndpoint(Endpoint):
    """Embeds a text as its bag of words. `fault` may return a reply of its own, or change the items."""

    def __init__(self):
        super().__init__()
        self.dimensions = 64
        self.fault = lambda texts, items: None

    @property
    def settings(self):
        return {"embedding_base_url": self.url, "embedding_model": "scripted"}

    @property
    def texts(self):
        return [text for request in self.requests for text in request["input"]]

    def vector(self, text):
        vector = [0.001] * self.dimensions
        for word in re.findall(r"\w+", text.lower()):
            vector[zlib.crc32(word.encode()) % self.dimensions] += 1
        return vector

    def answer(self, body):
        if body.get("encoding_format") != "float" or not all(text.strip() for text in body["input"]):
            return failure(400)
        items = [{"index": index, "embedding": self.vector(text)} for index, text in enumerate(body["input"])]
        return self.fault(body["input"], items) or Reply({"data": items})
