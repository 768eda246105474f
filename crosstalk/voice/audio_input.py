"""The input side of a call: framing, the audio clock, the front end and the STT stream."""

import asyncio
import math
from collections.abc import Callable, Sequence
from time import monotonic

import av
import numpy as np

from crosstalk.turns.events import Event
from crosstalk.voice.frontend.processor import FrontEnd
from crosstalk.voice.frontend.speakers import SpeakerEncoder
from crosstalk.voice.speech import FRAME_BYTES, FRAME_S, LISTEN_RATE_HZ, Recogniser, Recognition
from crosstalk.voice.stt_stream import STTRelay
from crosstalk.voice.stt_supervisor import FailureHandler, STTSupervisor

STALL_TIMEOUT_S = 0.3  # longer than typical network jitter, so that silence is not inserted into a word
# TCP retransmits after 0.2 s and doubles that each time, and silence in place of the delayed speech would end the turn.
SPEECH_STALL_TIMEOUT_S = 1.5
INTERMITTENT_CLIENT_S = 10.0  # this soon after a longer stall, the client is assumed to send only speech


class AudioFramer:
    """Converts a stream of PCM16 at `sample_rate` to frames of 20 ms at `output_rate`."""

    def __init__(self, sample_rate: int, output_rate: int = LISTEN_RATE_HZ) -> None:
        self._sample_rate, self._output_rate = sample_rate, output_rate
        self._frame_bytes = 2 * round(output_rate * FRAME_S)
        # FFmpeg's resampler delays the audio by 2 ms, whereas soxr's delays 8 kHz audio by up to 110 ms.
        self._resampler = av.AudioResampler("s16", "mono", output_rate)
        self._remainder = b""

    def split_frames(self, pcm: bytes) -> list[bytes]:
        """Return the frames that `pcm` completes. The remainder is kept for the next call."""
        is_unchanged, frame_bytes = self._sample_rate == self._output_rate or not pcm, self._frame_bytes
        pcm = self._remainder + (pcm if is_unchanged else self._resample_audio(pcm))
        byte_count = len(pcm) - len(pcm) % frame_bytes
        self._remainder = pcm[byte_count:]
        return [pcm[offset : offset + frame_bytes] for offset in range(0, byte_count, frame_bytes)]

    def _resample_audio(self, pcm: bytes) -> bytes:
        frame = av.AudioFrame.from_ndarray(np.frombuffer(pcm, "<i2").reshape(1, -1), "s16", "mono")
        frame.sample_rate = self._sample_rate
        return b"".join(output.to_ndarray().tobytes() for output in self._resampler.resample(frame))


class AudioInput:
    """Turns the user's audio into the turn controller's events, and counts its frames as the call's clock.

    `on_event` receives the VAD and STT events. `on_frame` receives each processed frame after the clock has advanced
    past it. `speaker_encoder` tells speakers apart for an STT provider that does not.
    """

    def __init__(
        self,
        sample_rate: int,
        on_event: Callable[[Event], None],
        on_frame: Callable[[bytes], None],
        speaker_encoder: SpeakerEncoder | None = None,
    ) -> None:
        self._front_end = FrontEnd(speaker_encoder)
        self._on_event, self._on_frame = on_event, on_frame
        self._framer, self._reference_framer = AudioFramer(sample_rate), AudioFramer(sample_rate)
        self._relay = STTRelay()
        self._supervisor = STTSupervisor(self._relay, self._handle_result, lambda: self.now)
        self._frame_count = 0
        self._last_input_time = monotonic()

    @property
    def now(self) -> float:
        """The time on the call's audio clock, in seconds."""
        return round(self._frame_count * FRAME_S, 3)

    @property
    def is_user_speaking(self) -> bool:
        return self._front_end.vad.voiced

    def push_audio(self, pcm: bytes) -> None:
        """Process `pcm`, which may have any length."""
        self._last_input_time = monotonic()
        for frame in self._framer.split_frames(pcm):
            self._process_frame(frame)

    def add_echo_reference(self, pcm: bytes) -> None:
        """Give the echo canceller the agent audio `pcm` that was just sent."""
        self._front_end.echo.add_reference(self._reference_framer.split_frames(pcm))

    def clear_echo_reference(self) -> None:
        """Tell the echo canceller that the client discards the agent audio that it has not played."""
        self._front_end.echo.clear_reference()

    def end_user_turn(self) -> None:
        """Adapt the front end to the user turn that has just ended."""
        self._front_end.end_user_turn()

    def reset_user_level(self) -> None:
        """Accept a distant voice as the user's again, in case they have moved away from the microphone."""
        self._front_end.vad.reset_user_level()

    def set_expected_phrases(self, phrases: Sequence[str]) -> None:
        self._relay.set_phrases(phrases)

    def request_final_transcript(self) -> None:
        self._relay.request_final()

    def discard_delayed_speech(self) -> None:
        self._supervisor.discard_delayed_speech()

    async def run_clock(self) -> None:
        """Insert silent frames whenever the input stalls, so that the clock keeps running. Runs until cancelled."""
        self._last_input_time, intermittent_until = monotonic(), -math.inf
        while True:
            await asyncio.sleep(max(self._last_input_time + STALL_TIMEOUT_S - monotonic(), FRAME_S))
            is_speech_delayed = self.is_user_speaking and monotonic() > intermittent_until
            if monotonic() - self._last_input_time < (SPEECH_STALL_TIMEOUT_S if is_speech_delayed else STALL_TIMEOUT_S):
                continue
            stalled_at = filled_until = self._last_input_time
            await asyncio.sleep(FRAME_S)  # if the event loop stalled and not the input, audio is waiting to be read
            while self._last_input_time == filled_until:
                for _ in range(int((monotonic() - filled_until) / FRAME_S)):
                    self._last_input_time = filled_until = filled_until + FRAME_S
                    self._process_frame(bytes(FRAME_BYTES))
                await asyncio.sleep(2 * FRAME_S)
            if filled_until - stalled_at > SPEECH_STALL_TIMEOUT_S:
                intermittent_until = monotonic() + INTERMITTENT_CLIENT_S

    async def run_diarizer(self) -> None:
        """Compute speaker embeddings until cancelled, if there is a speaker encoder."""
        if self._front_end.diarizer:
            await self._front_end.diarizer.run_encoder()

    async def run_stt(self, stt: Recogniser, language: str, on_failure: FailureHandler) -> None:
        """Keep an STT stream open until cancelled."""
        await self._supervisor.run(stt, language, on_failure)

    def _handle_result(self, result: Recognition) -> None:
        self._on_event(self._front_end.process_result(result, self.now))

    def _process_frame(self, frame: bytes) -> None:
        self._frame_count += 1
        frame, event = self._front_end.process_frame(frame, self.now)
        self._relay.push_frame(frame, self.is_user_speaking)
        if event:
            self._on_event(event)
        self._on_frame(frame)
