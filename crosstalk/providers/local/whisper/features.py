"""Whisper's input: a log-mel spectrogram."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from crosstalk.providers.local.stt.clip import Samples

HOP_SAMPLES = 160  # 10 ms
FFT_SIZE = 400
_SPECTRUM_WINDOW = np.hanning(FFT_SIZE + 1)[:-1].astype(np.float32)


def compute_log_mel(samples: Samples, filters: Samples, frame_count: int) -> Samples:
    """Return Whisper's log-mel input for `samples`, padded with silence to `frame_count` hops."""
    padded = np.pad(np.pad(samples, (0, 3 * HOP_SAMPLES)), len(_SPECTRUM_WINDOW) // 2, mode="reflect")
    windows = sliding_window_view(padded, len(_SPECTRUM_WINDOW))[::HOP_SAMPLES][:frame_count]
    power = np.abs(np.fft.rfft(windows * _SPECTRUM_WINDOW)) ** 2
    # Not `@`: BLAS would wake threads that spin on the cores that calls need.
    level = np.log10(np.maximum(np.einsum("mf,tf->mt", filters, power), 1e-10))
    floor = level.max() - 8
    level = np.pad(np.maximum(level, floor), ((0, 0), (0, frame_count - len(windows))), constant_values=max(floor, -10))
    return np.ascontiguousarray((level[None] + 4) / 4, np.float32)
