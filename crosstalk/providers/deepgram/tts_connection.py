"""One Aura WebSocket and its rate limits.

Audio messages do not identify their text, so an ambiguous connection is not reused.
"""

import asyncio
from collections import deque
from contextlib import AbstractAsyncContextManager
from time import monotonic

from deepgram.speak.v1.socket_client import AsyncV1SocketClient
from deepgram.speak.v1.types import SpeakV1Text

from crosstalk.providers.deepgram.client import open_connection, parse_message
from crosstalk.providers.errors import ServiceError
from crosstalk.providers.hosted_tts.connection import TTSConnection
from crosstalk.providers.websocket import WebSocketTransport
from crosstalk.tasks import run_until_first_completes
from crosstalk.voice.speech import Speech

SERVICE = "Deepgram Aura"

MAX_FLUSHES, MAX_CHARACTERS = 20, 2400  # for each rate window
RATE_WINDOW_S = 62  # one minute, with a margin for the server's clock
MAX_LIFETIME_S = 55 * 60  # the server closes a socket at 60 minutes
QUIET_AFTER_CLEARED_S = 0.3  # a server that is still sending the old text shows it within this


class AuraConnection(TTSConnection[tuple[AsyncV1SocketClient, WebSocketTransport]]):
    """The connection that the SDK's `request` opens."""

    def __init__(self, request: AbstractAsyncContextManager[AsyncV1SocketClient]) -> None:
        super().__init__(SERVICE, open_connection(SERVICE, request))
        self._opened_s = monotonic()
        self._recent_requests: deque[tuple[float, int]] = deque()
        self._send_queue: asyncio.Queue[str | None] = asyncio.Queue()  # a text, or None to clear
        self._is_clearing = False
        self._cleared_s = self._opened_s - QUIET_AFTER_CLEARED_S

    def has_capacity(self, character_count: int) -> bool:
        now = monotonic()
        while self._recent_requests and now - self._recent_requests[0][0] > RATE_WINDOW_S:
            self._recent_requests.popleft()
        return (
            len(self._recent_requests) < MAX_FLUSHES
            and sum(count for _, count in self._recent_requests) + character_count <= MAX_CHARACTERS
            and now - self._opened_s < MAX_LIFETIME_S
        )

    @property
    def is_ready(self) -> bool:
        return super().is_ready and not self._is_clearing and monotonic() - self._cleared_s >= QUIET_AFTER_CLEARED_S

    def _send_text(self, text: str) -> None:
        self._recent_requests.append((monotonic(), len(text)))
        self._send_queue.put_nowait(text)

    def _send_cancellation(self) -> None:
        self._is_clearing = True
        self._send_queue.put_nowait(None)

    async def _exchange_messages(self, socket: tuple[AsyncV1SocketClient, WebSocketTransport]) -> None:
        await run_until_first_completes(self._send_requests(socket[0]), self._receive_audio(socket[1]))

    async def _send_requests(self, socket: AsyncV1SocketClient) -> None:
        while True:
            if (text := await self._send_queue.get()) is None:
                await socket.send_clear()
            else:
                await socket.send_text(SpeakV1Text(type="Speak", text=text))
                await socket.send_flush()

    async def _receive_audio(self, transport: WebSocketTransport) -> None:
        while True:
            if isinstance(frame := await transport.recv(), bytes):
                if self._output is not None:
                    self._put_speech(Speech(frame))
                elif frame and not self._is_clearing:
                    raise ServiceError(SERVICE, "nonsense", "audio that was not asked for")
                continue
            match parse_message(SERVICE, frame):
                case {"type": "Flushed"} if self._output is not None:
                    self._finish_text()
                case {"type": "Cleared"}:
                    self._is_clearing, self._cleared_s = False, monotonic()
                # The limit is the connection's, so the retry succeeds. Any other warning leaves the text in progress.
                case {"type": "Warning", "code": "EXCESSIVE_FLUSH"} if self._output is not None:
                    raise ServiceError(SERVICE, "quota")
