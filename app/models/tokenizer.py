"""Turns a text into a local model's token ids."""

import base64
import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

_GENERAL, _SENTENCEPIECE = "tokenizer.json", "sentencepiece.model"
# The steps of XLM-RoBERTa's tokenizer, which most multilingual models share. SentencePiece does just the same.
_MULTILINGUAL_STEPS = ["Precompiled", "WhitespaceSplit", "Metaspace", "Unigram"]
_MULTILINGUAL_FRAME = ["<s>", None, "</s>"]

Tokenize = Callable[[str], list[int]]


def save_tokenizer(source: Path, target: Path) -> None:
    """Write the model's tokenizer to `target`, for SentencePiece if that gives the same ids.

    A multilingual vocabulary takes about 300 MiB in Hugging Face's tokenizer, and 50 in SentencePiece.
    """
    description = json.loads((source / _GENERAL).read_bytes())
    if _is_multilingual(description):
        (target / _SENTENCEPIECE).write_bytes(_as_sentencepiece(description))
    else:
        shutil.copyfile(source / _GENERAL, target / _GENERAL)


def load_tokenizer(folder: Path, max_tokens: int) -> Tokenize:
    """The tokenizer of a prepared folder. Text that looks like a special token, such as `<s>`, stays text."""
    if (folder / _SENTENCEPIECE).exists():
        from sentencepiece import SentencePieceProcessor

        pieces = SentencePieceProcessor(model_proto=(folder / _SENTENCEPIECE).read_bytes())
        return lambda text: [pieces.bos_id(), *pieces.encode(text)[: max_tokens - 2], pieces.eos_id()]

    from tokenizers import Tokenizer, Truncation

    tokenizer = Tokenizer.from_file(folder / _GENERAL)
    tokenizer.padding, tokenizer.truncation = None, Truncation(max_tokens)
    compiled = tokenizer.compile()
    return lambda text: list(compiled.encode(text, encode_special_tokens=True).ids)


def _is_multilingual(description: dict[str, Any]) -> bool:
    splitters = (description.get("pre_tokenizer") or {}).get("pretokenizers", [])
    steps = [description.get("normalizer") or {}, *splitters, description["model"]]
    template = (description.get("post_processor") or {}).get("single", [])
    return (
        [step.get("type") for step in steps] == _MULTILINGUAL_STEPS
        and [part.get("SpecialToken", {}).get("id") for part in template] == _MULTILINGUAL_FRAME
        and all(token["special"] for token in description["added_tokens"])
        and not description["model"].get("byte_fallback")
    )


def _as_sentencepiece(description: dict[str, Any]) -> bytes:
    """A SentencePiece model with the description's vocabulary.

    The model's own SentencePiece file will not do, since it numbers its pieces otherwise.
    """
    from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

    kinds = ModelProto.SentencePiece
    special = {token["id"]: kinds.CONTROL for token in description["added_tokens"]}
    special[description["model"]["unk_id"]] = kinds.UNKNOWN
    model = ModelProto()
    model.normalizer_spec.precompiled_charsmap = base64.b64decode(description["normalizer"]["precompiled_charsmap"])
    for token_id, (piece, score) in enumerate(description["model"]["vocab"]):
        model.pieces.add(piece=piece, score=score, type=special.get(token_id, kinds.NORMAL))
    return bytes(model.SerializeToString())
