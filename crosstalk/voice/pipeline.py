"""The voice pipeline of one call: it feeds events to the turn controller and executes the controller's commands.

All events go through `_dispatch_event`, one at a time and in order. A command either takes effect synchronously, or
starts a task in the call's task group whose result comes back as another event.
"""

import asyncio
import math
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, assert_never

from crosstalk.dialog.interfaces import (
    DialogSession,
    Ending,
    FixedMessageId,
    PlaybackResult,
    Response,
    ResponseResult,
    UserMessage,
)
from crosstalk.dialog.state import DialogState
from crosstalk.errors import ProviderError
from crosstalk.text.masking.spans import NO_CONTEXT, Context
from crosstalk.turns import events as e
from crosstalk.turns.controller import NO_NEW_WORDS_TIMEOUT_S, TurnController
from crosstalk.turns.endpointing import DICTATION_DELAY_S
from crosstalk.turns.prediction import Prediction, Predictor
from crosstalk.turns.redaction import ends_in_card_groups
from crosstalk.turns.transcript import AGENT, join_words
from crosstalk.voice.agent_speech import AgentSpeech
from crosstalk.voice.audio_input import AudioInput
from crosstalk.voice.audio_recorder import AudioRecorder
from crosstalk.voice.frontend.speakers import SpeakerEncoder
from crosstalk.voice.hints import HintTracker, VocabularyLoader
from crosstalk.voice.playback import Playback
from crosstalk.voice.recorder import CallRecorder
from crosstalk.voice.speech import FRAME_S, BiasableRecogniser, Recogniser, Voice
from crosstalk.voice.stt_outage import STTOutagePolicy
from crosstalk.voice.transport import EventPublisher, Transport
from crosstalk.voice.tts_session import SpeechOptionsLoader, TTSCache, TTSSession, create_tts_cache
from crosstalk.voice.turn_detector import TurnDetector
from crosstalk.voice.turn_queue import AgentTurnQueue

GREETING_DELAY_S = 0.3  # lets the connection stabilize, and the VAD measure the background without echo
VOCABULARY_TIMEOUT_S = 0.5  # for an STT provider that needs it before its stream opens. The audio is buffered.

type _TaskName = Literal[
    "clock", "stt", "diarizer", "vocabulary", "tts", "queued turns", "prediction", "synthesis", "playback", "apology",
    "operator",
]  # fmt: skip


@dataclass(frozen=True, slots=True)
class SpeechProviders:
    """The providers and the audio cache that all calls share."""

    stt: Recogniser
    tts: Voice
    predictor: Predictor
    tts_cache: TTSCache = field(default_factory=create_tts_cache)
    speaker_encoder: SpeakerEncoder | None = None
    """None if `stt` and its fallback tell speakers apart themselves."""
    load_speech_options: SpeechOptionsLoader | None = None


class VoicePipeline:
    """One call between the user on `transport` and `dialog`, spoken in the TTS voice `voice_id`.

    If `greet`, the agent speaks first. If `send_predictions`, the transport receives `PredictionUpdated` events.
    `audio_recorder` receives the audio of both sides. `context` is the session so far, which may announce a secret.
    """

    def __init__(
        self,
        providers: SpeechProviders,
        dialog: DialogSession,
        transport: Transport,
        options: e.TurnOptions,
        voice_id: str,
        *,
        greet: bool = True,
        send_predictions: bool = False,
        audio_recorder: AudioRecorder | None = None,
        context: Context = NO_CONTEXT,
        load_vocabulary: VocabularyLoader | None = None,
    ) -> None:
        self._stt, self._dialog, self._transport, self._greet = providers.stt, dialog, transport, greet
        self._controller = TurnController(replace(options, recognition_lag_s=providers.stt.lag_s))
        self._input = AudioInput(
            transport.sample_rate, self._dispatch_event, self._handle_input_frame, providers.speaker_encoder
        )
        self._hints, self._load_vocabulary = HintTracker(self._input.set_expected_phrases), load_vocabulary
        self._tts = TTSSession(
            providers.tts, voice_id, transport.sample_rate, providers.tts_cache, providers.load_speech_options
        )
        self._playback = Playback(transport, self._handle_output_audio)
        self._turn_detector = TurnDetector(
            providers.predictor, dialog.session.language, transport if send_predictions else None
        )
        self._publisher = EventPublisher(transport)
        self._recorder = CallRecorder(dialog, audio_recorder, context)
        self._turn_queue = AgentTurnQueue(transport)
        self._stt_outage = STTOutagePolicy(transport, self._turn_queue)
        self._events: deque[e.Event] = deque()
        self._task_group: asyncio.TaskGroup | None = None
        self._tasks: dict[_TaskName, asyncio.Task[None]] = {}
        self._speculative_speech: AgentSpeech | None = None
        self._active_speech: AgentSpeech | None = None
        self._last_transcript_at = 0.0
        self._expected_kind: e.ValueKind | None = None
        self._ending: Ending | None = None
        self._ended = asyncio.Event()

    # Input from the transport. None of these methods blocks.

    def push_audio(self, pcm: bytes) -> None:
        """Process the user's mono PCM16 audio, at the transport's sample rate."""
        if not self._ended.is_set():
            self._input.push_audio(pcm)

    def push_text(self, text: str, message_id: str | None = None) -> None:
        """Answer the typed message `text` aloud, interrupting the current reply. `message_id` is the client's."""
        self._input.discard_delayed_speech()
        self._turn_queue.put_turn(UserMessage(text, "voice", message_id=message_id))

    def queue_notice(self, message_id: FixedMessageId) -> None:
        """Speak the fixed message `message_id` as soon as that interrupts neither side."""
        self._turn_queue.defer_notice(message_id)
        self._release_notice_if_idle()

    def set_push_to_talk(self, pressed: bool) -> None:
        self._dispatch_event(e.PushToTalkChanged(self._input.now, pressed))

    def set_interrupt_mode(self, mode: e.InterruptMode) -> None:
        self._dispatch_event(e.InterruptModeChanged(self._input.now, mode))

    def set_voice(self, voice_id: str) -> None:
        self._tts.set_voice(voice_id)

    def report_playback_position(self, played_s: float) -> None:
        """Record that the client has played or discarded `played_s` of all the audio written to the transport."""
        self._playback.update_client_latency(played_s)

    def mute_recent_recording(self) -> None:
        """Silence the recording around the present, where the input holds a non-speech signal that may be secret."""
        self._recorder.mute_audio_around(self._input.now)

    def set_stt_loss_callback(self, callback: Callable[[ProviderError], None]) -> None:
        """Declare that the user cannot type, so that an STT outage asks them to hold and sends no `ProviderFailed`.

        `callback` is called when `STTOutagePolicy` gives up.
        """
        self._stt_outage.on_loss = callback

    def hang_up(self) -> None:
        """End the call, so that `run` returns."""
        self._ended.set()

    # Lifecycle

    async def run(self) -> Ending | None:
        """Run the call until either side has ended it and its last reply is stored.

        Return the `Ending` that the agent requested, or None if `hang_up` ended the call.
        """
        self._dialog.set_save_error_callback(self._publisher.publish_save_failure)
        self._recorder.start_call(self._controller.options)
        try:
            await self._run_tasks()
            self._dialog.set_save_error_callback(None)
            await self._commit_unanswered_words()
        finally:
            self._recorder.finish_call(self._controller.user_words, self._input.now)
        return self._ending

    async def _run_tasks(self) -> None:
        async with asyncio.TaskGroup() as self._task_group:
            self._start_task("clock", self._input.run_clock())
            self._start_task("stt", self._run_stt())
            if self._load_vocabulary:
                self._start_task("vocabulary", self._hints.load_vocabulary(self._load_vocabulary))
            self._start_task("diarizer", self._input.run_diarizer())
            self._start_task("tts", self._tts.run_connection())
            self._start_task("queued turns", self._speak_queued_turns())
            self._queue_expected_kind()
            self._dispatch_event(e.Tick(self._input.now))
            try:
                await self._ended.wait()
            finally:
                self._ended.set()
                for task in self._tasks.values():
                    task.cancel()
            self._finish_open_turns()

    def _finish_open_turns(self) -> None:
        self._interrupt_speech(aborted=True)

    async def _run_stt(self) -> None:
        if isinstance(self._stt, BiasableRecogniser) and (task := self._tasks.get("vocabulary")):
            await asyncio.wait([task], timeout=VOCABULARY_TIMEOUT_S)
        await self._input.run_stt(self._stt, self._dialog.session.language, self._stt_outage.handle_failure)

    def _start_task(self, name: _TaskName, coroutine: Coroutine[Any, Any, None]) -> None:
        """Run `coroutine` in the task group, and cancel the previous task with the same `name`."""
        self._cancel_task(name)
        assert self._task_group
        self._tasks[name] = self._task_group.create_task(coroutine, name=name)

    def _cancel_task(self, name: _TaskName) -> None:
        if task := self._tasks.pop(name, None):
            task.cancel()

    async def _commit_unanswered_words(self) -> None:
        if words := self._controller.user_words:
            self._publisher.publish_transcript(words, final=True)
            response = self._dialog.create_response(UserMessage(join_words(words), "voice", words, has_hung_up=True))
            response.commit()
            await response.apply_message()

    # Events

    def _dispatch_event(self, event: e.Event) -> None:
        if self._ended.is_set():
            return
        self._events.append(event)
        if self._task_group is None:  # audio may arrive before `run`
            return
        while self._events:
            event = self._events.popleft()
            if isinstance(event, e.SpeechStarted | e.SpeechStopped):
                self._turn_detector.set_user_speaking(isinstance(event, e.SpeechStarted))
            commands = self._controller.handle_event(event)
            self._recorder.add_event(event, commands)
            if isinstance(event, e.TranscriptReceived) and event.words:
                self._last_transcript_at = event.at
            for command in commands:
                self._execute_command(command)
        self._publish_state()

    def _publish_state(self) -> None:
        active = self._active_speech
        is_generating = bool(self._speculative_speech or (active and not active.is_ready))
        self._publisher.publish_transcript(self._controller.user_words)
        self._publisher.publish_state(self._controller.state, is_generating=is_generating)

    def _handle_input_frame(self, frame: bytes) -> None:
        now = self._input.now
        self._recorder.add_input_frame(frame)
        self._turn_detector.add_frame(frame)
        if not self._speculative_speech:  # a flush must not delay a reply that is about to play
            self._recorder.flush_until(now, self._get_unrecorded_turn_start())
        if self._controller.deadline is not None and now >= self._controller.deadline:
            self._dispatch_event(e.Tick(now))

    def _get_unrecorded_turn_start(self) -> float:
        """Return the start of a third speaker's open turn, whose audio may hold a secret and must not be flushed."""
        return math.inf

    def _handle_output_audio(self, pcm: bytes) -> None:
        self._input.add_echo_reference(pcm)
        self._recorder.add_output_audio(pcm)

    def _handle_prediction(self, revision: int, prediction: Prediction) -> None:
        self._dispatch_event(e.PredictionReceived(self._input.now, revision, prediction.p_change, prediction.p_stop))

    # Commands

    def _execute_command(self, command: e.Command) -> None:
        match command:
            case e.FinalizeTranscript():
                self._input.request_final_transcript()
            case e.RequestPrediction():
                self._start_task("prediction", self._request_prediction(command))
            case e.StartGeneration():
                self._start_task("synthesis", self._generate_reply(command))
            case e.CancelGeneration():
                self._cancel_task("synthesis")
                if self._speculative_speech:
                    self._speculative_speech.cancel_synthesis()
                self._speculative_speech = None
            case e.StartPlayback():
                self._end_user_turn(command)
            case e.RecordUserTurn(words):
                self._publisher.publish_transcript(words, final=True)
                self._input.end_user_turn()
                self._finish_unspoken_turn(
                    self._dialog.create_silent_response(UserMessage(join_words(words), "voice", words))
                )
            case e.PlayPrompt():
                if command.prompt_id == "check_in":
                    self._input.reset_user_level()
                response = self._dialog.create_fixed_response(command.prompt_id, "voice")
                self._speak_response(response, ends_call=command.prompt_id == "goodbye")
            case e.DuckPlayback():
                self._playback.duck_audio()
            case e.PausePlayback():
                self._playback.pause_audio(clear_audio=command.clear_audio)
                if command.clear_audio:
                    self._input.clear_echo_reference()
            case e.ResumePlayback():
                self._playback.resume_audio()
            case e.StopPlayback():
                self._interrupt_speech(aborted=False)
            case _:
                assert_never(command)

    async def _request_prediction(self, command: e.RequestPrediction) -> None:
        # If the request omits a redundant tail, its last word is followed by speech and not by the pause.
        use_audio = len(command.words) == len(self._controller.user_words)
        on_prediction = partial(self._handle_prediction, command.revision)
        await self._turn_detector.request_prediction(command.words, on_prediction, use_audio=use_audio)

    async def _generate_reply(self, command: e.StartGeneration) -> None:
        if ends_in_card_groups(command.words):
            # No speculative generation: if more digits follow, the LLM would have received most of a card number.
            await self._wait_for_end_of_number(command.words[-1].end)
        words, is_resumed = command.words, self._controller.is_turn_resumed
        message = UserMessage(
            join_words(words), "voice", words, command.interrupts_user, follows_false_start=is_resumed
        )
        self._speculative_speech = speech = self._create_speech(self._dialog.create_response(message))
        self._publish_state()
        await speech.synthesize_reply(
            lambda: self._dispatch_event(e.GenerationReady(self._input.now, command.generation_id))
        )

    async def _wait_for_end_of_number(self, speech_end: float) -> None:
        """Return after `DICTATION_DELAY_S` of silence. New words cancel the wait, and a timeout limits noise."""
        deadline = speech_end + NO_NEW_WORDS_TIMEOUT_S
        while self._input.now < min(speech_end + DICTATION_DELAY_S, deadline):
            await asyncio.sleep(FRAME_S)
            speech_end = self._input.now if self._input.is_user_speaking else speech_end

    def _end_user_turn(self, command: e.StartPlayback) -> None:
        speech, self._speculative_speech = self._speculative_speech, None
        assert speech
        speech_end = command.words[-1].end
        speech.set_latencies(recognition_s=self._last_transcript_at - speech_end, gap_s=self._input.now - speech_end)
        self._publisher.publish_transcript(command.words, final=True, interrupted=command.interrupts_user)
        self._turn_detector.add_words(command.words)
        self._input.end_user_turn()
        self._start_speech(speech)

    # The agent's speech

    def _create_speech(self, response: Response) -> AgentSpeech:
        return AgentSpeech(response, self._tts, self._playback, self._transport, lambda: self._input.now)

    def _speak_response(self, response: Response, *, ends_call: bool = False) -> None:
        """Commit and play `response` at once, without speculation."""
        speech = self._create_speech(response)
        self._start_speech(speech, ends_call=ends_call)
        self._start_task("synthesis", speech.synthesize_reply(self._publish_state))

    def _start_speech(self, speech: AgentSpeech, *, ends_call: bool = False) -> None:
        self._cancel_task("prediction")
        speech.commit_reply()
        self._active_speech = speech
        self._start_task("playback", self._play_speech(speech, ends_call))

    async def _play_speech(self, speech: AgentSpeech, ends_call: bool) -> None:
        async for event in speech.play_reply():
            self._dispatch_event(event)
        if not self._tts.has_failed and "apology" not in self._tasks:
            apology = self._dialog.create_fixed_response("cannot_speak", "voice")
            self._start_task("apology", self._tts.prefetch_apology(apology.stream_text()))
        self._finish_speech(speech.get_result(), ends_call)
        self._dispatch_event(e.PlaybackFinished(self._input.now))
        self._release_notice_if_idle()

    def _interrupt_speech(self, *, aborted: bool) -> None:
        if self._active_speech:
            self._cancel_task("playback")
            self._cancel_task("synthesis")
            self._input.clear_echo_reference()
            self._finish_speech(self._active_speech.interrupt_playback(aborted=aborted))

    def _finish_speech(self, result: PlaybackResult, ends_call: bool = False) -> None:
        """Add the active speech to the history now, so that it precedes the next turn however tasks are scheduled."""
        speech, self._active_speech = self._active_speech, None
        assert speech and self._task_group
        if speech.speaker == AGENT:  # the predictor's context is the conversation with the agent
            self._turn_detector.add_words(result.words)
        self._task_group.create_task(self._wait_until_stored(speech.finish_reply(result), ends_call))
        self._queue_expected_kind()

    def _queue_expected_kind(self) -> None:
        """Pass the type of value that the dialog has asked for to the controller, ahead of the next event."""
        self._hints.update_turn_hints(self._dialog.session)
        if (kind := DialogState(self._dialog.session).expected_kind) != self._expected_kind:
            self._expected_kind = kind
            self._events.append(e.ExpectedValueChanged(self._input.now, kind))

    def _finish_unspoken_turn(self, response: Response, result: PlaybackResult | None = None) -> None:
        """Store a turn that needs no synthesis: an operator's speech, or a message that the operator will answer."""
        assert self._task_group
        response.commit()
        self._task_group.create_task(self._wait_until_stored(response.finish_turn(result), False))

    async def _wait_until_stored(self, pending_result: Awaitable[ResponseResult], ends_call: bool) -> None:
        result = await pending_result
        self._publisher.publish_result(result)
        if ending := "hang_up" if ends_call else result.ending:
            self._ending = ending
            self._ended.set()

    async def _speak_queued_turns(self) -> None:
        if self._greet:
            await asyncio.sleep(GREETING_DELAY_S)
            if not self._active_speech:
                self._turn_queue.put_greeting()
        while True:
            self._start_queued_turn(await self._turn_queue.get_turn())

    def _start_queued_turn(self, turn: UserMessage | FixedMessageId) -> None:
        self._interrupt_speech(aborted=not isinstance(turn, UserMessage))
        self._dispatch_event(e.AgentTurnStarted(self._input.now))
        if isinstance(turn, UserMessage):
            self._recorder.add_typed_turn(turn.text, self._input.now)
            self._speak_response(self._dialog.create_response(turn))
        else:
            self._speak_response(self._dialog.create_fixed_response(turn, "voice"))

    def _release_notice_if_idle(self) -> None:
        if not (self._active_speech or self._controller.user_words or self._input.is_user_speaking):
            self._turn_queue.release_notice()
