"""The neural VAD: a causal LSTM that tells speech near the microphone from distant speech and from noise.

It judges by reverberation, by the level relative to the user's, and by what it has heard in the room so far.
`training/frontend/vad.py` produces its weights.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load_file

from crosstalk.resources import ASSETS
from crosstalk.voice.frontend.features import LEVEL_COUNT, MEASURE_COUNT, TYPICAL_SPEECH_DB, Floats

WEIGHTS_PATH = ASSETS / "frontend" / "vad.safetensors"
WEBRTC_MODE = 2
CONTEXT_FRAMES = 15
"""The model runs on each frame that webrtcvad accepts, and on this many frames after it."""
REVISION_LAGS = (0, 7, 15, 30)
"""The model judges each frame again after this many further frames."""
STARTUP_S = 2.5
"""Distant speech that is present this early in a call is probably not addressed to the agent."""
FEATURE_COUNT = MEASURE_COUNT + 3
NOISE_KURTOSIS_DB = 18.5  # of a whitened envelope without pulses


class SpeechLogOdds(NamedTuple):
    near: float
    """That this frame has near speech."""
    background: float
    """That the room has had distant speech in the last few seconds."""
    distant: list[float]
    """For each of `REVISION_LAGS`, that the audio around that earlier frame has distant speech and no near speech."""


def build_features(measures_db: Floats, user_db: float | None, is_startup: bool) -> Floats:
    """Return the model's input for `measures_db`. `user_db` is the user's peak level, or None if it is unknown."""
    reference_db = TYPICAL_SPEECH_DB if user_db is None else user_db
    features = np.empty((*measures_db.shape[:-1], FEATURE_COUNT), np.float32)
    features[..., :LEVEL_COUNT] = (measures_db[..., :LEVEL_COUNT] - (reference_db - 15)) / 20
    features[..., LEVEL_COUNT:MEASURE_COUNT] = np.maximum(measures_db[..., LEVEL_COUNT:] - NOISE_KURTOSIS_DB, -2) / 2
    features[..., MEASURE_COUNT:] = (reference_db - TYPICAL_SPEECH_DB) / 20, user_db is None, is_startup
    return features


@cache
def load_weights() -> dict[str, Floats]:
    return {name: array.astype(np.float32) for name, array in load_file(WEIGHTS_PATH).items()}


class VADModel:
    """The model's state in one call."""

    def __init__(self) -> None:
        self._weights = load_weights()
        self._previous_features = np.zeros(FEATURE_COUNT, np.float32)
        self._output = self._cell = np.zeros(self._weights["head.weight"].shape[1], np.float32)

    def predict_frame(self, features: Floats) -> SpeechLogOdds:
        weights, hidden = self._weights, np.concatenate([features, self._previous_features])
        for layer in ("input", "hidden"):
            hidden = np.maximum(weights[f"{layer}.weight"] @ hidden + weights[f"{layer}.bias"], 0)
        gates = weights["lstm.weight"] @ np.concatenate([hidden, self._output]) + weights["lstm.bias"]
        # The export halves the weights of the sigmoid gates, since sigmoid(x) = (1 + tanh(x / 2)) / 2.
        activations = np.tanh(gates).reshape(4, -1)
        input_gate, forget_gate, _, output_gate = 0.5 + 0.5 * activations
        self._cell = forget_gate * self._cell + input_gate * activations[2]
        self._output, self._previous_features = output_gate * np.tanh(self._cell), features
        near, background, *distant = (weights["head.weight"] @ self._output + weights["head.bias"]).tolist()
        return SpeechLogOdds(near, background, distant)
