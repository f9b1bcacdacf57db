"""Run as a module: fetches a model and writes its graphs, its tokenizer and `model.json` to a folder."""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

import huggingface_hub

from app.models.bert_graph import convert, convert_with_tuning
from app.models.tokenizer import save_tokenizer
from app.models.tuning import Tuning, identify, tuning_digest
from app.settings import DEFAULT_EMBEDDING_MODEL

_DESCRIPTIONS = (
    "config.json",
    "tokenizer.json",
    "modules.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "tokenizer_config.json",
    "1_Pooling/config.json",
)
_EXPORTS = ("onnx/model.onnx", "model.onnx")
_SAFETENSORS = "model.safetensors"


def prepare(name: str, target: Path) -> None:
    source = Path(name)
    if source.is_dir():
        weights = _choose_weights(name, [file for file in (*_EXPORTS, _SAFETENSORS) if (source / file).exists()])
    else:
        source, weights = _download(name)
    description, config = _describe(source), _read(source / "config.json")
    if tuning := _tuning_for(source / _SAFETENSORS, config):
        print("Converting the model to 8 bits, and tuning it", file=sys.stderr)
        convert_with_tuning(source / _SAFETENSORS, config, tuning, target)
        description["tuning"] = tuning_digest()
    elif weights == _SAFETENSORS:
        print("Converting the model to 8 bits", file=sys.stderr)
        convert(source / weights, config, target)
    else:
        for file in (source / weights).parent.glob("model.onnx*"):
            shutil.copyfile(file, target / file.name)
    save_tokenizer(source, target)
    (target / "model.json").write_text(json.dumps(description))


def _tuning_for(weights: Path, config: dict[str, Any]) -> Tuning | None:
    """The tuning, if these are the weights that it applies to.

    The default model is known by its weights, so that a copy of it in a folder is tuned too.
    """
    if config.get("model_type") != "bert" or not weights.exists():
        return None
    tuning = Tuning.load()
    return tuning if identify(weights) == tuning.base_model else None


def _choose_weights(name: str, files: list[str]) -> str:
    # The default is always converted, so that users run the very graph that the tests run.
    choices = (_SAFETENSORS,) if name == DEFAULT_EMBEDDING_MODEL else (*_EXPORTS, _SAFETENSORS)
    for choice in choices:
        if choice in files:
            return choice
    raise ValueError(f"it has none of {', '.join(choices)}")


def _download(name: str) -> tuple[Path, str]:
    """Fetch a model from the Hub. Returns its folder, and the name of its file of weights there."""
    # Unlike the listing calls, this one is not retried, so that a machine without network starts promptly.
    files = [sibling.rfilename for sibling in huggingface_hub.model_info(name, timeout=15).siblings or []]
    weights = _choose_weights(name, files)
    for file in files:
        if file in _DESCRIPTIONS or file in (weights, f"{weights}_data"):
            path = huggingface_hub.hf_hub_download(name, file)
            folder = Path(path).parents[file.count("/")]
    return folder, weights


def _describe(source: Path) -> dict[str, Any]:
    steps = {module["type"].rpartition(".")[2] for module in _read(source / "modules.json")}
    if unknown := steps - {"Transformer", "Pooling", "Normalize"}:
        raise ValueError(f"it needs a {unknown.pop()} step, which Quoth does not run")
    pooling, prefixes = _read(source / "1_Pooling/config.json"), _prefixes(source)
    if (modes := _pooling_modes(pooling)) not in (["mean"], ["cls"]):
        raise ValueError(f"it pools by {' and '.join(modes)}, and Quoth only by the mean or the first token")
    if any(prefixes.values()) and not pooling.get("include_prompt", True):
        raise ValueError("it leaves its prompt out of the pooling, which Quoth does not do")
    max_tokens = min(512, _read(source / "config.json").get("max_position_embeddings", 512))
    # Since version 6, sentence-transformers keeps the length only in the tokenizer's config.
    trained_tokens = _read(source / "sentence_bert_config.json").get("max_seq_length")
    trained_tokens = trained_tokens or _read(source / "tokenizer_config.json").get("model_max_length") or max_tokens
    chunk_tokens = int(min(256, max_tokens, trained_tokens)) - 2  # Two tokens mark the start and the end.
    return {"pool_first": modes == ["cls"], "max_tokens": max_tokens, "chunk_tokens": chunk_tokens, **prefixes}


def _pooling_modes(pooling: dict[str, Any]) -> list[str]:
    """The names of the model's ways of pooling. Older versions of sentence-transformers wrote a flag for each."""
    if named := pooling.get("pooling_mode"):
        return [named] if isinstance(named, str) else list(named)
    flags = [
        key.removeprefix("pooling_mode_") for key, value in pooling.items() if key.startswith("pooling_mode_") and value
    ]
    return [flag.removesuffix("_token").removesuffix("_tokens") for flag in flags] or ["mean"]


def _prefixes(source: Path) -> dict[str, str]:
    config = _read(source / "config_sentence_transformers.json")
    prompts = config.get("prompts") or {}
    default = prompts.get(config.get("default_prompt_name")) or ""
    for_texts = next(filter(None, map(prompts.get, ("document", "passage", "corpus"))), default)
    return {"query_prefix": prompts.get("query") or default, "text_prefix": for_texts}


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}


if __name__ == "__main__":
    try:
        prepare(sys.argv[1], Path(sys.argv[2]))
    except Exception as error:  # noqa: BLE001 - whatever went wrong, the server needs it as one line
        print(" ".join(str(error).split())[:300] or type(error).__name__)
        sys.exit(1)
