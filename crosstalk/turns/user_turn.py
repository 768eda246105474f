"""The user's open turn: interim and final STT words, aligned with the VAD events that precede them."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher

from crosstalk.text.normalization import normalize_word
from crosstalk.turns.barge_in import EchoFilter
from crosstalk.turns.events import TranscriptReceived
from crosstalk.turns.transcript import Word

ALIGNMENT_TOLERANCE_S = 0.25  # how far STT word times and VAD times may differ
PHRASE_DECAY_S = 1.0  # for this long, the end of a phrase may be too quiet for the VAD among background speech
MAX_TIMESTAMP_DRIFT_S = 0.6  # how far two STT results may differ on the start of one word
COVERAGE_TOLERANCE_S = 0.12  # an STT result may end this long before the VAD's end of speech


class UserTurn:
    """The words that the user has spoken since the last reply, and the voice activity around them."""

    def __init__(self) -> None:
        self.echo_filter = EchoFilter()
        self.is_speaking = False
        self.is_noisy = False
        """The latest STT result was received during background speech."""
        self.silence_start = -math.inf
        self.changed_at = 0.0
        """When an STT result last changed the words."""
        self.consumed_until = -math.inf
        """The end of the last word that was answered or dropped."""
        self.withdrawn_words: tuple[Word, ...] = ()
        """The interim words that a later STT result removed, if that left the turn with no words."""
        self.p_end: float | None = None
        """The STT provider's end-of-turn probability after the latest words, if it reports one."""
        self._speech_start = -math.inf
        self._speech_spans: deque[tuple[float, float]] = deque(maxlen=256)
        self._final_words: list[Word] = []
        self._interim_words: list[Word] = []
        self._consumed_interim_words: list[Word] = []  # later results repeat them, until one is final
        self._transcribed_until = -math.inf

    @property
    def words(self) -> tuple[Word, ...]:
        """The final words, followed by the interim ones."""
        return (*self._final_words, *self._interim_words)

    @property
    def is_transcript_final(self) -> bool:
        """Whether the user is silent, and final STT results cover all of their speech."""
        is_covered = self._transcribed_until >= self.silence_start - COVERAGE_TOLERANCE_S
        return not self.is_speaking and not self._interim_words and is_covered

    @property
    def is_transcript_complete(self) -> bool:
        """Whether the user is silent, and the words cover all of their speech, even if some are interim."""
        words = self._interim_words or self._final_words
        return self.is_transcript_final or (
            not self.is_speaking and bool(words) and words[-1].end >= self.silence_start - COVERAGE_TOLERANCE_S
        )

    @property
    def speech_end(self) -> float:
        """The end of the last word. A later cough does not move it, and so does not restart the endpointing delay."""
        end = (self._interim_words or self._final_words)[-1].end
        return max(end, min(self.silence_start, end + ALIGNMENT_TOLERANCE_S))

    def start_speech(self, at: float) -> None:
        self.is_speaking, self._speech_start = True, at

    def stop_speech(self, silence_start: float) -> None:
        if self.is_speaking:
            self._speech_spans.append((self._speech_start, silence_start))
            self.is_speaking, self.silence_start = False, silence_start

    def measure_speech_s(self, since: float, now: float) -> float:
        """Return the total duration of voice activity between `since` and `now`."""
        spans = [*self._speech_spans, (self._speech_start, now)] if self.is_speaking else self._speech_spans
        return sum(end - max(start, since) for start, end in spans if end > since)

    def add_transcript(self, result: TranscriptReceived) -> bool:
        """Add `result` without echo and background speech. Return whether the words or their speakers changed."""
        previous_tokens, self.is_noisy = _normalize_words(self._interim_words), result.noisy
        previous_speakers = [word.speaker for word in self.words]
        words = [
            word
            for word in self._remove_repeated_words(result)
            if (word.start + word.end) / 2 > self.consumed_until and normalize_word(word.text)
        ]
        if result.noisy:
            words = self._remove_background_words(words)
        if result.may_have_echo:
            words = self.echo_filter.remove_echo(words, [self._is_voiced(word) for word in words], final=result.final)
        if result.speaker_since is not None:
            self._relabel_words(result.speaker_since, result.words[-1].speaker)
        if words:
            self.withdrawn_words, self.p_end = (), result.p_end
        elif self._interim_words and not self._final_words:
            self.withdrawn_words = tuple(self._interim_words)
        if result.final:
            self._final_words += words
        self._interim_words = [] if result.final else words
        if result.final or not words:
            # An empty interim result may only be early, so its last half second does not count as transcribed.
            margin_s = 0 if result.final else 2 * ALIGNMENT_TOLERANCE_S
            self._transcribed_until = max(self._transcribed_until, result.until - margin_s)
        if has_changed := previous_tokens != _normalize_words(words):
            self.changed_at = result.at
        return has_changed or previous_speakers != [word.speaker for word in self.words]

    def consume_words(self, count: int | None = None) -> None:
        """Remove the first `count` words, or all of them. A late final result that repeats them is ignored."""
        words = self.words
        count = len(words) if count is None else count
        if count:
            self.consumed_until = max(self.consumed_until, words[count - 1].end)
            interim_count = max(count - len(self._final_words), 0)
            self._consumed_interim_words += self._interim_words[:interim_count]
            self._interim_words = self._interim_words[interim_count:]
            self._final_words = self._final_words[count:]

    def _remove_repeated_words(self, result: TranscriptReceived) -> tuple[Word, ...]:
        """Return the words of `result` after those that were consumed as interim words.

        They are matched by text, because STT may move a word's timestamps past `consumed_until`.
        """
        consumed, words = self._consumed_interim_words, result.words
        if not consumed:
            return words
        consumed_count = repeat_count = 0
        matcher = SequenceMatcher(None, _normalize_words(consumed), _normalize_words(words), autojunk=False)
        for old, new, size in matcher.get_matching_blocks():
            if size and abs(words[new].start - consumed[old].start) <= MAX_TIMESTAMP_DRIFT_S:
                consumed_count, repeat_count = old + size, new + size
        if result.final:  # it may cover only the first of them
            final_until = result.until - MAX_TIMESTAMP_DRIFT_S
            self._consumed_interim_words = [word for word in consumed[consumed_count:] if word.end > final_until]
        return words[repeat_count:]

    def _relabel_words(self, since: float, speaker: str) -> None:
        self._final_words = [
            replace(word, speaker=speaker) if word.start >= since and word.speaker != speaker else word
            for word in self._final_words
        ]

    def _remove_background_words(self, words: list[Word]) -> list[Word]:
        """Return the `words` that coincide with voice activity, or are the quiet end of a phrase that does."""
        user_words = self._final_words[-1:]
        for word in words:
            continues_phrase = bool(user_words) and word.start - user_words[-1].end < ALIGNMENT_TOLERANCE_S
            if self._is_voiced(word, PHRASE_DECAY_S if continues_phrase else ALIGNMENT_TOLERANCE_S):
                user_words.append(word)
        return user_words[bool(self._final_words) :]

    def _is_voiced(self, word: Word, tolerance_s: float = ALIGNMENT_TOLERANCE_S) -> bool:
        start, end = word.start - tolerance_s, word.end + tolerance_s
        return (self.is_speaking and self._speech_start < end) or any(
            span_start < end and span_end > start for span_start, span_end in reversed(self._speech_spans)
        )


def _normalize_words(words: Sequence[Word]) -> list[str]:
    return [normalize_word(word.text) for word in words]
