"""Finds the agent's audio in the input, by generalized cross-correlation with the phase transform (GCC-PHAT)."""

import numpy as np

from crosstalk.voice.frontend.features import Floats, compute_band_powers, split_windows
from crosstalk.voice.speech import LISTEN_RATE_HZ

INPUT_LENGTH = 4096
MAX_DELAY_LENGTH = 12288  # 768 ms

# Unrelated speech stays below one of these two, and echo in a reverberant room mostly exceeds both.
_MIN_COHERENCE, _MIN_CORRELATION = 0.14, 0.27
_MIN_BAND_COUNT = 12  # within 30 dB of the strongest; a tone has fewer, and has no measurable delay

_FFT_LENGTH = INPUT_LENGTH + MAX_DELAY_LENGTH
_BINS = slice(200 * _FFT_LENGTH // LISTEN_RATE_HZ, 3600 * _FFT_LENGTH // LISTEN_RATE_HZ)
_TAPER_LENGTH = 256


def _build_window(length: int) -> Floats:
    """Return a flat window with tapered ends, since the two signals' cut edges would correlate."""
    rise, fall = np.split(np.hanning(2 * _TAPER_LENGTH), 2)
    return np.concatenate([rise, np.ones(length - 2 * _TAPER_LENGTH), fall], dtype=np.float32)


_INPUT_WINDOW, _REFERENCE_WINDOW = _build_window(INPUT_LENGTH), _build_window(_FFT_LENGTH)


def get_delayed_samples(samples: Floats, delay: int, length: int) -> Floats:
    """Return the `length` samples that end `delay` samples before the end of `samples`."""
    return samples[len(samples) - delay - length : len(samples) - delay]


def find_echo_delay(samples: Floats, reference: Floats) -> int | None:
    """Return the delay of `reference` in `samples` as a sample count, or None if they are unrelated.

    The arrays end at the same instant. `samples` has `INPUT_LENGTH` samples, and `reference` `MAX_DELAY_LENGTH` more.
    """
    cross_spectrum = (
        np.fft.rfft(reference * _REFERENCE_WINDOW)[_BINS]
        * np.fft.rfft(samples * _INPUT_WINDOW, _FFT_LENGTH)[_BINS].conj()
    )
    phases = np.zeros(_FFT_LENGTH // 2 + 1, np.complex64)
    phases[_BINS] = cross_spectrum / (np.abs(cross_spectrum) + 1)
    coherences = np.abs(np.fft.irfft(phases)[MAX_DELAY_LENGTH::-1]) * (_FFT_LENGTH / 2 / len(cross_spectrum))
    # At the extreme delays, the two windows' edges coincide.
    delay = _TAPER_LENGTH + int(coherences[_TAPER_LENGTH:-_TAPER_LENGTH].argmax())
    if coherences[delay] < _MIN_COHERENCE:
        return None
    source = get_delayed_samples(reference, delay, INPUT_LENGTH)
    first, second = np.diff(samples), np.diff(source)
    if abs(first @ second) <= _MIN_CORRELATION * np.linalg.norm(first) * np.linalg.norm(second):
        return None
    band_powers = compute_band_powers(split_windows(source)).sum(axis=0)
    return delay if np.count_nonzero(band_powers > band_powers.max() / 1000) >= _MIN_BAND_COUNT else None
