"""The last stage of the predictor: it combines the two language models, and then adds the evidence of prosody."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file

from crosstalk.errors import ProviderError


class Fusion:
    """`weights` are those that training/fusion.py fits."""

    def __init__(self, weights: Mapping[str, NDArray[np.floating]]) -> None:
        self._weights = weights

    def combine_text(self, lstm_log_odds: float, transformer_log_odds: float) -> float:
        """Return the log odds of a speaker change after a caller's word, from those of the two language models."""
        return float(self._weights["text"] @ (lstm_log_odds, transformer_log_odds, 1))

    def add_prosody(self, text_log_odds: float, prosody: NDArray[np.float32]) -> float:
        """Return `text_log_odds` corrected by a network over it and the features `prosody`."""
        weights = self._weights
        inputs = np.clip((np.concatenate([prosody, [text_log_odds]]) - weights["mean"]) / weights["deviation"], -3, 3)
        # einsum, because BLAS would wake a thread on every core for so small a product.
        hidden = np.maximum(np.einsum("oi,i->o", weights["hidden.weight"], inputs) + weights["hidden.bias"], 0)
        return text_log_odds + float(weights["output.weight"][0] @ hidden + weights["output.bias"][0])


def load_fusion(file: Path) -> Fusion:
    """Return the `Fusion` in a safetensors `file`. Raises `ProviderError` if it is unreadable."""
    try:
        return Fusion(load_file(file))
    except (OSError, SafetensorError) as error:
        raise ProviderError(f"{file} cannot be read ({error}): reinstall Crosstalk") from None
