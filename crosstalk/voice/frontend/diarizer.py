"""Live diarization: labels the words of an STT provider that does not tell speakers apart.

Phrases are embedded in the background while the user speaks, and a result never waits for an embedding.
"""

import asyncio
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from crosstalk.turns.transcript import CALLER, Word, format_caller_label
from crosstalk.voice.frontend.speakers import SpeakerEncoder, SpeakerSet, Voiceprint
from crosstalk.voice.speech import FRAME_BYTES, FRAME_S

PHRASE_PAUSE_S = 0.5
MIN_PHRASE_S, MAX_PHRASE_S = 0.2, 4.0
# Two phrases of one turn have one speaker, unless both are this long and less similar than this, or are far apart.
SPLIT_DURATION_S, SPLIT_SIMILARITY, SPLIT_PAUSE_S = 1.0, 0.2, 3.0
DISTORTION_PENALTY = 0.3  # background speech and echo cancellation make a speaker sound like another
MAX_OPEN_PHRASES = 512


@dataclass(slots=True)
class _Phrase:
    start: float
    end: float
    pcm: bytearray = field(default_factory=bytearray)
    voiceprint: Voiceprint | None = None
    duration_s: float = 0.0
    requested_s: float = 0.0
    """The duration at the latest request for an embedding."""
    has_words: bool = False
    is_distorted: bool = False


@dataclass(slots=True)
class _Segment:
    """Consecutive phrases of one speaker."""

    start: float
    end: float
    voiceprint: Voiceprint
    is_distorted: bool

    def is_continued_by(self, other: _Segment) -> bool:
        is_short = min(self.voiceprint.duration_s, other.voiceprint.duration_s) < SPLIT_DURATION_S
        is_similar = self.voiceprint.compute_similarity(other.voiceprint) >= SPLIT_SIMILARITY
        return other.start - self.end < SPLIT_PAUSE_S and (is_short or is_similar)


class Diarizer:
    """Tells the speakers of one call apart, with the embeddings of `encoder`."""

    def __init__(self, encoder: SpeakerEncoder) -> None:
        self._encoder = encoder
        self._speakers = SpeakerSet()
        self._phrases: deque[_Phrase] = deque(maxlen=MAX_OPEN_PHRASES)  # since the last turn
        self._requests: asyncio.Queue[tuple[_Phrase, bytes]] = asyncio.Queue(MAX_OPEN_PHRASES)
        self._last_label = CALLER
        self._has_provider_labels = False

    def add_frame(self, frame: bytes, end: float, *, voiced: bool, is_distorted: bool) -> None:
        """Take the input `frame` that ends at the call time `end`. `voiced` is the VAD's state."""
        phrase = self._phrases[-1] if self._phrases else None
        if voiced:
            if not phrase or end - phrase.end > PHRASE_PAUSE_S or phrase.duration_s >= MAX_PHRASE_S:
                if phrase:
                    phrase.pcm.clear()
                self._phrases.append(phrase := _Phrase(end - FRAME_S, end))
            phrase.pcm += frame
            phrase.end, phrase.duration_s = end, len(phrase.pcm) // FRAME_BYTES * FRAME_S
            phrase.is_distorted |= is_distorted
        if not phrase or phrase.duration_s == phrase.requested_s or self._requests.full():
            return
        # Each embedding reads the whole phrase, so geometric growth keeps the total cost linear.
        due_s = min(max(2 * phrase.requested_s, 1.0), MAX_PHRASE_S) if voiced else 1.25 * phrase.requested_s
        if phrase.duration_s >= max(due_s, MIN_PHRASE_S):
            phrase.requested_s = phrase.duration_s
            self._requests.put_nowait((phrase, bytes(phrase.pcm)))

    async def run_encoder(self) -> None:
        """Embed the phrases as they grow. Runs until cancelled."""
        while True:
            phrase, pcm = await self._requests.get()
            if len(pcm) // FRAME_BYTES * FRAME_S == phrase.requested_s:  # otherwise a later request replaces this one
                phrase.voiceprint = await self._encoder.embed_speech(pcm)

    def record_words(self, words: Sequence[Word]) -> None:
        """Mark the phrases that `words` span as speech. Only those are attributed to speakers."""
        for phrase in self._phrases if words else ():
            phrase.has_words |= phrase.start < words[-1].end and words[0].start < phrase.end

    def label_words(self, words: Sequence[Word]) -> tuple[tuple[Word, ...], float | None]:
        """Return `words` with their speakers, and the time since which the last word's speaker has spoken alone."""
        self._has_provider_labels |= any(word.speaker != CALLER for word in words)
        if self._has_provider_labels or not words:
            return tuple(words), None
        self.record_words(words)
        changes = [(-math.inf, self._last_label), *self._assign_segments(SpeakerSet(self._speakers.voiceprints))]

        def find_change(word: Word) -> tuple[float, str]:
            return next(change for change in reversed(changes) if change[0] <= (word.start + word.end) / 2)

        return tuple(replace(word, speaker=find_change(word)[1]) for word in words), max(find_change(words[-1])[0], 0)

    def end_user_turn(self) -> None:
        """Add the speech of the turn that has ended to its speakers."""
        if changes := self._assign_segments(self._speakers):
            self._last_label = changes[-1][1]
        self._phrases.clear()

    def _assign_segments(self, speakers: SpeakerSet) -> list[tuple[float, str]]:
        """Add the open turn's segments to `speakers`, and return the time from which each label applies."""
        changes, previous_end = [], 0.0
        for segment in self._join_phrases():
            index = speakers.find_speaker(segment.voiceprint, DISTORTION_PENALTY * segment.is_distorted)
            speakers.add_speech(index, segment.voiceprint)
            changes.append(((previous_end + segment.start) / 2, format_caller_label(index)))
            previous_end = segment.end
        return changes

    def _join_phrases(self) -> list[_Segment]:
        segments: list[_Segment] = []
        for phrase in self._phrases:
            if not (phrase.has_words and phrase.voiceprint):
                continue
            segment = _Segment(phrase.start, phrase.end, phrase.voiceprint, phrase.is_distorted)
            if segments and segments[-1].is_continued_by(segment):
                last = segments.pop()
                voiceprint = last.voiceprint + segment.voiceprint
                segment = _Segment(last.start, segment.end, voiceprint, last.is_distorted or segment.is_distorted)
            segments.append(segment)
        return segments
