"""One call's local STT stream. The model runs while the user speaks, so little audio is left to transcribe at a pause.

A stream runs one decode at a time. When speech ends, a decode that lacks its last part is obsolete, and is replaced so
that the final result is not delayed. That is allowed only while recognition is at most `_MAX_LAG_S` of speech behind.
Beyond that, each decode runs to its end and commits words, so recognition advances however slow the machine is.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

from crosstalk.errors import ProviderError
from crosstalk.providers.local import scheduler
from crosstalk.providers.local.scheduler import Priority
from crosstalk.providers.local.stt.clip import MAX_CLIP_S, Clip, ClipModel, ClipWord
from crosstalk.providers.local.stt.speech_buffer import SpeechBuffer
from crosstalk.voice.speech import FRAME_S, Recognition
from crosstalk.voice.stt_stream import STTResultQueue

_INTERIM_INTERVAL_S = 0.7  # of speech
_COMMIT_AFTER_S = 3.0  # beyond this, an interim's stable words are committed, which bounds the work at a pause
_UNSTABLE_TAIL_S = 1.2  # words this close to a clip's end may still change
_MAX_WORDLESS_S = 8.0  # more audio than this without a word is noise, which must not accumulate
_MAX_INTERIM_LAG_S = 2.0  # beyond this, interim priority is too low: the decode might never get a core
_MAX_LAG_S = 4.0
_MAX_BACKLOG_S = 300.0


@dataclass(frozen=True, slots=True)
class _Position:
    """A point in the call."""

    time_s: float = 0.0
    speech_s: float = 0.0
    """The total duration of the voiced frames before it."""


@dataclass(frozen=True, slots=True)
class _Decode:
    clip: Clip
    priority: Priority
    position: _Position
    """When it was started."""
    ends_in_speech: bool
    cancellation: Future[None] = field(default_factory=Future)


class LocalListening:
    """Implements `Listening` and `BiasableListening`."""

    def __init__(self, model: ClipModel, language: str) -> None:
        self._model, self._language = model, language
        self._phrases: Sequence[str] = ()
        self._buffer = SpeechBuffer()
        self._queue = STTResultQueue()
        self._is_voiced = False
        self._speech_s = 0.0
        self._decoded = _Position()
        """The position of the latest completed decode."""
        self._final_request: _Position | None = None
        """The position of the `finalize` call that has no final result yet."""
        self._running: tuple[_Decode, asyncio.Task[None]] | None = None

    def set_phrases(self, phrases: Sequence[str]) -> None:
        self._phrases = phrases

    def hear(self, frame: bytes, voiced: bool) -> None:
        if self._buffer.uncommitted_s > _MAX_BACKLOG_S:
            self._report_error(ProviderError(f"the embedded recogniser is over {_MAX_BACKLOG_S:.0f} s behind the call"))
        if voiced and not self._is_voiced:
            self._final_request = None  # the pause was no segment boundary, and the next one requests a final again
        self._is_voiced = voiced
        self._speech_s += FRAME_S * voiced
        self._buffer.push_frame(frame, voiced)
        self._update_decode()

    def finalize(self) -> None:
        self._final_request = self._get_position()
        self._update_decode()

    def results(self) -> AsyncIterator[Recognition]:
        return self._queue.iterate_results()

    def cancel_decode(self) -> None:
        if self._running:
            (decode, task), self._running = self._running, None
            decode.cancellation.cancel()
            task.cancel()

    def _get_position(self) -> _Position:
        return _Position(self._buffer.now_s, self._speech_s)

    def _update_decode(self) -> None:
        """Start the decode that is due, if any."""
        lag_s = self._speech_s - self._decoded.speech_s
        is_paused, is_behind = bool(self._final_request) or not self._is_voiced, lag_s > _MAX_INTERIM_LAG_S
        if self._running:
            decode = self._running[0]
            is_obsolete = is_paused and not self._covers_speech(decode) and lag_s <= _MAX_LAG_S
            is_due = is_obsolete or (is_behind and decode.priority is Priority.INTERIM_STT)
        elif is_paused:
            # Without a request the decode is speculative: its result is final if one follows, and interim otherwise.
            is_due = lag_s > 0 or bool(self._final_request)
        else:
            is_due = lag_s >= _INTERIM_INTERVAL_S
        if is_due:
            self._start_decode(
                Priority.FINAL_STT if is_paused else Priority.NORMAL if is_behind else Priority.INTERIM_STT
            )

    def _covers_speech(self, decode: _Decode) -> bool:
        """Return whether `decode` has all the speech before the pause."""
        pause = self._final_request or self._get_position()
        return decode.priority is Priority.FINAL_STT and decode.position.speech_s >= pause.speech_s

    def _start_decode(self, priority: Priority) -> None:
        self.cancel_decode()
        if self._buffer.has_speech():
            decode = _Decode(self._buffer.get_clip(MAX_CLIP_S), priority, self._get_position(), self._is_voiced)
            self._running = decode, asyncio.create_task(self._run_decode(decode))
            return
        self._decoded = self._get_position()
        if request := self._final_request:
            self._final_request = None
            self._queue.put_result(Recognition((), True, request.time_s))

    async def _run_decode(self, decode: _Decode) -> None:
        clip = decode.clip
        try:
            clip_words = await scheduler.run_job(
                decode.priority,
                lambda: self._model.transcribe_clip(clip, self._language, self._phrases, decode.cancellation),
            )
        except Exception as error:  # the runtimes' errors share no class
            self._report_error(ProviderError(f"the embedded recogniser failed ({type(error).__name__})"))
            return
        self._running = None
        if clip.duration_s >= MAX_CLIP_S:  # a backlog is transcribed in segments
            self._commit_words(*get_stable_words(clip_words, clip))
        elif (request := self._final_request) and self._covers_speech(decode):
            self._decoded, self._final_request = decode.position, None
            words, _ = self._buffer.commit_words(clip_words, clip.duration_s)
            self._queue.put_result(Recognition(words, True, request.time_s))
        else:
            self._decoded = decode.position
            self._emit_interim(clip_words, decode)
        self._update_decode()

    def _emit_interim(self, clip_words: list[ClipWord], decode: _Decode) -> None:
        clip = decode.clip
        # A truncated word is misrecognized, and "mm-" transcribed as "Mom" would trigger a barge-in.
        interim = self._buffer.align_words(clip_words[:-1] if decode.ends_in_speech else clip_words)
        if clip.duration_s - clip.context_s > _COMMIT_AFTER_S:
            stable_words, until_s = get_stable_words(clip_words, clip)
            self._commit_words(stable_words, until_s)
            interim = interim[len(stable_words) :]
        if interim or not clip_words:
            self._queue.put_result(Recognition(interim, False, decode.position.time_s))

    def _commit_words(self, clip_words: Sequence[ClipWord], until_s: float) -> None:
        words, until = self._buffer.commit_words(clip_words, until_s)
        if words:
            self._queue.put_result(Recognition(words, True, until))

    def _report_error(self, error: ProviderError) -> None:
        self.cancel_decode()
        self._buffer, self._final_request = SpeechBuffer(), None
        self._queue.put_error(error)


def get_stable_words(clip_words: list[ClipWord], clip: Clip) -> tuple[list[ClipWord], float]:
    """Return the words of a truncated `clip` that more audio would not change, and the time up to which it is final."""
    edge_s = clip.duration_s - _UNSTABLE_TAIL_S
    if stable_words := [word for word in clip_words if word.end <= edge_s]:
        return stable_words, stable_words[-1].end
    return [], edge_s if clip.duration_s - clip.context_s > _MAX_WORDLESS_S else clip.context_s
