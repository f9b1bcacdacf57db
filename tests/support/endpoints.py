"""Scripted OpenAI-compatible endpoints, as real HTTP servers on loopback."""

import json
import re
import threading
import uuid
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
        self.requests, self.headers, self.paths = [], [], []
        self.open = threading.Event()  # Clear it to make requests wait.
        self.open.set()
        self.hung_up = threading.Event()

    def answer(self, body):
        """A `Reply`, or the events of a stream."""
        raise NotImplementedError

    def __enter__(self):
        endpoint = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                endpoint.requests.append(body)
                endpoint.headers.append(self.headers)
                endpoint.paths.append(self.path)
                endpoint.open.wait(60)
                with suppress(ConnectionError):
                    self._send(endpoint.answer(body))

            def do_GET(self):
                self._send(Reply({"object": "list", "data": [{"id": "scripted", "object": "model"}]}))

            def _send_events(self, events):
                """As they come, and with no length, so that a test can hold the rest back."""
                self.send_response(200)
                self.send_header("Content-Type", "text/event-stream")
                self.end_headers()
                try:
                    for event in events:
                        name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
                        data = event if isinstance(event, str) else json.dumps(event, ensure_ascii=False)
                        self.wfile.write(f"{name}data: {data}\n\n".encode())
                except ConnectionError:
                    endpoint.hung_up.set()

            def _send(self, reply):
                if not isinstance(reply, Reply):
                    return self._send_events(reply)
                is_text = isinstance(reply.body, str)
                data = (reply.body if is_text else json.dumps(reply.body)).encode()
                self.send_response(reply.status)
                kind = "text/html" if is_text else "application/json"
                for name, value in {"Content-Type": kind, "Content-Length": len(data), **reply.headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                return self.wfile.write(data)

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


def call(tool, /, **arguments):
    return {
        "id": f"call_{uuid.uuid4().hex[:8]}",
        "type": "function",
        "function": {"name": tool, "arguments": json.dumps(arguments)},
    }


def completion(*calls, content=None, finish=None, usage=(100, 10), **fields):
    message = {"role": "assistant", "content": content, **({"tool_calls": list(calls)} if calls else {}), **fields}
    choice = {"index": 0, "message": message, "finish_reason": finish or ("tool_calls" if calls else "stop")}
    counts = {"usage": {"prompt_tokens": usage[0], "completion_tokens": usage[1]}} if usage else {}
    return Reply({"choices": [choice], **counts})


def claim(text, message_id, quote):
    return {"text": text, "citations": [{"message_id": message_id, "quote": quote}]}


def submit(*claims, **fields):
    return completion(call("submit_view", claims=list(claims), **fields))


def observe_each(body, every=1):
    """An honest observer and reflector: a note on the first sentence of what each line cites."""
    found = re.findall(r'\[(\S+)\] [^"\n]*"…?([^".]+)', body["messages"][1]["content"])
    return submit(*(claim(f"Noted {label}", label, quote) for label, quote in found[::every]))


class ChatEndpoint(Endpoint):
    """Gives the replies of its script in turn, and repeats the last. A reply may be a function of the request.

    Like real servers, it refuses a transcript that is not well formed. `quirk` may refuse more.
    """

    def __init__(self):
        super().__init__()
        self.play()

    def play(self, *script, quirk=lambda body: None):
        self.script, self.quirk, self.refusals = list(script), quirk, []
        self.requests.clear()
        self.open.set()

    @property
    def settings(self):
        return {"llm_base_url": self.url, "llm_model": "scripted"}

    def told(self, request=-1):
        """What the model was last told in one request: the results of its calls, or a user turn."""
        messages = self.requests[request]["messages"]
        spoke = max((at for at, message in enumerate(messages) if message["role"] == "assistant"), default=0)
        return "\n".join(message["content"] for message in messages[spoke + 1 :])

    def tools(self, request=-1):
        return {tool["function"]["name"]: tool["function"] for tool in self.requests[request]["tools"]}

    def answer(self, body):
        if refusal := malformed(body["messages"]) or self.quirk(body):
            self.refusals.append(refusal)
            return refusal
        reply = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        reply = reply(body) if callable(reply) else reply
        is_completion = isinstance(reply, Reply) and reply.status == 200
        return streamed(reply.body, body) if body.get("stream") and is_completion else reply


def chunk(delta=None, finish=None):
    choice = {"index": 0, "delta": delta or {}, "finish_reason": finish}
    return {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": "scripted", "choices": [choice]}


def streamed(answer, request):
    """The text and each call's arguments come in pieces."""
    [choice] = answer["choices"]
    text = choice["message"]["content"] or ""
    deltas = [{"role": "assistant"}, *({"content": text[at : at + 3]} for at in range(0, len(text), 3))]
    for index, tool_call in enumerate(choice["message"].get("tool_calls", [])):
        name, arguments = tool_call["function"].values()
        deltas.append(
            {"tool_calls": [{**tool_call, "index": index, "function": {"name": name, "arguments": arguments[:5]}}]}
        )
        deltas.append({"tool_calls": [{"index": index, "function": {"arguments": arguments[5:]}}]})
    usage = [chunk() | {"choices": [], "usage": answer.get("usage")}] if request.get("stream_options") else []
    return [*map(chunk, deltas), chunk(finish=choice["finish_reason"]), *usage, "[DONE]"]


def malformed(messages):
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            if not waiting or waiting.pop(0) != message["tool_call_id"]:
                return failure(400, "unmatched_tool_result")
            continue
        calls = message.get("tool_calls")
        if waiting or calls == [] or (message.get("content") is None and not calls):
            return failure(400, "bad_message")
        waiting = [tool_call["id"] for tool_call in calls or []]
        if not all(waiting) or len(set(waiting)) < len(waiting):
            return failure(400, "bad_call_id")
    return failure(400, "unanswered") if waiting or messages[-1]["role"] == "assistant" else None
