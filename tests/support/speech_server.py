"""A local server for OpenAI's `/audio/speech`, with the formats that compatible servers return.

A fault, one for each next request, is an HTTP status, "hang", "mute" (after the headers), "drop" (midway) or
"nonsense". Or it is "refuse": the server stops listening for as long as the next fault is that too.
"""

import asyncio
import io
import json
import struct
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial

import av
import numpy as np

from tests.support.fake_servers import serve_http
from tests.support.tones import ToneCodec

CHUNK_BYTES = 12_001  # odd: a chunk may end inside a sample


@dataclass
class SpeechRequest:
    headers: dict
    body: dict
    port: int
    is_abandoned: bool = False


@dataclass
class FakeSpeechServer:
    url: str = ""
    tones: ToneCodec = field(default_factory=ToneCodec)
    faults: list = field(default_factory=list)
    requests: list = field(default_factory=list)
    accepted_formats: tuple = ("pcm", "wav")
    rate: int = 24000
    encode_body: object = lambda pcm, rate: pcm
    """Returns the body for the audio, whichever format was requested."""
    headers: dict = field(default_factory=lambda: {"Content-Type": "audio/pcm"})
    is_streaming: bool = True
    load_s: float = 0.0
    """The time to load the model, which the server abandons if the client disconnects."""
    chunk_pause_s: float = 0.0
    drop_after_s: float = 1.1
    down: asyncio.Event = field(default_factory=asyncio.Event)


def create_wav_encoder(data_size):
    """Return an encoder for a streamed WAV file, whose header has the placeholder `data_size`."""

    def encode_wav(pcm, rate):
        format_chunk = b"fmt " + struct.pack("<IHHIIHH", 16, 1, 1, rate, 2 * rate, 2, 16)
        riff_size = struct.pack("<I", min(data_size + 36, 2**32 - 1))
        return b"RIFF" + riff_size + b"WAVE" + format_chunk + b"data" + struct.pack("<I", data_size) + pcm

    return encode_wav


def create_file_encoder(muxer, codec, layout="mono", **options):
    """Return an encoder that writes a whole file with FFmpeg."""

    def encode_file(pcm, rate):
        file, frame = io.BytesIO(), av.AudioFrame.from_ndarray(np.frombuffer(pcm, "<i2")[None], "s16", "mono")
        frame.sample_rate = rate
        with av.open(file, "w", muxer, options) as container:
            stream = container.add_stream(codec, rate, layout=layout)
            container.mux([*stream.encode(frame), *stream.encode(None)])
        return file.getvalue()

    return encode_file


@asynccontextmanager
async def run_fake_speech_server():
    fake = FakeSpeechServer()
    async with serve_http(partial(_handle_request, fake), fake.down, lambda: fake.faults[:1] == ["refuse"]) as url:
        fake.url = f"{url}/v1"
        yield fake


async def _handle_request(fake, reader, writer):
    def send_head(status, headers):
        lines = [f"HTTP/1.1 {status} X", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
        writer.write("\r\n".join(lines).encode())

    def send_response(status, body, headers):
        send_head(status, headers | {"Content-Length": len(body)})
        writer.write(body)

    def send_error(status, message):
        send_response(
            status, json.dumps({"error": {"message": message}}).encode(), {"Content-Type": "application/json"}
        )

    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
    headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
    if not first.startswith("POST /v1/audio/speech "):
        return send_error(404, "no such route")
    body = json.loads(await reader.readexactly(int(headers["content-length"])))
    fake.requests.append(request := SpeechRequest(headers, body, writer.get_extra_info("peername")[1]))
    if not (body.get("model") and body.get("voice") and 0 < len(body["input"]) <= 4096):
        return send_error(400, "invalid request")
    if body.get("response_format", "mp3") not in fake.accepted_formats:
        return send_error(400, "unsupported response_format")
    if fake.load_s:
        await asyncio.sleep(fake.load_s)
        fake.load_s = fake.load_s if reader.at_eof() else 0
    fault = fake.faults.pop(0) if fake.faults else None
    if isinstance(fault, int):
        return send_error(fault, f"refused {headers.get('authorization')}")
    if fault == "nonsense":
        return send_response(200, b"<html>" * 999, {"Content-Type": "text/html"})
    if fault == "refuse":
        fake.down.set()
        return writer.transport.abort()
    if fault == "hang":
        return await reader.read()
    audio = fake.encode_body(fake.tones.encode_text(body["input"], fake.rate), fake.rate)
    if not fake.is_streaming:
        return send_response(200, audio, fake.headers)
    send_head(200, fake.headers | {"Transfer-Encoding": "chunked"})
    if fault == "mute":
        return await reader.read()
    for offset in range(0, len(audio), CHUNK_BYTES):
        request.is_abandoned = reader.at_eof() or writer.is_closing()
        if request.is_abandoned or (fault == "drop" and offset >= 2 * fake.rate * fake.drop_after_s):
            return writer.close()
        chunk = audio[offset : offset + CHUNK_BYTES]
        writer.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        await asyncio.sleep(fake.chunk_pause_s)
    return writer.write(b"0\r\n\r\n")
