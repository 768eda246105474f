"""The voice pipeline of a call that operators can listen to and take over."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import override

from crosstalk.dialog.interfaces import FixedMessageId, PlaybackResult, UserMessage
from crosstalk.dialog.takeover import ResponseFactory
from crosstalk.turns import events as e
from crosstalk.turns.transcript import OPERATOR, Word, join_words
from crosstalk.voice.operator_audio import AudioListener, CallMixer, LineFactory, OperatorMicrophone
from crosstalk.voice.pipeline import VoicePipeline
from crosstalk.voice.turn_queue import TakeoverQueue


class TakeoverPipeline(VoicePipeline):
    """A `VoicePipeline` that implements `TakeoverChannel`, and carries the operator's audio."""

    _is_held = False
    _microphone: OperatorMicrophone | None = None
    _mixer: CallMixer | None = None

    @cached_property
    def _takeover_queue(self) -> TakeoverQueue:
        return TakeoverQueue()

    def set_takeover_phase(self, phase: e.TakeoverPhase) -> None:
        self._is_held = phase == "operator"
        self._dispatch_event(e.TakeoverChanged(self._input.now, phase))
        self._close_microphone()

    def queue_response(self, create_response: ResponseFactory) -> None:
        self._takeover_queue.factories.append(create_response)
        self._speak_takeover_response()

    def list_open_turns(self) -> list[tuple[str, str]]:
        turns = [(self._active_speech.speaker, self._active_speech.played_text)] if self._active_speech else []
        if self._microphone:
            turns.append((OPERATOR, join_words(self._microphone.open_words)))
        if words := self._controller.user_words:
            turns.append((words[0].speaker, join_words(words)))
        return [(speaker, text) for speaker, text in turns if text]

    def set_audio_listener(self, listener: AudioListener | None) -> None:
        """Pass the call's audio to `listener`, unless one is already set. None removes it."""
        self._mixer = (self._mixer or CallMixer(self._transport.sample_rate, listener)) if listener else None

    def push_operator_audio(self, pcm: bytes, create_line: LineFactory) -> None:
        """Play and transcribe the operator's `pcm`. Their speech stops synthesized speech, which otherwise prevails."""
        if not (self._is_held and self._is_running):
            return
        if not self._microphone:
            on_turn = partial(self._record_operator_turn, create_line)
            self._microphone = OperatorMicrophone(
                self._stt, self._transport.sample_rate, lambda: self._input.now, on_turn
            )
            self._start_task("operator", self._microphone.run_stt(self._dialog.session.language))
        frames, is_speech = self._microphone.push_audio(pcm), self._microphone.is_speaking
        if self._active_speech and is_speech:
            self._dispatch_event(e.TakeoverChanged(self._input.now, "operator"))
        for frame in frames:
            if not self._active_speech and self._playback.write_live_frame(frame, is_speech=is_speech):
                self._handle_output_audio(frame, is_microphone=True)

    @property
    def _is_running(self) -> bool:
        return self._task_group is not None and not self._ended.is_set()

    def _speak_takeover_response(self) -> None:
        if self._active_speech or not self._is_running:
            return
        has_speech = self._input.is_user_speaking or bool(self._microphone and self._microphone.is_speaking)
        if response := self._takeover_queue.pop_response(self._input.now, has_speech=has_speech):
            self._dispatch_event(e.AgentTurnStarted(self._input.now))
            self._speak_response(response)

    def _record_operator_turn(self, create_line: LineFactory, words: Sequence[Word]) -> None:
        self._recorder.add_operator_words(words)
        text = join_words(words)
        self._finish_unspoken_turn(create_line(text, "voice"), PlaybackResult(text, words, interrupted=False))

    def _close_microphone(self) -> None:
        microphone, self._microphone = self._microphone, None
        if microphone:
            self._cancel_task("operator")
            microphone.finish_turn()

    @override
    def _handle_input_frame(self, frame: bytes) -> None:
        if self._mixer:
            self._mixer.add_input_frame(frame)
        if self._takeover_queue.factories:
            self._speak_takeover_response()
        super()._handle_input_frame(frame)

    @override
    def _handle_output_audio(self, pcm: bytes, *, is_microphone: bool = False) -> None:
        if self._mixer:
            self._mixer.add_output_audio(pcm, is_microphone=is_microphone)
        super()._handle_output_audio(pcm)

    @override
    def _get_unrecorded_turn_start(self) -> float:
        return self._microphone.open_turn_start if self._microphone else super()._get_unrecorded_turn_start()

    @override
    def _start_queued_turn(self, turn: UserMessage | FixedMessageId) -> None:
        if self._is_held and isinstance(turn, UserMessage):
            self._recorder.add_typed_turn(turn.text, self._input.now)
            self._finish_unspoken_turn(self._dialog.create_silent_response(turn))
        else:
            super()._start_queued_turn(turn)

    @override
    def _finish_open_turns(self) -> None:
        super()._finish_open_turns()
        self._close_microphone()
