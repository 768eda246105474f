"""The no-speech guard. A model reads a word such as "yeah" into a cough or a bark."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from crosstalk.providers.local.stt.clip import Clip, ClipWord, Samples
from crosstalk.voice.speech import LISTEN_RATE_HZ

_MAX_WORD_COUNT = 2  # a longer transcript is evidence of speech by itself
_CERTAIN_PROBABILITY = 0.95
_MIN_PITCHED_FRACTION = 0.25
_WINDOW = np.hanning(640)  # three periods of the lowest voice
_HOP_SAMPLES = 160
_MIN_PITCH_HZ, _MAX_PITCH_HZ = 65, 400  # barks, squeaks and rings lie above


def remove_noise_words(words: list[ClipWord], probability: float, clip: Clip) -> list[ClipWord]:
    """Return `words`, or none if they are isolated, their `probability` is doubtful, and `clip` has no human pitch.

    Neither test suffices: a name has a low probability, and a creaky "no" has no pitch.
    """
    is_doubtful = 0 < len(words) <= _MAX_WORD_COUNT and not clip.context_words and probability < _CERTAIN_PROBABILITY
    return [] if is_doubtful and _compute_pitched_fraction(clip.samples) < _MIN_PITCHED_FRACTION else words


def _compute_pitched_fraction(samples: Samples) -> float:
    """Return the fraction of the windows within 6 dB of the peak, a word's vowel, that have a human pitch."""
    windows = sliding_window_view(np.pad(samples, len(_WINDOW)), len(_WINDOW))[::_HOP_SAMPLES]
    energy = np.square(windows).sum(axis=1)
    loud = windows[energy > energy.max() / 4]
    if not len(loud):
        return 0.0
    correlation = _compute_autocorrelation(loud * _WINDOW) / _compute_autocorrelation(_WINDOW)
    inner = correlation[:, 1:-1]
    peaks = np.where((inner > correlation[:, :-2]) & (inner >= correlation[:, 2:]), inner, 0)
    best = peaks.max(axis=1, keepdims=True)
    period = (peaks >= 0.9 * best).argmax(axis=1) + 1  # the first strong peak: later ones are its multiples
    return float(np.mean((best[:, 0] > 0.6) & (period > LISTEN_RATE_HZ / _MAX_PITCH_HZ)))


def _compute_autocorrelation(windows: NDArray[np.float64]) -> NDArray[np.float64]:
    lags = np.fft.irfft(np.abs(np.fft.rfft(windows, 2 * len(_WINDOW))) ** 2)[..., : LISTEN_RATE_HZ // _MIN_PITCH_HZ]
    return lags / lags[..., :1]
