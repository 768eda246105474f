"""The mel filter bank of the STT models' input."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from crosstalk.providers.local.stt.clip import Samples
from crosstalk.voice.speech import LISTEN_RATE_HZ


def build_mel_filters(count: int, fft_size: int) -> Samples:
    """Return `count` triangular filters of equal area on Slaney's mel scale, which is linear up to 1 kHz (15 mel)."""
    mels = np.linspace(0, 15 + 27 * np.log(LISTEN_RATE_HZ / 2000) / np.log(6.4), count + 2)
    edges_hz = np.where(mels < 15, mels * 1000 / 15, 1000 * 6.4 ** ((mels - 15) / 27))
    bins_hz = np.fft.rfftfreq(fft_size, 1 / LISTEN_RATE_HZ)
    triangles = sliding_window_view(edges_hz, 3)
    return np.array([np.interp(bins_hz, edges, [0, 2 / (edges[2] - edges[0]), 0]) for edges in triangles], np.float32)
