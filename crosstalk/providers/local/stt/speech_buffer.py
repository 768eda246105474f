"""The speech that the model has not finally transcribed, with silences removed.

Words are committed in segments. A segment is hard to transcribe alone, so the last committed words and their audio stay
in the buffer as its context. This also prevents lost or duplicated words when a segment ends during speech.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from crosstalk.providers.local.stt.clip import Clip, ClipWord, EncoderCache
from crosstalk.turns.transcript import CALLER, Word
from crosstalk.voice.speech import FRAME_BYTES, FRAME_S

_LEAD_FRAMES = 15  # kept from before the VAD onset, since a word may start softly
_TRAIL_FRAMES = 3
_ONSET_LAG_FRAMES = 2  # how late `voiced` rises and falls
_RELEASE_LAG_FRAMES = 4
_CONTEXT_WORDS = 4  # each costs about as much as a new word
_CONTEXT_FRAMES = 125
_ENCODER_STRIDE_FRAMES = 4  # a clip that starts between two encoder frames could not use the cache
_CONTEXT_EXPIRY_FRAMES = 75  # context does little for speech that follows 1.5 s of silence


@dataclass(slots=True)
class _Frame:
    index: int
    pcm: bytes
    speech: bool = False


class SpeechBuffer:
    """Voiced frames with their positions on the call's audio clock."""

    def __init__(self) -> None:
        self._frames: list[_Frame] = []
        self._lead = deque((_Frame(n, bytes(FRAME_BYTES)) for n in range(-_LEAD_FRAMES, 0)), _LEAD_FRAMES)
        self._context_words: tuple[ClipWord, ...] = ()
        self._context_frame_count = 0
        self._frame_count = 0
        self._silent_frame_count = _CONTEXT_EXPIRY_FRAMES
        self._last_end_s = 0.0
        self._cache, self._dropped_frame_count = EncoderCache(), 0

    @property
    def now_s(self) -> float:
        return self._frame_count * FRAME_S

    @property
    def duration_s(self) -> float:
        return len(self._frames) * FRAME_S

    @property
    def uncommitted_s(self) -> float:
        """The duration of the audio that is not committed yet."""
        return (len(self._frames) - self._context_frame_count) * FRAME_S

    def push_frame(self, pcm: bytes, voiced: bool) -> None:
        frame = _Frame(self._frame_count, pcm, voiced)
        self._frame_count += 1
        if voiced:
            if self._silent_frame_count:
                self._start_speech()
            self._frames.append(frame)
        elif self.uncommitted_s and self._silent_frame_count < _TRAIL_FRAMES:
            if not self._silent_frame_count:
                self._end_speech()
            self._frames.append(frame)
        else:
            self._lead.append(frame)
        self._silent_frame_count = 0 if voiced else self._silent_frame_count + 1

    def _start_speech(self) -> None:
        if self._silent_frame_count >= _CONTEXT_EXPIRY_FRAMES and not self.has_speech():
            self._frames, self._context_words, self._context_frame_count = [], (), 0
            self._cache = EncoderCache()
        self._frames += self._lead
        self._lead.clear()
        for frame in self._frames[-_ONSET_LAG_FRAMES:]:
            frame.speech = True

    def _end_speech(self) -> None:
        if all(frame.speech for frame in self._frames[-2 * _RELEASE_LAG_FRAMES :]):
            for frame in self._frames[-_RELEASE_LAG_FRAMES:]:
                frame.speech = False

    def has_speech(self) -> bool:
        return any(frame.speech for frame in self._frames[self._context_frame_count :])

    def get_clip(self, max_duration_s: float) -> Clip:
        """Return the first `max_duration_s` of the buffer. The clip is valid until the next commit."""
        pcm = b"".join(frame.pcm for frame in self._frames[: round(max_duration_s / FRAME_S)])
        return Clip(
            np.frombuffer(pcm, "<i2") / np.float32(32768),
            self._context_words,
            self._context_frame_count * FRAME_S,
            self._dropped_frame_count * FRAME_BYTES // 2,
            self._cache,
        )

    def align_words(self, clip_words: Sequence[ClipWord]) -> tuple[Word, ...]:
        """Return `clip_words` on the call's clock, without the adjacent silence that a model includes in a word."""
        words, earliest = [], self._last_end_s
        for word in clip_words:
            first = min(round(word.start / FRAME_S), len(self._frames) - 1)
            frames = self._frames[first : max(first + 1, round(word.end / FRAME_S))]
            indices = [frame.index for frame in frames if frame.speech] or [frames[0].index]
            runs = [[n for _, n in run] for _, run in groupby(enumerate(indices), lambda pair: pair[1] - pair[0])]
            longest = max(runs, key=len)
            start = max(earliest, longest[0] * FRAME_S)
            earliest = max(start, (longest[-1] + 1) * FRAME_S)
            words.append(Word(CALLER, word.text, round(start, 2), round(earliest, 2)))
        return tuple(words)

    def commit_words(self, clip_words: Sequence[ClipWord], until_s: float) -> tuple[tuple[Word, ...], float]:
        """Commit `clip_words` and the clip's audio up to `until_s`. Return both on the call's clock."""
        words = self.align_words(clip_words)
        end_index = max(self._context_frame_count, round(until_s / FRAME_S))
        self._last_end_s = max(words[-1].end if words else 0.0, self._last_end_s)
        until = max(self._last_end_s, (self._frames[end_index - 1].index + 1) * FRAME_S if end_index else 0.0)
        recent = [*self._context_words, *clip_words][-_CONTEXT_WORDS:]
        recent = [word for word in recent if word.start >= (end_index - _CONTEXT_FRAMES) * FRAME_S]
        drop_count = round(recent[0].start / FRAME_S) if recent else end_index
        drop_count -= drop_count % _ENCODER_STRIDE_FRAMES
        del self._frames[:drop_count]
        self._dropped_frame_count += drop_count
        self._context_words = tuple(
            replace(w, start=w.start - drop_count * FRAME_S, end=w.end - drop_count * FRAME_S) for w in recent
        )
        self._context_frame_count = end_index - drop_count
        return words, until
