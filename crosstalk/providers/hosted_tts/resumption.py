"""Continues a text whose synthesis failed midway. A few words may be repeated, but none is lost."""

from collections import deque

import numpy as np

from crosstalk.text.sentences import split_words
from crosstalk.voice.aligned_audio import estimate_duration_s
from crosstalk.voice.speech import FRAME_S, MarkReader, Speech, TextMark

MIN_TEMPO_RATIO = 0.8  # the slowest that a rendering is assumed to be, relative to another one or to a typical voice
PAUSE_SEARCH_S = 1.0
MAX_DITHER_AMPLITUDE = 4  # resampling adds random noise to otherwise equal samples


class SpeechProgress:
    """Tracks how much of `text` has been emitted, over one or more renderings of its parts."""

    def __init__(self, text: str, sample_rate: int) -> None:
        self._text, self._bytes_per_s = text, 2 * sample_rate
        self._emitted_s = 0.0
        self._last_mark = TextMark(-1, 0.0)
        self.start_rendering(0)

    def start_rendering(self, start_index: int) -> None:
        """Declare that the next audio starts at `start_index` of the text."""
        self._origin = TextMark(start_index, self._emitted_s)
        self._reader = MarkReader(self._text[start_index:])
        self._pending_marks = deque([self._origin] if start_index else [])

    def add_speech(self, speech: Speech, *, is_last: bool = False) -> Speech:
        """Return `speech` with marks that refer to the whole text and audio. `is_last` ends the rendering.

        A mark is withheld until its audio has arrived, because a failure would make it false.
        """
        self._emitted_s += len(speech.pcm) / self._bytes_per_s
        (start_index, start_s), pending, marks = self._origin, self._pending_marks, []
        pending += (TextMark(start_index + index, start_s + end_s) for index, end_s in self._reader.read_marks(speech))
        while pending and (is_last or pending[0].end_s <= self._emitted_s):
            index, end_s = pending.popleft()
            if index > self._last_mark.end_index:
                self._last_mark = TextMark(index, max(self._last_mark.end_s, min(self._emitted_s, end_s)))
                marks.append(self._last_mark)
        return Speech(speech.pcm, marks=tuple(marks))

    def find_resume_index(self, *, has_timestamps: bool = False) -> int:
        """Return the start of the first word, or Japanese clause, that may not have been emitted in full.

        It is estimated from the audio's duration only if there is no mark and not `has_timestamps`.
        """
        is_estimated = not has_timestamps and self._last_mark.end_index < 0
        start_index = end_index = 0
        remaining_s = MIN_TEMPO_RATIO * self._emitted_s
        for word in split_words(self._text):
            start_index = self._text.index(word, end_index)
            end_index = start_index + len(word)
            remaining_s -= estimate_duration_s(word)
            unmarked_text = self._text[max(start_index, self._last_mark.end_index) : end_index]
            if remaining_s < 0 if is_estimated else any(map(str.isalnum, unmarked_text)):
                return start_index
        return start_index if is_estimated else len(self._text)


class RenderingSplicer:
    """Joins renderings of one text by a voice that reports no timestamps.

    No service promises that two renderings match. If they do, the second continues at the next sample. If they do not,
    it continues at a pause that is early enough for a different tempo.
    """

    def __init__(self, sample_rate: int) -> None:
        self._sample_rate = sample_rate
        self._rendering = bytearray()
        self._next_rendering: bytearray | None = None

    @property
    def position_bytes(self) -> int:
        """How far the emitted audio reaches into its rendering."""
        return len(self._rendering)

    def restart_rendering(self) -> None:
        """Declare that the next audio starts at the beginning of the text."""
        self._next_rendering = bytearray()

    def add_audio(self, pcm: bytes, *, is_last: bool = False) -> bytes:
        """Return the audio to emit, given the next `pcm` of the current rendering. `is_last` ends the rendering."""
        if self._next_rendering is None:
            self._rendering += pcm
            return pcm
        self._next_rendering += pcm
        if len(self._next_rendering) <= len(self._rendering) and not is_last:
            return b""
        emitted, self._rendering, self._next_rendering = self._rendering, self._next_rendering, None
        return bytes(self._rendering[2 * self._find_splice_index(emitted) :])

    def _find_splice_index(self, emitted_pcm: bytearray) -> int:
        emitted = np.frombuffer(emitted_pcm, "<i2").astype(np.float32)
        samples = np.frombuffer(self._rendering, "<i2")[: len(emitted)].astype(np.float32)
        if len(samples) == len(emitted) and np.abs(samples - emitted).max(initial=0) <= MAX_DITHER_AMPLITUDE:
            return len(emitted)
        frame_length = round(self._sample_rate * FRAME_S / 2)
        end_index = int(MIN_TEMPO_RATIO * len(samples) - PAUSE_SEARCH_S / 2 * self._sample_rate)
        starts = range(end_index, max(int(end_index - PAUSE_SEARCH_S * self._sample_rate), 0), -frame_length)
        return min(starts, key=lambda start: np.square(samples[start : start + frame_length]).sum(), default=0)
