"""A bounded queue of outgoing WebSocket frames, so that a sender never waits for the client."""

import asyncio
import json
import logging
from collections import deque
from collections.abc import Mapping
from contextlib import suppress

from starlette.status import WS_1000_NORMAL_CLOSURE
from starlette.websockets import WebSocket, WebSocketDisconnect

log = logging.getLogger(__name__)

MAX_QUEUED_BYTES = 1024 * 1024
CLOSE_TIMEOUT_S = 2
_encode_json = json.JSONEncoder(check_circular=False).encode  # the output of `json.dumps`, at a lower cost


class SendQueue:
    """Writes queued frames to `socket` in order, from a task of its own."""

    def __init__(self, socket: WebSocket) -> None:
        self._socket = socket
        self._frames: deque[str | bytes] = deque()
        self._queued_bytes = 0
        self._wakeup = asyncio.Event()
        self._close_code: int | None = None
        self.writer = asyncio.create_task(self._write_frames())
        """This task ends when the client disconnects, or leaves more than `MAX_QUEUED_BYTES` unread."""

    def send_json(self, message: Mapping[str, object]) -> None:
        """Queue `message` as a text frame."""
        self.send_frame(_encode_json(message))

    def send_frame(self, frame: str | bytes) -> None:
        """Queue a text or binary frame. If the queue is full, drop the frame and cancel `writer`."""
        if self._queued_bytes > MAX_QUEUED_BYTES:
            if not self.writer.cancelling() and self.writer.cancel():
                log.warning("Dropped a client that has stopped reading: over %d bytes are queued", MAX_QUEUED_BYTES)
            return
        self._frames.append(frame)
        self._queued_bytes += len(frame)
        self._wakeup.set()

    async def close(self, code: int = WS_1000_NORMAL_CLOSURE) -> None:
        """Flush the queue and close the socket with `code`, waiting at most `CLOSE_TIMEOUT_S`."""
        self._close_code = code
        self._wakeup.set()
        try:
            await asyncio.wait([self.writer], timeout=CLOSE_TIMEOUT_S)
        finally:
            self.writer.cancel()

    async def _write_frames(self) -> None:
        with suppress(WebSocketDisconnect, RuntimeError):  # uvicorn raises the latter if it closed the socket itself
            while True:
                await self._wakeup.wait()
                while self._frames:
                    frame = self._frames.popleft()
                    self._queued_bytes -= len(frame)
                    await self._socket.send(
                        {"type": "websocket.send", "text" if type(frame) is str else "bytes": frame}
                    )
                self._wakeup.clear()
                if self._close_code:
                    return await self._socket.close(self._close_code)
