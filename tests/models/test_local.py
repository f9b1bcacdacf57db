import json
import os

import numpy as np
import pytest

from app.models.embedder import unit_vector
from app.models.local import LocalEmbedder
from app.models.prepare import prepare
from app.settings import Settings

TEXTS = ["I am allergic to peanuts.", "Order ORD-77812 is late", "A long walk by the river at dusk. " * 12, "?"]


async def embed(name, texts):
    embedder = LocalEmbedder(name, Settings().cache_dir, threads=1)
    await embedder.load()
    try:
        return np.array([unit_vector(each, 384) for each in await embedder.embed(texts, urgent=True)])
    finally:
        await embedder.close()


async def test_the_conversion_agrees_with_an_independent_export_of_the_same_weights():
    ours = await embed("sentence-transformers/all-MiniLM-L6-v2", TEXTS)
    theirs = await embed("Xenova/all-MiniLM-L6-v2", TEXTS)
    cosines = ours @ theirs.T
    assert np.median(cosines.diagonal()) > 0.99 and cosines.diagonal().min() > 0.96 and cosines[0, 1] < 0.3


async def test_a_vector_does_not_depend_on_its_companions(quoth):
    model = quoth.service.model
    [alone] = await model.embed_texts(TEXTS[:1], urgent=True)
    assert np.array_equal(alone, (await model.embed_texts(TEXTS, urgent=False))[0])


def test_a_model_that_cannot_be_converted_says_why(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "mpnet"}))
    for name in ("tokenizer.json", "model.safetensors"):
        (tmp_path / name).touch()
    (tmp_path / "out").mkdir()
    with pytest.raises(ValueError, match="mpnet model with no ONNX export"):
        prepare(str(tmp_path), tmp_path / "out")


def test_the_runtime_sends_no_telemetry():
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
