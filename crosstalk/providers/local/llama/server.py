"""Starts llama.cpp's server in this process."""

import mmap
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any

from crosstalk.errors import ProviderError
from crosstalk.providers.local import scheduler

# Its threads spin while they wait for each other, so one that must share a core with a call slows all tenfold.
THREAD_COUNT = min(max(1, scheduler.CORE_COUNT // 2), 4)
SLOT_COUNT = 2  # replies written at once; each keeps its own prompt cached
_TEMPLATE_KEY = b"tokenizer.chat_template\x08\0\0\0"  # with the type code of a string
_MAX_METADATA_BYTES = 32 << 20


def has_forced_thoughts(file: Path) -> bool:
    """Return whether the chat template in the GGUF `file` always ends the prompt with `<think>`.

    The `gguf` package would parse the whole vocabulary first, which takes seconds.
    """
    with (
        suppress(ValueError),
        file.open("rb") as stream,
        mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        if (index := data.find(_TEMPLATE_KEY, 0, _MAX_METADATA_BYTES)) >= 0:
            start = index + len(_TEMPLATE_KEY) + 8  # after the string's length
            template = data[start : start + int.from_bytes(data[start - 8 : start], "little")]
            ending = template.rpartition(b"add_generation_prompt")[2]
            return b"<think>" in ending and b"</think>" not in ending and b"enable_thinking" not in template
    return False


def start_server(file: Path, context_tokens: int) -> Any:
    """Load the GGUF `file`, with `context_tokens` for each slot. Blocks. Raises `ProviderError`."""
    try:
        import xllamacpp
    except ImportError as error:
        raise ProviderError(f"llama.cpp cannot start ({error}); on Debian or Ubuntu: apt install libgomp1") from None

    params = xllamacpp.CommonParams()
    params.model.path = str(file)
    params.n_parallel = SLOT_COUNT
    params.n_ctx = SLOT_COUNT * context_tokens
    params.n_batch = params.n_ubatch = 64
    params.n_cache_reuse = 8  # when the oldest turn is dropped, the rest is shifted instead of read again
    params.cache_ram_mib = 256  # prompts of conversations that are not in a slot
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = THREAD_COUNT
    params.fit_params = params.warmup = False
    params.verbosity = -1
    # The library always listens on a free loopback port. Nobody knows this key, so nobody can use it.
    params.api_keys = [secrets.token_hex()]
    params.ui = False
    params.n_threads_http = 1
    try:
        return xllamacpp.Server(params)
    except RuntimeError:
        raise ProviderError(f"llama.cpp cannot load {file}; is it a whole GGUF file?") from None
