"""What the fakes of Deepgram and of OpenAI's live transcription share: the server, its faults and tone recognition.

A fault is an HTTP status, "refuse", "hang" (no handshake), "mute" (no answers), "slow" (a late first answer), "drop"
(midway), "nonsense" or "error".
"""

import asyncio
import json
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from urllib.parse import parse_qs, urlsplit

from websockets.exceptions import ConnectionClosed

from tests.support.fake_servers import serve_websocket
from tests.support.tones import FRAME_S


@dataclass
class RecordedConnection:
    """What the server received on one connection."""

    path: str
    query: dict
    headers: object
    websocket: object
    fault: object = None
    messages: list = field(default_factory=list)
    audio: list = field(default_factory=list)
    closed: bool = False

    def count(self, kind):
        return sum(message["type"] == kind for message in self.messages)

    @property
    def texts(self):
        return [message["text"] for message in self.messages if message["type"] == "Speak"]


@asynccontextmanager
async def run_socket_server(create_session, error_message):
    """Yield the server's URL. `create_session` takes a `RecordedConnection`, and returns a session or an HTTP status.

    `error_message` is the response to each message under the "error" fault.
    """
    stopping = asyncio.Event()

    async def process_request(connection, request):
        url = urlsplit(request.path)
        query = {name: values[0] if len(values) == 1 else values for name, values in parse_qs(url.query).items()}
        socket = RecordedConnection(url.path, query, request.headers, connection)
        connection.session = create_session(socket)
        if socket.fault == "hang":
            await stopping.wait()
        if socket.fault == "refuse":
            connection.transport.abort()
        for status in (socket.fault, connection.session):
            if isinstance(status, int):
                return connection.respond(status, f"refused {request.headers.get('Authorization')}")
        return None

    async def handle_connection(connection):
        session = connection.session
        if session.socket.fault == "slow":
            await asyncio.sleep(0.3)
        try:
            with suppress(ConnectionClosed):
                async for message in connection:
                    if isinstance(message, bytes):
                        session.socket.audio.append(message)
                    else:
                        session.socket.messages.append(message := json.loads(message))
                    if session.socket.fault == "nonsense":
                        await connection.send("<html>")
                    elif session.socket.fault == "error":
                        await connection.send(json.dumps(error_message))
                    elif session.socket.fault != "mute":
                        await session.handle_message(message)
        finally:
            session.socket.closed = True
            session.stop()

    async with serve_websocket(handle_connection, process_request) as url:
        try:
            yield url
        finally:
            stopping.set()


class STTSession:
    """Recognizes the tones on `socket`, and calls `send_results` after each frame.

    `words` holds the (text, speaker, start, end) of each word that has ended, until a subclass removes it.
    """

    rate = 16000
    clock = voiced = _run_start = 0.0
    _pending, _run = b"", None

    def __init__(self, fake, socket):
        self.fake, self.socket, self.connection = fake, socket, socket.websocket
        self.words = []

    async def send(self, kind, **fields):
        await self.connection.send(json.dumps({"type": kind, **fields}))

    def stop(self):
        pass

    async def process_audio(self, pcm):
        self._pending += pcm
        frame_bytes = 2 * round(self.rate * FRAME_S)
        while len(self._pending) >= frame_bytes:
            frame, self._pending = self._pending[:frame_bytes], self._pending[frame_bytes:]
            sounding = self.fake.tones.decode_frame(frame, self.rate)
            if sounding != self._run:
                if self._run and self.clock - self._run_start >= 0.1:
                    self.words.append((*self._run, self._run_start, self.clock))
                self._run, self._run_start = sounding, self.clock
            self.clock += FRAME_S
            if sounding:
                self.voiced = self.clock
            if self.socket.fault == "drop" and self.clock >= self.fake.drop_after_s:
                return await self.connection.close(1011, "NET-0000")
            await self.send_results()
        return None
