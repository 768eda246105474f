"""`/api/live/socket`, the WebSocket of an operator's console. It relays between the browser and every worker's hub.

The server asks for each heartbeat, because a browser throttles the timers of a background tab but not its messages.
"""

import asyncio
import secrets
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError
from starlette.status import WS_1000_NORMAL_CLOSURE, WS_1008_POLICY_VIOLATION, WS_1011_INTERNAL_ERROR
from starlette.websockets import WebSocket

from crosstalk.errors import StoreError
from crosstalk.server.admin.auth import authenticate_actor
from crosstalk.server.live.bus import Bus, Message
from crosstalk.server.rate_limits import AUDIO_BURST_S, MAX_AUDIO_SPEED, TokenBucket
from crosstalk.server.send_queue import SendQueue
from crosstalk.tasks import run_until_first_completes
from crosstalk.voice.speech import LISTEN_RATE_HZ

HEARTBEAT_INTERVAL_S = 1.0
_BYTES_PER_S = 2 * LISTEN_RATE_HZ
_FRAMES_PER_S, _FRAME_BURST, _HEARTBEAT_COST = 200, 2000, 10


class Heartbeat(BaseModel):
    """The only JSON message of a console. It is sent after each `ping`, and whenever a field changes."""

    type: Literal["heartbeat"]
    session: Annotated[str, Field(max_length=200)] | None = None
    """The session whose whole transcript and details the console shows."""
    listening: bool = False
    available: bool = False


class ConsoleRegistry:
    """The consoles whose sockets are on this worker. The instance is `app.state.consoles`."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._consoles: dict[str, _Console] = {}
        bus.add_handler("update", self._handle_update)
        bus.add_handler("audio", self._handle_audio)

    async def serve_console(self, socket: WebSocket) -> None:
        console = _Console(socket, self._bus)
        self._consoles[console.id] = console
        try:
            await console.run()
        finally:
            del self._consoles[console.id]

    def _handle_update(self, sender: str, message: Message, payload: bytes) -> None:
        if console := self._consoles.get(message["console"]):
            console.send_update(sender, message["body"])

    def _handle_audio(self, sender: str, message: Message, pcm: bytes) -> None:
        if console := self._consoles.get(message["console"]):
            console.send_queue.send_frame(pcm)


async def serve_console_socket(socket: WebSocket) -> None:
    """Serve a console whose handshake has the credentials of an operator or the admin."""
    try:
        actor = await authenticate_actor(socket)
    except StoreError:
        await socket.close(WS_1011_INTERNAL_ERROR)
        return
    if not actor:
        await socket.close(WS_1008_POLICY_VIOLATION)
        return
    await socket.accept()
    await socket.app.state.consoles.serve_console(socket)


class _Console:
    def __init__(self, socket: WebSocket, bus: Bus) -> None:
        self.id, self.send_queue = secrets.token_hex(8), SendQueue(socket)
        self._socket, self._bus = socket, bus
        self._session_id: str | None = None
        self._session_address: str | None = None
        self._close_code = WS_1000_NORMAL_CLOSURE

    async def run(self) -> None:
        """Relay until the browser disconnects or its credentials are revoked, and then release its holds."""
        try:
            await self._bus.refresh_workers()
            self.send_queue.send_json({"type": "ready", "console": self.id})
            await run_until_first_completes(self._read_frames(), self._send_pings(), self._watch_credentials())
        finally:
            self._bus.broadcast_message("disconnect", {"console": self.id})
            await self.send_queue.close(self._close_code)

    def send_update(self, sender: str, update: Message) -> None:
        if self._session_id in update.get("ids", ()):
            self._session_address = sender
        self.send_queue.send_json(update)

    async def _send_pings(self) -> None:
        while not self.send_queue.writer.done():
            self.send_queue.send_json({"type": "ping"})
            await asyncio.sleep(HEARTBEAT_INTERVAL_S)

    async def _watch_credentials(self) -> None:
        """Return when the link is revoked or the admin signs out. An outage of the store ends no takeover."""
        while True:
            await asyncio.sleep(HEARTBEAT_INTERVAL_S)
            await self._bus.refresh_workers()
            with suppress(StoreError):
                if not await authenticate_actor(self._socket):
                    self._close_code = WS_1008_POLICY_VIOLATION
                    return

    async def _read_frames(self) -> None:
        frame_bucket, audio_bucket = (
            TokenBucket(_FRAMES_PER_S, _FRAME_BURST),
            TokenBucket(MAX_AUDIO_SPEED, AUDIO_BURST_S),
        )
        while (frame := await self._socket.receive())["type"] == "websocket.receive":
            pcm = frame.get("bytes")
            if not frame_bucket.try_consume(_HEARTBEAT_COST if pcm is None else 1):
                self._close_code = WS_1008_POLICY_VIOLATION
                return
            if pcm is None:
                self._forward_heartbeat(frame["text"])
            elif len(pcm) % 2 or len(pcm) > _BYTES_PER_S or not audio_bucket.try_consume(len(pcm) / _BYTES_PER_S):
                self._send_error("Audio must be whole 16-bit samples in real time, at most one second a frame.")
            elif self._session_address:
                message = {"console": self.id, "session": self._session_id}
                self._bus.send_message(self._session_address, "microphone", message, pcm)

    def _forward_heartbeat(self, text: str) -> None:
        try:
            heartbeat = Heartbeat.model_validate_json(text)
        except ValidationError as error:
            detail = error.errors()[0]
            self._send_error(f"{'.'.join(map(str, detail['loc'])) or 'message'}: {detail['msg']}.")
            return
        self._session_id = heartbeat.session
        self._bus.broadcast_message("heartbeat", heartbeat.model_dump() | {"console": self.id})

    def _send_error(self, message: str) -> None:
        self.send_queue.send_json({"type": "error", "message": message})
