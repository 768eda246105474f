"""Locates or downloads the LLM's GGUF file, or converts one from safetensors without PyTorch."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from crosstalk.errors import BadInputError
from crosstalk.providers.local import model_cache
from crosstalk.providers.local.model_cache import list_tokens


def ensure_gguf_file(model: str) -> Path:
    """Return the GGUF path for `model`: a GGUF file, "owner/name/file.gguf" on the hub, or a SmolLM2 repository or
    directory.
    """
    if not model.lower().endswith(".gguf"):
        directory = model_cache.ensure_converted(
            f"llama-{model}", model, lambda output_directory: _convert_model(model, output_directory / "model.gguf")
        )
        return directory / "model.gguf"
    path = Path(model).expanduser()
    if path.is_file():
        return path
    if path.is_absolute() or len(path.parts) < 3 or path.parent.is_dir():
        raise BadInputError(f"embedded.model: there is no file {model}")
    return model_cache.fetch_file("/".join(path.parts[:2]), "/".join(path.parts[2:]))


def _convert_model(repo: str, file: Path) -> None:
    import gguf
    import ml_dtypes  # noqa: F401  (registers bfloat16 with numpy)
    from safetensors import safe_open

    config, tokenizer, chat = (
        json.loads(model_cache.fetch_file(repo, f"{name}.json").read_bytes())
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    if config["model_type"] != "llama" or config["torch_dtype"] != "bfloat16" or config.get("rope_scaling"):
        raise BadInputError(f"embedded.model: only SmolLM2 is converted; for {repo}, name a GGUF file")
    writer = gguf.GGUFWriter(file, "llama")
    _write_metadata(writer, config)
    special = {added["id"] for added in tokenizer["added_tokens"]}
    kinds = gguf.TokenType
    writer.add_token_list(list_tokens(tokenizer, config["vocab_size"]))
    writer.add_token_types([kinds.CONTROL if i in special else kinds.NORMAL for i in range(config["vocab_size"])])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_chat_template(chat["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    with safe_open(model_cache.fetch_file(repo, "model.safetensors"), "numpy") as tensors:
        for name in tensors.keys():  # noqa: SIM118
            array = tensors.get_tensor(name).astype(np.float32)
            # RoPE: llama.cpp pairs adjacent dimensions, the original pairs halves.
            if heads := rotated.get(name.split(".")[-2]):
                array = array.reshape(heads, 2, -1, array.shape[1]).swapaxes(1, 2).reshape(array.shape)
            kind = gguf.GGMLQuantizationType.Q8_0 if array.ndim == 2 else gguf.GGMLQuantizationType.F32
            writer.add_tensor(str(names.get_name(name, (".weight",))), gguf.quantize(array, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _write_metadata(writer: Any, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(float(config["rope_theta"]))
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
