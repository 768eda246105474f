"""The customer's side of a scenario that is spoken through the voice pipeline, in real time."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from time import monotonic

from crosstalk.dialog.conversation import Conversation
from crosstalk.dialog.events import ReplyFinished, ReplyUpdated
from crosstalk.dialog.interfaces import ResponseResult
from crosstalk.errors import ProviderError
from crosstalk.runtime import Runtime
from crosstalk.scenarios.audio import Loudspeaker, Microphone
from crosstalk.scenarios.customer_voice import CustomerVoice
from crosstalk.scenarios.matching import contains_text
from crosstalk.scenarios.results import Failure, ScenarioResult, TurnResult
from crosstalk.scenarios.schema import CustomerTurn, Scenario
from crosstalk.tasks import run_in_background
from crosstalk.voice.speech import FRAME_S, LISTEN_RATE_HZ
from crosstalk.voice.transport import (
    ClearAudio,
    OutputEvent,
    ProviderFailed,
    TranscriptUpdated,
    TurnStateChanged,
    TurnStateName,
)

_RESPONSE_TIME_S = 0.4
"""The silence after a reply before the customer speaks. With less, the turn would count as overlapping the reply."""
_OVERLAP_SETTLE_S = 3.0
"""Speech that overlapped a reply may be a backchannel, so this much silence ends the wait for a new reply."""


@dataclass(slots=True)
class _Reply:
    """One reply of the agent, with the times at which it started and finished playing."""

    start_time: float
    text: str = ""
    played_text: str = ""
    """`text` without the word that is playing. The reply's last word is included, or nothing could overlap it."""
    end_time: float = math.inf
    result: ResponseResult | None = None


@dataclass(slots=True)
class _Utterance:
    """One turn of the customer, and the replies that started before the next one."""

    start_time: float
    end_time: float
    overlapped_reply: _Reply | None = None
    replies: list[_Reply] = field(default_factory=list)
    transcripts: dict[str, str] = field(default_factory=dict)
    result: TurnResult | None = None
    """None for the silence before the first turn."""
    is_spoken: bool = False


class VoiceClient:
    """The `Transport` of a call to `conversation`. It speaks the turns, and records them in `result`."""

    sample_rate = LISTEN_RATE_HZ

    def __init__(
        self,
        runtime: Runtime,
        voice: CustomerVoice,
        conversation: Conversation,
        scenario: Scenario,
        result: ScenarioResult,
    ) -> None:
        self._voice, self._scenario, self._result = voice, scenario, result
        self._voice_id = voice.select_voice(conversation.session.language, scenario.caller_voice)
        self._pipeline = runtime.create_pipeline(conversation, self)
        self._microphone, self._loudspeaker = Microphone(), Loudspeaker()
        self._utterances = [_Utterance(-math.inf, -math.inf)]
        self._active_reply: _Reply | None = None
        self._open_transcript_ids: set[str] = set()
        self._state: TurnStateName = "listening"
        self._last_event_time = monotonic()
        self._provider_error: ProviderError | None = None
        self._call_task: asyncio.Task[object] | None = None

    @property
    def has_ended(self) -> bool:
        return bool(self._call_task and self._call_task.done())

    @asynccontextmanager
    async def open_call(self) -> AsyncIterator[None]:
        """Run the call. The scripted turns are synthesized first, so that this adds nothing to the gaps."""
        for turn in self._scenario.select_turns("voice"):
            if not turn.typed:
                await self._voice.synthesize_turn(turn.say, self._voice_id)
        self._microphone, self._last_event_time = Microphone(), monotonic()
        self._call_task = asyncio.create_task(self._pipeline.run())
        try:
            async with run_in_background(self._send_audio()):
                yield
        finally:
            self._pipeline.hang_up()
            await self._call_task
            self._update_result()

    async def receive_greeting(self, next_turn: CustomerTurn | None) -> None:
        await self._wait_for_reply(next_turn)

    async def run_turn(self, turn: CustomerTurn, next_turn: CustomerTurn | None) -> None:
        audio = None if turn.typed else await self._voice.synthesize_turn(turn.say, self._voice_id)
        await asyncio.sleep(turn.wait_s)
        self._result.turns.append(turn_result := TurnResult(turn.text))
        if turn.interrupt_after is not None and not self._active_reply:
            expected = f"the previous reply is still playing after {turn.interrupt_after!r}"
            turn_result.failures.append(Failure("interrupt_after", expected, "it had finished"))
        if audio is None:
            self._pipeline.push_text(turn.text)
            start_time = end_time = monotonic()
        else:
            start_time = self._microphone.queue_speech(audio)
            end_time = start_time + len(audio) / LISTEN_RATE_HZ
        self._utterances.append(
            _Utterance(start_time, end_time, self._active_reply, result=turn_result, is_spoken=audio is not None)
        )
        await self._wait_for_reply(next_turn)

    # Transport

    def write_audio(self, pcm: bytes) -> None:
        self._get_active_reply(self._loudspeaker.queue_audio(pcm))
        self._last_event_time = monotonic()

    def send_event(self, event: OutputEvent) -> None:
        self._last_event_time = now = monotonic()
        match event:
            case ClearAudio():
                self._loudspeaker.clear_buffer()
            case TurnStateChanged(state):
                self._state = state
            case TranscriptUpdated():
                self._utterances[-1].transcripts[event.id] = event.text
                self._open_transcript_ids.discard(event.id)
                if event.text and not event.final:
                    self._open_transcript_ids.add(event.id)
            case ReplyUpdated(text, upcoming):
                reply = self._get_active_reply(now)
                reply.played_text, reply.text = reply.text if upcoming else text, text
            case ReplyFinished(result):
                reply = self._get_active_reply(now)
                reply.text, reply.end_time, reply.result = result.turn.text, now, result
                self._active_reply = None
            case ProviderFailed(stage, error):
                self._provider_error = ProviderError(f"{stage.upper()} failed: {error}")

    def _get_active_reply(self, start_time: float) -> _Reply:
        """Return the reply that is playing, or else a new one that starts at `start_time`."""
        if not self._active_reply:
            self._active_reply = _Reply(start_time)
            self._utterances[-1].replies.append(self._active_reply)
        return self._active_reply

    # Timing

    async def _send_audio(self) -> None:
        async for frame in self._microphone.stream_frames():
            self._pipeline.push_audio(frame)

    async def _wait_for_reply(self, next_turn: CustomerTurn | None) -> None:
        """Return when the agent has answered the last utterance, or when `next_turn` is due to interrupt it."""
        interrupt_after = next_turn.interrupt_after if next_turn else None
        await self._wait_until(lambda: self._is_answered() or self._is_barge_in_due(interrupt_after))
        self._update_result()

    async def _wait_until(self, condition: Callable[[], bool]) -> None:
        while not self.has_ended and (self._microphone.has_speech or not condition()):
            if self._provider_error:
                raise self._provider_error
            if monotonic() - max(self._last_event_time, self._utterances[-1].end_time) > self._scenario.timeout_s:
                raise TimeoutError
            await asyncio.sleep(FRAME_S)

    def _is_answered(self) -> bool:
        utterance = self._utterances[-1]
        if self._active_reply or self._open_transcript_ids or self._state != "listening":
            return False
        silence_s = monotonic() - max(self._last_event_time, utterance.end_time)
        if any(reply.start_time >= utterance.end_time for reply in utterance.replies):
            return silence_s >= _RESPONSE_TIME_S
        return bool(utterance.overlapped_reply or utterance.replies) and silence_s >= _OVERLAP_SETTLE_S

    def _is_barge_in_due(self, interrupt_after: float | str | None) -> bool:
        reply, utterance = self._active_reply, self._utterances[-1]
        if interrupt_after is None or not reply or self._state != "speaking":
            return False
        if isinstance(interrupt_after, str):
            return contains_text(reply.played_text, interrupt_after)
        # A reply that continued through the last utterance is timed from that utterance's end.
        return monotonic() >= max(reply.start_time, utterance.end_time) + interrupt_after

    # Measurement

    def _update_result(self) -> None:
        """Copy the replies and the measurements to the result. A reply may finish after the next turn has begun."""
        self._result.greeting = " ".join(reply.text for reply in self._utterances[0].replies)
        for utterance in self._utterances:
            if result := utterance.result:
                result.replies = [reply.text for reply in utterance.replies]
                result.calls = [use for reply in utterance.replies if reply.result for use in reply.result.turn.tools]
                if utterance.is_spoken:
                    self._measure_turn(utterance, result)

    def _measure_turn(self, utterance: _Utterance, result: TurnResult) -> None:
        get_frames, start_time, end_time = (
            self._loudspeaker.get_audible_frames,
            utterance.start_time,
            utterance.end_time,
        )
        result.heard = " ".join(filter(None, utterance.transcripts.values()))
        result.cut_in = any(reply.start_time < end_time for reply in utterance.replies)
        answer = next((reply for reply in utterance.replies if reply.start_time >= end_time), None)
        if answer and (frames := get_frames(answer.start_time, answer.end_time)):
            result.gap_s = round(frames[0][0] - end_time, 3)
        overlapped = utterance.overlapped_reply
        last_overlap = [other for other in self._utterances if other.overlapped_reply is overlapped][-1]
        was_stopped = bool(overlapped and overlapped.result and overlapped.result.turn.cut)
        result.interrupts = was_stopped and utterance is last_overlap
        if overlapped and result.interrupts:
            frames = get_frames(start_time, overlapped.end_time)
            result.stop_s = round(frames[-1][0] + FRAME_S - start_time, 3) if frames else 0.0
