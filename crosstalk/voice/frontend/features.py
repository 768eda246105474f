"""Levels and spectra of 20 ms frames. Levels are in dB relative to one step of PCM16, so full scale is 90 dB."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from crosstalk.voice.speech import FRAME_BYTES

type Floats = NDArray[np.float32]

FRAME_LENGTH = FRAME_BYTES // 2
WINDOW_LENGTH = 512
TYPICAL_SPEECH_DB = 75.0
"""The level of the loudest frame of speech that is close to the microphone."""

# The window peaks near its end, so that an onset shows in the frame that contains it.
_WINDOW = np.concatenate([np.hanning(832)[:416], np.hanning(192)[96:]]).astype(np.float32) / 16
# In FFT bins of 31.25 Hz: bands narrow enough to resolve harmonics, and four bands above the telephone's.
_BAND_STARTS = np.array([*range(2, 66, 2), *range(66, 122, 4), 122, 144, 176, 208])
_SUBFRAME_COUNT = 8  # 2.5 ms resolves the glottal pulses, which reverberation smears
_PULSE_BINS = slice(8, 152)  # 250 to 4,750 Hz
_PULSE_BAND_COUNT, _PULSE_ENVELOPE_LENGTH = 3, 64

BAND_COUNT = len(_BAND_STARTS)
LEVEL_COUNT = BAND_COUNT + _SUBFRAME_COUNT
MEASURE_COUNT = LEVEL_COUNT + _PULSE_BAND_COUNT


def compute_level_db(samples: Floats) -> float:
    """Return the mean power of `samples` in dB."""
    return 10 * math.log10(float(samples @ samples) / len(samples) + 1)


def decode_pcm(pcm: bytes) -> Floats:
    return np.frombuffer(pcm, "<i2").astype(np.float32)


def encode_pcm(samples: Floats) -> bytes:
    return samples.clip(-32768, 32767).astype("<i2").tobytes()


def split_windows(samples: Floats) -> Floats:
    """Return views of `WINDOW_LENGTH` samples, a frame apart. The last one ends with `samples`."""
    return sliding_window_view(samples[(len(samples) - WINDOW_LENGTH) % FRAME_LENGTH :], WINDOW_LENGTH)[::FRAME_LENGTH]


def append_samples(history: Floats, samples: Floats) -> None:
    """Shift `samples` into the end of `history`, in place."""
    history[: -len(samples)] = history[len(samples) :]
    history[-len(samples) :] = samples


def compute_band_powers(windows: Floats) -> Floats:
    """Return the power in each frequency band of `windows`, whose last axis has `WINDOW_LENGTH` samples."""
    return _sum_bands(np.abs(np.fft.rfft(windows * _WINDOW)))


def measure_windows(windows: Floats) -> Floats:
    """Return `MEASURE_COUNT` values in dB for the frame that ends each of `windows`.

    They are the levels of its bands and of its subframes, and then the kurtosis of its whitened envelope in each pulse
    band. Speech near the microphone has its energy in glottal pulses, and reverberation randomizes their phase.
    """
    shape, spectra = windows.shape[:-1], np.fft.rfft(windows * _WINDOW)
    magnitudes = np.abs(spectra)
    differences = windows[..., -FRAME_LENGTH:] - windows[..., -FRAME_LENGTH - 1 : -1]
    subframes = differences.reshape(*shape, _SUBFRAME_COUNT, FRAME_LENGTH // _SUBFRAME_COUNT)
    phases = spectra[..., _PULSE_BINS] / (magnitudes[..., _PULSE_BINS] + 1)
    phases = phases.reshape(*shape, _PULSE_BAND_COUNT, phases.shape[-1] // _PULSE_BAND_COUNT)
    envelopes = np.abs(np.fft.ifft(phases, _PULSE_ENVELOPE_LENGTH, norm="ortho")) ** 2
    powers = [_sum_bands(magnitudes), np.vecdot(subframes, subframes), np.vecdot(envelopes, envelopes)]
    measures_db: Floats = 10 * np.log10(np.concatenate(powers, axis=-1) + 1)
    return measures_db


def _sum_bands(magnitudes: Floats) -> Floats:
    return np.add.reduceat(magnitudes**2, _BAND_STARTS, axis=-1)
