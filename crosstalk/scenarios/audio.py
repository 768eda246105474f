"""The audio devices of a simulated caller. Both run in real time, and their times are those of `time.monotonic`."""

import asyncio
import math
from collections.abc import AsyncIterator
from time import monotonic

import numpy as np
from numpy.typing import NDArray

from crosstalk.voice.speech import FRAME_S, LISTEN_RATE_HZ

FRAME_SAMPLES = round(LISTEN_RATE_HZ * FRAME_S)
MIN_AUDIBLE_RMS = 100  # 50 dB below full scale

type Samples = NDArray[np.float32]
"""Mono audio at `LISTEN_RATE_HZ`, in the range of PCM16."""


def compute_frame_levels(samples: Samples) -> Samples:
    """Return the RMS level of each 20 ms frame of `samples`. The last frame is padded with silence."""
    frames = np.pad(samples, (0, -len(samples) % FRAME_SAMPLES)).reshape(-1, FRAME_SAMPLES)
    levels: Samples = np.sqrt(np.mean(np.square(frames), axis=1))
    return levels


def decode_pcm(pcm: bytes) -> Samples:
    """Return the samples of the PCM16 audio `pcm`."""
    return np.frombuffer(pcm, "<i2").astype(np.float32)


class Microphone:
    """Captures the queued speech, over the looped `background` or over silence."""

    def __init__(self, background: Samples | None = None) -> None:
        self._background = np.zeros(FRAME_SAMPLES, np.float32) if background is None else background
        self._speech: Samples = np.zeros(0, np.float32)
        self._start_time, self._frame_count = monotonic(), 0

    @property
    def has_speech(self) -> bool:
        """True until all the queued speech has been captured."""
        return bool(len(self._speech))

    def queue_speech(self, samples: Samples) -> float:
        """Replace the queued speech with `samples`, and return the time at which they start."""
        self._speech = samples
        return self._start_time + self._frame_count * FRAME_S

    async def stream_frames(self) -> AsyncIterator[bytes]:
        """Yield each 20 ms frame as PCM16, once its capture time has elapsed."""
        while True:
            await asyncio.sleep(self._start_time + (self._frame_count + 1) * FRAME_S - monotonic())
            offset = self._frame_count * FRAME_SAMPLES
            frame = self._background.take(range(offset, offset + FRAME_SAMPLES), mode="wrap")
            speech, self._speech = self._speech[:FRAME_SAMPLES], self._speech[FRAME_SAMPLES:]
            frame[: len(speech)] += speech
            self._frame_count += 1
            yield frame.clip(-32768, 32767).astype("<i2").tobytes()


class Loudspeaker:
    """Schedules the agent's audio as a playback buffer would, and records the time and level of each frame."""

    def __init__(self) -> None:
        self._frames: list[tuple[float, float]] = []

    def queue_audio(self, pcm: bytes) -> float:
        """Append `pcm` to the buffer, and return the time at which it starts to play."""
        start_time = max(monotonic(), self._frames[-1][0] + FRAME_S if self._frames else 0)
        levels = compute_frame_levels(decode_pcm(pcm))
        self._frames += [(start_time + index * FRAME_S, float(level)) for index, level in enumerate(levels)]
        return start_time

    def clear_buffer(self) -> None:
        """Discard the frames that have not been played."""
        while self._frames and self._frames[-1][0] > monotonic():
            self._frames.pop()

    def get_audible_frames(self, since: float, until: float = math.inf) -> list[tuple[float, float]]:
        """Return the time and RMS level of each audible frame that has been played between `since` and `until`."""
        until = min(until, monotonic())
        return [(time, level) for time, level in self._frames if since <= time < until and level > MIN_AUDIBLE_RMS]
