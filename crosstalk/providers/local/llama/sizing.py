"""Chooses between a small and a large LLM from the speed at which this machine generates replies."""

import statistics
from collections.abc import Sequence
from itertools import pairwise

from crosstalk.providers.local import scheduler

SMALL_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
LARGE_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"

SPEAKING_TOKENS_PER_S = 4.0
"""About 180 words a minute."""
_SIZE_RATIO = 4.7
_SPEED_MARGIN = 2.0
"""The large model must have speed to spare, for a second reply and for the STT and TTS of its call."""
_MIN_THREAD_COUNT = 2
"""With one thread, the large model reads a prompt for several seconds before its first token."""
_MIN_MEMORY_BYTES = 12 * 10**9
"""The conversion maps 3.4 GB of weights and holds 1.8 GB of output, beside the other models."""
_MIN_TOKEN_COUNT = 16


def measure_tokens_per_s(token_times_s: Sequence[float]) -> float | None:
    """Return the median rate of tokens generated at `token_times_s`, or None if there are too few to measure."""
    if len(token_times_s) < _MIN_TOKEN_COUNT:
        return None
    return 1 / max(statistics.median(later - earlier for earlier, later in pairwise(token_times_s)), 1e-6)


def can_run_large_model(small_tokens_per_s: float, thread_count: int) -> bool:
    """Return whether a machine that runs the small model at `small_tokens_per_s` can speak with the large one."""
    return (
        thread_count >= _MIN_THREAD_COUNT
        and small_tokens_per_s / _SIZE_RATIO >= _SPEED_MARGIN * SPEAKING_TOKENS_PER_S
        and scheduler.get_memory_bytes() >= _MIN_MEMORY_BYTES
    )
