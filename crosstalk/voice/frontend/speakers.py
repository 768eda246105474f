"""Clusters speaker embeddings into speakers. They exist only in memory, for the length of one call or recording."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from crosstalk.voice.frontend.features import Floats

# An embedding is its speaker's direction plus noise, whose relative variance is the first plus the second / duration.
PHRASE_VARIANCE, DURATION_VARIANCE_S = 0.4, 1.2
MIN_VARIANCE = 0.8  # of a difference of two embeddings: a voice also drifts, which more speech does not average out
VARIANCE_PENALTY = 0.35  # short phrases of any two speakers are within each other's noise
SCORE_OFFSET, SCORE_SCALE = 0.55, 0.7
NEW_SPEAKER_SIMILARITY = 0.36
"""Speech that is less similar than this to the only known speaker is a second speaker."""
EXTRA_SPEAKER_PENALTY = 0.2  # lowers that threshold for a third speaker, who is much rarer
MIN_NEW_SPEAKER_S = 0.5
MAX_SPEAKERS = 8


@dataclass(frozen=True, slots=True, eq=False)
class Voiceprint:
    """The means of one speaker's embeddings of two kinds. Each phrase is weighted by its precision."""

    voice: Floats
    spectral: Floats
    precision: float
    duration_s: float

    @classmethod
    def from_embeddings(cls, voice: Floats, spectral: Floats, duration_s: float) -> Voiceprint:
        """Return the voiceprint of one phrase with `duration_s` of speech."""
        return cls(voice, spectral, 1 / (PHRASE_VARIANCE + DURATION_VARIANCE_S / duration_s), duration_s)

    def __add__(self, other: Voiceprint) -> Voiceprint:
        precision = self.precision + other.precision
        share = other.precision / precision
        return Voiceprint(
            self.voice + share * (other.voice - self.voice),
            self.spectral + share * (other.spectral - self.spectral),
            precision,
            self.duration_s + other.duration_s,
        )

    def compute_similarity(self, other: Voiceprint) -> float:
        """Return a score that is about 0 for two speakers, and about 1 or more for one.

        The spectral embeddings are compared by the cosine that they would have without noise. A cosine alone is high
        for any two voices that are unlike the training data, so the voice embeddings are compared by their distance.
        """
        cosine = self.spectral @ other.spectral / (np.linalg.norm(self.spectral) * np.linalg.norm(other.spectral))
        cosine *= math.sqrt((1 + 1 / self.precision) * (1 + 1 / other.precision))
        variance = max(1 / self.precision + 1 / other.precision, MIN_VARIANCE)
        log_distance = math.log(np.square(self.voice - other.voice).sum() / variance + 1e-3)
        return float(SCORE_OFFSET + SCORE_SCALE * (cosine - log_distance - VARIANCE_PENALTY * variance))


class SpeakerEncoder(Protocol):
    """Computes speaker embeddings. It is loaded once and shared by all calls."""

    async def embed_speech(self, pcm: bytes) -> Voiceprint:
        """Return the voiceprint of `pcm`, which is at least 0.1 s of one speaker's PCM16 at 16 kHz."""


class SpeakerSet:
    """The speakers so far, indexed in their order of appearance."""

    def __init__(self, voiceprints: Sequence[Voiceprint] = ()) -> None:
        self.voiceprints = list(voiceprints)

    def find_speaker(self, voiceprint: Voiceprint, penalty: float = 0.0) -> int:
        """Return the index of the speaker of `voiceprint`, or the next index if it is a new speaker.

        `penalty` lowers the similarity below which it is new.
        """
        if not self.voiceprints:
            return 0
        similarities = [voiceprint.compute_similarity(known) for known in self.voiceprints]
        threshold = NEW_SPEAKER_SIMILARITY - penalty - EXTRA_SPEAKER_PENALTY * (len(similarities) > 1)
        is_long_enough = min(voiceprint.duration_s, self.voiceprints[0].duration_s) >= MIN_NEW_SPEAKER_S
        is_new = max(similarities) < threshold and is_long_enough and len(similarities) < MAX_SPEAKERS
        return len(similarities) if is_new else int(np.argmax(similarities))

    def add_speech(self, index: int, voiceprint: Voiceprint) -> None:
        """Add `voiceprint` to the speaker `index`, a result of `find_speaker`."""
        if index == len(self.voiceprints):
            self.voiceprints.append(voiceprint)
        else:
            self.voiceprints[index] += voiceprint
