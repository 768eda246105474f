"""Acoustic echo cancellation (AEC), with the agent's playback as the reference.

The input passes unchanged until the playback is found in it, so a client that cancels its own echo costs almost
nothing. From then on, WebRTC's AEC3 runs while echo can arrive. The delay changes with the network's jitter at each
start of playback, and AEC3 leaks for seconds after such a change. So the delay is tracked here, and AEC3 receives an
aligned reference. What still leaks must not count as speech, so a double-talk detector judges the uncancelled input.
"""

from collections import deque
from statistics import median
from typing import NamedTuple

import numpy as np
from pywebrtc_audio import EchoCanceller as AEC3

from crosstalk.voice.frontend.echo_delay import INPUT_LENGTH, MAX_DELAY_LENGTH, find_echo_delay, get_delayed_samples
from crosstalk.voice.frontend.features import (
    BAND_COUNT,
    FRAME_LENGTH,
    WINDOW_LENGTH,
    Floats,
    append_samples,
    compute_band_powers,
    compute_level_db,
    decode_pcm,
    split_windows,
)
from crosstalk.voice.speech import LISTEN_RATE_HZ

MAX_DELAY_FRAMES = MAX_DELAY_LENGTH // FRAME_LENGTH
TAIL_FRAMES = 25  # of the room's reverberation
SEARCH_INTERVAL_FRAMES = 3
MIN_ECHO_DB = 35.0
MIN_PLAYBACK_DB = 55.0
PATH_TIMEOUT_FRAMES = 400  # of playback that is not found in the input, after which the echo path is gone
MAX_PENDING_FRAMES = 50


class EchoStatus(NamedTuple):
    """What the echo canceller knows of one input frame."""

    may_be_echo: bool = False
    """The playback can explain the frame, so it must not count as the user's speech."""
    is_cancelling: bool = False
    """The frame went through the AEC."""
    is_new_path: bool = False
    """The echo has just been found, or has moved far, so it may have passed for speech in the frames before."""


NO_ECHO = EchoStatus()


class _EchoLevelBound:
    """Bounds the level of an echo that has no known path: it is not found yet, or is too distorted to find."""

    BLOCK_FRAMES = 12  # long enough to contain a syllable's peak
    INITIAL_BLOCKS = 4  # of playback, before which the echo may not have arrived
    MAX_GAIN_DB, MARGIN_DB = -10.0, 5.0
    MAX_BACKGROUND_GAIN_DB = -25.0  # among background speech, the measured gain is that speech's and not an echo's

    def __init__(self) -> None:
        self._reference_levels: deque[float] = deque([0.0], MAX_DELAY_FRAMES)
        self._block_levels: list[float] = []
        self._measured_gains_db: deque[float] = deque(maxlen=15)
        self._gain_db = self.MAX_GAIN_DB

    def check_frame(self, input_db: float, reference_db: float, has_background_speech: bool) -> bool:
        """Record the next frame's levels, and return whether the input is quiet enough to be echo."""
        self._reference_levels.append(reference_db)
        peak_db = max(self._reference_levels)
        if reference_db:
            self._block_levels.append(input_db)
        if len(self._block_levels) == self.BLOCK_FRAMES:
            self._measured_gains_db.append(max(self._block_levels) - peak_db)
            self._block_levels.clear()
            if len(self._measured_gains_db) >= self.INITIAL_BLOCKS:
                max_gain_db = self.MAX_BACKGROUND_GAIN_DB if has_background_speech else self.MAX_GAIN_DB
                self._gain_db = min(median(self._measured_gains_db), max_gain_db)
        return input_db < peak_db + self._gain_db + self.MARGIN_DB


class _EchoPath:
    """A known echo path: its delay in samples, its gain in each band, and the AEC that has adapted to it."""

    REFERENCE_LEAD = 2 * FRAME_LENGTH  # AEC3's filter must be causal
    EARLY_FRAMES, LATE_FRAMES = 3, 4  # how far the delay may have moved since it was measured
    TAIL_DECAY = 10 ** (-1.7 / 10)  # for each frame: a reverberation time of 0.7 s
    MARGIN, MAX_GAIN = 3.0, 4.0
    MIN_NEAR_SHARE = 0.25  # of the input's power

    def __init__(self, delay: int) -> None:
        self.delay = delay
        self.unconfirmed_frames = 0
        self._aec = AEC3(LISTEN_RATE_HZ)
        self._input_powers, self._source_powers, self._tail_powers = np.zeros((3, BAND_COUNT), np.float32)
        self._gains = np.ones(BAND_COUNT, np.float32)

    def update_path(self, delay: int, samples: Floats, reference: Floats) -> None:
        """Adapt to `samples`, in which `reference` was found at `delay`."""
        if abs(delay - self.delay) > 32:  # AEC3 follows a slow drift better than many small steps
            self.delay = delay
        self.unconfirmed_frames = 0
        source = get_delayed_samples(reference, delay, len(samples))
        for total, signal in ((self._input_powers, samples), (self._source_powers, source)):
            total += 0.05 * (compute_band_powers(split_windows(signal)).sum(axis=0) - total)
        self._gains = np.minimum(self._input_powers / (self._source_powers + 1), self.MAX_GAIN)

    def cancel_echo(self, frame: bytes, reference: Floats) -> bytes:
        source = get_delayed_samples(reference, max(self.delay - self.REFERENCE_LEAD, 0), FRAME_LENGTH)
        return bytes(self._aec.process(np.frombuffer(frame, "<i2"), source.astype("<i2")).tobytes())

    def check_frame(self, samples: Floats, reference: Floats) -> bool:
        """Return whether the echo of `reference` explains the last frame of `samples`: there is no double talk."""
        newest = max(self.delay - self.EARLY_FRAMES * FRAME_LENGTH, 0)
        length = self.delay - newest + self.LATE_FRAMES * FRAME_LENGTH + WINDOW_LENGTH
        source_powers = compute_band_powers(split_windows(get_delayed_samples(reference, newest, length)))
        self._tail_powers = np.maximum(self._tail_powers * self.TAIL_DECAY, source_powers[0])
        source_bound = np.maximum(source_powers.max(axis=0), self._tail_powers)
        powers = compute_band_powers(samples[-WINDOW_LENGTH:])
        excess = np.maximum(powers - self.MARGIN * self._gains * source_bound, 0)
        return bool(excess.sum() < self.MIN_NEAR_SHARE * powers.sum())


class EchoCanceller:
    """Removes one call's playback from its input. All frames are 20 ms at 16 kHz."""

    def __init__(self) -> None:
        self._was_cancelling = False
        self._pending_frames: deque[bytes] = deque(maxlen=MAX_PENDING_FRAMES)
        self._stale_frame_count = 0
        self._reference = np.zeros(INPUT_LENGTH + MAX_DELAY_LENGTH, np.float32)
        self._input = np.zeros(INPUT_LENGTH, np.float32)
        self._idle_frames = MAX_DELAY_FRAMES + TAIL_FRAMES
        self._frames_since_search = 0
        self._last_delay: int | None = None
        self._level_bound = _EchoLevelBound()
        self._path: _EchoPath | None = None

    @property
    def has_echo(self) -> bool:
        """Whether the playback has been found in the input."""
        return self._path is not None

    def add_reference(self, frames: list[bytes]) -> None:
        """Queue the playback `frames` that were just sent. Each input frame consumes one, as the client does."""
        for _ in range(self._stale_frame_count):
            self._pending_frames.pop()
        self._stale_frame_count = 0
        self._pending_frames += frames

    def clear_reference(self) -> None:
        """Let the next playback replace the queued frames. The client is discarding them, but may yet play some."""
        self._stale_frame_count = len(self._pending_frames)

    def process_frame(self, frame: bytes, has_background_speech: bool = False) -> tuple[bytes, EchoStatus]:
        """Return the input `frame` without echo, and its status."""
        was_cancelling, self._was_cancelling = self._was_cancelling, False
        self._idle_frames = 0 if self._pending_frames else self._idle_frames + 1
        if self._idle_frames > MAX_DELAY_FRAMES + TAIL_FRAMES:
            return frame, NO_ECHO
        source = decode_pcm(self._pending_frames.popleft() if self._pending_frames else bytes(len(frame)))
        self._stale_frame_count = min(self._stale_frame_count, len(self._pending_frames))
        samples = decode_pcm(frame)
        append_samples(self._reference, source)
        append_samples(self._input, samples)
        input_db, source_db = compute_level_db(samples), compute_level_db(source)
        is_new_path = self._track_path(input_db, source_db)
        is_below_bound = self._level_bound.check_frame(input_db, source_db, has_background_speech)
        if not (path := self._path):
            return frame, EchoStatus(is_below_bound)
        if self._idle_frames > path.delay // FRAME_LENGTH + TAIL_FRAMES:
            return frame, NO_ECHO
        status = EchoStatus(path.check_frame(self._input, self._reference), True, is_new_path)
        output, self._was_cancelling = path.cancel_echo(frame, self._reference), True
        # After a pause, AEC3's first output starts with the samples that it buffered before that pause.
        return output if was_cancelling else frame, status

    def _track_path(self, input_db: float, source_db: float) -> bool:
        """Search the input for the playback when that is due. Return whether it was found at an unexpected delay."""
        if self._path:
            self._path.unconfirmed_frames += source_db > MIN_PLAYBACK_DB
            if self._path.unconfirmed_frames > PATH_TIMEOUT_FRAMES:
                self._path = None
        self._frames_since_search += 1
        is_due = self._frames_since_search >= SEARCH_INTERVAL_FRAMES and self._idle_frames < MAX_DELAY_FRAMES
        if not is_due or input_db < MIN_ECHO_DB:
            return False
        delay, last_delay = find_echo_delay(self._input, self._reference), self._last_delay
        self._frames_since_search, self._last_delay = 0, delay
        # One result may be a coincidence, so two consecutive ones must agree.
        if delay is None or last_delay is None or abs(delay - last_delay) > 2:
            return False
        is_new_path = not self._path or abs(delay - self._path.delay) > _EchoPath.EARLY_FRAMES * FRAME_LENGTH
        self._path = self._path or _EchoPath(delay)
        self._path.update_path(delay, self._input, self._reference)
        return is_new_path
