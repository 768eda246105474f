"""The interface between streaming STT and the models, which transcribe one short clip at a time."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from crosstalk.voice.speech import LISTEN_RATE_HZ

Samples = NDArray[np.float32]

MAX_CLIP_S = 12.0


@dataclass(frozen=True, slots=True)
class ClipWord:
    """A word in a clip. Times are seconds from the clip's start."""

    text: str
    tokens: tuple[int, ...]
    start: float
    end: float


@dataclass(slots=True)
class EncoderCache:
    """What a model has computed for one stream's audio, and reuses for its next clip."""

    entry: tuple[int, object] = (0, None)
    """The `start_sample` of the latest clip, and the model's own data for it. Threads replace it whole."""


@dataclass(frozen=True, slots=True)
class Clip:
    """Audio to transcribe, at 16 kHz. Its first `context_s` seconds are already transcribed, as `context_words`."""

    samples: Samples
    context_words: tuple[ClipWord, ...] = ()
    context_s: float = 0.0
    start_sample: int = 0
    """The offset of `samples` in the audio that `cache` belongs to."""
    cache: EncoderCache = field(default_factory=EncoderCache, compare=False)

    @property
    def duration_s(self) -> float:
        return len(self.samples) / LISTEN_RATE_HZ


class ClipModel(Protocol):
    """An STT model that all calls share."""

    def transcribe_clip(
        self, clip: Clip, language: str, phrases: Sequence[str] = (), cancellation: Future[None] | None = None
    ) -> list[ClipWord]:
        """Return the words of `clip` after its context, with a bias towards `phrases`. Blocks, and is thread-safe.

        If `cancellation` is cancelled, it ends early, with an exception or with a result that must be ignored.
        """
