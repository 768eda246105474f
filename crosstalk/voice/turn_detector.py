"""One call's session with the end-of-turn predictor."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Sequence

from crosstalk.errors import ProviderError
from crosstalk.turns.endpointing import compute_p_change_after_silence
from crosstalk.turns.prediction import AUDIO_AFTER_S, AUDIO_BEFORE_S, AudioForecast, Forecast, Prediction, Predictor
from crosstalk.turns.transcript import Word
from crosstalk.voice.speech import FRAME_BYTES, FRAME_S, LISTEN_RATE_HZ
from crosstalk.voice.transport import PredictionUpdated, Transport

log = logging.getLogger(__name__)

CONTINUATION_DELAY_S = 0.03  # so that computing the displayed continuation never delays a turn-taking decision
MIN_AUDIO_AFTER_S = 0.1  # less audio after a word does not show how the word ended
MAX_STT_LAG_S = 4.0  # a word that is reported later is predicted from text alone
DISPLAY_UPDATE_SILENCES_S = (0.45, 0.7, 1.0, 1.4, 1.9)


class TurnDetector:
    """Runs the turn controller's prediction requests, and sends each result to `transport` unless that is None.

    If `predictor` does not support `language`, nothing is predicted, and the default endpointing delay applies.
    """

    def __init__(self, predictor: Predictor, language: str, transport: Transport | None) -> None:
        self._forecast = predictor.open() if predictor.knows(language) else None
        self._audio_forecast = self._forecast if isinstance(self._forecast, AudioForecast) else None
        self._transport = transport
        self._has_failed = False
        # The buffer starts full of silence, which pads the audio of the call's first words.
        capacity = round((AUDIO_BEFORE_S + MAX_STT_LAG_S) / FRAME_S)
        self._frames = deque([bytes(FRAME_BYTES)] * capacity, capacity)
        self._frame_count = 0
        self._silence = asyncio.Event()
        self._silence.set()

    def add_frame(self, frame: bytes) -> None:
        """Append the next `frame` of the user's audio."""
        self._frames.append(frame)
        self._frame_count += 1

    def set_user_speaking(self, is_speaking: bool) -> None:
        if is_speaking:
            self._silence.clear()
        else:
            self._silence.set()

    def add_words(self, words: Sequence[Word]) -> None:
        """Append the `words` of a finished turn to the predictor's context."""
        if self._forecast and words:
            self._forecast.read(words)

    async def request_prediction(
        self, words: Sequence[Word], on_prediction: Callable[[Prediction], None], *, use_audio: bool
    ) -> None:
        """Pass the prediction for `words` to `on_prediction`, and a second one if the first lacked some of its audio.

        `on_prediction` is not called if the predictor fails. Cancel the task when the words change or the turn ends.
        """
        if not (forecast := self._forecast):
            return
        end, continuation = words[-1].end, None
        use_audio = use_audio and self._audio_forecast is not None
        needs_second_prediction = use_audio and not self._has_paused(end + AUDIO_AFTER_S)
        try:
            prediction = await self._predict(forecast, words, use_audio and self._has_paused(end + MIN_AUDIO_AFTER_S))
            on_prediction(prediction)
            if needs_second_prediction:
                if not self._silence.is_set():
                    continuation = await self._display_prediction(forecast, words, prediction, None)
                await self._wait_until(end + AUDIO_AFTER_S)
                await self._silence.wait()
                prediction = await self._predict(forecast, words, True)
                on_prediction(prediction)
            if continuation := await self._display_prediction(forecast, words, prediction, continuation):
                await self._display_updates(end, prediction, continuation)
        except ProviderError as error:
            if not self._has_failed:
                log.warning("Prediction failed, so the default endpointing delay applies: %s", error)
            self._has_failed = True

    @property
    def _now(self) -> float:
        return self._frame_count * FRAME_S

    def _has_paused(self, until: float) -> bool:
        """Return whether the user is silent, and the audio has reached the time `until`."""
        return self._silence.is_set() and self._now + 1e-6 >= until

    async def _wait_until(self, at: float) -> None:
        """Return when the audio has reached the time `at`."""
        while (remaining_s := at - self._now) > 1e-6:  # noqa: ASYNC110  (an event would cost time in every frame)
            await asyncio.sleep(max(remaining_s - FRAME_S, FRAME_S / 2))

    async def _predict(self, forecast: Forecast, words: Sequence[Word], use_audio: bool) -> Prediction:
        if use_audio and self._audio_forecast and (pcm := self._get_audio(words[-1].end)):
            return await self._audio_forecast.predict_with_audio(words, pcm)
        return await forecast.predict(words)

    def _get_audio(self, word_end: float) -> bytes | None:
        """Return the PCM that `AudioForecast` specifies, or None if its start has left the buffer."""
        buffer_start = (self._frame_count - len(self._frames)) * FRAME_S
        offset = 2 * round((word_end - AUDIO_BEFORE_S - buffer_start) * LISTEN_RATE_HZ)
        byte_count = 2 * round((AUDIO_BEFORE_S + AUDIO_AFTER_S) * LISTEN_RATE_HZ)
        return b"".join(self._frames)[offset : offset + byte_count] if offset >= 0 else None

    async def _display_prediction(
        self, forecast: Forecast, words: Sequence[Word], prediction: Prediction, continuation: tuple[str, str] | None
    ) -> tuple[str, str] | None:
        """Send `prediction`, and return its continuation, which is computed if `continuation` is None."""
        if not self._transport:
            return None
        if not continuation:
            await asyncio.sleep(CONTINUATION_DELAY_S)
            continuation = await forecast.continuation(words)
        self._transport.send_event(PredictionUpdated(prediction.p_change, *continuation))
        return continuation

    async def _display_updates(self, word_end: float, prediction: Prediction, continuation: tuple[str, str]) -> None:
        """Send the rising probability of a speaker change, while the silence after `word_end` lasts."""
        assert self._transport
        for silence_s in DISPLAY_UPDATE_SILENCES_S:
            if word_end + silence_s > self._now:
                await self._wait_until(word_end + silence_s)
                if not self._silence.is_set():
                    return
                p_change = compute_p_change_after_silence(prediction.p_change, silence_s)
                self._transport.send_event(PredictionUpdated(p_change, *continuation))
