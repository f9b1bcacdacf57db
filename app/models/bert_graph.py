"""Builds an 8-bit ONNX graph from a BERT encoder's safetensors, so that running it needs no PyTorch."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors import safe_open

_RUNTIME = "com.microsoft"  # The domain of onnxruntime's fused operators.
# Processors without VNNI add two 8-bit products in 16 bits, which overflows unless weights keep to 7.
_WEIGHT_LEVELS = 63
_TABLE_LEVELS = 127
_ROWS_AT_ONCE = 8192

Array = NDArray[Any]


def convert(weights: Path, config: dict[str, Any], target: Path) -> None:
    """Write a graph from `input_ids` and `position_ids` of one unpadded text to its hidden states."""
    shape = (config.get("model_type"), config.get("hidden_act"), config.get("position_embedding_type"))
    if shape not in (("bert", "gelu", "absolute"), ("bert", "gelu", None)):
        raise ValueError(f"it is a {shape[0]} model with no ONNX export, and only BERT can be converted")
    model = _Builder(weights, config).build()
    # With the weights in a file of their own, onnxruntime maps them instead of reading them all.
    onnx.save(model, target, save_as_external_data=True, location="weights.bin")


class _Builder:
    """It opens the file anew for each read, because the pages of a mapped file count as memory until it is closed."""

    def __init__(self, file: Path, config: dict[str, Any]) -> None:
        self._file = file
        self._config = config
        with safe_open(file, "np") as tensors:
            self._prefix = "bert." if any(key.startswith("bert.") for key in tensors.keys()) else ""  # noqa: SIM118
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def build(self) -> onnx.ModelProto:
        hidden = self._embeddings()
        for layer in range(self._config["num_hidden_layers"]):
            hidden = self._layer(hidden, f"encoder.layer.{layer}")
        inputs = [
            helper.make_tensor_value_info(name, TensorProto.INT64, [1, "tokens"])
            for name in ("input_ids", "position_ids")
        ]
        output = helper.make_tensor_value_info(hidden, TensorProto.FLOAT, None)
        graph = helper.make_graph(self._nodes, "bert", inputs, [output], self._constants)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_RUNTIME, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9)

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
        matrix, scales = _quantise(self._weight(f"{name}.weight"), _WEIGHT_LEVELS)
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
    """Whole numbers, and the scale of each row."""
    matrix = matrix.astype(np.float32)
    scales = np.maximum(np.abs(matrix).max(axis=1, keepdims=True), 1e-12) / levels
    return np.round(matrix / scales).astype(np.int8), scales.astype(np.float32)
