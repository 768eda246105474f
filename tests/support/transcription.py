"""Local servers for OpenAI STT: live transcription, and the `/audio/transcriptions` of compatible servers."""

import asyncio
import base64
import io
import json
import re
import wave
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from tests.support.fake_servers import serve_http
from tests.support.socket_server import STTSession, run_socket_server
from tests.support.tones import ToneCodec

_EVENT_PREFIX = "conversation.item.input_audio_transcription."


@dataclass
class FakeLiveTranscription:
    """Its faults are those of `socket_server`, and "failed": each item gets a `failed` event."""

    url: str = ""
    tones: ToneCodec = field(default_factory=ToneCodec)
    stt_faults: list = field(default_factory=list)
    stt_sockets: list = field(default_factory=list)
    drop_after_s: float = 1.1
    models: tuple = ("gpt-live-transcribe",)
    accepts_keywords: bool = True
    withdraws_words: bool = False
    """If True, words appear in deltas, and the completed transcript is empty."""
    swaps_completions: bool = False
    """If True, the first item is completed after the second."""


@asynccontextmanager
async def run_fake_live_transcription():
    fake = FakeLiveTranscription()

    def create_session(socket):
        socket.fault = fake.stt_faults.pop(0) if fake.stt_faults else None
        fake.stt_sockets.append(socket)
        return _LiveSession(fake, socket) if socket.query == {"intent": "transcription"} else 400

    def route_request(socket):
        return create_session(socket) if socket.path == "/v1/realtime" else 404

    async with run_socket_server(route_request, {"type": "error", "error": {"type": "server_error"}}) as url:
        fake.url = f"{url}/v1"
        yield fake


class _LiveSession(STTSession):
    rate = 24000
    item_index, item_text, committed_s, held_item, is_configured = 0, "", 0.0, None, False

    async def send_error(self, code, param=None):
        await self.send("error", error={"type": "invalid_request_error", "code": code, "param": param, "message": "-"})

    async def handle_message(self, message):
        match None if isinstance(message, bytes) else message["type"]:
            case "session.update":
                await self.update_session(message["session"])
            case "input_audio_buffer.append" if self.is_configured:
                await self.process_audio(base64.b64decode(message["audio"]))
            case "input_audio_buffer.commit" if self.clock - self.committed_s < 0.1:
                await self.send_error("input_audio_buffer_commit_empty")
            case "input_audio_buffer.commit":
                await self.commit_item()
            case _:
                await self.send_error("invalid_event")

    async def update_session(self, session):
        audio_input = session["audio"]["input"]
        options, keywords = audio_input["transcription"], audio_input["transcription"].get("keywords", [])
        checks = {
            "type": session["type"] == "transcription",
            "format": audio_input["format"] == {"type": "audio/pcm", "rate": self.rate},
            "turn_detection": audio_input["turn_detection"] is None,
            "model": options["model"] in self.fake.models,
            "language": "language" not in options,
            "keywords": not any(re.search(r"[<>\r\n]", term) or not self.fake.accepts_keywords for term in keywords),
        }
        if invalid := [name for name, is_valid in checks.items() if not is_valid]:
            await self.send_error("invalid_value", f"session.{invalid[0]}")
        else:
            self.is_configured = True
            await self.send("session.updated", session=session)

    async def send_results(self):
        while self.words:
            delta = f" {self.words.pop(0)[0]}"
            self.item_text += delta
            for token in filter(None, (delta[:3], delta[3:])):  # a delta may end inside a word
                await self.send(f"{_EVENT_PREFIX}delta", item_id=f"item_{self.item_index}", delta=token)

    async def commit_item(self):
        item = {"item_id": f"item_{self.item_index}", "transcript": "" if self.fake.withdraws_words else self.item_text}
        self.item_index, self.item_text, self.committed_s = self.item_index + 1, "", self.clock
        await self.send("input_audio_buffer.committed", item_id=item["item_id"])
        if self.socket.fault == "failed":
            await self.send(f"{_EVENT_PREFIX}failed", item_id=item["item_id"], error={"type": "transcription_error"})
        elif self.fake.swaps_completions and self.item_index == 1:
            self.held_item = item
        else:
            for completed in filter(None, (item, self.held_item)):
                await self.send(f"{_EVENT_PREFIX}completed", **completed)
            self.held_item = None


@dataclass
class FakeFileTranscription:
    """Serves only `path`, and refuses `refused_field`. As Whisper does, it answers noise with the request's prompt."""

    url: str = ""
    tones: ToneCodec = field(default_factory=ToneCodec)
    path: str = "/v1/audio/transcriptions"
    refused_field: str = "languages[]"
    other_status: int = 404
    requests: list = field(default_factory=list)
    """The target and the text fields of each POST."""

    def build_response(self, method, target, body):
        fields = dict(re.findall(r'name="([^"]+)"\r\n\r\n(.*?)\r\n', body.decode("latin-1")))
        if method == "POST":
            self.requests.append((target, fields))
        if target.partition("?")[0] != self.path:
            return self.other_status, {"detail": "no such route"}
        if self.refused_field in fields:
            return 400, {"error": {"message": "unknown field"}}
        with wave.open(io.BytesIO(body[body.index(b"RIFF") :])) as file:
            words = self.tones.decode_words(file.readframes(file.getnframes()))
        return 200, {"text": " ".join(words) or fields.get("prompt", "")}


@asynccontextmanager
async def run_fake_file_transcription():
    fake = FakeFileTranscription()

    async def handle_request(reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        length = re.search(r"(?i)content-length: (\d+)", head)
        status, content = fake.build_response(
            *head.split()[:2], await reader.readexactly(int(length[1]) if length else 0)
        )
        text = json.dumps(content)
        headers = f"content-type: application/json\r\ncontent-length: {len(text)}"
        writer.write(f"HTTP/1.1 {status} -\r\n{headers}\r\n\r\n{text}".encode())

    async with serve_http(handle_request, asyncio.Event(), lambda: False) as fake.url:
        yield fake
