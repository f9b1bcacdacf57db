"""Runs the graphs of a prepared folder on onnxruntime."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.models.embedder import Vector
from app.models.tokenizer import load_tokenizer
from app.models.tuning import MAX_TOKENS, Reading

# This fused operator is slower than the two that it replaces, by a tenth of the whole run. The tuned graph keeps it,
# because it also rounds differently, and the profile's classifier and its thresholds were fitted with it.
_SLOW_FUSIONS = ["SkipLayerNormFusion"]


class Runtime:
    """It runs one text at a time. 8-bit activations are scaled over the whole input, so in a batch a text's vector
    would depend on its companions.
    """

    def __init__(self, folder: Path) -> None:
        try:
            description = json.loads((folder / "model.json").read_bytes())
            self._token_ids = load_tokenizer(folder, description["max_tokens"])
            self.tuning: str | None = description.get("tuning")
            self._plain = _open(folder / "model.onnx", _SLOW_FUSIONS)
            # With a tuning, the plain and the tuned graph both start from the output of a shared one.
            self._shared = _open(folder / "shared.onnx") if self.tuning else None
            self._tuned = _open(folder / "tuned.onnx") if self.tuning else None
        except Exception as error:  # onnxruntime's errors share no base class.
            raise OSError(f"{folder} is damaged: delete it to have it made again") from error
        self._inputs = [each.name for each in (self._shared or self._plain).get_inputs()]
        self._pool_first: bool = description["pool_first"]
        self.chunk_tokens: int = description["chunk_tokens"]
        self.prefixes: tuple[str, str] = description.get("query_prefix", ""), description.get("text_prefix", "")

    def embed(self, text: str) -> Vector:
        states = self._plain.run(None, self._first_steps(self._token_ids(text)))[0][0]
        if states.ndim == 2:
            states = states[0] if self._pool_first else states.mean(axis=0)
        return np.asarray(states, dtype=np.float32)

    def read(self, text: str) -> Reading:
        assert self._tuned
        ids = self._token_ids(text)
        ids = ids if len(ids) <= MAX_TOKENS else [*ids[: MAX_TOKENS - 1], ids[-1]]  # The last token marks the end.
        return Reading(*(output[0] for output in self._tuned.run(None, self._first_steps(ids))))

    def _first_steps(self, token_ids: list[int]) -> dict[str, NDArray[Any]]:
        """The input of the plain or the tuned graph."""
        ids = np.array([token_ids], dtype=np.int64)
        offered = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.arange(ids.size, dtype=np.int64)[None],
        }
        inputs = {name: offered[name] for name in self._inputs}
        return {"states": self._shared.run(None, inputs)[0]} if self._shared else inputs


def _open(graph: Path, disabled_optimizers: Sequence[str] = ()) -> Any:
    import onnxruntime  # Slow to import, and a remote embedder never needs it.

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(graph, options, disabled_optimizers=list(disabled_optimizers))
