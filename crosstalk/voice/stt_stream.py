"""The parts of an STT stream that can outlive a connection: resend buffer, relay, result queue and retry loop.

All times are seconds from the start of the call's audio.
"""

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import replace

from crosstalk.errors import ProviderError
from crosstalk.voice.speech import (
    FRAME_S,
    LISTEN_RATE_HZ,
    BiasableListening,
    BiasableRecogniser,
    Listening,
    Recogniser,
    Recognition,
)

MAX_RESEND_S = 30
_PADDING_FRAMES = round(0.5 / FRAME_S)  # the silence that is resent on each side of speech
_BYTES_PER_S = 2 * LISTEN_RATE_HZ


class AudioResendBuffer:
    """PCM16 audio that has no final transcript yet, addressed by time."""

    def __init__(self) -> None:
        self._pcm = bytearray()
        self._dropped_byte_count = 0

    @property
    def start_s(self) -> float:
        return self._dropped_byte_count / _BYTES_PER_S

    @property
    def end_s(self) -> float:
        return (self._dropped_byte_count + len(self._pcm)) / _BYTES_PER_S

    def append_audio(self, pcm: bytes) -> None:
        self._pcm += pcm

    def get_audio(self, start_s: float, end_s: float) -> bytes:
        """Return the part of the interval from `start_s` to `end_s` that is still buffered."""
        return bytes(self._pcm[self._get_offset(start_s) : self._get_offset(end_s)])

    def drop_before(self, time_s: float) -> None:
        byte_count = self._get_offset(time_s)
        del self._pcm[:byte_count]
        self._dropped_byte_count += byte_count

    def _get_offset(self, time_s: float) -> int:
        return min(max(2 * round(time_s * LISTEN_RATE_HZ) - self._dropped_byte_count, 0), len(self._pcm))


class STTRelay:
    """Forwards a call's frames to successive STT streams, and converts their timestamps to the call's clock.

    Each stream is first sent the audio that has no final result, up to `max_buffered_s` of it. A stream that follows
    another is not sent the silences in that audio, because a service drains a backlog little faster than real time.
    """

    def __init__(self, max_buffered_s: float = MAX_RESEND_S) -> None:
        self._frames: deque[tuple[bytes, bool]] = deque(maxlen=round(max_buffered_s / FRAME_S))
        self._frame_count = self._voiced_frame_end = 0
        self._is_paused = self._is_retry = False
        self._phrases: Sequence[str] = ()
        self._stream: Listening | None = None

    def set_phrases(self, phrases: Sequence[str]) -> None:
        """Bias the open stream and later ones towards `phrases`, if the provider supports that."""
        self._phrases = phrases
        if isinstance(self._stream, BiasableListening):
            self._stream.set_phrases(phrases)

    def push_frame(self, frame: bytes, voiced: bool) -> None:
        """Send `frame` to the open stream, if any, and buffer it for the next one."""
        self._frame_count += 1
        self._frames.append((frame, voiced))
        if voiced:
            self._is_paused, self._voiced_frame_end = False, self._frame_count
        if self._stream:
            if self._frame_count - self._voiced_frame_end >= len(self._frames):  # the buffer has only silence
                self._trim_buffer(_PADDING_FRAMES)
            self._stream.hear(frame, voiced)

    def request_final(self) -> None:
        """Ask the STT provider for a final result, because the user has paused."""
        self._is_paused = True
        if self._stream:
            self._stream.finalize()

    async def run_stream(
        self,
        stt: Recogniser,
        language: str,
        on_result: Callable[[Recognition], None],
        on_open: Callable[[], None] = lambda: None,
    ) -> None:
        """Open one stream, send it the buffered audio, and pass each of its results to `on_result`.

        Returns if the provider ends its results. Raises `ProviderError` if the stream fails.
        """
        skip_silence, self._is_retry = self._is_retry, True
        async with (
            stt.listen_for_phrases(language, self._phrases)
            if isinstance(stt, BiasableRecogniser)
            else stt.listen(language)
        ) as stream:
            if isinstance(stream, BiasableListening):
                stream.set_phrases(self._phrases)
            clock = self._send_buffer(stream, skip_silence)
            on_open()
            self._stream = stream
            try:
                async for stream_result in stream.results():
                    result = clock.convert_result(stream_result)
                    if result.final:
                        self._trim_buffer(max(self._frame_count - round(result.until / FRAME_S), 0))
                    on_result(result)
            finally:
                self._stream = None

    def _send_buffer(self, stream: Listening, skip_silence: bool) -> _StreamClock:
        frames = list(self._frames)
        flags = [voiced for _, voiced in frames]
        clock, sent_count, has_speech = _StreamClock((self._frame_count - len(frames)) * FRAME_S), 0, False
        for index, (frame, voiced) in enumerate(frames):
            neighbours = flags[max(index - _PADDING_FRAMES, 0) : index + _PADDING_FRAMES + 1]
            if skip_silence and index < len(frames) - _PADDING_FRAMES and not any(neighbours):
                if has_speech:
                    stream.finalize()
                clock.skip_frame(sent_count * FRAME_S)
                has_speech = False
            else:
                stream.hear(frame, voiced)
                sent_count, has_speech = sent_count + 1, has_speech or voiced
        if self._is_paused or (has_speech and not flags[-1]):
            stream.finalize()
        return clock

    def _trim_buffer(self, max_frame_count: int) -> None:
        while len(self._frames) > max_frame_count:
            self._frames.popleft()


class _StreamClock:
    """Converts the times of a stream, which starts at the call time `start_s`, to the call's clock."""

    def __init__(self, start_s: float) -> None:
        self._offsets_s = {-math.inf: start_s}  # by the stream time from which each applies, in order

    def skip_frame(self, stream_s: float) -> None:
        """Record that the stream was not sent one frame at its time `stream_s`."""
        self._offsets_s[stream_s] = self._get_offset_s(math.inf) + FRAME_S

    def convert_result(self, result: Recognition) -> Recognition:
        offsets_s = (self._get_offset_s((word.start + word.end) / 2) for word in result.words)
        words = (replace(w, start=w.start + s, end=w.end + s) for w, s in zip(result.words, offsets_s, strict=True))
        return replace(result, words=tuple(words), until=result.until + self._get_offset_s(result.until + 1e-6))

    def _get_offset_s(self, stream_s: float) -> float:
        return next(offset_s for start_s, offset_s in reversed(self._offsets_s.items()) if start_s <= stream_s)


class STTResultQueue:
    """Carries results, and the error that ends them, from a provider's background task to the stream's reader."""

    def __init__(self) -> None:
        self._results: asyncio.Queue[Recognition | ProviderError] = asyncio.Queue()
        self._open_error: asyncio.Future[ProviderError | None] = asyncio.get_running_loop().create_future()

    @property
    def has_opened(self) -> bool:
        return self._open_error.done()

    def mark_open(self) -> None:
        if not self.has_opened:
            self._open_error.set_result(None)

    async def wait_until_open(self) -> None:
        """Raises the `ProviderError` that was put before `mark_open` was called, if any."""
        if error := await self._open_error:
            raise error

    def put_result(self, result: Recognition) -> None:
        self._results.put_nowait(result)

    def put_error(self, error: ProviderError) -> None:
        self._results.put_nowait(error)
        if not self.has_opened:
            self._open_error.set_result(error)

    async def iterate_results(self) -> AsyncIterator[Recognition]:
        """Yield the results in order, then raise the error that was put after them."""
        while not isinstance(result := await self._results.get(), ProviderError):
            yield result
        raise result


async def run_with_retry[Error: ProviderError](
    run_stream: Callable[[], Awaitable[None]],
    error_type: type[Error],
    get_retry_delay_s: Callable[[Error], float | None],
) -> Error:
    """Call `run_stream` again whenever it raises `error_type`, after the delay that `get_retry_delay_s` returns.

    Return the error for which that delay is None. `run_stream` must end only by raising.
    """
    while True:
        try:
            await run_stream()
        except error_type as error:
            if (delay_s := get_retry_delay_s(error)) is None:
                return error
            await asyncio.sleep(delay_s)
