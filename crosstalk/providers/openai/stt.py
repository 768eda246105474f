"""OpenAI STT: live transcription where the server has it, and otherwise a file for each speech segment."""

import logging
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager

from crosstalk.config import Settings
from crosstalk.config.providers import STTSettings
from crosstalk.providers.errors import ServiceError
from crosstalk.providers.openai.client import OpenAIClient
from crosstalk.providers.openai.stt_file import FileTranscriber
from crosstalk.providers.openai.stt_live import LiveSession
from crosstalk.providers.websocket import get_ssl_context
from crosstalk.voice.speech import Listening, Recogniser

log = logging.getLogger(__name__)

LIVE_MODEL, FILE_MODEL = "gpt-live-transcribe", "gpt-transcribe"
LIVE_LAG_S, FILE_LAG_S = 0.5, 0.8


def open_openai_stt(settings: Settings) -> AbstractAsyncContextManager[Recogniser]:
    """Return a context that opens the STT provider that `settings.stt` names. Blocks while the SDK loads."""
    client = OpenAIClient("OpenAI transcription", settings.stt, settings.secrets)
    get_ssl_context()
    return OpenAISTT(client, settings.stt).open()


class OpenAISTT:
    """Implements `Recogniser`, without diarization or exact word timestamps.

    If the settings name neither `streaming` nor `model`, the first stream finds out whether the server can stream.
    """

    def __init__(self, client: OpenAIClient, settings: STTSettings) -> None:
        self._client, self._settings = client, settings
        self._is_streaming = settings.streaming
        if settings.streaming is None and settings.model:
            self._is_streaming = settings.model.startswith(LIVE_MODEL)
        self.lag_s = LIVE_LAG_S if self._is_streaming else FILE_LAG_S
        self._files = FileTranscriber(client, settings.model or FILE_MODEL, settings.keyterms)
        _ = client.sdk.realtime  # the SDK imports it on first use, which would block a call

    @property
    def model_name(self) -> str:
        return self._settings.model or (FILE_MODEL if self._is_streaming is False else LIVE_MODEL)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Recogniser]:
        async with self._client.open():
            yield self

    @asynccontextmanager
    async def listen(self, language: str) -> AsyncIterator[Listening]:
        async with AsyncExitStack() as stack:
            stream = None if self._is_streaming is False else await self._open_live_stream(stack, language)
            yield stream or await stack.enter_async_context(self._files.listen(language))

    async def _open_live_stream(self, stack: AsyncExitStack, language: str) -> Listening | None:
        """Return a live stream, or None if it is the first and the server seems to lack live transcription."""
        is_probe = self._is_streaming is None
        session = LiveSession(self._client, self.model_name, language, self._settings.keyterms, confirm=is_probe)
        try:
            await stack.enter_async_context(session.open())
        except ServiceError as error:
            # Other servers answer an unknown WebSocket route in many ways, among them HTTP 403 and a disconnection.
            is_other_refusal = bool(self._settings.base_url) and error.cause not in ("timeout", "quota", "certificate")
            if not is_probe or not (error.cause == "request" or is_other_refusal):
                raise
            if not error.is_transient and self._is_streaming is None:
                log.info("Each speech segment is sent as a file, because live transcription failed: %s", error)
                self._is_streaming = False
            return None
        self._is_streaming, self.lag_s = True, LIVE_LAG_S
        return session
