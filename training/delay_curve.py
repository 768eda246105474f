"""Fits the endpointing delay curve to held-out predictions, at a given cut-in rate.

If the durations of holds are exponentially distributed, the optimal delay falls linearly with the log odds of a change
until it reaches the shortest pause. Fitting only that line and its cap keeps the curve from following single pauses.
"""

from itertools import product

import numpy as np

from crosstalk.providers.local.turn_model.features import PAUSE_S

PROBABILITIES = (0.0, 0.1, 0.3, 0.5, 0.7, 0.85, 0.93, 0.97, 1.0)
_LOG_ODDS = np.log(np.divide(np.add(PROBABILITIES, 1e-3), np.subtract(1 + 1e-3, PROBABILITIES)))


def evaluate_curve(
    delays_s: np.ndarray, p_change: np.ndarray, is_change: np.ndarray, durations_s: np.ndarray
) -> tuple[float, float]:
    """Return the mean delay at changes and the cut-in rate at holds, with `delays_s` at `PROBABILITIES`."""
    pause_delays_s = np.interp(p_change, PROBABILITIES, delays_s)
    return pause_delays_s[is_change].mean(), (durations_s > pause_delays_s)[~is_change].mean()


def fit_delay_curve(
    p_change: np.ndarray, is_change: np.ndarray, durations_s: np.ndarray, cut_in_rate: float
) -> np.ndarray:
    """Return the delays at `PROBABILITIES` with the least mean that cut into at most `cut_in_rate` of the holds."""
    grid = product(np.arange(0.1, 1, 0.02), np.arange(0, 6, 0.1), (2.0, 2.5))
    curves = [np.clip(PAUSE_S + slope * (knee - _LOG_ODDS), PAUSE_S, cap_s).round(2) for slope, knee, cap_s in grid]
    results = [evaluate_curve(curve, p_change, is_change, durations_s) for curve in curves]
    return curves[np.argmin([mean_delay_s if rate <= cut_in_rate else np.inf for mean_delay_s, rate in results])]
