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
    """A loaded model, which runs one text at a time.

    8-bit activations are scaled over the whole input, so if texts ran together, each one's vector would depend on the
    others.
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
        self._inputs = [graph_input.name for graph_input in (self._shared or self._plain).get_inputs()]
        self._pool_first: bool = description["pool_first"]
        self.chunk_tokens: int = description["chunk_tokens"]
        self.prefixes: tuple[str, str] = description.get("query_prefix", ""), description.get("text_prefix", "")

    def embed(self, text: str) -> Vector:
        outputs = self._plain.run(None, self._graph_inputs(self._token_ids(text)))
        states = outputs[0][0]  # The first output, for the only text.
        if states.ndim == 2:  # The graph gave a vector for each token, and left the pooling to us.
            states = states[0] if self._pool_first else states.mean(axis=0)
        return np.asarray(states, dtype=np.float32)

    def read(self, text: str) -> Reading:
        assert self._tuned
        ids = self._token_ids(text)
        if len(ids) > MAX_TOKENS:
            ids = [*ids[: MAX_TOKENS - 1], ids[-1]]  # The last token marks the end.
        [as_question], [as_statement], [kinds] = self._tuned.run(None, self._graph_inputs(ids))
        return Reading(as_question, as_statement, kinds)

    def _graph_inputs(self, token_ids: list[int]) -> dict[str, NDArray[Any]]:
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
