"""One agent turn's text and audio, with the time of each word: from TTS where it reports one, and else estimated."""

import re
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from crosstalk.text.scripts import KANA_BLOCKS, KANJI
from crosstalk.voice.speech import MarkReader, Speech

# A typical speaking rate, for the words that have no time from TTS.
CHARACTER_DURATION_S = 0.06
CJK_CHARACTER_DURATION_S = 0.15

# In scripts without spaces, two characters count as one word.
_WORD = re.compile(rf"[{KANA_BLOCKS}{KANJI}]{{1,2}}[、。？！」）]*|[^\s{KANA_BLOCKS}{KANJI}]+")
_EPSILON_S = 1e-7


@dataclass(slots=True)
class WordTimestamp:
    """The position of one word in the text and in the audio of an `AlignedAudio`."""

    start_index: int
    end_index: int
    start_s: float = 0.0
    end_s: float = 0.0


class AlignedAudio:
    """The text and audio of one agent turn, which grow chunk by chunk, with a timestamp for each word."""

    def __init__(self, sample_rate: int) -> None:
        self.text = ""
        self.pcm = bytearray()
        self.timestamps: list[WordTimestamp] = []
        self.is_complete = False
        """No more chunks will be added."""
        self._bytes_per_s = 2 * sample_rate
        self._chunk = _ChunkAlignment("", 0, 0.0)

    @property
    def duration_s(self) -> float:
        return len(self.pcm) / self._bytes_per_s

    def get_word_text(self, timestamp: WordTimestamp) -> str:
        return self.text[timestamp.start_index : timestamp.end_index]

    def start_chunk(self, text: str) -> None:
        """Append `text`, with word times estimated from a typical speaking rate."""
        if self.text and (self.text[-1].isascii() or text[0].isascii()):
            self.text += " "
        self._chunk = _ChunkAlignment(text, len(self.text), self.duration_s)
        self.text += text
        self.timestamps += self._chunk.timestamps
        self._chunk.update_timestamps()

    def add_speech(self, speech: Speech) -> None:
        """Append audio to the current chunk. Times from TTS replace the estimates."""
        self.pcm += speech.pcm
        self._chunk.add_marks(speech)

    def end_chunk(self) -> None:
        """Scale the current chunk's estimated word times to its actual duration."""
        self._chunk.update_timestamps(self.duration_s)


class _ChunkAlignment:
    """The word times of `text`, which starts at `start_index` and `start_s` of its turn.

    A position in the text is expressed as a nominal time: when it would be reached at the typical speaking rate. The
    marks from TTS map nominal times to actual ones, and the words between two marks are interpolated.
    """

    def __init__(self, text: str, start_index: int, start_s: float) -> None:
        self._reader, self._start_s = MarkReader(text), start_s
        self.timestamps: list[WordTimestamp] = []
        character_durations_s = [0.0] * len(text)
        for word in _WORD.finditer(text):
            self.timestamps.append(WordTimestamp(start_index + word.start(), start_index + word.end()))
            # Punctuation takes no time, so a pause between two marks belongs to neither word.
            indexes = [index for index in range(*word.span()) if text[index].isalnum()] or list(range(*word.span()))
            duration_s = estimate_duration_s(word[0]) / len(indexes)
            for index in indexes:
                character_durations_s[index] = duration_s
        self._nominal_times_s = list(accumulate(character_durations_s, initial=0.0))  # by index into `text`
        self._word_bounds_s = np.array(
            [
                nominal_s
                for word in self.timestamps
                for nominal_s in (
                    self._nominal_times_s[word.start_index - start_index] + _EPSILON_S,
                    self._nominal_times_s[word.end_index - start_index] - _EPSILON_S,
                )
            ]
        )
        self._last_mark_index = -1
        self._mark_nominal_s, self._mark_actual_s = [0.0], [start_s]

    def add_marks(self, speech: Speech) -> None:
        """Apply the times in `speech`. A mark that does not advance in the text is ignored."""
        marks = self._reader.read_marks(speech)
        for index, time_s in marks:
            if self._last_mark_index < index < len(self._nominal_times_s):
                self._last_mark_index = index
                self._mark_nominal_s.append(self._nominal_times_s[index])
                self._mark_actual_s.append(max(self._start_s + time_s, self._mark_actual_s[-1]))
        if marks:
            self.update_timestamps()

    def update_timestamps(self, end_s: float | None = None) -> None:
        """Set each word's times. The words after the last mark end at `end_s`, or else take their typical duration."""
        nominal_end_s, last_mark_s = self._nominal_times_s[-1], self._mark_actual_s[-1]
        if end_s is None:
            end_s = last_mark_s + nominal_end_s - self._mark_nominal_s[-1]
        nominal_s, actual_s = [*self._mark_nominal_s, nominal_end_s], [*self._mark_actual_s, max(end_s, last_mark_s)]
        bounds_s = np.interp(self._word_bounds_s, nominal_s, actual_s).round(4).reshape(-1, 2).tolist()
        for timestamp, word_bounds_s in zip(self.timestamps, bounds_s, strict=True):
            timestamp.start_s, timestamp.end_s = word_bounds_s


def estimate_duration_s(word: str) -> float:
    """Return the time that a typical voice takes for `word`."""
    if not word.isascii() and max(word) >= KANA_BLOCKS[0]:
        return len(word) * CJK_CHARACTER_DURATION_S
    return (len(word) + 1 + 3 * sum(map(str.isdigit, word))) * CHARACTER_DURATION_S  # a digit is spoken as a word
