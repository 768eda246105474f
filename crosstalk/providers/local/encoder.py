"""BERT-family encoders on CTranslate2, converted once from safetensors to int8."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
from ctranslate2.specs import common_spec, transformer_spec
from numpy.typing import NDArray
from safetensors import safe_open
from tokenizers import Tokenizer, Truncation

from crosstalk.providers.local import model_cache

Floats = NDArray[np.float32]

_HEADS = ("pooler.", "classifier.", "qa_outputs.")
_MPNET_NAMES = {
    ".attn.q.": ".self.query.",
    ".attn.k.": ".self.key.",
    ".attn.v.": ".self.value.",
    ".attn.o.": ".output.dense.",
    ".attention.LayerNorm.": ".attention.output.LayerNorm.",
}
_MPNET_MAX_DISTANCE = 128


class Encoder:
    """The backbone runs in CTranslate2, and the task head in numpy. Every method blocks."""

    def __init__(self, repo: str, max_tokens: int, streams: int, tokenizer_repo: str | None = None) -> None:
        model_directory = model_cache.ensure_converted(
            f"{repo}-encoder", repo, lambda model_directory: _convert_model(repo, model_directory)
        )
        self._backbone = ctranslate2.Encoder(
            str(model_directory), compute_type="int8", inter_threads=streams, intra_threads=1
        )
        self._uses_position_ids = _is_mpnet(_read_config(repo))
        self._head = dict(np.load(model_directory / "head.npz"))
        tokenizer = Tokenizer.from_file(model_cache.fetch_file(tokenizer_repo or repo, "tokenizer.json"))
        tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=max_tokens)
        self.tokenizer = tokenizer.compile()

    def encode_texts(self, texts: Sequence[str], question: str | None = None) -> list[tuple[list[int], Floats]]:
        """Return each text's token ids and last hidden states. With `question`, each text is the second of a pair."""
        encodings = [self.tokenizer.encode(text if question is None else (question, text)) for text in texts]
        states: dict[int, Floats] = {}
        for batch in _group_batches([len(encoding) for encoding in encodings]):
            ids, types = [encodings[i].ids for i in batch], [encodings[i].type_ids for i in batch]
            if self._uses_position_ids:
                types = [list(range(len(row))) for row in ids]
            output = np.array(self._backbone.forward_batch(ids, token_type_ids=types).last_hidden_state)
            states |= {i: output[row, : len(ids[row])] for row, i in enumerate(batch)}
        return [(encoding.ids, states[i]) for i, encoding in enumerate(encodings)]

    def compute_logit(self, states: Floats) -> float:
        """Return the single logit of a BERT or RoBERTa sequence classifier for `states`."""
        bert = "classifier.weight" in self._head
        pooler, output = ("pooler.dense", "classifier") if bert else ("classifier.dense", "classifier.out_proj")
        return float(self.apply_linear(output, np.tanh(self.apply_linear(pooler, states[0])))[0])

    def apply_linear(self, name: str, states: Floats) -> Floats:
        """Apply the head's linear layer `name` to `states`."""
        # einsum, since BLAS would wake a thread on every core for so small a product
        product: Floats = np.einsum("...i,oi->...o", states, self._head[f"{name}.weight"]) + self._head[f"{name}.bias"]
        return product


def _group_batches(lengths: Sequence[int]) -> list[list[int]]:
    """Return batches of indices with similar `lengths`, since padding costs as much as tokens do."""
    batches: list[list[int]] = []
    for i in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batches and len(batches[-1]) < 16 and lengths[i] <= lengths[batches[-1][0]] * 1.15 + 2:
            batches[-1].append(i)
        else:
            batches.append([i])
    return batches


def _read_config(repo: str) -> dict[str, Any]:
    config: dict[str, Any] = json.loads(model_cache.fetch_file(repo, "config.json").read_bytes())
    return config


def _is_mpnet(config: dict[str, Any]) -> bool:
    """MPNet has both absolute and relative positions, and CTranslate2 supports only one of them at a time.

    The absolute positions therefore take the place of the token types, which MPNet lacks.
    """
    return bool(config["model_type"] == "mpnet")


def _rename_weight(key: str) -> str:
    """Return the name that BERT has for the weight `key` of BERT, RoBERTa or MPNet."""
    for name, bert_name in _MPNET_NAMES.items():
        key = key.replace(name, bert_name)
    return key.removeprefix("bert.").removeprefix("roberta.")


def _convert_model(repo: str, model_directory: Path) -> None:
    config = _read_config(repo)
    with safe_open(model_cache.fetch_file(repo, "model.safetensors"), "numpy") as file:
        weights = {_rename_weight(key): file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    np.savez(model_directory / "head.npz", **{key: value for key, value in weights.items() if key.startswith(_HEADS)})

    backbone = transformer_spec.TransformerEncoderSpec(
        config["num_hidden_layers"],
        config["num_attention_heads"],
        pre_norm=False,
        activation=common_spec.Activation.GELU,
        layernorm_embedding=True,
        num_source_embeddings=2,
        embeddings_merge=common_spec.EmbeddingsMerge.ADD,
        relative_attention_bias=_is_mpnet(config),
    )

    def set_linear(spec: Any, *names: str) -> None:
        spec.weight = np.concatenate([weights[f"{name}.weight"] for name in names])
        spec.bias = np.concatenate([weights[f"{name}.bias"] for name in names])

    def set_layer_norm(spec: Any, name: str) -> None:
        spec.gamma, spec.beta = weights[f"{name}.LayerNorm.weight"], weights[f"{name}.LayerNorm.bias"]

    first_position = config["pad_token_id"] + 1 if "roberta" in config["model_type"] or _is_mpnet(config) else 0
    backbone.scale_embeddings = False
    backbone.embeddings[0].weight = words = weights["embeddings.word_embeddings.weight"]
    positions = weights["embeddings.position_embeddings.weight"][first_position:]
    if _is_mpnet(config):
        backbone.embeddings[1].weight = positions
        for layer in backbone.layer:
            layer.self_attention.relative_attention_bias = weights["encoder.relative_attention_bias.weight"]
            layer.self_attention.relative_attention_max_distance = np.int32(_MPNET_MAX_DISTANCE)
    else:
        backbone.embeddings[1].weight = weights["embeddings.token_type_embeddings.weight"]
        backbone.position_encodings.encodings = positions
    set_layer_norm(backbone.layernorm_embedding, "embeddings")
    for number, layer in enumerate(backbone.layer):
        prefix = f"encoder.layer.{number}"
        set_linear(
            layer.self_attention.linear[0], *(f"{prefix}.attention.self.{part}" for part in ("query", "key", "value"))
        )
        set_linear(layer.self_attention.linear[1], f"{prefix}.attention.output.dense")
        set_layer_norm(layer.self_attention.layer_norm, f"{prefix}.attention.output")
        set_linear(layer.ffn.linear_0, f"{prefix}.intermediate.dense")
        set_linear(layer.ffn.linear_1, f"{prefix}.output.dense")
        set_layer_norm(layer.ffn.layer_norm, f"{prefix}.output")

    model = transformer_spec.TransformerEncoderModelSpec(backbone)
    model.register_vocabulary([str(number) for number in range(len(words))])  # it is only ever given ids
    model.config.unk_token = "0"
    model.config.layer_norm_epsilon = config["layer_norm_eps"]
    model.validate()
    model.optimize(quantization="int8")
    model.save(str(model_directory))
