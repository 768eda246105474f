"""The Adam optimizer, for networks that are small enough to train with numpy."""

import numpy as np


class Adam:
    """Updates the arrays of `weights` in place, with decoupled weight decay."""

    def __init__(self, weights: dict[str, np.ndarray], weight_decay: float) -> None:
        self._weights, self._weight_decay, self._step = weights, weight_decay, 0
        self._moments = {name: (np.zeros_like(array), np.zeros_like(array)) for name, array in weights.items()}

    def apply_gradients(self, gradients: dict[str, np.ndarray], learning_rate: float) -> None:
        self._step += 1
        for name, gradient in gradients.items():
            mean, variance = self._moments[name]
            mean += 0.1 * (gradient - mean)
            variance += 0.001 * (gradient**2 - variance)
            update = mean / (1 - 0.9**self._step) / (np.sqrt(variance / (1 - 0.999**self._step)) + 1e-4)
            self._weights[name] -= learning_rate * (update + self._weight_decay * self._weights[name])
