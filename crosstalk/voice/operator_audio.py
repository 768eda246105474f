"""An operator's audio in a call: their microphone, with its transcription, and the mix that listeners hear.

All audio on the operator's side is mono PCM16 at `LISTEN_RATE_HZ`.
"""

import asyncio
import logging
import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from crosstalk.dialog.interfaces import Response
from crosstalk.errors import ProviderError
from crosstalk.store.models import Mode
from crosstalk.turns import events as e
from crosstalk.turns.controller import TurnController
from crosstalk.turns.transcript import OPERATOR, Word
from crosstalk.voice.audio_input import AudioFramer, AudioInput
from crosstalk.voice.speech import LISTEN_RATE_HZ, Recogniser

log = logging.getLogger(__name__)

_MAX_UNMIXED_FRAMES = 10

type LineFactory = Callable[[str, Mode], Response]
"""Returns the response that records a text as the operator's turn."""
type AudioListener = Callable[[bytes, bytes], None]
"""Receives each frame of a call twice: with all voices, and without that of the operator's microphone."""


class OperatorMicrophone:
    """Converts an operator's audio to frames at `output_rate`, and transcribes it with its own stream of `stt`.

    A second turn controller, which never replies, divides the words into turns. `on_turn` receives each turn, with its
    times on the clock of `get_call_time`.
    """

    def __init__(
        self,
        stt: Recogniser,
        output_rate: int,
        get_call_time: Callable[[], float],
        on_turn: Callable[[list[Word]], None],
    ) -> None:
        self._stt, self._get_call_time, self._on_turn = stt, get_call_time, on_turn
        self._framer = AudioFramer(LISTEN_RATE_HZ, output_rate)
        self._input = AudioInput(LISTEN_RATE_HZ, self._handle_event, self._handle_frame)
        self._controller = TurnController(e.TurnOptions(recognition_lag_s=stt.lag_s))
        self._controller.handle_event(e.TakeoverChanged(0.0, "operator"))

    @property
    def is_speaking(self) -> bool:
        return self._input.is_user_speaking

    @property
    def open_words(self) -> Sequence[Word]:
        """The words of the turn that has not ended yet."""
        return self._controller.user_words

    @property
    def open_turn_start(self) -> float:
        """The start of `open_words` on the call's clock, or infinity if there are none."""
        words = self.open_words
        return words[0].start + self._get_call_time() - self._input.now if words else math.inf

    async def run_stt(self, language: str) -> None:
        """Transcribe until cancelled. If STT fails, the audio still reaches the caller."""

        def log_outage(error: ProviderError, outage_s: float | None) -> None:
            if outage_s is None:
                log.warning("STT of the operator failed: %s", error)

        async with asyncio.TaskGroup() as group:
            group.create_task(self._input.run_clock())
            group.create_task(self._input.run_stt(self._stt, language, log_outage))

    def push_audio(self, pcm: bytes) -> list[bytes]:
        """Transcribe `pcm`, and return the frames at the output rate that it completes."""
        self._input.push_audio(pcm)
        return self._framer.split_frames(pcm)

    def finish_turn(self) -> None:
        """Pass the open turn to `on_turn`, because the takeover or the call is ending."""
        if words := self.open_words:
            self._emit_turn(words)

    def _handle_frame(self, frame: bytes) -> None:
        if self._controller.deadline is not None and self._input.now >= self._controller.deadline:
            self._handle_event(e.Tick(self._input.now))

    def _handle_event(self, event: e.Event) -> None:
        for command in self._controller.handle_event(event):
            if isinstance(command, e.FinalizeTranscript):
                self._input.request_final_transcript()
            elif isinstance(command, e.RecordUserTurn):
                self._emit_turn(command.words)

    def _emit_turn(self, words: Sequence[Word]) -> None:
        offset_s = self._get_call_time() - self._input.now

        def convert_time(time_s: float) -> float:
            return round(max(time_s + offset_s, 0), 3)

        self._on_turn(
            [replace(w, speaker=OPERATOR, start=convert_time(w.start), end=convert_time(w.end)) for w in words]
        )


class CallMixer:
    """Mixes the caller's frames with the audio that is sent to the caller at `output_rate`, for `listener`."""

    def __init__(self, output_rate: int, listener: AudioListener) -> None:
        self._framer, self._listener = AudioFramer(output_rate), listener
        self._output_frames: deque[tuple[bytes, bool]] = deque(maxlen=_MAX_UNMIXED_FRAMES)

    def add_output_audio(self, pcm: bytes, *, is_microphone: bool) -> None:
        self._output_frames.extend((frame, is_microphone) for frame in self._framer.split_frames(pcm))

    def add_input_frame(self, frame: bytes) -> None:
        """Advance the mix by one frame."""
        if not self._output_frames:
            self._listener(frame, frame)
            return
        output_frame, is_microphone = self._output_frames.popleft()
        samples = np.frombuffer(frame, "<i2").astype(np.int32) + np.frombuffer(output_frame, "<i2")
        mixed_frame = samples.clip(-32768, 32767).astype("<i2").tobytes()
        self._listener(mixed_frame, frame if is_microphone else mixed_frame)
