"""The end-of-turn transformer: a fine-tuned, causal MiniLM, run incrementally by ONNX Runtime."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from crosstalk.errors import ProviderError

CONTEXT_TOKENS = 48
"""Each layer attends to this many tokens, so the cost of a token is independent of the conversation's length."""


@dataclass(frozen=True, slots=True)
class TransformerState:
    """The state after `token_count` tokens."""

    token_count: int
    cache: NDArray[np.float32]
    """The keys and values of the tokens that the next one can attend to."""
    log_odds: float
    """Of a speaker change after the last token, without the genre's prior."""


class TurnTransformer:
    """The model in an ONNX `file`. Raises `ProviderError` if it is unreadable. Safe to share between threads."""

    def __init__(self, file: Path) -> None:
        import onnxruntime  # slow to import, and unused with another predictor

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the scheduler already has a thread for each core
        try:
            self._session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base class
            raise ProviderError(f"{file} cannot be loaded ({type(error).__name__}): reinstall Crosstalk") from None
        cache_row_shape = self._session.get_inputs()[-1].shape[1:]
        self.initial_state = TransformerState(0, np.zeros((0, *cache_row_shape), np.float32), 0.0)

    def run_tokens(self, state: TransformerState, tokens: Sequence[tuple[int, list[float]]]) -> list[TransformerState]:
        """Return the state after each of `tokens`, an id with its features. One batch is far cheaper than many."""
        if not tokens:
            return []
        token_ids, features = zip(*tokens, strict=True)
        inputs = {
            "ids": np.array(token_ids, np.int64),
            "cues": np.array(features, np.float32),
            "positions": state.token_count + np.arange(len(token_ids), dtype=np.int64),
            "cache": state.cache,
        }
        logits, rows = self._session.run(None, inputs)
        cache = np.concatenate([state.cache, rows])
        return [
            TransformerState(state.token_count + count, cache[: len(state.cache) + count][1 - CONTEXT_TOKENS :], logit)
            for count, logit in enumerate(logits.tolist(), 1)
        ]
