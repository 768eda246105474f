"""Playback of the agent's audio: pacing, ducking, and the position that the user has heard."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from time import monotonic

import numpy as np

from crosstalk.voice.aligned_audio import AlignedAudio
from crosstalk.voice.speech import FRAME_S
from crosstalk.voice.transport import ClearAudio, Transport

# Audio is sent this far ahead of real time. Sent audio cannot be ducked, so this is most of the barge-in latency. With
# less, the client's buffer would underrun whenever the event loop is late.
LEAD_S = 0.08
DUCKED_GAIN = 0.18  # -15 dB
MAX_CLIENT_LATENCY_S = 2.0
# After a burst, the backlog of an operator's audio would remain as latency, so frames beyond these limits are dropped.
MAX_SILENCE_BACKLOG_S, MAX_SPEECH_BACKLOG_S = 0.04, 1.0


class Playback:
    """Writes one call's agent audio to `transport` in real time. `on_output` also receives all that is written."""

    def __init__(self, transport: Transport, on_output: Callable[[bytes], None]) -> None:
        self._transport, self._on_output = transport, on_output
        self._sample_rate = transport.sample_rate
        self._frame_bytes = 2 * round(self._sample_rate * FRAME_S)
        self._audio = AlignedAudio(self._sample_rate)
        self._offset = 0  # of the next byte of `_audio` to send
        self._resume_position_s = 0.0
        self._gain = self._target_gain = 1.0
        self._unpaused = asyncio.Event()
        self._underrun_time = 0.0  # when the sent audio runs out, if the client plays it in real time
        self._total_sent_s = self._client_latency_s = 0.0

    @property
    def position_s(self) -> float:
        """How much of the loaded audio the user has heard."""
        buffered_s = max(self._underrun_time + self._client_latency_s - monotonic(), 0)
        return max(self._offset / 2 / self._sample_rate - buffered_s, self._resume_position_s)

    def load_audio(self, audio: AlignedAudio) -> None:
        """Select `audio`, which may still grow, and reset the position and the volume."""
        self._audio, self._offset, self._resume_position_s = audio, 0, 0.0
        self._gain = self._target_gain = 1.0
        self._unpaused.set()

    async def play_audio(self) -> AsyncGenerator[float]:
        """Play the loaded audio from the current position to its end, and yield `position_s` after each frame."""
        audio = self._audio
        while not (audio.is_complete and self._offset >= len(audio.pcm) and self._underrun_time <= monotonic()):
            await self._unpaused.wait()
            self._fill_buffer()
            yield self.position_s
            await asyncio.sleep(FRAME_S)
        await asyncio.sleep(self._client_latency_s)
        yield audio.duration_s

    def write_live_frame(self, frame: bytes, *, is_speech: bool) -> bool:
        """Send `frame` at once, without `on_output`. Return False if it was dropped to reduce the client's backlog."""
        now = monotonic()
        if self._underrun_time - now > (MAX_SPEECH_BACKLOG_S if is_speech else MAX_SILENCE_BACKLOG_S):
            return False
        self._send_audio(frame, now)
        return True

    def duck_audio(self) -> None:
        self._target_gain = DUCKED_GAIN

    def pause_audio(self, *, clear_audio: bool) -> None:
        """Stop sending audio. If `clear_audio`, also discard what the transport has buffered."""
        self._unpaused.clear()
        if clear_audio:
            self._clear_buffer()

    def resume_audio(self) -> None:
        """Restore the volume and, if playback is paused, continue from the start of the word that was paused."""
        self._target_gain = 1.0
        if not self._unpaused.is_set():
            sent_s = self._offset / 2 / self._sample_rate
            starts = (word.start_s for word in self._audio.timestamps if word.start_s <= sent_s < word.end_s)
            self._resume_position_s, self._gain = next(starts, sent_s), 0.0
            self._offset = 2 * int(self._resume_position_s * self._sample_rate)
            self._unpaused.set()

    def stop_audio(self) -> float:
        """Discard the audio that has not been played, and return the final `position_s`."""
        self._unpaused.clear()
        return self._clear_buffer()

    def update_client_latency(self, played_s: float) -> None:
        """Estimate the delay of the client's own buffers, given that it has played `played_s` of all audio sent."""
        ahead_s = self._underrun_time - monotonic()
        # After sending stops, the latency would appear to shrink.
        if ahead_s > 0 and played_s < self._total_sent_s - FRAME_S:
            self._client_latency_s = min(max(self._total_sent_s - ahead_s - played_s, 0), MAX_CLIENT_LATENCY_S)

    def _clear_buffer(self) -> float:
        position_s = self.position_s
        self._transport.send_event(ClearAudio())
        self._offset, self._underrun_time = 2 * int(position_s * self._sample_rate), 0.0
        return position_s

    def _fill_buffer(self) -> None:
        """Send whole frames until the client has `LEAD_S` of audio. Only the last frame of a turn is padded."""
        now = monotonic()
        free_bytes = int((LEAD_S - max(self._underrun_time - now, 0)) / FRAME_S + 0.25) * self._frame_bytes
        unsent_bytes = len(self._audio.pcm) - self._offset
        if not self._audio.is_complete:
            unsent_bytes -= unsent_bytes % self._frame_bytes
        if (size := min(free_bytes, unsent_bytes)) <= 0:
            return
        pcm = bytes(self._audio.pcm[self._offset : self._offset + size]) + bytes(-size % self._frame_bytes)
        self._offset += size
        if self._gain != 1 or self._target_gain != 1:
            pcm = self._apply_gain(pcm)
        self._send_audio(pcm, now)
        self._on_output(pcm)

    def _send_audio(self, pcm: bytes, now: float) -> None:
        duration_s = len(pcm) / 2 / self._sample_rate
        self._underrun_time = max(self._underrun_time, now) + duration_s
        self._total_sent_s += duration_s
        self._transport.write_audio(pcm)

    def _apply_gain(self, pcm: bytes) -> bytes:
        samples = np.frombuffer(pcm, "<i2")
        gains = np.full(len(samples), self._target_gain, np.float32)
        ramp_length = self._frame_bytes // 8  # 5 ms, so that the change does not click
        gains[:ramp_length] = np.linspace(self._gain, self._target_gain, ramp_length)
        self._gain = self._target_gain
        return bytes((samples * gains).astype("<i2"))
