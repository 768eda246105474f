"""Simulated rooms for the VAD's training: a near speaker, distant talk or music, noise, and their frame labels."""

from dataclasses import dataclass

import numpy as np
import soxr

from crosstalk.voice.frontend.features import FRAME_LENGTH, TYPICAL_SPEECH_DB
from crosstalk.voice.speech import FRAME_S
from crosstalk.voice.speech import LISTEN_RATE_HZ as RATE_HZ
from training.frontend.acoustics import (
    SCENE_LENGTH,
    TELEPHONE_RATE_HZ,
    TIMES_S,
    apply_response,
    apply_telephone_channel,
    compress_dynamics,
    compute_frame_levels_db,
    create_device_response,
    create_room_response,
    filter_track,
    scale_to_peak,
)

SCENE_FRAMES = SCENE_LENGTH // FRAME_LENGTH
SPEECH_RANGE_DB = 30  # from a speaker's peaks down to the quietest consonants
MASKED_BELOW_DB = 8  # near speech this far below the background is inaudible


@dataclass(frozen=True)
class RoomScene:
    samples: np.ndarray
    is_near: np.ndarray
    is_distant: np.ndarray
    user_db: float
    """The estimate of the user's level that the VAD has, from the frame `first_known_index` onwards."""
    first_known_index: int


class _Voice:
    """One of `speakers`, at a random speed and through a random device, so that a model cannot memorize them."""

    def __init__(self, rng, speakers):
        self._rng, self._clips, self._speed = rng, speakers[rng.integers(len(speakers))], rng.uniform(0.8, 1.2)
        self._response = create_device_response(rng) if rng.random() < 0.5 else None

    def select_clip(self):
        clip = self._clips[self._rng.integers(len(self._clips))].astype(np.float32)
        clip = soxr.resample(clip, RATE_HZ * self._speed, RATE_HZ, "LQ")
        return clip if self._response is None else apply_response(clip, self._response)


def _add_clip(track, clip, start):
    track[start : start + len(clip)] += clip[: max(len(track) - start, 0)]


def _create_tones(rng):
    """Return beeps, such as a keypad's. They are near the microphone, so they must not suggest background speech."""
    length, pause_length = int(rng.uniform(0.1, 0.6) * RATE_HZ), int(rng.uniform(0, 0.1) * RATE_HZ)
    pitches_hz = 200 * 2 ** rng.uniform(0, 4, (rng.integers(1, 8), rng.integers(1, 3), 1))
    tones = np.sin(2 * np.pi * pitches_hz * TIMES_S[:length]).sum(1)
    return 1000 * np.pad(tones, ((0, 0), (0, pause_length))).ravel()


def _create_near_response(rng):
    """Return the room response of a near speaker, or None, and whether they sound as on a speakerphone."""
    kind = rng.random()
    if kind < 0.25:
        return create_room_response(rng, rng.uniform(0.2, 0.8), rng.uniform(-5, 10)), True
    return create_room_response(rng, rng.uniform(0.1, 0.4), rng.uniform(5, 25)) if kind < 0.6 else None, False


def _create_phrase(rng, clip, response, peak_db):
    """Return `clip` through `response` at `peak_db`, and its frame labels. It may fade, or have its own noise floor."""
    clip = scale_to_peak(clip, min(peak_db, 84))
    levels_db = compute_frame_levels_db(clip)
    peak_db = levels_db.max()
    is_near = levels_db > max(peak_db - SPEECH_RANGE_DB, min(np.percentile(levels_db, 5) + 6, peak_db - 15))
    if rng.random() < 0.15:
        gains_db = np.linspace(0, -rng.uniform(0, 14), len(clip), dtype=np.float32)[:: rng.choice([1, -1])]
        clip *= 10 ** (gains_db / 20)
    if rng.random() < 0.15:  # a noise gate opens for the phrase
        noise_db = peak_db - rng.uniform(2, 40)
        clip += _create_line_noise(rng, noise_db, len(clip))
        is_near &= levels_db > noise_db - 3
    return clip if response is None else apply_response(clip, response), is_near


def _create_user_track(rng, speakers, start_s, user_db):
    """Return the near speakers' track, its frame labels, and the frame after the first turn."""
    track, is_near = np.zeros(SCENE_LENGTH, np.float32), np.zeros(SCENE_FRAMES, bool)
    start, turn_ends, change_probability = int(start_s * 50), [], rng.choice([0, 0.7])
    while start < SCENE_FRAMES - 10:
        if not turn_ends or rng.random() < change_probability:
            voice, (response, is_reverberant) = _Voice(rng, speakers), _create_near_response(rng)
            is_compressed = rng.random() < 0.35
        turn_db = user_db + rng.normal(0, 2.5)
        if rng.random() < 0.25 and turn_ends:  # a murmur, or another person
            turn_db = user_db + rng.uniform(-5 if is_reverberant else -22, 8)
        for index in range(rng.geometric(0.6)):
            clip = _create_tones(rng) if rng.random() < 0.015 else voice.select_clip()
            softer_db = rng.uniform(0, 20) if index and rng.random() < 0.5 else 0
            clip, labels = _create_phrase(rng, clip, response, max(turn_db - softer_db, user_db - 28))
            clip = compress_dynamics(rng, clip) if is_compressed else clip
            is_near[start : start + len(labels)] = labels[: max(SCENE_FRAMES - start, 0)]
            _add_clip(track, clip, start * FRAME_LENGTH)
            end = start + len(labels)
            start = end + rng.integers(50)
        turn_ends.append(end + 25)
        start = end + int(50 * rng.uniform(1, 8))
    return track, is_near, turn_ends[0]


def _create_talk(rng, speakers, start_s, peak_db):
    track, start = np.zeros(SCENE_LENGTH, np.float32), int(start_s * RATE_HZ)
    max_pause_s, end = rng.uniform(0.1, 2.5), SCENE_LENGTH * rng.uniform(0.6, 3)
    while start < min(end, SCENE_LENGTH):
        clip = scale_to_peak(_Voice(rng, speakers).select_clip(), peak_db + rng.normal(0, 1.5))
        if rng.random() < 0.3:  # broadcast audio is compressed
            clip = compress_dynamics(rng, clip)
        _add_clip(track, clip, start)
        start += len(clip) + int(rng.uniform(0, max_pause_s) * RATE_HZ)
    return track


def _create_music(rng, start_s, peak_db):
    track, start = np.zeros(SCENE_LENGTH, np.float32), int(start_s * RATE_HZ)
    while start < SCENE_LENGTH:
        times_s = TIMES_S[: int(rng.uniform(0.2, 1) * RATE_HZ)]
        pitches_hz = 110 * 2 ** (rng.integers(0, 36, rng.integers(1, 4)) / 12)
        harmonics_hz = np.outer(pitches_hz, np.arange(1, 7)).astype(np.float32).reshape(-1, 1)
        chord = (np.sin(2 * np.pi * harmonics_hz * times_s) / harmonics_hz).sum(0) * np.exp(
            -rng.uniform(0, 6) * times_s
        )
        _add_clip(track, chord, start)
        start += int(len(times_s) * rng.uniform(0.5, 1))
    return scale_to_peak(track * 1e6, peak_db)


def _create_coloured_noise(rng, level_db, length):
    noise = rng.standard_normal(2**15, np.float32)
    if rng.random() < 0.6:
        gains = (1 + np.arange(2**14 + 1) / rng.uniform(50, 2000)) ** -rng.uniform(0, 1.5)
        noise = np.fft.irfft(np.fft.rfft(noise) * gains).astype(np.float32)
    return np.resize(noise * np.float32(10 ** (level_db / 20) / noise.std()), length)


def _create_line_noise(rng, level_db, length):
    """Return noise with a microphone's resonances. Its level flutters, as after a codec or noise suppression."""
    noise = apply_response(_create_coloured_noise(rng, 60, length), create_device_response(rng))[:length]
    knot_count = 2 + int(length / RATE_HZ * rng.uniform(2, 30))
    gains_db = rng.normal(0, rng.uniform(0, 3), knot_count)
    noise = noise * 10 ** (np.interp(np.linspace(0, knot_count - 1, length), range(knot_count), gains_db) / 20)
    if rng.random() < 0.6:
        noise = soxr.resample(soxr.resample(noise, RATE_HZ, TELEPHONE_RATE_HZ), TELEPHONE_RATE_HZ, RATE_HZ)
    return np.resize(noise * (10 ** (level_db / 20) / noise.std()), length).astype(np.float32)


def _create_gated_noise(rng, level_db):
    """Return line noise at `level_db` that a noise gate passes now and then, with no speech in it."""
    durations = (RATE_HZ * rng.uniform(0.1, (rng.uniform(0.5, 8), 2.5), (SCENE_FRAMES // 10, 2))).astype(int)
    is_open = np.searchsorted(durations.cumsum(), np.arange(SCENE_LENGTH)) % 2
    return _create_line_noise(rng, level_db, SCENE_LENGTH) * is_open


def _create_noise(rng, level_db, user_db):
    """Return stationary noise at `level_db`, sometimes with gated noise, clicks, or bursts such as breaths."""
    noise = _create_coloured_noise(rng, level_db, SCENE_LENGTH)
    if rng.random() < 0.2:
        noise += _create_gated_noise(rng, user_db - rng.uniform(8, 32))
    for _ in range(rng.integers(8) * (rng.random() < 0.3)):
        click = rng.standard_normal(1600) * np.exp(-np.arange(1600) / rng.uniform(5, 150))
        _add_clip(noise, click * 10 ** (rng.uniform(45, 72) / 20), rng.integers(SCENE_LENGTH))
    for _ in range(rng.integers(6) * (rng.random() < 0.3)):
        length = int(rng.uniform(0.1, 1.5) * RATE_HZ)
        burst = _create_coloured_noise(rng, user_db - rng.uniform(12, 35), length)
        _add_clip(noise, burst * np.hanning(length) ** rng.uniform(0, 1), rng.integers(SCENE_LENGTH))
    return noise


def _create_background(rng, speakers, start_s, peak_db):
    kind, response = rng.random(), create_room_response(rng, rng.uniform(0.25, 0.9), rng.uniform(-7, 8))
    if kind < 0.05:
        return filter_track(rng, _create_music(rng, start_s, peak_db), response)
    if kind < 0.15:  # several talkers, who may be in a room without reverberation
        talk = sum(_create_talk(rng, speakers, start_s, peak_db - 3) for _ in range(rng.integers(2, 5)))
        return filter_track(rng, talk, response if rng.random() < 0.5 else None)
    return filter_track(rng, _create_talk(rng, speakers, start_s, peak_db), response)


def simulate_scene(rng, speakers) -> RoomScene:
    """Return 24 s of a call in a random room. `speakers` holds a list of clips for each speaker."""
    is_call_start = rng.random() < 0.35
    user_db = rng.normal(TYPICAL_SPEECH_DB - 1, 3.5) if rng.random() < 0.65 else rng.uniform(38, 78)
    start_s = rng.uniform(0, 2.5) if rng.random() < 0.4 else rng.uniform(2.5, 9)
    track, is_near, first_turn_end = _create_user_track(rng, speakers, start_s, user_db)
    snr_db = rng.uniform(18, 40) if rng.random() < 0.25 else rng.uniform(40, 80)
    noise_db = max(user_db - snr_db, min(rng.uniform(-10, 25), user_db - 18))
    samples = filter_track(rng, track) + _create_noise(rng, noise_db, user_db)
    near_levels_db, is_distant = compute_frame_levels_db(track), np.zeros_like(is_near)
    is_near &= near_levels_db > noise_db - 3
    if rng.random() < 0.5:
        # Until the user's level is known, any voice that starts during the call must count as theirs.
        earliest_s = first_turn_end * FRAME_S * is_call_start
        start_s = 0 if rng.random() < 0.4 else min(earliest_s + rng.uniform(0, 12), 22)
        peak_db = user_db - (rng.uniform(7, 14) if rng.random() < 0.75 else rng.uniform(14, 28))
        background = _create_background(rng, speakers, start_s, peak_db)
        samples += background
        distant_levels_db = compute_frame_levels_db(background)
        is_distant = distant_levels_db > max(peak_db - 25, noise_db)
        is_near &= near_levels_db > distant_levels_db - MASKED_BELOW_DB
    if rng.random() < 0.2:
        samples = apply_telephone_channel(samples)
    samples = samples.clip(-32768, 32767).astype("<i2")
    return RoomScene(samples, is_near, is_distant, user_db + rng.normal(0, 1.5), first_turn_end * is_call_start)
