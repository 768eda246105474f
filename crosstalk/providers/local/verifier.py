"""Answer verification with an instruction-tuned T5 model on CTranslate2. It generates no text."""

import json
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
from ctranslate2.specs import common_spec, transformer_spec
from safetensors import safe_open
from tokenizers import Tokenizer

from crosstalk.nlu.retrieval_models import Vectors
from crosstalk.providers.local import model_cache

_PROMPT = 'Does the sentence "{text}" provide a valid answer to the question "{question}"'
_MAX_TEXT_CHARACTERS = 600
_START = "start"


class Verifier:
    """Runs the encoder and one step of the decoder. Every method blocks."""

    def __init__(self, repo: str, streams: int) -> None:
        directory = model_cache.ensure_converted(f"{repo}-verifier", repo, lambda path: _convert_model(repo, path))
        self._model = ctranslate2.Translator(
            str(directory), compute_type="int8", inter_threads=streams, intra_threads=1
        )
        self._tokenizer = _load_tokenizer(repo)

    def score_answer(self, question: str, text: str) -> Vectors:
        """Return the log-odds that `text` answers `question`, followed by the decoder's last hidden state."""
        ids = self._tokenizer.encode(_PROMPT.format(question=question, text=text[:_MAX_TEXT_CHARACTERS])).ids
        [result] = self._model.translate_batch(
            [list(map(str, ids))], beam_size=1, min_decoding_length=0, max_decoding_length=1, return_logits_vocab=True
        )
        logits: Vectors = np.array(result.logits[0][0])
        return logits[1:]


def _load_tokenizer(repo: str) -> Any:
    return Tokenizer.from_file(model_cache.fetch_file(repo, "tokenizer.json")).compile()


def _convert_model(repo: str, model_directory: Path) -> None:
    config = json.loads(model_cache.fetch_file(repo, "config.json").read_bytes())
    with safe_open(model_cache.fetch_file(repo, "model.safetensors"), "numpy") as file:
        weights = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    model = transformer_spec.TransformerSpec.from_config(
        (config["num_layers"], config["num_decoder_layers"]),
        config["num_heads"],
        activation=common_spec.Activation.GELUTanh,
        ffn_glu=True,
        relative_attention_bias=True,
        rms_norm=True,
    )

    def set_attention(spec: Any, prefix: str, name: str, groups: tuple[str, ...]) -> None:
        spec.queries_scale = 1.0
        spec.layer_norm.gamma = weights[f"{prefix}.layer_norm.weight"]
        for linear, parts in zip(spec.linear, groups, strict=True):
            linear.weight = np.concatenate([weights[f"{prefix}.{name}.{part}.weight"] for part in parts])

    for name, stack in (("encoder", model.encoder), ("decoder", model.decoder)):
        stack.scale_embeddings = False
        stack.layer_norm.gamma = weights[f"{name}.final_layer_norm.weight"]
        position_bias = weights[f"{name}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"]
        for number, layer in enumerate(stack.layer):
            prefix = f"{name}.block.{number}.layer"
            set_attention(layer.self_attention, f"{prefix}.0", "SelfAttention", ("qkv", "o"))
            layer.self_attention.relative_attention_bias = position_bias
            layer.self_attention.relative_attention_max_distance = np.int32(config["relative_attention_max_distance"])
            if name == "decoder":
                set_attention(layer.attention, f"{prefix}.1", "EncDecAttention", ("q", "kv", "o"))
            prefix += ".2" if name == "decoder" else ".1"
            layer.ffn.layer_norm.gamma = weights[f"{prefix}.layer_norm.weight"]
            layer.ffn.linear_0.weight = weights[f"{prefix}.DenseReluDense.wi_0.weight"]
            layer.ffn.linear_0_noact.weight = weights[f"{prefix}.DenseReluDense.wi_1.weight"]
            layer.ffn.linear_1.weight = weights[f"{prefix}.DenseReluDense.wo.weight"]

    words, output = weights["shared.weight"], weights["lm_head.weight"]
    tokenizer = _load_tokenizer(repo)
    yes, no = (output[tokenizer.encode(word).ids[0]] for word in ("yes", "no"))
    model.encoder.embeddings[0].weight = words
    # The output layer replaces the vocabulary with the start token, "yes" less "no", and an identity matrix.
    projection = np.vstack([np.zeros_like(yes), yes - no, np.eye(len(yes), dtype=np.float32)])
    model.decoder.projection.weight = projection
    model.decoder.embeddings.weight = words[[config["decoder_start_token_id"]] * len(projection)]
    model.register_source_vocabulary([str(number) for number in range(len(words))])  # it is only ever given ids
    model.register_target_vocabulary([_START, *map(str, range(len(projection) - 1))])
    model.config.decoder_start_token, model.config.unk_token = _START, "0"
    model.config.layer_norm_epsilon = config["layer_norm_epsilon"]
    model.validate()
    model.optimize(quantization="int8")
    model.save(str(model_directory))
