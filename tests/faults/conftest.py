import random

import pytest

from tests.support.endpoints import ChatEndpoint, observe_each


@pytest.fixture
def full(request):
    return request.config.getoption("--full")


@pytest.fixture
def pause(full):
    """Between a writer's batches. In the short form they leave the processor to other tests."""
    return 0 if full else 0.3


@pytest.fixture
def rng(request):
    return random.Random(request.config.getoption("--seed"))


@pytest.fixture
def models(embeddings):
    """Variables for scripted models, which keep up with writers that never pause."""
    with ChatEndpoint() as chat:
        chat.play(observe_each)
        yield {
            "QUOTH_EMBEDDING_BASE_URL": embeddings.url,
            "QUOTH_EMBEDDING_MODEL": "scripted",
            "QUOTH_OBSERVER_BASE_URL": chat.url,
            "QUOTH_OBSERVER_MODEL": "scripted",
            "QUOTH_OBSERVE_TOKENS": 10_000,
            "QUOTH_REFLECT_TOKENS": 100_000_000,
        }
