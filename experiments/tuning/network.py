"""The default embedder in PyTorch, with a low-rank change to its linear layers, and the heads that read it."""

import json
from pathlib import Path

import huggingface_hub
import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, Truncation
from torch import Tensor
from torch.nn import functional

from app.models.kinds import Kind
from app.models.tuning import MAX_TOKENS, identify
from app.settings import DEFAULT_EMBEDDING_MODEL

_LINEAR_LAYERS = (
    "attention.self.query",
    "attention.self.key",
    "attention.self.value",
    "attention.output.dense",
    "intermediate.dense",
    "output.dense",
)
_TEXTS_AT_ONCE = 40  # Texts of like length run together, so that little time goes on padding.


class Network:
    """`learnt` holds what is trained, under the names that `app.models.tuning` reads."""

    def __init__(self, first_layer: int, rank: int, query_side_only: bool = False) -> None:
        self._query_side_only = query_side_only
        self._config = json.loads(_download("config.json").read_bytes())
        self._frozen = load_file(_download("model.safetensors"))
        tokenizer = Tokenizer.from_file(_download("tokenizer.json"))
        tokenizer.padding, tokenizer.truncation = None, Truncation(MAX_TOKENS)
        self._tokenizer = tokenizer.compile()
        self._first_layer = first_layer
        self._lower_states: dict[str, Tensor] = {}  # The layers below the first tuned one run once for each text.
        width = self._config["hidden_size"]
        self.learnt = {
            "statement.weight": torch.zeros(width, width),
            "statement.bias": torch.zeros(width),
            "kinds.weight": torch.zeros(len(Kind), width),
            "kinds.bias": torch.zeros(len(Kind)),
        }
        for layer in range(first_layer, self._config["num_hidden_layers"]):
            for name in (f"encoder.layer.{layer}.{part}" for part in _LINEAR_LAYERS):
                outputs, inputs = self._frozen[f"{name}.weight"].shape
                self.learnt[f"{name}.down"] = torch.randn(rank, inputs) / inputs**0.5
                self.learnt[f"{name}.up"] = torch.zeros(outputs, rank)
        for tensor in self.learnt.values():
            tensor.requires_grad_()

    def read(self, texts: list[str]) -> tuple[Tensor, Tensor, Tensor]:
        """Each text's vector as a question, its vector as a statement, and the logits of its kinds."""
        pooled = self._pooled(texts)
        as_statement = self._untuned(texts) if self._query_side_only else pooled + self._head(pooled, "statement")
        return functional.normalize(pooled), functional.normalize(as_statement), self._head(pooled, "kinds")

    def save(self, path: Path) -> None:
        tensors = {name: tensor.detach().half() for name, tensor in self.learnt.items()}
        save_file(tensors, path, metadata={"base_model": identify(_download("model.safetensors")) or ""})

    def _head(self, pooled: Tensor, name: str) -> Tensor:
        return functional.linear(pooled, self.learnt[f"{name}.weight"], self.learnt[f"{name}.bias"])

    def _pooled(self, texts: list[str]) -> Tensor:
        self._run_lower_layers([text for text in texts if text not in self._lower_states])
        states = [self._lower_states[text] for text in texts]
        tuned = self._run(states, range(self._first_layer, self._config["num_hidden_layers"]))
        return torch.stack([state.mean(dim=0) for state in tuned])

    def _untuned(self, texts: list[str]) -> Tensor:
        learnt, self.learnt = self.learnt, {}
        pooled = self._pooled(texts)
        self.learnt = learnt
        return pooled

    def _run_lower_layers(self, texts: list[str]) -> None:
        states = self._run([self._embed_tokens(text) for text in texts], range(self._first_layer))
        self._lower_states.update(zip(texts, states, strict=True))

    def _embed_tokens(self, text: str) -> Tensor:
        ids = self._tokenizer.encode(text, encode_special_tokens=True).ids
        words, positions, segments = (
            self._frozen[f"embeddings.{name}_embeddings.weight"] for name in ("word", "position", "token_type")
        )
        return self._norm(words[torch.tensor(ids).long()] + positions[: len(ids)] + segments[0], "embeddings")

    def _run(self, states: list[Tensor], layers: range) -> list[Tensor]:
        by_length = sorted(range(len(states)), key=lambda index: len(states[index]))
        results = list(states)
        for start in range(0, len(states), _TEXTS_AT_ONCE):
            indexes = by_length[start : start + _TEXTS_AT_ONCE]
            hidden = torch.nn.utils.rnn.pad_sequence([states[index] for index in indexes], batch_first=True)
            lengths = [len(states[index]) for index in indexes]
            is_token = torch.arange(hidden.shape[1]) < torch.tensor(lengths)[:, None]
            for layer in layers:
                hidden = self._layer(hidden, is_token[:, None, None, :], f"encoder.layer.{layer}")
            for index, state, length in zip(indexes, hidden.unbind(), lengths, strict=True):
                results[index] = state[:length]
        return results

    def _layer(self, hidden: Tensor, mask: Tensor, name: str) -> Tensor:
        heads = self._config["num_attention_heads"]
        query, key, value = (
            self._linear(hidden, f"{name}.attention.self.{part}").unflatten(-1, (heads, -1)).transpose(1, 2)
            for part in ("query", "key", "value")
        )
        attended = functional.scaled_dot_product_attention(query, key, value, mask).transpose(1, 2).flatten(2)
        mixed = self._linear(attended, f"{name}.attention.output.dense")
        hidden = self._norm(hidden + mixed, f"{name}.attention.output")
        inner = functional.gelu(self._linear(hidden, f"{name}.intermediate.dense"))
        return self._norm(hidden + self._linear(inner, f"{name}.output.dense"), f"{name}.output")

    def _linear(self, value: Tensor, name: str) -> Tensor:
        result = functional.linear(value, self._frozen[f"{name}.weight"], self._frozen[f"{name}.bias"])
        if f"{name}.down" not in self.learnt:
            return result
        down, up = self.learnt[f"{name}.down"], self.learnt[f"{name}.up"]
        return torch.addmm(result.flatten(0, 1), value.flatten(0, 1) @ down.T, up.T).view_as(result)

    def _norm(self, value: Tensor, name: str) -> Tensor:
        weight, bias = (self._frozen[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return functional.layer_norm(value, weight.shape, weight, bias, self._config["layer_norm_eps"])


def _download(file: str) -> Path:
    return Path(huggingface_hub.hf_hub_download(DEFAULT_EMBEDDING_MODEL, file))
