"""Sends a call's audio to an STT service in batches, and counts it for the usage metric."""

import math
from collections import deque
from collections.abc import Callable
from time import monotonic

from crosstalk.providers.metrics import AUDIO_SECONDS
from crosstalk.voice.speech import FRAME_S
from crosstalk.voice.stt_stream import MAX_RESEND_S, AudioResendBuffer

_MAX_MESSAGE_S = 1
_SILENCE_BATCH_S = 0.2  # a send costs the same CPU time at any size, so silence is batched
_LOUD_BATCH_S = 0.1  # so is the loud part of a word, since no result can come before it fades
_UNBATCHED_AFTER_SPEECH_S = 0.2  # the endpoint lies within this time after speech, so each frame is sent at once
_LOUD_RATIO = 3  # a loud frame is this many times the noise floor, and at least the recent peak divided by this
_PEAK_DECAY_PER_FRAME = 0.99


class AudioSender:
    """Buffers audio for resending, and writes it to the current connection. Times are on the call's audio clock."""

    def __init__(self, service: str) -> None:
        self.buffer = AudioResendBuffer()
        self.sent_until_s = 0.0
        self.speech_end_s = -math.inf
        self.last_send_monotonic_s = monotonic()
        self._speech_spans: deque[list[float]] = deque(maxlen=256)  # the start and the end of each
        self._send_audio: Callable[[bytes], None] | None = None
        self._usage_counter = AUDIO_SECONDS.labels(service)
        self._unreported_s = 0.0
        self._peak_amplitude = self._noise_amplitude = 0.0

    def attach_connection(self, send_audio: Callable[[bytes], None]) -> None:
        """Pass the whole buffer, and all later audio, to a new connection's `send_audio`."""
        self._send_audio, self.sent_until_s = send_audio, self.buffer.start_s
        self.flush_audio()

    def detach_connection(self) -> None:
        self._send_audio = None
        self.report_usage()

    def push_frame(self, frame: bytes, voiced: bool) -> None:
        self.buffer.append_audio(frame)
        now_s = self.buffer.end_s
        if voiced:
            if now_s - self.speech_end_s > 1.5 * FRAME_S:
                self._speech_spans.append([now_s, now_s])
            self.speech_end_s = self._speech_spans[-1][1] = now_s
        if voiced and self._is_loud(frame):
            if now_s - self.sent_until_s >= _LOUD_BATCH_S:
                self.flush_audio()
        elif now_s - self.speech_end_s <= _UNBATCHED_AFTER_SPEECH_S:
            self.flush_audio()
        elif now_s - self.sent_until_s >= _SILENCE_BATCH_S:
            self._noise_amplitude = _estimate_amplitude(frame)
            self.flush_audio()

    def flush_audio(self) -> None:
        """Send all unsent audio. Without a connection, only limit the buffer to `MAX_RESEND_S`."""
        end_s = self.buffer.end_s
        if self._send_audio is None:
            self.buffer.drop_before(end_s - MAX_RESEND_S)
            return
        while self.sent_until_s < end_s:
            start_s, self.sent_until_s = self.sent_until_s, min(end_s, self.sent_until_s + _MAX_MESSAGE_S)
            if pcm := self.buffer.get_audio(start_s, self.sent_until_s):  # an empty message would end the stream
                self.last_send_monotonic_s = monotonic()
                self._unreported_s += self.sent_until_s - start_s
                self._send_audio(pcm)

    def find_speech(self, start_s: float, end_s: float) -> tuple[float, float] | None:
        """Return the first and the last time from `start_s` to `end_s` at which VAD reported speech, if it did."""
        spans = [span for span in self._speech_spans if span[1] > start_s and span[0] < end_s]
        return (max(spans[0][0], start_s), min(spans[-1][1], end_s)) if spans else None

    def report_usage(self) -> None:
        """Add the audio sent since the last report to the usage metric."""
        self._usage_counter.inc(self._unreported_s)
        self._unreported_s = 0

    def _is_loud(self, frame: bytes) -> bool:
        amplitude = _estimate_amplitude(frame)
        self._peak_amplitude = max(amplitude, self._peak_amplitude * _PEAK_DECAY_PER_FRAME)
        return amplitude > max(self._peak_amplitude / _LOUD_RATIO, self._noise_amplitude * _LOUD_RATIO)


def _estimate_amplitude(frame: bytes) -> int:
    """Return the peak of every seventh sample. An exact level would cost as much as the send that it saves."""
    return max(memoryview(frame).cast("h")[::7])
