"""The part of a call's synthesis that does not depend on the service: timeouts, retries and audio validation."""

import asyncio
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import ClassVar

import numpy as np
import soxr

from crosstalk.providers.errors import ServiceError
from crosstalk.providers.hosted_tts.resumption import RenderingSplicer, SpeechProgress
from crosstalk.providers.metrics import CHARACTERS
from crosstalk.voice.speech import Speech

MAX_TEXT_CHARACTERS = 2000  # for one request; this is Aura's limit, which is the lowest
MAX_S_PER_CHARACTER = 2  # far slower than any voice, so more audio than this is a server error

_REQUEST_TEXT = re.compile(rf"(?s)\S.{{0,{MAX_TEXT_CHARACTERS - 1}}}(?=\s|$)|\S{{1,{MAX_TEXT_CHARACTERS}}}")


class PCMConverter:
    """Converts a PCM16 byte stream at `input_hz`, in chunks of any length, to whole samples at `output_hz`."""

    def __init__(self, input_hz: int, output_hz: int) -> None:
        self._resampler = None if input_hz == output_hz else soxr.ResampleStream(input_hz, output_hz, 1, dtype="int16")
        self._remainder = b""

    def convert_chunk(self, chunk: bytes, *, is_last: bool = False) -> bytes:
        pcm = self._remainder + chunk
        even_length = len(pcm) // 2 * 2
        pcm, self._remainder = pcm[:even_length], pcm[even_length:]
        if self._resampler:
            return bytes(self._resampler.resample_chunk(np.frombuffer(pcm, "<i2"), last=is_last).tobytes())
        return pcm


class HostedSpeaking(ABC):
    """Implements `Speaking` for `service`, which must send audio at least every `timeout_s`.

    After a transient error, a text continues with a new request, for as long as each request makes progress.
    """

    retries_timeout: ClassVar[bool] = True

    def __init__(self, service: str, sample_rate: int, timeout_s: float, *, has_timestamps: bool = False) -> None:
        self._service, self._sample_rate = service, sample_rate
        self._timeout_s, self._has_timestamps = timeout_s, has_timestamps

    @abstractmethod
    def _request_speech(self, text: str) -> AsyncGenerator[Speech]:
        """Yield the audio of one request, at the call's sample rate. Closing the generator cancels the request."""

    def _handle_timeout(self, error: ServiceError) -> None:  # noqa: B027
        """Called after a request has timed out."""

    def _find_part_spans(self, text: str) -> list[tuple[int, int]]:
        """Return the start and end index of each part of `text` that must have requests of its own."""
        return [(0, len(text))]

    async def say(self, text: str, *, urgent: bool) -> AsyncGenerator[Speech]:
        progress = SpeechProgress(text, self._sample_rate)
        for span in self._find_part_spans(text):
            for part in _REQUEST_TEXT.finditer(text, *span):
                async with aclosing(self._synthesize_with_retry(part, progress)) as speeches:
                    async for speech in speeches:
                        if speech.pcm or speech.marks:
                            yield speech

    async def _synthesize_with_retry(self, part: re.Match[str], progress: SpeechProgress) -> AsyncGenerator[Speech]:
        start_index, splicer, failed_position = part.start(), RenderingSplicer(self._sample_rate), -1
        progress.start_rendering(start_index)
        while any(map(str.isalnum, text := part.string[start_index : part.end()])):
            try:
                async with aclosing(self._synthesize_once(text)) as speeches:
                    async for speech in speeches:
                        yield progress.add_speech(Speech(splicer.add_audio(speech.pcm), marks=speech.marks))
                yield progress.add_speech(Speech(splicer.add_audio(b"", is_last=True)), is_last=True)
                return
            except ServiceError as error:
                if self._has_timestamps:
                    position = start_index = max(progress.find_resume_index(has_timestamps=True), part.start())
                    progress.start_rendering(start_index)
                else:
                    position = splicer.position_bytes
                    splicer.restart_rendering()
                is_retryable = error.is_transient and (self.retries_timeout or error.cause != "timeout")
                if not is_retryable or position <= failed_position:
                    raise
                failed_position = position

    async def _synthesize_once(self, text: str) -> AsyncGenerator[Speech]:
        CHARACTERS.labels(self._service).inc(len(text))
        loop, received_bytes = asyncio.get_running_loop(), 0
        deadline = loop.time() + self._timeout_s
        async with aclosing(self._request_speech(text)) as speeches:
            while speech := await self._receive_speech(speeches, deadline):
                received_bytes += len(speech.pcm)
                if received_bytes > 2 * self._sample_rate * MAX_S_PER_CHARACTER * len(text):
                    raise ServiceError(self._service, "nonsense", "audio without end")
                yield speech
                if speech.pcm:
                    deadline = loop.time() + self._timeout_s
        if not received_bytes:
            raise ServiceError(self._service, "nonsense", "no audio")

    async def _receive_speech(self, speeches: AsyncGenerator[Speech], deadline: float) -> Speech | None:
        try:
            async with asyncio.timeout_at(deadline):
                return await anext(speeches, None)
        except TimeoutError:
            self._handle_timeout(error := ServiceError(self._service, "timeout"))
            raise error from None
