"""One user's worst legal requests. Sizes come from the settings, and routes from the OpenAPI document."""

import json
from concurrent.futures import ThreadPoolExecutor

USER = "/v1/users/noisy"
BATCH, MEMORY = f"{USER}/messages:batch", f"{USER}/working-memory"
HEADERS = {"X-User-Id": "noisy"}
STORED = {"user_id": "noisy", "message_id": "long-0", "conversation_id": "pictures", "note_id": "n0"}
QUERY_FIELDS = ("query_text", "question", "query")
# Raising these would make a request do less, or only wait.
NOT_SIZES = {"expected_version", "version", "wait_ms", "ttl_seconds", "min_score", "max_age_days", "days"}
WORDS = "beehive harbour violin meadow copper lantern orchard pepper saddle timber".split()


class Limits:
    """The settings, with a record of which were asked for."""

    def __init__(self, settings):
        self._settings, self.used = settings, set()

    def __getattr__(self, name):
        self.used.add(f"max_{name}")
        return getattr(self._settings, f"max_{name}")


class Noise:
    """Each method that begins with `send_` yields labels, each with a function that makes requests.

    Bodies are made before the function is called, so that making them is not taken for the server's slowness.
    """

    def __init__(self, http, settings, rng, scale):
        self._http, self.limits, self._rng, self._scale = http, Limits(settings), rng, scale

    def cases(self):
        kinds = (self.send_messages, self.send_attachments, self.send_documents, self.send_notes, self.send_imports)
        for kind in (*kinds, self.send_to_every_route):
            yield from kind()

    def send_messages(self):
        size, count = self.limits.content_bytes, self.limits.body_bytes // self.limits.content_bytes - 1
        most = min(count, self.limits.batch_cjk_chars // (size // 3))
        longest = [said(self._chinese(size // 3), "long", message_id=f"long-{n}") for n in range(most)]
        beside = [self._append(said(f"small {n}")) for n in range(12)]
        yield "the longest Chinese messages, with 12 small writes", together(self._append(*longest), *beside)
        yield (
            "the longest English ones, with an emoji",
            self._append(*(said(self._english(size - 4) + "😀") for _ in range(count))),
        )
        yield "one word, and one run of spaces", self._append(said("a" * size), said("<" + " " * (size - 1)))
        each = size * count // self.limits.batch_items // 4
        yield "the most items", self._append(*(said(self._english(each)) for _ in range(self.limits.batch_items)))
        half_megabytes = [
            self._append(said(self._english(size // 4)), path=f"{USER}{n}/messages:batch") for n in range(7)
        ]
        yield "seven users' long messages at once", together(*half_megabytes)
        yield (
            "the longest ids",
            self._append(said("ids", "😀" * self.limits.id_chars, message_id="😀" * self.limits.id_chars)),
        )

    def send_attachments(self):
        deep = json.loads('{"a":' * self.limits.meta_depth + "1" + "}" * self.limits.meta_depth)
        wide = {"a": [{}] * (self.limits.meta_bytes // 3 - 3)}
        count = self.limits.body_values // (2 * len(wide["a"])) - 1
        metas = self._append(said("beehive", meta=deep), *[said("beehive", meta=wide)] * count)
        yield "the deepest and widest meta", repeated(metas, self._scale // 8 + 1)
        image = {"type": "image_url", "image_url": {"url": "A" * (self.limits.body_bytes // 32)}}
        pictures = self._append(*[said([{"type": "text", "text": "My beehive"}, image], "pictures")] * 10)
        yield "hundreds of pictures", repeated(pictures, self._scale // 10 + 1)
        function = {"name": "write", "arguments": self._english(self.limits.body_bytes - 1000)}
        calling = {"role": "assistant", "conversation_id": "tools", "tool_calls": [{"id": "1", "function": function}]}
        yield "the longest tool arguments", self._append(calling, said("done", "tools", role="tool", tool_call_id="1"))
        for conversation in ("tools", "long"):
            for options in ({}, {"observations": True, "max_tokens": 2_000_000}):
                body = {"conversation_id": conversation, "query": "beehive", **options}
                yield f"a context of {conversation} {options}", self._request("POST", "/v1/context", body)

    def send_documents(self):
        size = self.limits.working_memory_bytes
        doubling = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)} | {"40": {}}
        for label, schema, value in (
            ("a huge repeat", {"pattern": "(a{1000}){5000}"}, "a" * (size // 2)),
            ("a pattern that backtracks", {"pattern": "^(a+)+$"}, "a" * 60 + "!"),
            ("unique items", {"uniqueItems": True}, [{"n": n} for n in range(size // 12)]),
            ("references that double", {"$ref": "#/$defs/0"}, 1),
        ):
            body = {"content": {"a": value}, "schema": {"properties": {"a": schema}, "$defs": doubling}}
            yield f"a schema with {label}", self._request("PUT", MEMORY, body, (200, 422), conversation_id="json")
        yield "a document of line breaks", self._request("PUT", MEMORY, {"content": "\n" * (size - 1) + "x"})
        edit = {"find": "\n" * (size // 2) + "x", "replace": "a <" + " " * (size // 2 - 100) + "b"}
        yield "a replacement among them", self._request("POST", f"{MEMORY}:replace", edit)

    def send_notes(self):
        size = self.limits.note_chars
        words = self._english(size).split()
        yield "a message to cite", self._append(said(" ".join(words), message_id="cited"))
        evidence = [{"message_id": "cited", "quote": "  ".join(words[n : n + 300])} for n in range(50)]
        texts = (
            self._chinese(size) if n % 2 else "because " + self._english(size - 8) for n in range(self._scale // 5 + 2)
        )
        notes = [
            {"note_id": f"n{n}", "content": text, "tier": "L0", "evidence": evidence} for n, text in enumerate(texts)
        ]
        yield (
            "the longest rules, with the most evidence",
            in_turn(*(self._request("POST", f"{USER}/notes", note) for note in notes)),
        )

    def send_imports(self):
        count = min(self.limits.import_bytes // 200, 50 * self._scale)
        for_each = range(self.limits.concurrent_imports + 1)
        files = ["".join(json.dumps(said(self._english(140))) + "\n" for _ in range(count)) for _ in for_each]
        yield (
            "the most imports at once",
            together(*(self._request("POST", f"{USER}/import", file, (200, 429)) for file in files)),
        )

    def send_to_every_route(self):
        """With every number at its maximum and the longest query. Erasures come last, ending with the user's."""
        document = self._http.get("/openapi.json").json()
        routes = [
            (method.upper(), path, spec) for path, own in document["paths"].items() for method, spec in own.items()
        ]
        for method, path, spec in sorted(routes, key=lambda route: (route[0] == "DELETE", -len(route[1]))):
            params = {
                parameter["name"]: largest(parameter["name"], parameter["schema"], document)
                for parameter in spec.get("parameters", [])
                if parameter["in"] == "query"
            }
            params = {name: value for name, value in params.items() if value is not None}
            params |= {"until": "2999-01-01"} if spec["operationId"] == "erase_messages" else {}
            for query in ("beehive", self._chinese(self.limits.query_chars), self._dates(self.limits.query_chars)):
                body = self._body(spec, document, query)
                yield (
                    f"{method} {path}",
                    self._request(method, path.format(**STORED), body, (200, 404, 409, 422), **params),
                )
                if not (body and body.keys() & QUERY_FIELDS):
                    break

    def _body(self, spec, document, query):
        schema = spec.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema")
        if not schema:
            return None
        model = resolved(schema, document)
        body = model.get("examples", [{}])[0] | (largest("", model, document) or {})
        own = {**STORED, **dict.fromkeys(QUERY_FIELDS, query)}
        return {name: own.get(name, value) for name, value in body.items() if name != "filter"}

    def _append(self, *items, path=BATCH):
        return self._request("POST", path, {"items": items})

    def _request(self, method, path, body=None, statuses=(200,), **params):
        content = (
            None if body is None else (body if isinstance(body, str) else json.dumps(body, ensure_ascii=False)).encode()
        )

        def send():
            with self._http.stream(method, path, content=content, params=params, headers=HEADERS, timeout=900) as reply:
                assert reply.status_code in statuses, (method, path, reply.status_code, reply.read()[:300])
                for _ in reply.iter_raw():
                    pass
            return reply.status_code

        return send

    def _chinese(self, chars):
        return "".join(map(chr, self._rng.choices(range(0x4E00, 0x9FA6), k=chars)))

    def _english(self, chars):
        return " ".join(self._rng.choices(WORDS, k=chars // 6))[:chars]

    def _dates(self, chars):
        return ("since last Friday or 7月4日到15日 " * chars)[:chars]


def said(content, conversation_id=None, **fields):
    return {"role": "user", "content": content, "conversation_id": conversation_id, **fields}


def together(*sends):
    def send_all():
        with ThreadPoolExecutor(len(sends)) as threads:
            return max(threads.map(lambda send: send(), sends))

    return send_all


def in_turn(*sends):
    return lambda: max(send() for send in sends)


def repeated(send, times):
    return in_turn(*[send] * times)


def resolved(schema, document):
    option = schema.get("anyOf", [schema])[0]
    return document["components"]["schemas"][option["$ref"].rpartition("/")[2]] if "$ref" in option else option


def largest(name, schema, document):
    """A field's maximum, or for an object those of its fields. None if it has none."""
    schema = resolved(schema, document)
    if "properties" in schema:
        fields = {key: largest(key, inner, document) for key, inner in schema["properties"].items()}
        return {key: value for key, value in fields.items() if value is not None} or None
    return int(schema["maximum"]) if "maximum" in schema and name not in NOT_SIZES else None
