"""Writers that go on through any fault and keep a ledger, and the audit of a database against that ledger."""

import asyncio
import json
import random
from collections import Counter, defaultdict
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import httpx
import numpy as np

from app.text.tsvector import term_chunks
from tests.support.databases import run_sql
from tests.support.quoth import eventually

USERS = ("ada", "bob")
WORDS = "kettle harbour violin meadow copper lantern orchard pepper saddle timber 茶叶 码头 灯笼".split()


@dataclass
class Ledger:
    sent: dict = field(default_factory=dict)  # The texts of each batch, by its name.
    acknowledged: set = field(default_factory=set)
    notes: set = field(default_factory=set)
    outcomes: Counter = field(default_factory=Counter)


class Writers:
    """Several share a user, and so its lock. `urls` is read anew for each request."""

    def __init__(self, urls, rng, pause, words=5):
        self.urls, self.ledger = urls, Ledger()
        self._rng, self._pause, self._words = rng, pause, words
        self._stopping = False

    @asynccontextmanager
    async def running(self, count=4):
        async with httpx.AsyncClient(timeout=60, trust_env=False) as self._http, asyncio.TaskGroup() as group:
            for user in USERS:
                await self._batch(f"/v1/users/{user}", user, self._rng)
                body = {"conversation_id": "c", "observations": True}
                assert await self._post("/v1/context", body, {"X-User-Id": user})
            for number in range(count):
                group.create_task(self._write(number, random.Random(self._rng.random())))
            yield self
            self._stopping = True

    async def progress(self, batches=1):
        wanted = len(self.ledger.acknowledged) + batches

        async def reached():
            return len(self.ledger.acknowledged) >= wanted

        await eventually(reached)

    async def _write(self, number, rng):
        path, turn = f"/v1/users/{USERS[number % len(USERS)]}", 0
        while not self._stopping:
            name, turn = f"w{number}b{turn}", turn + 1
            await self._batch(path, name, rng)
            if turn % 20 == 1 and await self._post(f"{path}/notes", {"note_id": name, "content": f"Note {name}"}):
                self.ledger.notes.add(name)
            await asyncio.sleep(self._pause)

    async def _batch(self, path, name, rng):
        """Half are made safe to retry by ids, and half by a key. Of those that fail, half are never sent again."""
        texts = [f"{name} {at} {' '.join(rng.choices(WORDS, k=self._words))}" for at in range(rng.randint(2, 12))]
        self.ledger.sent[name] = texts
        items = [{"role": "user", "content": text, "conversation_id": "c"} for text in texts]
        headers, retries = rng.choice([{}, {"Idempotency-Key": name}]), rng.random() < 0.5
        items = items if headers else [{**item, "message_id": f"{name}.{at}"} for at, item in enumerate(items)]
        while not (result := await self._post(f"{path}/messages:batch", {"items": items}, headers)):
            if self._stopping or not retries:
                return
        assert result["inserted"] in (0, len(items)), f"{name} was half stored"
        self.ledger.outcomes["stored before its retry"] += not result["inserted"]
        self.ledger.acknowledged.add(name)

    async def _post(self, path, body, headers=None):
        try:
            response = await self._http.post(self._rng.choice(self.urls) + path, json=body, headers=headers)
        except httpx.ConnectError:
            self.ledger.outcomes["no connection"] += 1
        except (httpx.NetworkError, httpx.RemoteProtocolError):
            self.ledger.outcomes["cut off"] += 1
        else:
            self.ledger.outcomes[response.status_code] += 1
            if response.status_code == 200:
                return response.json()
            assert response.status_code == 503 and response.headers["Retry-After"], response.text
        await asyncio.sleep(0.1)
        return None


async def audit(url, ledger, embeddings):
    """Waits for the jobs, checks everything, and returns a line of figures."""

    async def idle():
        return not await run_sql(url, "SELECT FROM quoth.jobs")

    await eventually(idle, 600)
    messages = await run_sql(url, "SELECT user_id, seq, content FROM quoth.messages ORDER BY user_id, seq")
    unacknowledged = _check_record(messages, ledger)
    await _check_index(url, messages, embeddings)
    notes = await run_sql(url, "SELECT note_id, seq FROM quoth.notes")
    assert ledger.notes <= {name for name, _ in notes}
    assert len(await run_sql(url, "SELECT FROM quoth.note_vectors")) == len(notes)
    observed = await _check_observations(url, messages)
    return (
        f"{len(messages)} messages in {len(ledger.acknowledged)} acknowledged batches and {unacknowledged} that were "
        f"stored with no answer; {len(notes)} notes; {observed} observed batches; requests: {dict(ledger.outcomes)}"
    )


def _check_record(messages, ledger):
    stored = defaultdict(list)
    for _, _, content in messages:
        stored[content.split()[0]].append(content)
    assert ledger.acknowledged and not ledger.acknowledged - stored.keys(), "acknowledged batches were lost"
    assert not [name for name, texts in stored.items() if texts != ledger.sent[name]], "half stored, or twice"
    return len(stored.keys() - ledger.acknowledged)


async def _check_index(url, messages, embeddings):
    texts = {(user, seq): content for user, seq, content in messages}
    counts = Counter(user for user, _ in texts)
    for user, *counters in await run_sql(url, "SELECT user_id, last_seq, message_count FROM quoth.users"):
        assert counters == [counts[user]] * 2
    terms = await run_sql(url, "SELECT user_id, seq, span_start, span_end, length FROM quoth.terms WHERE terms <> ''")
    expected = [(*key, *chunk[:3]) for key, text in texts.items() for chunk in term_chunks(text)]
    assert sorted(map(tuple, terms)) == sorted(expected)
    vectors = await run_sql(url, "SELECT user_id, seq, span_start, span_end, embedding::real[] FROM quoth.vectors")
    assert sorted((user, seq) for user, seq, start, *_ in vectors if not start) == sorted(texts)
    for user, seq, start, end, vector in vectors:
        expected = np.array(embeddings.vector(texts[user, seq][start:end]))
        assert expected @ vector / np.linalg.norm(expected) > 0.999, "a vector is on the wrong message"


async def _check_observations(url, messages):
    """A user's batches follow one another with no gap or overlap, and each has every observation once."""
    sql = "SELECT user_id, first_seq, last_seq, observations FROM quoth.observed_batches ORDER BY 1, 2"
    reached = Counter()
    for user, first, last, observations in (batches := await run_sql(url, sql)):
        made = [observation["text"] for observation in json.loads(observations)]
        assert first == reached[user] + 1 and made and len(set(made)) == len(made)
        reached[user] = last
    behind = Counter(user for user, seq, _ in messages if seq > reached[user])
    assert max(behind.values(), default=0) < 200, "more are unobserved than would fill a batch"
    return len(batches)
