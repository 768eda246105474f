"""The protocols that an end-of-turn predictor implements."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from crosstalk.turns.transcript import Word

AUDIO_BEFORE_S, AUDIO_AFTER_S = 2.0, 0.2
"""The extent of the audio that a predictor may hear, around the end of the last word."""


@dataclass(frozen=True, slots=True)
class Prediction:
    """The probabilities of what follows a word, computed from that word and earlier ones."""

    p_change: float
    """The probability that another speaker is next, given that the speaker pauses after the word."""
    p_stop: float
    """The probability that the speaker pauses after the word."""


class Forecast(Protocol):
    """The predictor's state for one conversation. The cost of a call must not grow with the conversation's length."""

    def read(self, words: Sequence[Word]) -> None:
        """Append `words`, which are final and may be of any speaker, to the context."""

    async def predict(self, words: Sequence[Word]) -> Prediction:
        """Return the prediction for the last of `words`: the open turn, which follows the context and may change."""

    async def continuation(self, words: Sequence[Word]) -> tuple[str, str]:
        """Return the expected speaker after `words`, and that speaker's next few words. They are only displayed."""


class Predictor(Protocol):
    """An end-of-turn model. It is loaded once and shared by all calls."""

    def knows(self, language: str) -> bool:
        """Return whether the model supports `language`, such as "en". If not, the default endpointing delay applies."""

    def open(self) -> Forecast:
        """Return the state for a new conversation."""

    async def predict_all(self, words: Sequence[Word]) -> list[Prediction]:
        """Return a prediction for each of a whole conversation's `words`, equal to the one in a live call."""


@runtime_checkable
class AudioForecast(Forecast, Protocol):
    """A `Forecast` that also uses the speaker's voice."""

    async def predict_with_audio(self, words: Sequence[Word], pcm: bytes) -> Prediction:
        """Like `predict`, once the speaker has paused.

        `pcm` is the speaker's mono PCM16 at 16 kHz. It starts `AUDIO_BEFORE_S` before the last word's end, padded
        with silence if necessary, and ends at most `AUDIO_AFTER_S` after it.
        """


@runtime_checkable
class AudioPredictor(Predictor, Protocol):
    """A `Predictor` that also uses recordings in replay."""

    async def predict_all_with_audio(
        self, words: Sequence[Word], get_audio: Callable[[Word], bytes | None]
    ) -> list[Prediction]:
        """Like `predict_all`. `get_audio` returns a word's audio as for `AudioForecast`, or None if there is none."""
