"""Provider failover: a fallback takes over when the primary fails, and is preferred during a cooldown."""

import logging
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, asynccontextmanager
from time import monotonic

from crosstalk.dialog.model import Grounds, Model, Request, ToolCall
from crosstalk.errors import ProviderError
from crosstalk.providers.hosted_tts.resumption import SpeechProgress
from crosstalk.providers.metrics import FALLBACKS
from crosstalk.tasks import run_in_background
from crosstalk.turns.prediction import AudioForecast, AudioPredictor, Forecast, Prediction, Predictor
from crosstalk.turns.transcript import Word
from crosstalk.voice.speech import Listening, Recogniser, Recognition, Speaking, Speech, Voice, VoiceChoice
from crosstalk.voice.stt_stream import STTRelay, STTResultQueue

log = logging.getLogger(__name__)

COOLDOWN_S = 30  # without it, every call would wait for the same timeout


class _Failover[P]:
    """A primary and a fallback provider. `job` is the settings section, used in logs and metrics."""

    job: str

    def __init__(self, primary: P, fallback: P) -> None:
        self.primary, self.fallback = primary, fallback
        self._cooldown_end_s = 0.0

    def get_order(self) -> tuple[P, P]:
        return (self.fallback, self.primary) if monotonic() < self._cooldown_end_s else (self.primary, self.fallback)

    def record_failure(self, provider: P, error: ProviderError) -> None:
        if provider is self.primary and monotonic() >= self._cooldown_end_s:
            log.warning("%s; the fallback for %s takes over", error, self.job)
            FALLBACKS.labels(self.job).inc()
        self._cooldown_end_s = monotonic() + COOLDOWN_S if provider is self.primary else 0

    async def call_with_fallback[T](self, call: Callable[[P], Awaitable[T]]) -> T:
        """Call the preferred provider, and the other one if that raises `ProviderError`."""
        preferred, alternative = self.get_order()
        try:
            return await call(preferred)
        except ProviderError as error:
            self.record_failure(preferred, error)
        return await call(alternative)


class FallbackLLM(_Failover[Model]):
    """Implements `Model`. It fails over only before a reply's first chunk."""

    job = "llm"

    @property
    def generative(self) -> bool:
        return self.get_order()[0].generative

    async def reply(self, request: Request) -> AsyncGenerator[str | ToolCall | Grounds]:
        preferred, alternative = self.get_order()
        for model in (preferred, alternative):
            has_output = False
            try:
                async with aclosing(model.reply(request)) as chunks:
                    async for chunk in chunks:
                        has_output = True
                        yield chunk
                return
            except ProviderError as error:
                self.record_failure(model, error)
                # Partial replies from two models would contradict or repeat each other.
                if has_output or model is alternative:
                    raise


class FallbackPredictor(_Failover[Predictor]):
    """Implements `Predictor`. Both providers receive the transcript, so either can predict."""

    job = "prediction"

    def knows(self, language: str) -> bool:
        return self.primary.knows(language)

    def open(self) -> Forecast:
        forecasts = {id(predictor): predictor.open() for predictor in self.get_order()}
        # Audio causes a second prediction in a pause, which a primary that uses text alone would only repeat.
        uses_audio = isinstance(forecasts[id(self.primary)], AudioForecast)
        return (_AudioForecast if uses_audio else _Forecast)(self, forecasts)

    async def predict_all(self, words: Sequence[Word]) -> list[Prediction]:
        return await self.call_with_fallback(lambda predictor: predictor.predict_all(words))

    async def predict_all_with_audio(
        self, words: Sequence[Word], get_audio: Callable[[Word], bytes | None]
    ) -> list[Prediction]:
        return await self.call_with_fallback(
            lambda predictor: (
                predictor.predict_all_with_audio(words, get_audio)
                if isinstance(predictor, AudioPredictor)
                else predictor.predict_all(words)
            )
        )


class _Forecast:
    def __init__(self, failover: FallbackPredictor, forecasts: dict[int, Forecast]) -> None:
        self._failover, self._forecasts = failover, forecasts

    def read(self, words: Sequence[Word]) -> None:
        for forecast in self._forecasts.values():
            forecast.read(words)

    async def predict(self, words: Sequence[Word]) -> Prediction:
        return await self._failover.call_with_fallback(lambda predictor: self._forecasts[id(predictor)].predict(words))

    async def continuation(self, words: Sequence[Word]) -> tuple[str, str]:
        return await self._failover.call_with_fallback(
            lambda predictor: self._forecasts[id(predictor)].continuation(words)
        )


class _AudioForecast(_Forecast):
    async def predict_with_audio(self, words: Sequence[Word], pcm: bytes) -> Prediction:
        def predict(predictor: Predictor) -> Awaitable[Prediction]:
            forecast = self._forecasts[id(predictor)]
            if isinstance(forecast, AudioForecast):
                return forecast.predict_with_audio(words, pcm)
            return forecast.predict(words)

        return await self._failover.call_with_fallback(predict)


class FallbackTTS(_Failover[Voice]):
    """Implements `Voice`. After a failure, the other provider continues from the interrupted word."""

    job = "tts"

    def choices(self) -> Sequence[VoiceChoice]:
        return self.primary.choices()

    @asynccontextmanager
    async def speak(self, choice: str, sample_rate: int) -> AsyncIterator[Speaking]:
        async with AsyncExitStack() as stack:
            speaking = _Speaking(self, choice, sample_rate, stack)
            await self.call_with_fallback(speaking.open_stream)
            yield speaking


class _Speaking:
    def __init__(self, failover: FallbackTTS, choice: str, sample_rate: int, stack: AsyncExitStack) -> None:
        self._failover, self._choice, self._sample_rate, self._stack = failover, choice, sample_rate, stack
        self._language = next((voice.language for voice in failover.choices() if voice.id == choice), "en")
        self._tts = failover.primary
        self._streams: dict[int, Speaking] = {}

    async def open_stream(self, voice: Voice) -> Speaking:
        if id(voice) not in self._streams:
            voice_ids = [option.id for option in voice.choices() if option.language == self._language]
            if not voice_ids:
                raise ProviderError(f'The fallback voice does not speak "{self._language}"')
            choice = self._choice if self._choice in voice_ids else voice_ids[0]
            self._streams[id(voice)] = await self._stack.enter_async_context(voice.speak(choice, self._sample_rate))
        self._tts = voice  # kept for the call, so that the voice does not alternate
        return self._streams[id(voice)]

    async def say(self, text: str, *, urgent: bool) -> AsyncGenerator[Speech]:
        failover, voice, progress = self._failover, self._tts, SpeechProgress(text, self._sample_rate)
        try:
            async with aclosing((await self.open_stream(voice)).say(text, urgent=urgent)) as speeches:
                async for speech in speeches:
                    yield progress.add_speech(speech)
        except ProviderError as error:
            failover.record_failure(voice, error)
            alternative = await self.open_stream(failover.fallback if voice is failover.primary else failover.primary)
            progress.start_rendering(start_index := progress.find_resume_index())
            if remaining_text := text[start_index:]:
                async with aclosing(alternative.say(remaining_text, urgent=True)) as speeches:
                    async for speech in speeches:
                        yield progress.add_speech(speech)
        yield progress.add_speech(Speech(b""), is_last=True)


class FallbackSTT(_Failover[Recogniser]):
    """Implements `Recogniser` and `BiasableRecogniser`.

    After a failure, the other provider receives the audio that has no final result.
    """

    job = "stt"

    def __init__(self, primary: Recogniser, fallback: Recogniser) -> None:
        super().__init__(primary, fallback)
        self.lag_s = primary.lag_s

    def listen(self, language: str) -> AbstractAsyncContextManager[Listening]:
        return self.listen_for_phrases(language, ())

    @asynccontextmanager
    async def listen_for_phrases(self, language: str, phrases: Sequence[str]) -> AsyncIterator[Listening]:
        listening = _Listening(self, language)
        listening.set_phrases(phrases)
        async with run_in_background(listening.run()):
            await listening.queue.wait_until_open()
            yield listening


class _Listening:
    """Implements `Listening` by relaying the audio to whichever provider is in use."""

    def __init__(self, failover: FallbackSTT, language: str) -> None:
        self.queue = STTResultQueue()
        self._failover, self._language = failover, language
        self._relay = STTRelay()

    def hear(self, frame: bytes, voiced: bool) -> None:
        self._relay.push_frame(frame, voiced)

    def set_phrases(self, phrases: Sequence[str]) -> None:
        self._relay.set_phrases(phrases)

    def finalize(self) -> None:
        self._relay.request_final()

    def results(self) -> AsyncIterator[Recognition]:
        return self.queue.iterate_results()

    async def run(self) -> None:
        try:
            await self._failover.call_with_fallback(
                lambda stt: self._relay.run_stream(stt, self._language, self.queue.put_result, self.queue.mark_open)
            )
        except ProviderError as error:
            self.queue.put_error(error)
