"""Buffers a call's event log and audio until no more secrets can be found in them, then stores them redacted."""

import math
import time
from collections.abc import Sequence

from crosstalk.dialog.interfaces import DialogSession
from crosstalk.text.masking import find_secrets
from crosstalk.text.masking.spans import Context
from crosstalk.turns import events as e
from crosstalk.turns.event_log import CallContinued, CallEnded, CallStarted, Entry, encode_entry
from crosstalk.turns.redaction import get_placeholders
from crosstalk.turns.transcript import Word, join_words
from crosstalk.voice.audio_recorder import AudioRecorder
from crosstalk.voice.redactor import MARGIN_S, Redactor

EVENT_BATCH_SIZE = 300
FLUSH_INTERVAL_S = 1.0
# A transport reports an in-band signal only after it has ended, so most of the muted interval is before the report.
MUTE_BEFORE_S, MUTE_AFTER_S = 1.0, 0.5


class CallRecorder:
    """Stores one call's event log through `dialog`, and its audio through `audio_recorder` unless that is None.

    `context` is the session before the call. All times are seconds on the call's clock.
    """

    def __init__(self, dialog: DialogSession, audio_recorder: AudioRecorder | None, context: Context) -> None:
        self._dialog, self._audio_recorder = dialog, audio_recorder
        self._redactor = Redactor(self._mute_interval, context)
        self._entries: list[Entry] = []
        self._start_unix_time = 0.0
        self._next_flush_at = FLUSH_INTERVAL_S

    def start_call(self, options: e.TurnOptions) -> None:
        """Store the call's `options` and start time at once, so that the timeline has this call even after a crash."""
        self._start_unix_time = time.time()
        self._dialog.record_events([encode_entry(options), encode_entry(CallStarted(self._start_unix_time))])

    def add_event(self, event: e.Event, commands: Sequence[e.Command]) -> None:
        """Append `event` and the `commands` that it caused to the event log."""
        for entry in (event, *commands):
            self._entries.append(entry)
            self._redactor.observe_entry(entry)

    def add_typed_turn(self, text: str, at: float) -> None:
        """Give the redactor a typed message, which is not an event but may complete or announce a spoken secret."""
        self._redactor.add_typed_turn(text, at)

    def add_operator_words(self, words: Sequence[Word]) -> None:
        """Silence the secrets in an operator's spoken turn, which may also ask the user for one."""
        for word in words:
            self._redactor.observe_entry(e.WordPlayed(word.start, word))
        for word in get_placeholders(words, find_secrets(join_words(words))):
            self._mute_interval(word.start - MARGIN_S, word.end + MARGIN_S)

    def add_input_frame(self, frame: bytes) -> None:
        if self._audio_recorder:
            self._audio_recorder.add_user_frame(frame)

    def add_output_audio(self, pcm: bytes) -> None:
        if self._audio_recorder:
            self._audio_recorder.add_agent_audio(pcm)

    def mute_audio_around(self, at: float) -> None:
        """Silence the recording from `MUTE_BEFORE_S` before `at` to `MUTE_AFTER_S` after it."""
        self._mute_interval(at - MUTE_BEFORE_S, at + MUTE_AFTER_S)

    def flush_until(self, now: float, unscanned_from: float = math.inf) -> None:
        """Store the entries and audio that are final at `now`. It is cheap enough to call for every frame.

        `unscanned_from` is the start of an operator's turn that `add_operator_words` has not received yet.
        """
        if now < self._next_flush_at:
            return
        self._next_flush_at = now + FLUSH_INTERVAL_S
        final_until = min(self._redactor.scan_turns(now), unscanned_from - MARGIN_S)
        if self._audio_recorder:
            self._audio_recorder.flush_audio(final_until)
        if len(self._entries) >= EVENT_BATCH_SIZE:
            count = self._count_entries_before(final_until)
            if count >= EVENT_BATCH_SIZE // 2:
                self._store_entries(self._entries[:count])
                del self._entries[:count]

    def finish_call(self, unanswered_words: Sequence[Word], now: float) -> None:
        """Store all remaining entries and audio. `unanswered_words` are the user turn that was still open."""
        self._redactor.finish_call(unanswered_words, now)
        self._store_entries([*self._entries, CallEnded(now)])
        self._entries.clear()
        if self._audio_recorder:
            self._audio_recorder.flush_audio()

    def _mute_interval(self, start: float, end: float) -> None:
        if self._audio_recorder:
            self._audio_recorder.mute_interval(start, end)

    def _count_entries_before(self, until: float) -> int:
        later = (index for index, entry in enumerate(self._entries) if isinstance(entry, e.Event) and entry.at >= until)
        return next(later, len(self._entries))

    def _store_entries(self, entries: Sequence[Entry]) -> None:
        batch = [CallContinued(self._start_unix_time), *self._redactor.redact_entries(entries)]
        self._dialog.record_events([encode_entry(entry) for entry in batch])
