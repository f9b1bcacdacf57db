"""Ranked search through segments gives what reading every row gives, and forgets what the record forgets."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.log.terms import rebuild_terms
from app.search.segments import scan, store
from app.search.segments.segment import Messages, Postings, Segment, Signs
from tests.support.quoth import contents, eventually

SIZE = 2400
WORDS = "apple boat cello dune eagle fern glacier harbour igloo jam kite lemon moss nickel otter 猫 北京".split()
BEGINNING = 1_700_000_000


def talk(first, count):
    chooser = random.Random(first)
    return [
        {
            "message_id": f"m{number}",
            "role": ["user", "assistant"][number % 2],
            "content": " ".join(chooser.choices(WORDS, k=chooser.randint(2, 9))) + f" {number + 10_000}",
            "conversation_id": f"c{number // 20}",
            "ts": BEGINNING + 3600 * number,
        }
        for number in range(first, first + count)
    ]


async def covered(user):
    """Waits until segments cover all but the newest messages, and returns their stamps."""
    service = user.quoth.service

    async def stamps():
        listed = await store.list_segments(service.db, user.id, store.model_of(service.model.space))
        last_seq = await service.db.fetchval("SELECT last_seq FROM quoth.users WHERE user_id = $1", user.id)
        missing = sum(map(len, store.uncovered(listed, last_seq)))
        is_idle = not await service.db.fetchval("SELECT count(*) FROM quoth.jobs WHERE kind <> 'profile'")
        return is_idle and missing < store.MOST_UNCOVERED and {segment.stamp for segment in listed}

    return await eventually(stamps)


async def scored(user, query, **body):
    hits = (await user.search(query, top_k=10, **body))["items"]
    return [(hit["message_id"], round(hit["score"], 4)) for hit in hits]


@pytest.fixture
async def long_history(start, embeddings, monkeypatch, request):
    monkeypatch.setattr("app.search.segments.builder._SEGMENT_BYTES", 30_000)
    by_meaning = getattr(request, "param", True)
    async with start(**embeddings.settings if by_meaning else {"embedding_model": "none"}) as quoth:
        user = quoth.user()
        for first in range(0, SIZE, 800):
            await user.say(*talk(first, 800))
        assert len(await covered(user)) > 2
        yield user


@pytest.mark.parametrize("long_history", [True, False], indirect=True)
async def test_a_shortlist_gives_the_same_hits_and_scores(long_history, monkeypatch):
    # The scripted vectors are sparse, which signs do not suit. How well signs estimate is tested below.
    monkeypatch.setattr("app.search.segments.retrievers._LEAST_BY_MEANING", SIZE)
    user = long_history
    await user.say(*talk(SIZE, 30))
    await user.retract(*(f"m{number}" for number in range(0, SIZE, 7)))
    await covered(user)
    searches = [
        ("otter 12410", {}),
        ("10077 cello", {}),
        ("北京 的 猫", {}),
        ("kite moss", {"filter": {"role": "assistant"}}),
        ("kite moss 10900", {"as_of": BEGINNING + 3600 * 900}),
        ("jam", {"filter": {"time_range": {"since": BEGINNING + 3600 * 500, "until": BEGINNING + 3600 * 1100}}}),
        ("What about the eagle on 2 December 2023?", {}),
        ("lemon", {"filter": {"conversation_id": "c9"}}),
        ("?", {}),
    ]
    shortlisted = [await scored(user, query, **body) for query, body in searches]
    monkeypatch.setattr(store, "LONG_HISTORY", 10 * SIZE)
    assert shortlisted == [await scored(user, query, **body) for query, body in searches]
    assert "m2410" in dict(shortlisted[0]) and "m77" not in dict(shortlisted[1])


@pytest.mark.parametrize("long_history", [False], indirect=True)
async def test_an_erasure_takes_its_segment_and_the_rest_is_covered_again(long_history):
    user, before = long_history, await covered(long_history)
    await user.erase("/conversations/c50")
    after = await covered(user)
    assert len(before - after) == 1
    for row in await user.quoth.service.db.fetch("SELECT arrays FROM quoth.segments"):
        assert not set(Segment.unpack(row["arrays"]).messages.seqs) & set(range(1001, 1021))
    assert any("10999" in text for text in contents(await user.search("10999")))
    await user.erase()
    assert await user.quoth.service.db.fetchval("SELECT count(*) FROM quoth.segments") == 0


async def test_rebuilt_terms_and_vectors_are_covered_anew(long_history):
    user, service = long_history, long_history.quoth.service
    first = await covered(user)
    await rebuild_terms(service.db, service.transactions, user.id)
    second = await covered(user)
    await service.embeddings.rebuild(user.id)
    assert not first & second and not second & await covered(user)


@pytest.mark.parametrize("long_history", [False], indirect=True)
async def test_a_search_has_missing_segments_built_as_after_an_upgrade(long_history):
    await long_history.quoth.service.db.fetch("DELETE FROM quoth.segments")
    assert any("10005" in text for text in contents(await long_history.search("10005")))
    assert await covered(long_history)


def segment_of(vectors):
    places = np.arange(len(vectors))
    signs = Signs.of(places, vectors.astype(np.float16))
    return Segment(Messages(places + 1, places, places), Postings(*[places] * 6), signs, signs)


@pytest.mark.parametrize("dimensions", [100, 384])
def test_signs_find_the_nearest_among_vectors_that_all_lean_one_way(dimensions):
    chooser = np.random.default_rng(0)
    topics = chooser.normal(size=(200, dimensions))
    vectors = topics[chooser.integers(200, size=20_000)] + chooser.normal(size=(20_000, dimensions)) + 2
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
    parts = [scan.VisiblePart(Segment.unpack(segment_of(vectors).pack()), shown=None)]
    nearest_kept = 0
    for topic in topics[:20]:
        query = (topic / np.linalg.norm(topic)).astype(np.float32)
        nearest_kept += len(
            set(np.argsort(vectors @ query)[-10:] + 1) & set(scan.best_by_meaning(parts, query, 200, is_tuned=False))
        )
    assert nearest_kept >= 196


@given(st.lists(st.integers(1, 60), unique=True), st.integers(0, 70))
def test_each_seq_is_in_a_segment_or_uncovered(bounds, last_seq):
    bounds.sort()
    listed = [
        store.SegmentEntry(first, last, True, None) for first, last in zip(bounds[::2], bounds[1::2], strict=False)
    ]
    inside = {seq for segment in listed for seq in range(segment.first_seq, segment.last_seq + 1)}
    outside = [seq for run in store.uncovered(listed, last_seq) for seq in run]
    assert outside == [seq for seq in range(1, last_seq + 1) if seq not in inside]
