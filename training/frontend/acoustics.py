"""Levels, room responses and channels, for simulated calls."""

import numpy as np
import soxr

from crosstalk.voice.frontend.features import FRAME_LENGTH
from crosstalk.voice.speech import LISTEN_RATE_HZ as RATE_HZ

SCENE_LENGTH = 1200 * FRAME_LENGTH
FFT_LENGTH = 400_000  # holds a scene and a room's response
TIMES_S = np.arange(SCENE_LENGTH, dtype=np.float32) / RATE_HZ
TELEPHONE_RATE_HZ = 8000
_FREQUENCIES_HZ = np.fft.rfftfreq(FFT_LENGTH, 1 / RATE_HZ).astype(np.float32)


def compute_frame_levels_db(samples):
    frames = samples[: len(samples) // FRAME_LENGTH * FRAME_LENGTH].reshape(-1, FRAME_LENGTH)
    return 10 * np.log10(np.vecdot(frames, frames) / FRAME_LENGTH + 1e-3)


def scale_to_peak(samples, peak_db):
    samples = samples.astype(np.float32)
    return samples * np.float32(10 ** ((peak_db - compute_frame_levels_db(samples).max()) / 20))


def create_room_response(rng, rt60_s, direct_ratio_db):
    """Return a unit-energy impulse response whose direct path is `direct_ratio_db` above its reflections."""
    times_s = TIMES_S[: int(rt60_s * RATE_HZ)]
    tail = rng.standard_normal(len(times_s)) * 10 ** (-3 * times_s / rt60_s)
    if rng.random() < 0.6:  # early reflections are sparse, and high frequencies decay faster
        density = np.minimum(0.005 + (times_s / rng.uniform(0.03, 0.1)) ** 2, 1)
        tail *= (rng.random(len(tail)) < density) / np.sqrt(density)
        damping = np.minimum(times_s / rt60_s * rng.uniform(0, 4), 1)
        tail = (1 - damping) * tail + damping * np.convolve(tail, np.hanning(7) / 2, "same")
    tail[: int(rng.uniform(0.001, 0.012) * RATE_HZ)] = 0
    tail *= 10 ** (-direct_ratio_db / 20) / np.linalg.norm(tail)
    tail[0] = 1
    return (tail / np.linalg.norm(tail)).astype(np.float32)


def create_device_response(rng):
    """Return a unit-energy impulse response of a few milliseconds, which colours speech and disperses its pulses."""
    length = rng.integers(8, 160)
    response = rng.standard_normal(length) * np.exp(-4 * np.arange(length) / length)
    response *= 10 ** (rng.uniform(-12, 6) / 20) / np.linalg.norm(response)
    response[0] = 1
    return (response / np.linalg.norm(response)).astype(np.float32)


def apply_response(samples, response):
    """Return the convolution of `samples` and the impulse `response`."""
    length = len(samples) + len(response)
    size = 1 << length.bit_length()
    return np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(response, size))[:length]


def filter_track(rng, track, response=None):
    """Return `track` through a random equalizer and the impulse `response`, with its energy unchanged."""
    knots_hz = [0, 120, 300, 700, 1500, 2800, 4200, 8000]
    gains = 10 ** (np.interp(_FREQUENCIES_HZ, knots_hz, rng.normal(0, rng.uniform(0, 5), len(knots_hz))) / 20)
    spectrum = np.fft.rfft(track, FFT_LENGTH) * gains.astype(np.float32)
    if response is not None:
        spectrum *= np.fft.rfft(response, FFT_LENGTH)
    filtered = np.fft.irfft(spectrum)[:SCENE_LENGTH]
    return filtered * (np.linalg.norm(track) / (np.linalg.norm(filtered) + 1e-6))


def compress_dynamics(rng, samples):
    """Return `samples` as after a limiter or a fast AGC, and perhaps a noise gate, with the same peak level."""
    levels_db = compute_frame_levels_db(samples)
    peak_db = levels_db.max()
    if rng.random() < 0.4:
        return scale_to_peak(np.tanh(samples / np.abs(samples).max() * rng.uniform(1, 4)) * 1000, peak_db)
    release_db = rng.uniform(0.3, 4) * np.arange(len(levels_db))
    deficits_db = peak_db - (np.maximum.accumulate(levels_db + release_db) - release_db)
    gains_db = np.minimum(rng.uniform(0.5, 1) * deficits_db, rng.uniform(6, 18))
    gains_db -= rng.choice([0, 2]) * np.maximum(peak_db - rng.uniform(22, 35) - levels_db, 0)
    frame_positions = np.arange(len(samples)) / FRAME_LENGTH - 0.5
    return scale_to_peak(samples * 10 ** (np.interp(frame_positions, range(len(gains_db)), gains_db) / 20), peak_db)


def apply_telephone_channel(samples):
    """Return `samples` after a round trip through 8 kHz and 8-bit logarithmic quantization, as in G.711."""
    narrowband = soxr.resample(samples, RATE_HZ, TELEPHONE_RATE_HZ, "LQ")
    codes = np.round(np.log1p(np.abs(narrowband) / 128) * 23)
    return soxr.resample(np.sign(narrowband) * np.expm1(codes / 23) * 128, TELEPHONE_RATE_HZ, RATE_HZ, "LQ")
