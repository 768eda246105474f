"""Converts an STT service's results to `Recognition`s, and ensures that each pause gets a final result.

Times are on the call's audio clock, unless a name says `monotonic`.
"""

import asyncio
import math
from collections.abc import Callable, Sequence
from itertools import accumulate
from time import monotonic

from crosstalk.providers.streaming_stt.audio_sender import AudioSender
from crosstalk.turns.transcript import CALLER, Word
from crosstalk.voice.speech import FRAME_S, Recognition

PAUSE_TOLERANCE_S = 0.22  # VAD reports a pause about 100 ms late, and word timestamps have a similar error
VAD_ONSET_S, VAD_HANGOVER_S = 0.06, 0.1  # how late VAD detects the start and the end of speech
WORDLESS_AFTER_S = 0.25  # an empty interim result that reaches this far past a pause shows that the sound was noise
FINAL_TIMEOUT_S = 3.5  # a request for a final result may get no response
MIN_KEPT_CONFIDENCE = 0.9  # a withdrawn word is kept only above this, since it may be a "yes" that confirms an action
STALE_IN_SILENCE_S, STALE_IN_NOISE_S = 0.4, 2.0
_TYPICAL_WORD_S = 0.3


def spread_words(texts: Sequence[str], start_s: float, end_s: float) -> tuple[Word, ...]:
    """Return `texts` as words that fill the time from `start_s` to `end_s`, each in proportion to its length."""
    edges = [0, *accumulate(map(len, texts))]
    times = [start_s + (end_s - start_s) * edge / max(edges[-1], 1) for edge in edges]
    return tuple(Word(CALLER, *word) for word in zip(texts, times, times[1:], strict=False))


class TranscriptTracker:
    """Tracks how much of `sender`'s audio is final. Calls `request_final` when the service must be asked for more."""

    def __init__(
        self, sender: AudioSender, on_result: Callable[[Recognition], None], request_final: Callable[[], None]
    ) -> None:
        self._sender, self._on_result, self._request_final = sender, on_result, request_final
        self._final_until_s = self._last_word_end_s = -math.inf
        self._interim_words: tuple[Word, ...] = ()
        self._interim_changed_s = math.inf
        self._confident_words: tuple[Word, ...] = ()  # of the last interim result that had words
        self._pause_s: float | None = None  # a pause that has no final result yet
        self._pause_monotonic_s = 0.0

    @property
    def is_idle(self) -> bool:
        """Whether all speech so far has a final result."""
        return self._sender.speech_end_s <= self._final_until_s + PAUSE_TOLERANCE_S and not self._interim_words

    @property
    def has_open_pause(self) -> bool:
        return self._pause_s is not None

    def start_pause(self, request_delay_s: float) -> None:
        """Request a final result after `request_delay_s`, unless one has come or the speech has resumed by then."""
        self._pause_s, self._pause_monotonic_s = self._sender.buffer.end_s, monotonic()
        if self._is_pause_final():
            self._emit_final((), self._final_until_s)
        else:
            asyncio.get_running_loop().call_later(request_delay_s, self._request_if_paused, self._pause_s)

    def clear_pause(self) -> None:
        self._pause_s = None

    def finalize_overdue_pause(self) -> None:
        """Emit the interim words as final if a pause has had no final result for `FINAL_TIMEOUT_S`."""
        if self._is_pause_overdue():
            words = self._interim_words
            self._emit_final(words, words[-1].end if words else self._final_until_s)

    def finalize_stale_words(self) -> None:
        """Request a final result for interim words that have stopped changing.

        A service without its own endpointing needs this for words that VAD missed, or that came after their pause.
        """
        now_s = self._sender.buffer.end_s
        is_silent = now_s - self._sender.speech_end_s >= STALE_IN_SILENCE_S
        timeout_s = STALE_IN_SILENCE_S if is_silent else STALE_IN_NOISE_S
        if self._interim_words and now_s - self._interim_changed_s >= timeout_s:
            self._interim_changed_s = math.inf
            self._request_final()

    def estimate_words(self, texts: Sequence[str], start_s: float, end_s: float) -> tuple[Word, ...]:
        """Return `texts`, which have no timestamps, spread over the speech from `start_s` to `end_s`."""
        start_s = max(start_s, self._last_word_end_s)
        if speech := self._sender.find_speech(start_s, end_s):
            start_s, end_s = max(start_s, speech[0] - VAD_ONSET_S), min(end_s, speech[1] - VAD_HANGOVER_S)
        else:
            start_s = max(start_s, end_s - _TYPICAL_WORD_S * len(texts))
        return spread_words(texts, start_s, max(end_s, start_s + 4 * FRAME_S))

    def add_result(self, result: Recognition, confidence: float = 0.0) -> float:
        """Process the service's `result`, whose least certain word has `confidence`.

        Return its end time, or 0 if it leaves words that are not final.
        """
        until_s = min(result.until, self._sender.sent_until_s)
        words = tuple(word for word in result.words if not self._is_emitted(word))
        if result.final:
            self._emit_final(words, until_s, result.p_end)
        elif words or self._interim_words:
            if words:
                self._confident_words = words if confidence >= MIN_KEPT_CONFIDENCE else ()
            if [word.text for word in words] != [word.text for word in self._interim_words]:
                self._interim_changed_s = self._sender.buffer.end_s
            self._interim_words = words
            self._on_result(Recognition(words, False, until_s, result.p_end))
        elif self._pause_s is not None and until_s >= self._pause_s + WORDLESS_AFTER_S:
            self._emit_final((), self._pause_s)
        return until_s if result.final or not words else 0.0

    def _is_emitted(self, word: Word) -> bool:
        """Return whether `word` was emitted from an interim result, whose final result was overdue or empty."""
        return (word.start + word.end) / 2 < self._last_word_end_s - 0.01 and word.end <= self._last_word_end_s + 0.05

    def _emit_final(self, words: tuple[Word, ...], until_s: float, p_end: float | None = None) -> None:
        words = words or self._get_withdrawn_words(until_s)
        self._confident_words = () if words else tuple(word for word in self._confident_words if word.end > until_s)
        self._interim_words, self._final_until_s = (), max(self._final_until_s, until_s)
        self._sender.buffer.drop_before(min(self._sender.sent_until_s, max(self._final_until_s, 0)))
        if words:
            self._last_word_end_s = words[-1].end
        until_s = self._final_until_s
        if self._pause_s is not None and (self._is_pause_overdue() or self._is_pause_final()):
            until_s = max(until_s, self._pause_s)
            self.clear_pause()
        self._on_result(Recognition(words, True, until_s, p_end))

    def _get_withdrawn_words(self, until_s: float) -> tuple[Word, ...]:
        """Return the confident interim words before `until_s` that coincide with speech."""
        find_speech = self._sender.find_speech
        return tuple(
            word for word in self._confident_words if word.end <= until_s and find_speech(word.start, word.end)
        )

    def _is_pause_overdue(self) -> bool:
        return self._pause_s is not None and monotonic() - self._pause_monotonic_s >= FINAL_TIMEOUT_S

    def _is_pause_final(self) -> bool:
        """Return whether final results reach the end of the speech, or the pause itself if VAD found no speech."""
        assert self._pause_s is not None
        speech_end_s = self._sender.speech_end_s
        target_s = speech_end_s if self._pause_s - speech_end_s < PAUSE_TOLERANCE_S else self._pause_s
        return not self._interim_words and self._final_until_s >= target_s - PAUSE_TOLERANCE_S

    def _request_if_paused(self, pause_s: float) -> None:
        if self._pause_s == pause_s:
            self._request_final()
