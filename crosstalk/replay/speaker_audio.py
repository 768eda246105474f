"""Selects each word's audio for a predictor, from the channel that holds its speaker alone.

The selection uses no audio after the word, so that later audio cannot change an earlier prediction.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from crosstalk.replay.audio import Audio
from crosstalk.turns.prediction import AUDIO_AFTER_S, AUDIO_BEFORE_S
from crosstalk.turns.transcript import CALLER, Word

MIN_SEPARATION_DB = 12.0  # by which a speaker is louder on their own channel than every other speaker is
MIN_SPEECH_LEVEL_DB = 20.0  # relative to a sample value of 1


class SpeakerAudio:
    """The audio of `words`, which are sorted by end time and are on the timeline of `audio`."""

    def __init__(self, audio: Audio, words: Sequence[Word]) -> None:
        self._audio = audio
        self._channels: dict[Word, int] = {}
        level_sums: dict[str, NDArray[np.float64]] = defaultdict(lambda: np.zeros(len(audio.samples)))
        word_counts: Counter[str] = Counter()
        for word in words:
            start, end = self._get_index(word.start), self._get_index(word.end)
            if end > audio.samples.shape[1]:
                break
            # A call's diarization labels, "caller" and "caller 2", share one microphone.
            speaker = CALLER if word.speaker.startswith(f"{CALLER} ") else word.speaker
            if end > start:
                power = np.square(audio.samples[:, start:end], dtype=np.float32).mean(axis=1)
                level_sums[speaker] += 10 * np.log10(power + 1)
                word_counts[speaker] += 1
            levels = {label: level_sums[label] / count for label, count in word_counts.items()}
            if (own_levels := levels.pop(speaker, None)) is None:
                continue
            channel = int(own_levels.argmax())
            thresholds = (other_levels[channel] + MIN_SEPARATION_DB for other_levels in levels.values())
            if own_levels[channel] >= max([MIN_SPEECH_LEVEL_DB, *thresholds]):
                self._channels[word] = channel

    def get_audio(self, word: Word) -> bytes | None:
        """Return the PCM that `AudioForecast` specifies, or None if no channel holds `word`'s speaker alone."""
        if (channel := self._channels.get(word)) is None:
            return None
        end = self._get_index(word.end)
        start = end - self._get_index(AUDIO_BEFORE_S)
        samples = self._audio.samples[channel, max(start, 0) : end + self._get_index(AUDIO_AFTER_S)]
        return bytes(2 * max(-start, 0)) + samples.astype("<i2").tobytes()

    def _get_index(self, time_s: float) -> int:
        return max(round(time_s * self._audio.rate_hz), 0)
