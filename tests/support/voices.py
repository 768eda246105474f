"""Local servers that follow the published WebSocket contracts of Cartesia and ElevenLabs.

    async with run_fake_voice("cartesia") as fake:      # fake.url is the base_url of [tts]
        fake.faults += [429, "drop"]                    # one for each next socket

A fault is an HTTP status, "refuse", "hang" (no handshake), "mute" (no answers), "drop" (midway), "nonsense",
"no_timestamps", or a dict with the fields of an error message. A request that breaks the contract closes the socket
with code 1008.
"""

import asyncio
import json
import re
from base64 import b64encode
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlsplit

from websockets.exceptions import ConnectionClosed

from crosstalk.tasks import cancel_tasks
from tests.support.fake_servers import serve_websocket
from tests.support.tones import WORD_S, ToneCodec, create_silence

CHUNK_S = 0.25  # not a word's duration, so words span messages
_TOKEN = re.compile(r"[\u3040-\u9fff][、。]?|[^\s\u3040-\u9fff]+")  # Japanese has a timestamp for each character


@dataclass
class VoiceSocket:
    """What was exchanged on one connection."""

    path: str
    query: dict
    headers: object
    fault: object
    received: list = field(default_factory=list)
    sent: list = field(default_factory=list)
    is_rejected: bool = False
    closed: bool = False


@dataclass
class FakeVoice:
    url: str = ""
    tones: ToneCodec = field(default_factory=ToneCodec)
    faults: list = field(default_factory=list)
    sockets: list = field(default_factory=list)
    pauses_s: dict = field(default_factory=dict)
    """The silence after a word, by its last character."""
    chunk_pause_s: float = 0.0
    drop_after_s: float = 1.1
    """Seconds of one text's audio after which a "drop" fault closes the connection."""

    def render_text(self, text, rate):
        """Return the audio of `text`, and (regular expression match, start) for each word."""
        pcm, words = b"", []
        for word in _TOKEN.finditer(text):
            words.append((word, len(pcm) / 2 / rate))
            pcm += self.tones.encode_text(word[0], rate)
            pcm += create_silence(self.pauses_s.get(word[0][-1], 0), rate)
        return pcm, words


@asynccontextmanager
async def run_fake_voice(provider):
    fake, stopping = FakeVoice(), asyncio.Event()
    session_class = {"cartesia": _CartesiaSession, "elevenlabs": _ElevenLabsSession}[provider]

    async def process_request(connection, request):
        url, fault = urlsplit(request.path), fake.faults.pop(0) if fake.faults else None
        fake.sockets.append(socket := VoiceSocket(url.path, dict(parse_qsl(url.query)), request.headers, fault))
        connection.session = session_class(fake, socket, connection)
        if fault == "hang":
            await stopping.wait()
        if fault == "refuse":
            connection.transport.abort()
        status = fault if isinstance(fault, int) else connection.session.check_handshake()
        return connection.respond(status, f"refused {request.headers}") if status else None

    async with serve_websocket(lambda connection: connection.session.run(), process_request) as fake.url:
        try:
            yield fake
        finally:
            stopping.set()


class _Session:
    def __init__(self, fake, socket, connection):
        self.fake, self.socket, self.connection = fake, socket, connection
        self.jobs = {}

    async def run(self):
        try:
            async for frame in self.connection:
                self.socket.received.append(message := json.loads(frame))
                if self.socket.fault == "nonsense":
                    await self.connection.send("<html>")
                elif isinstance(self.socket.fault, dict):
                    await self.send_error(message, self.socket.fault)
                elif self.socket.fault != "mute":
                    await self.handle_message(message)
        except AssertionError, KeyError:
            self.socket.is_rejected = True
            await self.connection.close(1008)
        except ConnectionClosed:
            pass
        finally:
            self.socket.closed = True
            await cancel_tasks(*self.jobs.values())

    async def send(self, **message):
        self.socket.sent.append(message)
        await self.connection.send(json.dumps(message))

    async def iterate_chunks(self, pcm, rate):
        """Yield the start, end and base64 audio of each chunk, unless a "drop" fault closes the connection first."""
        size = 2 * round(rate * CHUNK_S)
        for offset in range(0, len(pcm), size):
            if self.socket.fault == "drop" and offset >= 2 * rate * self.fake.drop_after_s:
                await self.connection.close(1011)
            chunk = pcm[offset : offset + size]
            yield offset / 2 / rate, (offset + len(chunk)) / 2 / rate, b64encode(chunk).decode()
            await asyncio.sleep(self.fake.chunk_pause_s)


class _CartesiaSession(_Session):
    def check_handshake(self):
        if self.socket.path != "/tts/websocket" or self.socket.headers.get("Cartesia-Version") != "2026-03-01":
            return 400
        return None if self.socket.headers.get("X-API-Key") else 401

    async def send_error(self, request, fields):
        await self.send(type="error", done=True, context_id=request["context_id"], **fields)

    async def handle_message(self, message):
        context_id = message["context_id"]
        if message.get("cancel"):
            self.jobs[context_id].cancel()
            await self.send_chunk(context_id, b64encode(b"\x40" * 4000).decode())  # audio that was already under way
            return
        output_format = message["output_format"]
        assert context_id not in self.jobs and message["model_id"] and message["voice"]["mode"] == "id"
        assert (output_format["container"], output_format["encoding"]) == ("raw", "pcm_s16le")
        assert output_format["sample_rate"] in (8000, 16000, 22050, 24000, 44100, 48000)
        if not message.get("continue"):  # else it waits for more text
            self.jobs[context_id] = asyncio.create_task(self.send_speech(message))

    async def send_chunk(self, context_id, data):
        await self.send(type="chunk", context_id=context_id, data=data, done=False, status_code=206, step_time=1.0)

    async def send_speech(self, request):
        context_id, rate = request["context_id"], request["output_format"]["sample_rate"]
        pcm, words = self.fake.render_text(request["transcript"], rate)
        if not request.get("add_timestamps") or self.socket.fault == "no_timestamps":
            words = []
        with suppress(ConnectionClosed):
            async for _, end_s, data in self.iterate_chunks(pcm, rate):
                while words and words[0][1] < end_s + 0.5:  # timestamps are not synchronized with the audio
                    word, start_s = words.pop(0)
                    times = {"words": [word[0]], "start": [start_s], "end": [start_s + WORD_S]}
                    await self.send(
                        type="timestamps", context_id=context_id, done=False, status_code=206, word_timestamps=times
                    )
                await self.send_chunk(context_id, data)
            await self.send(type="done", context_id=context_id, done=True, status_code=200)


class _ElevenLabsSession(_Session):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.texts = {}  # by context, until its last message

    def check_handshake(self):
        query = self.socket.query
        is_valid = (
            re.fullmatch(r"/v1/text-to-speech/\w+/multi-stream-input", self.socket.path)
            and re.fullmatch("pcm_(8000|16000|22050|24000)", query.get("output_format", ""))
            and query.get("model_id") != "eleven_v4_turbo"
        )
        return 400 if not is_valid else None if self.socket.headers.get("xi-api-key") else 401

    async def send_error(self, request, fields):
        await self.send(code=1008, **fields)
        await self.connection.close(1008)

    async def handle_message(self, message):
        if message == {"text": ""}:
            return
        context_id = message["context_id"]
        if context_id not in self.texts:
            assert message["text"] == " " and len(self.texts) < 5
            self.texts[context_id] = ""
        elif message.get("close_context"):
            self.jobs[f"close {context_id}"] = asyncio.create_task(self.close_context(context_id))
        elif message.get("flush"):
            self.jobs[context_id] = asyncio.create_task(self.send_speech(context_id))
        else:
            assert message["text"].endswith(" ") and "voice_settings" not in message
            self.texts[context_id] += message["text"]

    async def close_context(self, context_id):
        """A flush that has started continues. Users report that one that has not started is lost."""
        if not any(message.get("contextId") == context_id for message in self.socket.sent):
            self.jobs[context_id].cancel()
        await asyncio.wait([self.jobs[context_id]])
        del self.texts[context_id]
        with suppress(ConnectionClosed):
            await self.send(isFinal=True, contextId=context_id)

    async def send_speech(self, context_id):
        text, rate = self.texts[context_id], int(self.socket.query["output_format"].removeprefix("pcm_"))
        pcm, words = self.fake.render_text(text, rate)
        starts_s = [0.0] * len(text)  # the punctuation or space after a word lasts until the next word
        for word, start_s in words:
            letter_count = len(re.sub(r"\W+$", "", word[0])) or 1
            for index in range(word.start(), len(text)):
                starts_s[index] = start_s + WORD_S * min((index - word.start()) / letter_count, 1)
        characters = list(zip(text, starts_s, [*starts_s[1:], len(pcm) / 2 / rate], strict=True))
        await asyncio.sleep(self.fake.chunk_pause_s)
        with suppress(ConnectionClosed):
            async for start_s, end_s, data in self.iterate_chunks(pcm, rate):
                rows = [row for row in characters if start_s <= row[1] < end_s]
                alignment = {
                    "chars": [character for character, _, _ in rows],
                    "charStartTimesMs": [round(1000 * (start - start_s)) for _, start, _ in rows],
                    "charDurationsMs": [round(1000 * (end - start)) for _, start, end in rows],
                }
                has_alignment = rows and self.socket.fault != "no_timestamps"
                await self.send(
                    audio=data, isFinal=None, contextId=context_id, alignment=alignment if has_alignment else None
                )
