"""TTS on any server with an OpenAI-compatible `/audio/speech` endpoint."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager, nullcontext, suppress
from typing import Literal

import openai

from crosstalk.config import Settings
from crosstalk.errors import BadInputError
from crosstalk.i18n import get_message
from crosstalk.providers.errors import ServiceError
from crosstalk.providers.hosted_tts.speaking import HostedSpeaking
from crosstalk.providers.hosted_tts.voices import ConfiguredVoices
from crosstalk.providers.openai.client import OpenAIClient
from crosstalk.providers.openai.model_loading import keep_model_loaded, load_at_start_up
from crosstalk.providers.openai.speech_formats import decode_response
from crosstalk.text.sentences import find_sentence_spans
from crosstalk.voice.speech import LISTEN_RATE_HZ, Speaking, Speech

SERVICE = "The TTS server"
DEFAULT_VOICE = "alloy"  # one of OpenAI's names, which most compatible servers accept
DEFAULT_TIMEOUT_S = 4  # for one attempt, within the 5 s in which a caller must be notified


def open_openai_tts(settings: Settings) -> AbstractAsyncContextManager[OpenAITTS]:
    """Return a context manager for the provider. Blocks while the SDK loads. Raises `BadInputError`."""
    if not (settings.tts.base_url and settings.tts.model):
        raise BadInputError(
            'tts.provider = "openai" needs the base_url and model of a compatible server, '
            "because OpenAI has retired its own speech models"
        )
    return OpenAITTS(settings).open()


class OpenAITTS(ConfiguredVoices):
    """Implements `Voice`. All calls share one pool of warm HTTP connections."""

    def __init__(self, settings: Settings) -> None:
        section = self._section = settings.tts
        super().__init__(section, None, DEFAULT_VOICE)
        self.client = OpenAIClient(SERVICE, section, settings.secrets)
        self._api = self.client.sdk.audio.speech.with_streaming_response
        self._format: Literal["pcm", "wav"] = "pcm"

    @asynccontextmanager
    async def open(self) -> AsyncIterator[OpenAITTS]:
        """Keep a connection warm and the model loaded. Waits for the server to load it."""
        async with (
            self.client.open(),
            keep_model_loaded(self.client, self._load_model),
            load_at_start_up(self._load_model()),
        ):
            yield self

    def speak(self, choice: str, sample_rate: int) -> AbstractAsyncContextManager[Speaking]:
        timeout_s = self._section.timeout_s or DEFAULT_TIMEOUT_S
        return nullcontext(_Speaking(self, self.get_voice(choice).id, sample_rate, timeout_s))

    async def request_speech(self, text: str, voice_id: str, sample_rate: int) -> AsyncGenerator[Speech]:
        """Yield the audio of one request. If the server refuses PCM but accepts WAV, later requests ask for WAV."""
        self.client.last_request_time = asyncio.get_running_loop().time()
        with self.client.translate_errors():
            for response_format in dict.fromkeys((self._format, "wav")):
                request = self._api.create(
                    model=str(self._section.model), input=text, voice=voice_id, response_format=response_format
                )
                try:
                    async with request as response:
                        self._format = response_format
                        body = decode_response(response.http_response, self._section.sample_rate_hz, sample_rate)
                        async with aclosing(body):
                            async for pcm in body:
                                yield Speech(pcm)
                    return
                except openai.BadRequestError, openai.UnprocessableEntityError:
                    if response_format == "wav":
                        raise
                except asyncio.CancelledError, GeneratorExit:  # the only way to cancel is to close the connection
                    self.client.request_warm_up()
                    raise

    async def _load_model(self) -> None:
        """Request one phrase, because some servers load a model on first use, for longer than a caller can wait."""
        choice = self.choices()[0]
        text, voice_id = get_message("doctor.phrase", choice.language), self.get_voice(choice.id).id
        with suppress(ServiceError):  # a call's own request reports it
            async with aclosing(self.request_speech(text, voice_id, LISTEN_RATE_HZ)) as speeches:
                async for _ in speeches:
                    pass


class _Speaking(HostedSpeaking):
    retries_timeout = False  # a server of one's own is more often slow than down, and a retry would add to its load

    def __init__(self, tts: OpenAITTS, voice_id: str, sample_rate: int, timeout_s: float) -> None:
        super().__init__(SERVICE, sample_rate, timeout_s)
        self._tts, self._voice_id = tts, voice_id

    def _handle_timeout(self, error: ServiceError) -> None:
        self._tts.client.timed_out.set()

    def _find_part_spans(self, text: str) -> list[tuple[int, int]]:
        return find_sentence_spans(text)  # many servers send nothing until they have synthesized the whole input

    def _request_speech(self, text: str) -> AsyncGenerator[Speech]:
        return self._tts.request_speech(text, self._voice_id, self._sample_rate)
