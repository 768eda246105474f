"""The server in this process, on a loopback port, with fakes of the hosted providers."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass
from itertools import count
from time import monotonic

import uvicorn
from websockets.asyncio.client import connect

from crosstalk.config import Secrets, Settings
from crosstalk.server.app import create_app
from tests.support.deepgram import run_fake_deepgram
from tests.support.openai import run_fake_openai
from tests.support.providers import API_KEY
from tests.support.server import TIMEOUT_S, Caller
from tests.support.tones import FRAME_S, create_silence, split_frames
from tests.support.waiting import wait_until


class VoiceCaller(Caller):
    """A caller whose microphone streams queued speech, or silence, in real time."""

    def __init__(self, socket, tones):
        super().__init__(socket)
        self._tones, self._frames = tones, []

    def queue_speech(self, text):
        """Queue `text` as tones. Return the duration of the queued audio, in seconds."""
        self._frames += split_frames(self._tones.encode_text(text))
        return len(self._frames) * FRAME_S

    async def wait_for_word(self, word):
        async with asyncio.timeout(TIMEOUT_S):
            while word not in self.received_words:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.expect_message("nothing"), 0.2)

    @property
    def received_words(self):
        return self._tones.decode_words(bytes(self.audio))

    async def stream_microphone(self):
        for due in count(monotonic(), FRAME_S):
            await asyncio.sleep(due - monotonic())
            await self.socket.send(self._frames.pop(0) if self._frames else create_silence(FRAME_S))


@dataclass
class HostedServer:
    """A running in-process server and its fake providers."""

    deepgram: object
    openai: object
    other_openai: object
    """A second fake, for embeddings and every request other than a reply."""
    url: str = ""
    app: object = None

    @property
    def store(self):
        return self.app.state.runtime.store

    async def wait_until_idle(self):
        """Wait until no call holds a slot and no socket session is open."""
        state = self.app.state
        await wait_until(lambda: not state.admission.calls.active_count and not state.sessions.active)

    @asynccontextmanager
    async def connect(self):
        async with connect(self.url.replace("http", "ws") + "/ws", proxy=None, max_queue=None) as socket:
            yield VoiceCaller(socket, self.deepgram.tones)

    @asynccontextmanager
    async def open_session(self, mode="voice", **start):
        async with self.connect() as caller:
            await caller.send("start", mode=mode, sample_rate=16000, **start)
            caller.ready = await caller.expect_message("ready")
            microphone = asyncio.create_task(caller.stream_microphone() if mode == "voice" else asyncio.sleep(0))
            try:
                yield caller
            finally:
                microphone.cancel()
                await asyncio.gather(microphone, return_exceptions=True)


@asynccontextmanager
async def start_hosted_server(data, secrets=None, sections=lambda hosted: {}):
    """Yield a `HostedServer`. `sections` receives it before start-up, and returns sections of the settings."""
    async with AsyncExitStack() as stack:
        fakes = (run_fake_deepgram(), run_fake_openai(), run_fake_openai())
        hosted = HostedServer(*[await stack.enter_async_context(fake) for fake in fakes])
        hosted.other_openai.tones = hosted.deepgram.tones
        keys = {f"{service}_api_key": API_KEY for service in ("deepgram", "openai", "cartesia", "elevenlabs")}
        default_sections = {
            "stt": {"base_url": hosted.deepgram.url},
            "tts": {"base_url": hosted.deepgram.url},
            "llm": {"base_url": hosted.openai.url, "timeout_s": 60},
            "knowledge": {"embeddings": "openai", "embeddings_url": hosted.other_openai.url},
        }
        secrets = Secrets(**dict.fromkeys(Secrets.model_fields) | keys | (secrets or {}))
        hosted.app = create_app(Settings(data=data, secrets=secrets, **default_sections | sections(hosted)))
        server = uvicorn.Server(uvicorn.Config(hosted.app, port=0, log_config=None, access_log=False))
        server.capture_signals = nullcontext
        server_task = asyncio.create_task(server.serve())
        await wait_until(lambda: server.started or server_task.done())
        hosted.url = f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}"
        try:
            yield hosted
        finally:
            server.should_exit = True
            await server_task
