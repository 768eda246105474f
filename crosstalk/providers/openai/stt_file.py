"""STT with `/audio/transcriptions`. It takes whole files, so each speech segment is sent when it ends."""

import asyncio
import io
import wave
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import openai

from crosstalk.providers.errors import ServiceError
from crosstalk.providers.keyterms import select_keyterms
from crosstalk.providers.metrics import AUDIO_SECONDS
from crosstalk.providers.openai.client import OpenAIClient
from crosstalk.providers.streaming_stt.transcript import VAD_HANGOVER_S, VAD_ONSET_S, spread_words
from crosstalk.tasks import cancel_tasks
from crosstalk.text.sentences import split_words
from crosstalk.voice.speech import FRAME_S, LISTEN_RATE_HZ, Listening, Recognition
from crosstalk.voice.stt_stream import AudioResendBuffer

TIMEOUT_S = 4
LEAD_IN_S = 0.3  # VAD detects speech only after its first sounds
MAX_SEGMENT_S = 8  # continuous speech is split at about this length, which bounds the final latency
MAX_PENDING_SEGMENTS = 30
AZURE_API_VERSION = "2025-03-01-preview"


class FileTranscriber:
    """Sends segments to `model`. No request has a prompt, because Whisper answers noise with its prompt."""

    def __init__(self, client: OpenAIClient, model: str, keyterms: Sequence[str]) -> None:
        self.client, self.keyterms, self._model = client, keyterms, model
        # A deployment may have any name, so a refusal corrects this guess.
        is_renamed = client.is_openai and "whisper" not in model and "4o" not in model
        self._accepts_lists = model.startswith("gpt-transcribe") or is_renamed
        self._apis = [client.sdk.audio.transcriptions]
        if (url := str(client.sdk.base_url)).endswith("/openai/v1/"):  # where Azure may answer audio with HTTP 404
            deployment = client.sdk.with_options(
                base_url=f"{url.removesuffix('v1/')}deployments/{model}",
                default_query={"api-version": AZURE_API_VERSION},
                default_headers={"api-key": client.sdk.api_key},
            )
            self._apis.append(deployment.audio.transcriptions)

    @asynccontextmanager
    async def listen(self, language: str) -> AsyncIterator[Listening]:
        stream = _Stream(self, language)
        try:
            yield stream
        finally:
            await stream.close()

    async def transcribe_segment(self, pcm: bytes, language: str, keywords: list[str]) -> str:
        """Return the text of `pcm`. Raises `ServiceError`."""
        file = io.BytesIO()
        with wave.open(file, "wb") as writer:
            writer.setparams((1, 2, LISTEN_RATE_HZ, 0, "NONE", ""))
            writer.writeframes(pcm)
        AUDIO_SECONDS.labels(self.client.name).inc(len(pcm) / 2 / LISTEN_RATE_HZ)
        return await self.client.request_with_retry(
            lambda: self._request_text(file.getvalue(), language, keywords), TIMEOUT_S
        )

    async def _request_text(self, wav: bytes, language: str, keywords: list[str]) -> str:
        """Try each route, with `languages` and with `language`, until one is accepted. Remember that combination."""
        list_options: dict[str, Any] = {"languages": [language]} | ({"keywords": keywords} if keywords else {})
        variants = [(api, lists) for api in self._apis for lists in (self._accepts_lists, not self._accepts_lists)]
        while True:
            api, accepts_lists = variants.pop(0)
            options = list_options if accepts_lists else {"language": language}
            try:
                upload = ("speech.wav", wav, "audio/wav")
                response = await api.create(file=upload, model=self._model, response_format="json", **options)
            except openai.BadRequestError, openai.UnprocessableEntityError, openai.NotFoundError:
                if not variants:
                    raise
            else:
                self._apis, self._accepts_lists = [api], accepts_lists
                return str.strip(response.text)


@dataclass(frozen=True, slots=True)
class _Segment:
    text: asyncio.Task[str] | None
    """The transcription request, or None if the segment has no speech."""
    start: float
    end: float
    until: float


class _Stream:
    """Implements `Listening`. Segments are transcribed concurrently, and their results are yielded in order."""

    def __init__(self, provider: FileTranscriber, language: str) -> None:
        self._provider, self._language = provider, language
        self._buffer = AudioResendBuffer()
        self._speech_start_s: float | None = None
        self._speech_end_s = 0.0
        self._keywords = select_keyterms(provider.keyterms)
        self._segments: asyncio.Queue[_Segment] = asyncio.Queue()
        self._requests: set[asyncio.Task[str]] = set()

    def hear(self, frame: bytes, voiced: bool) -> None:
        self._buffer.append_audio(frame)
        now = self._buffer.end_s
        if voiced:
            self._speech_end_s = now
            if self._speech_start_s is None:
                self._speech_start_s = max(now - VAD_ONSET_S, self._buffer.start_s)
        if self._speech_start_s is None:
            self._buffer.drop_before(now - LEAD_IN_S)
        elif now - self._speech_start_s >= MAX_SEGMENT_S:
            cut = self._find_quietest_time(now - 2, now)
            self._send_segment(min(cut, self._speech_end_s), cut)
            self._speech_start_s = cut if self._speech_end_s > cut else None

    def set_phrases(self, phrases: Sequence[str]) -> None:
        self._keywords = select_keyterms(chain(self._provider.keyterms, phrases))

    def finalize(self) -> None:
        self._send_segment(self._speech_end_s - VAD_HANGOVER_S, self._buffer.end_s)
        self._speech_start_s = None

    async def results(self) -> AsyncIterator[Recognition]:
        while True:
            segment, text = await self._segments.get(), ""
            if self._segments.qsize() > MAX_PENDING_SEGMENTS:
                raise ServiceError(self._provider.client.name, "timeout")
            if segment.text:
                text = await asyncio.shield(segment.text)
                self._requests.discard(segment.text)
            yield Recognition(spread_words(split_words(text), segment.start, segment.end), True, segment.until)

    async def close(self) -> None:
        await cancel_tasks(*self._requests)

    def _send_segment(self, speech_end_s: float, until: float) -> None:
        start, request = self._speech_start_s, None
        if start is not None and self._segments.qsize() <= MAX_PENDING_SEGMENTS:
            pcm = self._buffer.get_audio(self._buffer.start_s, until)
            request = asyncio.create_task(self._provider.transcribe_segment(pcm, self._language, self._keywords))
            self._requests.add(request)
        start = until if start is None else start
        self._segments.put_nowait(_Segment(request, start, min(max(speech_end_s, start + FRAME_S), until), until))
        self._buffer.drop_before(until)

    def _find_quietest_time(self, start: float, end: float) -> float:
        frames = np.frombuffer(self._buffer.get_audio(start, end), "<i2").reshape(-1, round(FRAME_S * LISTEN_RATE_HZ))
        return start + (int(frames.std(axis=1).argmin()) + 1) * FRAME_S
