"""The protocols that STT and TTS providers implement. All audio is mono, little-endian PCM16."""

import re
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

from crosstalk.turns.transcript import Word

LISTEN_RATE_HZ = 16_000
"""The sample rate of the input to the VAD and to STT."""
FRAME_S = 0.02
FRAME_BYTES = 2 * round(LISTEN_RATE_HZ * FRAME_S)


@dataclass(frozen=True, slots=True)
class Recognition:
    """An STT result: the words since the last final result.

    Times are seconds of the audio passed to `Listening.hear`, and continue across reconnections.
    """

    words: tuple[Word, ...]
    final: bool
    until: float
    """The end of the audio that the result covers."""
    p_end: float | None = None
    """The provider's own probability that the turn ends after `words`. It is a cue for endpointing, not a decision."""
    is_diarized: bool = False
    """Whether the provider has told the speakers of `words` apart, so that the front end must keep their labels."""


class Listening(Protocol):
    """One call's STT stream."""

    def hear(self, frame: bytes, voiced: bool) -> None:
        """Accept the next `frame`, 20 ms at 16 kHz, without blocking.

        `voiced` is the VAD's state: true for the user's speech, but not for background speech or echo. It becomes true
        about 40 ms after speech starts, and false about 100 ms after it ends.
        """

    def finalize(self) -> None:
        """Request a final result for the audio so far, even an empty one, because the user has paused."""

    def results(self) -> AsyncIterator[Recognition]:
        """Yield the results in order while the stream is open. Raises `ProviderError` on an unrecoverable failure."""


@runtime_checkable
class BiasableListening(Protocol):
    """An optional part of `Listening`, for a provider that supports contextual biasing during a stream."""

    def set_phrases(self, phrases: Sequence[str]) -> None:
        """Favour `phrases`, the most important first, instead of those of the previous call. Must not block."""


class Recogniser(Protocol):
    """An STT provider. It is loaded once and shared by all calls."""

    lag_s: float
    """The typical latency of a final result."""

    def listen(self, language: str) -> AbstractAsyncContextManager[Listening]:
        """Open a stream for speech in `language`. Raises `ProviderError`."""


@runtime_checkable
class BiasableRecogniser(Protocol):
    """An optional part of `Recogniser`, for a provider that needs its biasing phrases before a stream opens."""

    def listen_for_phrases(self, language: str, phrases: Sequence[str]) -> AbstractAsyncContextManager[Listening]:
        """Like `listen`, and favour `phrases`, the most important first."""


@dataclass(frozen=True, slots=True)
class VoiceChoice:
    """One of a TTS provider's voices: its identifier, its display name and its language code."""

    id: str
    name: str
    language: str


class TextMark(NamedTuple):
    """States that `text[:end_index]` has been spoken at `end_s`, from the start of the text's audio.

    A mark may be inside a word. A mark at a word's first character gives its start, and so excludes a pause before it.
    """

    end_index: int
    end_s: float


@dataclass(frozen=True, slots=True)
class Speech:
    """The next chunk of a text's synthesized audio."""

    pcm: bytes
    word_ends_s: tuple[float, ...] = ()
    """The end times of the next words of `text.split()`, from the start of the text's audio. Empty if unknown."""
    marks: tuple[TextMark, ...] = ()
    """The next marks, in order. They replace `word_ends_s`, and also suit a script that has no spaces."""


class MarkReader:
    """Reads the times of `text` from its chunks of `Speech`, in whichever form they are given."""

    def __init__(self, text: str) -> None:
        self._words = re.finditer(r"\S+", text)

    def read_marks(self, speech: Speech) -> tuple[TextMark, ...]:
        """Return the marks in `speech`, which must be the next chunk."""
        return speech.marks or tuple(
            TextMark(word.end(), end_s) for end_s, word in zip(speech.word_ends_s, self._words, strict=False)
        )


class Speaking(Protocol):
    """One call's TTS connection. It synthesizes one text at a time."""

    def say(self, text: str, *, urgent: bool) -> AsyncGenerator[Speech]:
        """Yield the audio of `text`. If `urgent`, a user is waiting for it. Raises `ProviderError`.

        The generator may be cancelled or closed at any point. None of its audio may then appear in a later `say`.
        """


class Voice(Protocol):
    """A TTS provider. It is loaded once and shared by all calls."""

    def choices(self) -> Sequence[VoiceChoice]:
        """Return the available voices. The first one of each language is that language's default."""

    def speak(self, choice: str, sample_rate: int) -> AbstractAsyncContextManager[Speaking]:
        """Open a connection for the voice `choice`, at a `sample_rate` from 8 to 48 kHz. Raises `ProviderError`."""
