"""Parakeet's input: a log-mel spectrogram, normalized over the clip."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from crosstalk.providers.local.stt.clip import Samples

HOP_SAMPLES = 160  # 10 ms
_WINDOW = np.hanning(400).astype(np.float32)
FFT_SIZE = 512
_PREEMPHASIS = 0.97


def compute_features(samples: Samples, filters: Samples) -> Samples:
    """Return one row for each hop of `samples`."""
    emphasized = np.concatenate([samples[:1], samples[1:] - _PREEMPHASIS * samples[:-1]])
    windows = sliding_window_view(np.pad(emphasized, len(_WINDOW) // 2), len(_WINDOW))[:-1:HOP_SAMPLES]
    power = np.abs(np.fft.rfft(windows * _WINDOW, FFT_SIZE)) ** 2
    # Not `@`: BLAS would wake threads that spin on the cores that calls need.
    levels = np.log(np.einsum("tf,mf->tm", power, filters) + 2**-24)
    return np.asarray((levels - levels.mean(axis=0)) / (levels.std(axis=0, ddof=1) + 1e-5), np.float32)
