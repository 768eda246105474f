"""Converts Whisper's published weights for CTranslate2, without PyTorch."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from crosstalk.providers.local import model_cache
from crosstalk.providers.local.mel_filters import build_mel_filters
from crosstalk.providers.local.model_cache import list_tokens
from crosstalk.providers.local.whisper.features import FFT_SIZE


def ensure_whisper_directory(repo: str) -> Path:
    """Return the directory with the int8 model and the mel filter bank (`mel.npy`), converting `repo` if needed."""
    return model_cache.ensure_converted(
        f"whisper-{repo}", repo, lambda output_directory: _convert_model(repo, output_directory)
    )


def _convert_model(repo: str, output_directory: Path) -> None:
    from ctranslate2.specs import WhisperSpec
    from safetensors.numpy import load_file

    config, generation, tokenizer = (
        json.loads(model_cache.fetch_file(repo, f"{name}.json").read_bytes())
        for name in ("config", "generation_config", "tokenizer")
    )
    weights = load_file(model_cache.fetch_file(repo, "model.safetensors"))
    spec = WhisperSpec(*(config[f"{s}_{n}"] for s in ("encoder", "decoder") for n in ("layers", "attention_heads")))
    _fill_spec(spec, {name.removeprefix("model."): array.astype(np.float32) for name, array in weights.items()})

    spec.register_vocabulary(list_tokens(tokenizer, config["vocab_size"]))
    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.alignment_heads = generation["alignment_heads"]
    spec.config.lang_ids = sorted(generation["lang_to_id"].values())
    spec.validate()
    spec.optimize(quantization="int8")
    spec.save(str(output_directory))
    np.save(output_directory / "mel.npy", build_mel_filters(config["num_mel_bins"], FFT_SIZE))


def _fill_spec(spec: Any, weights: dict[str, Any]) -> None:
    def set_linear(target: Any, *names: str) -> None:
        """Several names are fused into one matrix. Whisper's keys have no bias."""
        matrices = {name: weights[f"{name}.weight"] for name in names}
        target.weight = np.concatenate(list(matrices.values()))
        target.bias = np.concatenate(
            [weights.get(f"{name}.bias", np.zeros(len(matrix), np.float32)) for name, matrix in matrices.items()]
        )

    def set_layer_norm(target: Any, name: str) -> None:
        target.gamma, target.beta = weights[f"{name}.weight"], weights[f"{name}.bias"]

    def set_attention(target: Any, name: str, *groups: str) -> None:
        for fused, group in zip(target.linear, groups, strict=False):
            set_linear(fused, *(f"{name}.{letter}_proj" for letter in group))
        set_linear(target.linear[-1], f"{name}.out_proj")
        set_layer_norm(target.layer_norm, f"{name}_layer_norm")

    set_linear(spec.encoder.conv1, "encoder.conv1")
    set_linear(spec.encoder.conv2, "encoder.conv2")
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = weights["decoder.embed_tokens.weight"]
    for side, stack in (("encoder", spec.encoder), ("decoder", spec.decoder)):
        stack.position_encodings.encodings = weights[f"{side}.embed_positions.weight"]
        set_layer_norm(stack.layer_norm, f"{side}.layer_norm")
        for number, layer in enumerate(stack.layer):
            name = f"{side}.layers.{number}"
            set_attention(layer.self_attention, f"{name}.self_attn", "qkv")
            if side == "decoder":
                set_attention(layer.attention, f"{name}.encoder_attn", "q", "kv")
            set_linear(layer.ffn.linear_0, f"{name}.fc1")
            set_linear(layer.ffn.linear_1, f"{name}.fc2")
            set_layer_norm(layer.ffn.layer_norm, f"{name}.final_layer_norm")
