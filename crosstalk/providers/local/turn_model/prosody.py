"""Prosodic features of the end of a phrase: pitch, energy, spectral tilt, lengthening and what follows the last word.

Every feature is relative to the same clip, so gain and the speaker's register cancel out. Only the telephone band is
used, so that a wideband microphone gives the same features as the training calls.
"""

from typing import Any

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from crosstalk.turns.prediction import AUDIO_AFTER_S, AUDIO_BEFORE_S
from crosstalk.voice.speech import LISTEN_RATE_HZ

type Floats = NDArray[np.float32]

_RATE_HZ, _HOP, _FFT_SIZE = 8000, 160, 512  # a frame every 20 ms
_WINDOW = np.hanning(2 * _HOP).astype(np.float32)
_BAND_EDGES = np.array([150, 450, 900, 1600, 2500, 3500]) * _FFT_SIZE // _RATE_HZ
_PITCH_BINS = slice(4, 96)  # 60 to 1,500 Hz holds the harmonics that a telephone passes clearly
_LAGS = np.arange(20, 115)  # 400 Hz down to 70 Hz
_WINDOW_CORRELATION = np.correlate(_WINDOW, _WINDOW, "full")[len(_WINDOW) - 1 :][:128] / (_WINDOW @ _WINDOW)
_DYNAMIC_RANGE = 1e-4
"""Power below this share of the peak is ignored, so that room noise and digital silence look alike."""
_MIN_PEAK_POWER = 1e6  # a peak of about 10 steps of PCM16
_SPEECH_DB, _CONTINUING_DB = -22, -8  # relative to the peak
_CONTOUR_EDGES = (-45, -30, -20, -14, -10, -7, -4, -2, 0)  # frames before the end of speech
_WORD_END_FRAME = round(AUDIO_BEFORE_S * _RATE_HZ / _HOP) - 2
_MAX_FRAME_COUNT = _WORD_END_FRAME + 1 + round(AUDIO_AFTER_S * _RATE_HZ / _HOP)


def compute_prosody_features(pcm: bytes) -> Floats | None:
    """Return the features of `pcm`, or None if it is silent or the speaker has not paused.

    `pcm` is mono PCM16 at 16 kHz, from `AUDIO_BEFORE_S` before the last word's end to at most `AUDIO_AFTER_S` after.
    """
    samples = soxr.resample(np.frombuffer(pcm, "<i2").astype(np.float32), LISTEN_RATE_HZ, _RATE_HZ, "MQ")
    if len(samples) < AUDIO_BEFORE_S * _RATE_HZ:
        return None
    frames = sliding_window_view(samples, len(_WINDOW))[::_HOP][:_MAX_FRAME_COUNT]
    power = np.abs(np.fft.rfft(frames * _WINDOW, _FFT_SIZE)) ** 2
    bands = np.add.reduceat(power, _BAND_EDGES, axis=1)[:, :-1]
    if (peak := bands.sum(1).max()) < _MIN_PEAK_POWER:
        return None
    bands_db = 10 * np.log10(bands / peak + _DYNAMIC_RANGE / bands.shape[1])
    level_db = 10 * np.log10(bands.sum(1) / peak + _DYNAMIC_RANGE)
    if level_db[-3:].min() > _CONTINUING_DB:
        return None
    speech_end = int(np.flatnonzero(level_db > _SPEECH_DB)[-1])
    periodicity, semitones = _track_pitch(power, peak)
    return np.concatenate(
        [
            _describe_energy(level_db, speech_end),
            _describe_spectrum(bands_db, level_db, speech_end),
            _describe_pitch(semitones, (periodicity > 0.6) & (level_db > -28), speech_end),
            _average_bins(periodicity, speech_end, _CONTOUR_EDGES),
        ],
        dtype=np.float32,
    )


def _track_pitch(power: Floats, peak: float) -> tuple[Floats, Floats]:
    """Return each frame's periodicity from 0 to 1 and its pitch in semitones, by normalized autocorrelation."""
    harmonics = np.zeros_like(power)
    harmonics[:, _PITCH_BINS] = power[:, _PITCH_BINS]
    correlation = np.fft.irfft(harmonics)[:, : len(_WINDOW_CORRELATION)]
    correlation /= (correlation[:, :1] + peak * _DYNAMIC_RANGE * 2 / _FFT_SIZE) * _WINDOW_CORRELATION
    octave_penalty = 0.08 * np.log2(_LAGS / _LAGS[0])  # a multiple of the period correlates as well as the period
    lags = _LAGS[(correlation[:, _LAGS] - octave_penalty).argmax(1)]
    before, best, after = (correlation[np.arange(len(lags)), lags + step] for step in (-1, 0, 1))
    parabola_offset = np.clip(0.5 * (before - after) / np.minimum(before - 2 * best + after, -1e-6), -0.5, 0.5)
    return np.clip(best, 0, 1), -12 * np.log2(lags + parabola_offset)


def _describe_energy(level_db: Floats, speech_end: int) -> list[float]:
    """Return the level's contour, its last decay, and the level around the word's end, where a breath shows."""
    speech_db = np.percentile(level_db[level_db > _SPEECH_DB], 70)
    start = max(speech_end - 25, 0)
    last_peak = start + int(level_db[start : speech_end + 1].argmax())
    return [
        *_average_bins(level_db - speech_db, speech_end, _CONTOUR_EDGES),
        speech_end - last_peak,
        level_db[last_peak] - speech_db,
        *_average_bins(level_db, _WORD_END_FRAME, (-10, -6, -3, 0, 3, 6, 10)),
        max(speech_end - _WORD_END_FRAME, -20),
    ]


def _describe_spectrum(bands_db: Floats, level_db: Floats, speech_end: int) -> list[float]:
    """Return the change of spectral tilt towards the end, and the spectral flux, which a lengthened sound lowers."""
    tilt = bands_db - level_db[:, None]
    tilt -= tilt[level_db > _SPEECH_DB].mean(0)
    flux = np.abs(np.diff(bands_db, axis=0, prepend=bands_db[:1])).mean(1)
    return [
        *(value for band in tilt.T for value in _average_bins(band, speech_end, (-15, -6, 0))),
        *_average_bins(flux, speech_end, (-40, -20, -10, -4, 0)),
    ]


def _describe_pitch(semitones: Floats, is_voiced: NDArray[np.bool_], speech_end: int) -> list[Any]:
    """Return the pitch contour around the clip's median, its final slopes, and its range."""
    semitones = semitones - (np.median(semitones[is_voiced]) if is_voiced.any() else 0)
    voiced = np.flatnonzero(is_voiced & (abs(semitones) < 9.5))  # a larger jump is an octave error
    if len(voiced) < 2:
        voiced, semitones = np.array([speech_end - 1, speech_end]), np.zeros_like(semitones)
    pitch = np.interp(np.arange(len(semitones)), voiced, semitones[voiced]).astype(np.float32)
    contour = _average_bins(pitch, int(voiced[-1]), _CONTOUR_EDGES)
    tail = pitch[voiced[-15:]]
    low, high = np.percentile(pitch[voiced], (10, 90))
    return [
        *contour,
        *np.diff(contour)[-5:],
        contour[-2:].mean() - contour[-5:-2].mean(),
        *(low, high, contour[-1] - low),
        *(tail.std(), np.abs(np.diff(tail)).mean(), tail.min(), tail.max()),
        min(speech_end - voiced[-1], 25),
        np.log(len(voiced)),
    ]


def _average_bins(values: Floats, anchor: int, edges: tuple[int, ...]) -> Floats:
    """Return the mean of `values` between consecutive `edges`, which count frames from the end of frame `anchor`."""
    indices = np.arange(anchor + 1 + edges[0], anchor + 1 + edges[-1]).clip(0, len(values) - 1)
    means: Floats = np.add.reduceat(values[indices], np.subtract(edges[:-1], edges[0])) / np.diff(edges)
    return means
