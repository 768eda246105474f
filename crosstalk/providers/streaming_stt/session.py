"""One call's stream to a WebSocket STT service.

After a disconnection or a stall, a new connection is sent the audio that has no final result.
"""

import asyncio
import json
import math
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace
from time import monotonic
from typing import Any, Self

from crosstalk.providers.errors import RETRY_DELAY_S, ServiceError
from crosstalk.providers.streaming_stt.audio_sender import AudioSender
from crosstalk.providers.streaming_stt.transcript import TranscriptTracker
from crosstalk.providers.websocket import WebSocketTransport, translate_errors
from crosstalk.tasks import log_error, run_in_background, run_until_first_completes
from crosstalk.voice.speech import Recognition
from crosstalk.voice.stt_stream import MAX_RESEND_S, STTResultQueue, run_with_retry

# Both count from when a response became due. A healthy connection can respond 3 s late.
RECONNECT_TIMEOUT_S, FAILURE_TIMEOUT_S = 3.2, 4.2
MIN_CONNECTION_S = 1.2  # a new connection gets this long from its own opening, however late the response already is
_BUFFERED_SILENCE_S = 3  # VAD can miss a short word, so recent silence is also buffered
_WATCHDOG_INTERVAL_S = 0.25
_MAX_ATTEMPTS = 2


class _RetryPolicy:
    """Decides from consecutive failures and a missing response whether to reconnect."""

    def __init__(self) -> None:
        self._failure_count = 0
        self._progress_s = 0.0
        self.unanswered_since_s = math.inf
        """When a response became due, on the monotonic clock, or infinity if none is."""

    def expect_response(self) -> None:
        if self.unanswered_since_s == math.inf:
            self.unanswered_since_s = monotonic()

    def record_response(self, progress_s: float) -> None:
        """Only progress resets the count, or a connection that always drops at one point would be retried forever."""
        self.unanswered_since_s = math.inf
        if progress_s > self._progress_s:
            self._progress_s = progress_s
            self.reset_failures()

    def reset_failures(self) -> None:
        self._failure_count = 0

    def record_failure(self, error: ServiceError, has_opened: bool) -> float | None:
        """Return the delay before the next attempt, or None to give up. An opened stream gets one more attempt."""
        self._failure_count += 1
        is_overdue = monotonic() >= self.unanswered_since_s + FAILURE_TIMEOUT_S
        if not error.is_transient or self._failure_count >= _MAX_ATTEMPTS + has_opened or is_overdue:
            return None
        if error.cause == "timeout" and has_opened:
            self._failure_count += 1  # it took the time of two attempts
            return 0
        return RETRY_DELAY_S * (self._failure_count - 1)


class STTSession(ABC):
    """Implements `Listening`. A subclass supplies the wire protocol of `service`.

    `is_diarized` is True if the service tells speakers apart.
    """

    responds_during_speech = True
    """Whether any sound gets a response, so that speech without one shows a stall."""

    def __init__(self, service: str, *, is_diarized: bool = False) -> None:
        self._service, self._is_diarized = service, is_diarized
        self._queue, self._sender, self._retry = STTResultQueue(), AudioSender(service), _RetryPolicy()
        self._transcript = TranscriptTracker(self._sender, self._put_result, self._request_final)
        self._transport: WebSocketTransport | None = None
        self._offset_s = 0.0  # the call time at which the current connection's audio starts
        self._finalize_delay_s = 0.0  # from a pause to the request for its final result

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Self]:
        """Keep a connection open while the context is entered. Raises `ServiceError` if the first cannot be opened."""
        async with run_in_background(self._run()):
            await self._queue.wait_until_open()
            yield self

    def hear(self, frame: bytes, voiced: bool) -> None:
        if voiced:
            self._transcript.clear_pause()
            if self.responds_during_speech:
                self._retry.expect_response()
        self._sender.push_frame(frame, voiced)

    def finalize(self) -> None:
        self._sender.flush_audio()
        self._transcript.start_pause(self._finalize_delay_s)

    def results(self) -> AsyncIterator[Recognition]:
        return self._queue.iterate_results()

    @abstractmethod
    def _connect(self) -> AbstractAsyncContextManager[WebSocketTransport]:
        """Open a connection, and reset the state that belongs to one. Raises `ServiceError`."""

    @abstractmethod
    def _handle_message(self, text: str | bytes) -> None:
        """Process one message from the service."""

    @abstractmethod
    def _send_finalize(self) -> None:
        """Ask the open connection for a final result of all the audio that it has been sent."""

    @abstractmethod
    def _poll(self) -> None:
        """Do the periodic work of the open connection."""

    def _send_audio(self, pcm: bytes) -> None:
        assert self._transport
        self._transport.send_nowait(pcm)

    def _send_json(self, message: dict[str, Any]) -> None:
        """Send `message` if a connection is open."""
        if self._transport:
            self._transport.send_nowait(json.dumps(message))

    def _add_result(self, result: Recognition, confidence: float = 0.0) -> None:
        """Pass `result` to the transcript, and count it as the response that was due."""
        self._retry.record_response(self._transcript.add_result(result, confidence))

    def _put_result(self, result: Recognition) -> None:
        self._queue.put_result(replace(result, is_diarized=self._is_diarized))

    def _request_final(self) -> None:
        if self._transport:  # otherwise the next connection is asked
            self._sender.flush_audio()
            self._send_finalize()

    async def _run(self) -> None:
        def get_retry_delay_s(error: ServiceError) -> float | None:
            return self._retry.record_failure(error, self._queue.has_opened)

        try:
            error = await run_with_retry(self._run_connection, ServiceError, get_retry_delay_s)
        except Exception as unexpected:  # the stream's reader would otherwise wait forever
            log_error(self._service, unexpected)
            error = ServiceError(self._service, "dropped")
        self._queue.put_error(error)

    async def _run_connection(self) -> None:
        async with self._connect() as transport:
            try:
                self._transport, self._offset_s = transport, self._sender.buffer.start_s
                self._sender.attach_connection(self._send_audio)
                if self._transcript.has_open_pause:
                    self._request_final()
                if not self._queue.has_opened:
                    self._retry.reset_failures()
                    self._queue.mark_open()
                with translate_errors(self._service):
                    await run_until_first_completes(self._receive_messages(transport), self._run_watchdog())
            except ServiceError:
                transport.abort()  # a stalled peer would hold the closing handshake until its timeout
                raise
            finally:
                self._transport = None
                self._sender.detach_connection()

    async def _receive_messages(self, transport: WebSocketTransport) -> None:
        while True:
            self._handle_message(await transport.recv())

    async def _run_watchdog(self) -> None:
        """Do the periodic upkeep of a connection. Raises `TimeoutError` when a response has not come in time."""
        earliest_s, retry = monotonic() + MIN_CONNECTION_S, self._retry
        while (remaining_s := max(retry.unanswered_since_s + RECONNECT_TIMEOUT_S, earliest_s) - monotonic()) > 0:
            await asyncio.sleep(min(remaining_s, _WATCHDOG_INTERVAL_S))
            self._poll()
            if retry.unanswered_since_s == math.inf:
                self._transcript.finalize_overdue_pause()
            buffered_s = _BUFFERED_SILENCE_S if self._transcript.is_idle else MAX_RESEND_S
            self._sender.buffer.drop_before(self._sender.sent_until_s - buffered_s)
            self._sender.report_usage()
        raise TimeoutError
