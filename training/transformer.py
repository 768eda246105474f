"""The predictor's transformer in PyTorch: MiniLM's first layers, made causal, and their export to ONNX."""

import copy
import math
from collections.abc import Iterator
from pathlib import Path

import onnx
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import gelu

from crosstalk.providers.local import model_cache
from crosstalk.providers.local.turn_model.features import FEATURE_COUNT
from crosstalk.providers.local.turn_model.transformer import CONTEXT_TOKENS
from training.network import HORIZONS, PRETRAINED_MODEL, load_pretrained_vocabulary

WIDTH, HEAD_COUNT, LAYER_COUNT = 384, 12, 4
DROPOUT_RATE = 0.1
POSITION_COUNT = 500
"""Positions wrap around here. The attention window is much shorter, so a conversation may be of any length."""

_PLACEHOLDER_PIECES = {
    "<word>": "[UNK]", "<cut>": "-", "<ing>": "##ing", "<ed>": "##ed", "<ly>": "##ly", "<'s>": "'", "<s>": "##s",
}  # fmt: skip


class Layer(nn.Module):
    """A BERT layer that attends only to the last `CONTEXT_TOKENS` tokens."""

    def __init__(self) -> None:
        super().__init__()
        self.qkv, self.attention_output = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.expand, self.contract = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.attention_norm, self.output_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.dropout = nn.Dropout(DROPOUT_RATE)
        self.distance_bias = nn.Parameter(torch.zeros(HEAD_COUNT, CONTEXT_TOKENS))
        self.sink = nn.Parameter(torch.zeros(HEAD_COUNT, 1, 1))  # takes the attention that BERT gives to [SEP]

    def forward(self, x: Tensor, cache: Tensor, distances: Tensor) -> tuple[Tensor, Tensor]:
        """Return the output, and the keys and values of `x`. `cache` holds those of the preceding tokens."""
        query, keys_values = self.qkv(x).split([WIDTH, 2 * WIDTH], -1)
        key, value = torch.cat([cache, keys_values], 1).unflatten(-1, (2, HEAD_COUNT, -1)).permute(2, 0, 3, 1, 4)
        scores = query.unflatten(-1, (HEAD_COUNT, -1)).transpose(1, 2) @ key.mT / math.sqrt(WIDTH // HEAD_COUNT)
        bias = self.distance_bias[:, distances.clamp(0, CONTEXT_TOKENS - 1)]
        scores = scores + bias.masked_fill((distances < 0) | (distances >= CONTEXT_TOKENS), -1e4)
        weights = torch.cat([scores, self.sink.expand_as(scores[..., :1])], -1).softmax(-1)[..., :-1]
        x = self.attention_norm(x + self.dropout(self.attention_output((weights @ value).transpose(1, 2).flatten(2))))
        return self.output_norm(x + self.dropout(self.contract(gelu(self.expand(x))))), keys_values


class Transformer(nn.Module):
    """Reads the LSTM's vocabulary and timing cues, and has the same outputs."""

    def __init__(self, vocabulary_size: int) -> None:
        super().__init__()
        self.words = nn.Buffer(torch.zeros(vocabulary_size, WIDTH))
        self.positions = nn.Buffer(torch.zeros(POSITION_COUNT, WIDTH))
        self.cues = nn.Sequential(nn.Linear(FEATURE_COUNT, 96), nn.GELU(), nn.Linear(96, WIDTH))
        nn.init.normal_(self.cues[2].weight, std=0.003)  # so that training starts from the pretrained behaviour
        nn.init.zeros_(self.cues[2].bias)
        self.norm = nn.LayerNorm(WIDTH)
        self.layers = nn.ModuleList(Layer() for _ in range(LAYER_COUNT))
        self.mix, self.turn = nn.Linear(WIDTH + FEATURE_COUNT, 128), nn.Linear(128, 3 + len(HORIZONS))
        self.word, self.word_bias = nn.Linear(WIDTH + 1, WIDTH), nn.Parameter(torch.zeros(vocabulary_size))

    def forward(
        self, ids: Tensor, cues: Tensor, positions: Tensor, cache: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return each token's turn logits, hidden state, and cache row of shape (layers, 2 * WIDTH)."""
        cache = torch.zeros(len(ids), 0, LAYER_COUNT, 2 * WIDTH) if cache is None else cache
        indices = torch.arange(cache.shape[1] + ids.shape[1])
        distances = torch.arange(ids.shape[1])[:, None] + cache.shape[1] - indices
        x = self.norm(self.words[ids] + self.positions[positions % POSITION_COUNT] + 0.3 * self.cues(cues))
        rows = []
        for index, layer in enumerate(self.layers):
            x, keys_values = layer(x, cache[:, :, index], distances)
            rows.append(keys_values)
        return self.turn(gelu(self.mix(torch.cat([x, cues], -1)))), x, torch.stack(rows, 2)


def load_pretrained_transformer(vocabulary: list[str]) -> Transformer:
    """Return a `Transformer` with MiniLM's weights. A word's embedding combines those of its word pieces."""
    weights = load_file(model_cache.fetch_file(PRETRAINED_MODEL, "model.safetensors"))
    piece_ids = {piece: index for index, piece in enumerate(load_pretrained_vocabulary())}
    model = Transformer(len(vocabulary))
    for index, word in enumerate(vocabulary):
        pieces = [_PLACEHOLDER_PIECES[word]] if word in _PLACEHOLDER_PIECES else [*_split_pieces(word, piece_ids)]
        vectors = weights["embeddings.word_embeddings.weight"][[piece_ids[piece] for piece in pieces or ["[UNK]"]]]
        model.words[index] = vectors.sum(0) / math.sqrt(len(vectors))
    positions = weights["embeddings.position_embeddings.weight"][1 : POSITION_COUNT + 1]
    model.positions.copy_(positions + weights["embeddings.token_type_embeddings.weight"][0])

    def copy_weights(module: nn.Module, *names: str) -> None:
        parts = ("weight", "bias")
        module.load_state_dict({part: torch.cat([weights[f"{name}.{part}"] for name in names]) for part in parts})

    copy_weights(model.norm, "embeddings.LayerNorm")
    for index, layer in enumerate(model.layers):
        prefix = f"encoder.layer.{index}"
        copy_weights(layer.qkv, *(f"{prefix}.attention.self.{part}" for part in ("query", "key", "value")))
        copy_weights(layer.attention_output, f"{prefix}.attention.output.dense")
        copy_weights(layer.attention_norm, f"{prefix}.attention.output.LayerNorm")
        copy_weights(layer.expand, f"{prefix}.intermediate.dense")
        copy_weights(layer.contract, f"{prefix}.output.dense")
        copy_weights(layer.output_norm, f"{prefix}.output.LayerNorm")
    return model.eval()


def _split_pieces(word: str, piece_ids: dict[str, int], prefix: str = "") -> Iterator[str]:
    """Yield the longest word pieces of `word`, from left to right."""
    for candidate in (prefix, ""):
        if end := next((end for end in range(len(word), 0, -1) if candidate + word[:end] in piece_ids), 0):
            yield candidate + word[:end]
            yield from _split_pieces(word[end:], piece_ids, "##" if word[end - 1].isalpha() else "")
            return


class _InferenceGraph(nn.Module):
    """One conversation's next tokens in, their speaker-change logits and cache rows out."""

    def __init__(self, model: Transformer) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor, cues: Tensor, positions: Tensor, cache: Tensor) -> tuple[Tensor, Tensor]:
        logits, _, rows = self.model(ids[None], cues[None], positions[None], cache[None])
        return logits[0, :, 0], rows[0]


class _QuantizedRows(nn.Module):
    """A matrix stored as 8-bit integers with a scale for each row."""

    def __init__(self, matrix: Tensor) -> None:
        super().__init__()
        self.scales = nn.Buffer(matrix.detach().abs().amax(1, keepdim=True) / 127)
        self.integers = nn.Buffer((matrix.detach() / self.scales).round().to(torch.int8))

    def __getitem__(self, rows: Tensor | slice) -> Tensor:
        return self.integers[rows].float() * self.scales[rows]


class _QuantizedLinear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = _QuantizedRows(linear.weight), linear.bias

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.weight[:].T + self.bias


def export_transformer(model: Transformer, path: Path) -> None:
    """Write `model` as ONNX, with its large matrices in 8 bits.

    ONNX Runtime expands the layers' matrices to 32 bits when it loads them. With 8-bit arithmetic, a prediction
    would vary by about 1% with the number of tokens in its batch.
    """
    model = copy.deepcopy(model)
    words = _QuantizedRows(model.words)
    del model.words
    model.words = words
    for layer in model.layers:
        for name, module in list(layer.named_children()):
            if isinstance(module, nn.Linear):
                setattr(layer, name, _QuantizedLinear(module))
    example = torch.arange(3), torch.zeros(3, FEATURE_COUNT), torch.arange(3), torch.zeros(5, LAYER_COUNT, 2 * WIDTH)
    tokens, cached = {0: torch.export.Dim("tokens")}, {0: torch.export.Dim("cached")}
    exported = torch.onnx.export(
        _InferenceGraph(model).eval(),
        example,
        dynamic_shapes=(tokens, tokens, tokens, cached),
        output_names=["logits", "cache_rows"],
        optimize=False,  # it would store the expanded matrices
    ).model_proto
    graph = exported.graph
    for item in (graph, *graph.node, *graph.value_info, *graph.input, *graph.output, *graph.initializer):
        item.ClearField("metadata_props")  # the exporter records source paths here
    onnx.save(exported, path)
