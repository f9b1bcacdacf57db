import json
import os
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from app.models import local
from app.models.embedder import unit_vector
from app.models.local import LocalEmbedder
from app.models.prepare import prepare
from app.models.tokenizer import load_tokenizer, save_tokenizer
from app.models.tuning import TUNING_FILE, tuning_digest
from app.settings import DEFAULT_EMBEDDING_MODEL, Settings

TEXTS = ["I am allergic to peanuts.", "Order ORD-77812 is late", "A long walk by the river at dusk. " * 12, "?"]


async def embed(name, texts, cache_dir=None):
    embedder = LocalEmbedder(name, cache_dir or Settings().cache_dir, threads=1)
    await embedder.load()
    try:
        return np.array([unit_vector(vector, 384) for vector in await embedder.embed(texts, urgent=True)])
    finally:
        await embedder.close()


async def test_the_conversion_agrees_with_an_independent_export_of_the_same_weights():
    ours = await embed("sentence-transformers/all-MiniLM-L6-v2", TEXTS)
    theirs = await embed("Xenova/all-MiniLM-L6-v2", TEXTS)
    cosines = ours @ theirs.T
    assert np.median(cosines.diagonal()) > 0.99 and cosines.diagonal().min() > 0.96 and cosines[0, 1] < 0.3


async def test_a_vector_does_not_depend_on_its_companions(quoth):
    model = quoth.service.model
    [alone] = await model.embed_texts("ada", TEXTS[:1], urgent=True)
    assert np.array_equal(alone, (await model.embed_texts("ada", TEXTS, urgent=False))[0])


def test_the_tuning_is_small():
    assert TUNING_FILE.stat().st_size <= 2_000_000


async def test_only_the_default_model_is_tuned(quoth):
    other = LocalEmbedder("sentence-transformers/all-MiniLM-L6-v2", Settings().cache_dir, threads=1)
    await other.load()
    await other.close()
    assert other.tuning is None and quoth.service.model.space.tuning == tuning_digest()


async def test_the_tuning_leaves_plain_vectors_alone_and_an_untuned_copy_serves_without_network(tmp_path, monkeypatch):
    """The copy is converted as the first release did it: one graph, and no tuning."""
    source = Path(hf_hub_download(DEFAULT_EMBEDDING_MODEL, "model.safetensors")).parent
    folder = tmp_path / "models" / local._folder_name(DEFAULT_EMBEDDING_MODEL)
    folder.mkdir(parents=True)
    monkeypatch.setattr("app.models.prepare._tuning_for", lambda *_: None)
    prepare(str(source), folder)
    tuned = await embed(DEFAULT_EMBEDDING_MODEL, TEXTS)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    untuned = await embed(DEFAULT_EMBEDDING_MODEL, TEXTS, tmp_path)
    # The two graphs round their first step differently. The tuned model's own vectors are far less alike.
    assert (untuned * tuned).sum(axis=1).min() > 0.995
    assert sorted(path.name for path in folder.parent.iterdir()) == [folder.name, "prepare.lock"]


def test_a_model_that_cannot_be_converted_says_why(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "mpnet"}))
    for name in ("tokenizer.json", "model.safetensors"):
        (tmp_path / name).touch()
    (tmp_path / "out").mkdir()
    with pytest.raises(ValueError, match="mpnet model with no ONNX export"):
        prepare(str(tmp_path), tmp_path / "out")


def test_the_runtime_sends_no_telemetry():
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


@pytest.fixture
def saved_by_version_6(tmp_path):
    """A folder with a real model's weights, and the files that sentence-transformers 6 describes one with."""
    for name in ("config.json", "tokenizer.json", "onnx/model.onnx"):
        (tmp_path / Path(name).name).symlink_to(hf_hub_download("Xenova/all-MiniLM-L6-v2", name))

    def describe(**pooling):
        (tmp_path / "1_Pooling").mkdir(exist_ok=True)
        (tmp_path / "1_Pooling/config.json").write_text(json.dumps(pooling))
        (tmp_path / "tokenizer_config.json").write_text('{"model_max_length": 64}')
        (tmp_path / "config_sentence_transformers.json").write_text('{"prompts": {"query": "Find: ", "document": ""}}')
        return str(tmp_path)

    return describe


async def test_a_model_saved_by_version_6_is_honoured(saved_by_version_6, start, open_folder):
    folder = saved_by_version_6(pooling_mode="cls")
    async with start(embedding_model=folder, cache_dir=open_folder) as quoth:
        model = quoth.service.model
        [prompted, plain] = await model.embed_texts("ada", [f"Find: {TEXTS[0]}", TEXTS[0]], urgent=True)
        assert np.allclose(await model.embed_query("ada", TEXTS[0]), prompted, atol=1e-5)
        assert model.embedder.chunk_tokens == 62
    assert plain @ (await embed("Xenova/all-MiniLM-L6-v2", TEXTS[:1]))[0] < 0.9


@pytest.mark.parametrize(
    "pooling", [{"pooling_mode": "lasttoken"}, {"pooling_mode": ["cls", "mean"]}, {"include_prompt": False}]
)
def test_a_pooling_that_quoth_cannot_do_is_refused(saved_by_version_6, open_folder, pooling):
    with pytest.raises(ValueError, match="pool"):
        prepare(saved_by_version_6(**pooling), open_folder)


def test_sentencepiece_gives_the_ids_of_the_models_own_tokenizer(tmp_path):
    source = Path(hf_hub_download(DEFAULT_EMBEDDING_MODEL, "tokenizer.json")).parent
    save_tokenizer(source, tmp_path)
    assert not (tmp_path / "tokenizer.json").exists()
    small, original = load_tokenizer(tmp_path, 32), load_tokenizer(source, 32)
    for text in [
        *TEXTS,
        "",
        " a\u00a0b\u3000c\n\td ",
        "我对花生过敏，ｆｕｌｌ①",
        "e\u0301 👍🏽👩‍👩‍👧",
        "𠀀𠀁 x\u200by",
        "Привет",
    ]:
        assert small(text) == original(text), text
    assert small("a </s> b").count(small("")[-1]) == 1
