"""Builds an 8-bit ONNX graph from a BERT encoder's safetensors, so that running it needs no PyTorch."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors import safe_open

from app.models.tuning import Tuning

_RUNTIME = "com.microsoft"  # The domain of onnxruntime's fused operators.
# Processors without VNNI add two 8-bit products in 16 bits, which overflows unless weights keep to 7.
_WEIGHT_LEVELS = 63
_TABLE_LEVELS = 127
_ROWS_AT_ONCE = 8192

Array = NDArray[Any]


def convert(weights: Path, config: dict[str, Any], folder: Path) -> None:
    """Write `model.onnx`, a graph from `input_ids` and `position_ids` of one unpadded text to its hidden states."""
    shape = (config.get("model_type"), config.get("hidden_act"), config.get("position_embedding_type"))
    if shape not in (("bert", "gelu", "absolute"), ("bert", "gelu", None)):
        raise ValueError(
            f"it is a {config.get('model_type')} model with no ONNX export, and only BERT can be converted"
        )
    _save(_Builder(weights, config).from_tokens(range(config["num_hidden_layers"])), folder / "model.onnx")


def convert_with_tuning(weights: Path, config: dict[str, Any], tuning: Tuning, folder: Path) -> None:
    """Write `shared.onnx`, and `model.onnx` and `tuned.onnx`, which go on from its output.

    The table of words is most of the model, and this way it is in memory once.
    """
    upper = range(tuning.first_layer, config["num_hidden_layers"])
    _save(_Builder(weights, config).from_tokens(range(tuning.first_layer)), folder / "shared.onnx")
    _save(_Builder(weights, config).from_states(upper), folder / "model.onnx")
    _save(_Builder(weights, config, tuning).from_states(upper), folder / "tuned.onnx")


def _save(model: onnx.ModelProto, target: Path) -> None:
    # With the weights in a file of their own, onnxruntime maps them instead of reading them all.
    onnx.save(model, target, save_as_external_data=True, location=f"{target.stem}.bin")


class _Builder:
    """Builds one graph from a file of weights.

    It opens the file anew for each read, because the pages of a mapped file count as memory until it is closed.
    """

    def __init__(self, file: Path, config: dict[str, Any], tuning: Tuning | None = None) -> None:
        self._file = file
        self._config = config
        self._tuning = tuning
        with safe_open(file, "np") as tensors:
            self._prefix = "bert." if any(key.startswith("bert.") for key in tensors.keys()) else ""  # noqa: SIM118
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def from_tokens(self, layers: range) -> onnx.ModelProto:
        inputs = [
            helper.make_tensor_value_info(name, TensorProto.INT64, [1, "tokens"])
            for name in ("input_ids", "position_ids")
        ]
        return self._build(inputs, self._embeddings(), layers)

    def from_states(self, layers: range) -> onnx.ModelProto:
        states = helper.make_tensor_value_info("states", TensorProto.FLOAT, [1, "tokens", self._config["hidden_size"]])
        return self._build([states], "states", layers)

    def _build(self, inputs: list[onnx.ValueInfoProto], hidden: str, layers: range) -> onnx.ModelProto:
        for layer in layers:
            hidden = self._layer(hidden, f"encoder.layer.{layer}")
        names = self._reading(hidden, self._tuning) if self._tuning else [hidden]
        outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]
        graph = helper.make_graph(self._nodes, "bert", inputs, outputs, self._constants)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_RUNTIME, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9)

    def _reading(self, hidden: str, tuning: Tuning) -> list[str]:
        """Add the tuned model's outputs, and return their names: one for each field of a `Reading`, in order."""
        pooled = self._op("ReduceMean", hidden, axes=[1], keepdims=0)

        def head(name: str) -> str:
            weights = (self._constant(tuning.tensors[f"{name}.{part}"]) for part in ("weight", "bias"))
            return self._op("Gemm", pooled, *weights, transB=1)

        as_statement = self._op("Add", pooled, head("statement"))
        unit_vectors = [self._op("LpNormalization", vector) for vector in (pooled, as_statement)]
        return [*unit_vectors, self._op("Softmax", head("kinds"))]

    def _embeddings(self) -> str:
        table, scales = self._word_table()
        rows = self._op("Cast", self._op("Gather", self._constant(table), "input_ids"), to=TensorProto.FLOAT)
        words = self._op("Mul", rows, self._op("Gather", self._constant(scales), "input_ids"))
        first_segment = self._weight("embeddings.token_type_embeddings.weight")[0]
        places = self._constant(self._weight("embeddings.position_embeddings.weight") + first_segment)
        return self._add_and_norm(words, self._op("Gather", places, "position_ids"), "embeddings")

    def _word_table(self) -> tuple[Array, Array]:
        # In pieces, because a multilingual table is most of the model.
        name = "embeddings.word_embeddings.weight"
        with safe_open(self._file, "np") as tensors:
            count, width = tensors.get_slice(self._prefix + name).get_shape()
        table, scales = np.empty((count, width), np.int8), np.empty((count, 1), np.float32)
        for start in range(0, count, _ROWS_AT_ONCE):
            rows = slice(start, min(start + _ROWS_AT_ONCE, count))
            table[rows], scales[rows] = _quantise(self._weight(name, rows), _TABLE_LEVELS)
        return table, scales

    def _layer(self, hidden: str, name: str) -> str:
        parts = [self._linear(hidden, f"{name}.attention.self.{part}") for part in ("query", "key", "value")]
        heads = self._config["num_attention_heads"]
        attended = self._op("MultiHeadAttention", *parts, domain=_RUNTIME, num_heads=heads)
        mixed = self._linear(attended, f"{name}.attention.output.dense")
        hidden = self._add_and_norm(mixed, hidden, f"{name}.attention.output")
        inner = self._op("Gelu", self._linear(hidden, f"{name}.intermediate.dense"), domain=_RUNTIME)
        return self._add_and_norm(self._linear(inner, f"{name}.output.dense"), hidden, f"{name}.output")

    def _linear(self, value: str, name: str) -> str:
        change = self._tuning.change(name) if self._tuning else 0
        matrix, scales = _quantise(self._weight(f"{name}.weight") + change, _WEIGHT_LEVELS)
        weights = (self._constant(matrix.T), self._constant(scales.ravel()))
        bias = self._constant(self._weight(f"{name}.bias"))
        return self._op("DynamicQuantizeMatMul", value, *weights, "", bias, domain=_RUNTIME)

    def _add_and_norm(self, value: str, skip: str, name: str) -> str:
        affine = [self._constant(self._weight(f"{name}.LayerNorm.{part}")) for part in ("weight", "bias")]
        epsilon = float(self._config["layer_norm_eps"])
        return self._op("LayerNormalization", self._op("Add", value, skip), *affine, epsilon=epsilon)

    def _weight(self, name: str, rows: slice = slice(None)) -> Array:
        with safe_open(self._file, "np") as tensors:
            return np.asarray(tensors.get_slice(self._prefix + name)[rows], dtype=np.float32)

    def _constant(self, array: Array) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.ascontiguousarray(array), name))
        return name

    def _op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"value{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name


def _quantise(matrix: Array, levels: int) -> tuple[Array, Array]:
    """The matrix as whole numbers from `-levels` to `levels`, and the scale of each row."""
    matrix = matrix.astype(np.float32)
    scales = np.maximum(np.abs(matrix).max(axis=1, keepdims=True), 1e-12) / levels
    return np.round(matrix / scales).astype(np.int8), scales.astype(np.float32)
