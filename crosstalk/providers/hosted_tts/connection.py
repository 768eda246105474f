"""Synthesis over a WebSocket. Each call keeps one open, and replaces it when it is closed, ambiguous or at a limit."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable
from contextlib import AbstractAsyncContextManager
from time import monotonic
from typing import Any, Self

from crosstalk.providers.errors import RETRY_DELAY_S, ServiceError
from crosstalk.providers.hosted_tts.speaking import HostedSpeaking, PCMConverter
from crosstalk.providers.websocket import translate_errors
from crosstalk.tasks import cancel_tasks
from crosstalk.voice.speech import Speech

DEFAULT_TIMEOUT_S = 1.8  # two attempts fit within the 5 s in which a caller must be notified
TYPICAL_TEXT_CHARACTERS = 400  # a connection without capacity for this many is replaced while it is idle
MIN_LIFETIME_TO_REOPEN_S = 5  # a connection that closes sooner is reopened only on demand, to avoid a busy loop

type SpeechQueue = asyncio.Queue[Speech | ServiceError | None]
"""One text's audio, in chunks of any length. It ends with None or an error."""


def select_native_rate(rates_hz: tuple[int, ...], sample_rate: int) -> int:
    """Return the lowest of the ascending `rates_hz` that reaches `sample_rate`, or else the highest."""
    return next((rate_hz for rate_hz in rates_hz if rate_hz >= sample_rate), rates_hz[-1])


class TTSConnection[Socket](ABC):
    """One WebSocket to `service`, which synthesizes one text at a time. `opening` is entered in the background."""

    def __init__(self, service: str, opening: AbstractAsyncContextManager[Socket]) -> None:
        self._service = service
        self._output: SpeechQueue | None = None  # None if there is no current text
        self.error: ServiceError | None = None
        self.connect_finished = asyncio.Event()
        """Set when the connection attempt has succeeded or failed."""
        self.task = asyncio.create_task(self._run(opening))

    @abstractmethod
    def _send_text(self, text: str) -> None:
        """Queue the messages that request `text`."""

    @abstractmethod
    def _send_cancellation(self) -> None:
        """Queue the messages that cancel the current text."""

    @abstractmethod
    async def _exchange_messages(self, socket: Socket) -> None:
        """Send the queued messages and handle the received ones, until an error is raised."""

    def has_capacity(self, character_count: int) -> bool:
        """Return whether a text of `character_count` characters is within the connection's limits."""
        return True

    @property
    def is_ready(self) -> bool:
        """Whether the next text can be sent, and its audio is certain to be recognized."""
        return self._output is None and self.error is None

    def request_audio(self, text: str) -> SpeechQueue:
        self._output = asyncio.Queue()
        self._send_text(text)
        return self._output

    def cancel_text(self) -> None:
        """Cancel the current text, if there is one."""
        if self._output is not None:
            self._output = None
            self._send_cancellation()

    def _put_speech(self, speech: Speech) -> None:
        assert self._output is not None
        self._output.put_nowait(speech)

    def _finish_text(self) -> None:
        assert self._output is not None
        self._output.put_nowait(None)
        self._output = None

    async def _run(self, opening: AbstractAsyncContextManager[Socket]) -> None:
        try:
            async with opening as socket:
                self.connect_finished.set()
                try:
                    with translate_errors(self._service):
                        await self._exchange_messages(socket)
                except ServiceError as error:
                    self._set_error(error)  # before the closing handshake, which takes time
        except ServiceError as error:
            self._set_error(error)

    def _set_error(self, error: ServiceError) -> None:
        self.error = error
        self.connect_finished.set()
        if self._output is not None:
            self._output.put_nowait(error)


class SocketSpeaking(HostedSpeaking):
    """Implements `Speaking` with connections from `connect`, whose audio is at `native_hz`.

    It is an async context manager, which is entered when the first connection is open.
    """

    def __init__(
        self,
        service: str,
        connect: Callable[[], TTSConnection[Any]],
        native_hz: int,
        sample_rate: int,
        timeout_s: float | None,
        *,
        has_timestamps: bool,
    ) -> None:
        super().__init__(service, sample_rate, timeout_s or DEFAULT_TIMEOUT_S, has_timestamps=has_timestamps)
        self._connect, self._native_hz = connect, native_hz
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_closed = False

    async def __aenter__(self) -> Self:
        self._connection = self._open_connection()
        try:
            await self._connection.connect_finished.wait()
            if self._connection.error and self._connection.error.is_transient:
                await asyncio.sleep(RETRY_DELAY_S)
                self._replace_connection()
                await self._connection.connect_finished.wait()
            if self._connection.error:
                raise self._connection.error
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self._is_closed = True
        await cancel_tasks(*self._tasks)

    async def _request_speech(self, text: str) -> AsyncGenerator[Speech]:
        if not (self._connection.is_ready and self._connection.has_capacity(len(text))):
            self._replace_connection()
        connection = self._connection
        output, converter = connection.request_audio(text), PCMConverter(self._native_hz, self._sample_rate)
        try:
            while speech := await output.get():
                if isinstance(speech, ServiceError):
                    raise speech
                yield Speech(converter.convert_chunk(speech.pcm), marks=speech.marks)
            yield Speech(converter.convert_chunk(b"", is_last=True))
        finally:
            connection.cancel_text()
            if connection is self._connection and not connection.has_capacity(TYPICAL_TEXT_CHARACTERS):
                self._replace_connection()

    def _handle_timeout(self, error: ServiceError) -> None:
        self._connection.error = error  # its peer may be gone, so it is not used again

    def _replace_connection(self) -> None:
        if not self._is_closed:
            self._connection.task.cancel()
            self._connection = self._open_connection()

    def _open_connection(self) -> TTSConnection[Any]:
        connection, opened_s = self._connect(), monotonic()

        def handle_close(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if connection is self._connection and monotonic() - opened_s > MIN_LIFETIME_TO_REOPEN_S:
                self._replace_connection()

        self._tasks.add(connection.task)
        connection.task.add_done_callback(handle_close)
        return connection
