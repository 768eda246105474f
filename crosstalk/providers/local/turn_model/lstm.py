"""The end-of-turn language model: two LSTM layers over tokens and timing features, run incrementally in numpy."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from crosstalk.errors import ProviderError
from crosstalk.providers.local.turn_model.features import BRIEF_TURN_INDEX, FEATURE_COUNT, get_placeholder_token

WEIGHTS_FORMAT = 1
GENRES = ("chat", "meeting", "call")

Vector = NDArray[np.float32]


@dataclass(frozen=True, slots=True)
class LSTMState:
    """The recurrent state, whose size is independent of the conversation's length."""

    token: Vector
    layers: tuple[tuple[Vector, Vector], ...]
    """Each layer's output and cell."""

    @property
    def output(self) -> Vector:
        return self.layers[-1][0]


class TurnLogOdds(NamedTuple):
    change: float
    """Of a speaker change, given a pause. It includes `prior`."""
    stop: float
    prior: float
    """The part of `change` that the genre accounts for."""


def _sigmoid(x: Vector) -> Vector:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * x))


class TurnLSTM:
    """The model in a safetensors `file`. Raises `ProviderError` if it is unreadable or in a newer format."""

    def __init__(self, file: Path) -> None:
        try:
            with safe_open(file, "numpy") as saved:
                metadata = saved.metadata()
                if int(metadata["format"]) > WEIGHTS_FORMAT:
                    raise ProviderError(f"{file} is in format {metadata['format']}: upgrade Crosstalk to read it")
                names = saved.keys()
                self._weights: dict[str, Vector] = {name: saved.get_tensor(name).astype(np.float32) for name in names}
        except (OSError, SafetensorError) as error:
            raise ProviderError(f"The predictor's weights cannot be read ({error}): reinstall Crosstalk") from None
        self.corpora: list[str] = json.loads(metadata["corpora"])
        self.vocabulary: list[str] = metadata["vocabulary"].split()
        self._rows = {token: row for row, token in enumerate(self.vocabulary)}
        zeros = np.zeros(self._weights["lstm.0.recurrent"].shape[1], np.float32)
        self.initial_state = LSTMState(
            np.zeros(self._weights["lstm.0.weight"].shape[1], np.float32), ((zeros, zeros),) * 2
        )

    def get_token_id(self, token: str) -> int:
        """Return the index in `vocabulary` of `token`, or of its placeholder."""
        return self._rows[token if token in self._rows else get_placeholder_token(token)]

    def run_token(self, state: LSTMState, token_id: int, features: list[float]) -> LSTMState:
        """Return the state after the token `token_id` and its `features`."""
        layer_input = first = np.concatenate([self._weights["embeddings"][token_id], features], dtype=np.float32)
        layers = []
        for index, (output, cell) in enumerate(state.layers):
            gates = self._apply_linear(f"lstm.{index}", layer_input) + self._weights[f"lstm.{index}.recurrent"] @ output
            input_gate, forget_gate, _, output_gate = _sigmoid(gates).reshape(4, -1)
            cell = forget_gate * cell + input_gate * np.tanh(gates.reshape(4, -1)[2])
            layer_input = output_gate * np.tanh(cell)
            layers.append((layer_input, cell))
        return LSTMState(first, tuple(layers))

    def predict_turn(self, state: LSTMState, is_call: bool) -> TurnLogOdds:
        """Return the log odds of a speaker change and of a pause after `state`.

        A pause ends a turn far more often in a call than in a chat, so the genre's prior is added; unless `is_call`,
        the genre is inferred.
        """
        mixed = np.maximum(self._apply_linear("mix", np.concatenate([state.output, state.token])), 0)
        (change, stop, complete), priors = self._apply_linear("turn", mixed), self._weights["priors"]
        prior = priors[GENRES.index("call")]
        if not is_call:
            odds = np.exp(self._apply_linear("genre", state.output))
            prior = odds @ priors / odds.sum()
        # A lone "yes" takes nobody's turn in a transcript, but an agent must answer it.
        is_brief_answer = is_call and state.token[BRIEF_TURN_INDEX - FEATURE_COUNT]
        return TurnLogOdds(float(complete if is_brief_answer else change + prior), float(stop), float(prior))

    def predict_next_words(self, state: LSTMState, switched: bool, count: int) -> list[str]:
        """Return the `count` most probable next words among the displayable ones, which lead the vocabulary."""
        query = self._apply_linear("word", np.append(state.output, np.float32(switched)))
        bias = self._weights["shown_bias"]
        scores = self._weights["embeddings"][: len(bias)] @ query + bias
        return [self.vocabulary[row] for row in np.argsort(-scores)[:count]]

    def _apply_linear(self, name: str, x: Vector) -> Vector:
        output: Vector = self._weights[f"{name}.weight"] @ x + self._weights[f"{name}.bias"]
        return output
