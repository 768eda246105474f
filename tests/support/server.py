"""A real `crosstalk serve` on a free loopback port, and a client of its socket.

with start_server(tmp_path, config='[server]\\nmax_calls = 1', env={...}, args=["--sample"]) as server:
    async with server.open_session(mode="chat") as caller:
        reply = await caller.request_reply("Hello")
"""

import asyncio
import json
import os
import re
import ssl
import subprocess
import sys
import time
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil
from websockets.asyncio.client import connect

from tests.support.tones import FRAME_S, split_frames

ROOT = Path(__file__).parents[2]
TOKEN = "admin-token-for-tests"
TIMEOUT_S = 120
SECRET_VARIABLES = ("DEEPGRAM_API_KEY", "OPENAI_API_KEY", "TWILIO_AUTH_TOKEN", "TEAMS_CLIENT_SECRET")


class Caller:
    """A client of `/ws`. `messages` holds the text frames read so far, and `audio` holds the binary ones."""

    def __init__(self, socket):
        self.socket, self.messages, self.audio, self.ready = socket, [], bytearray(), None

    async def send(self, type, **fields):
        await self.socket.send(json.dumps({"type": type, **fields}))

    async def stream_audio(self, pcm, rate=16_000):
        """Send audio in real time."""
        start_time = time.monotonic()
        for index, frame in enumerate(split_frames(pcm, rate)):
            await asyncio.sleep(start_time + index * FRAME_S - time.monotonic())
            await self.socket.send(frame)

    async def expect_message(self, type, **fields):
        """Read frames until a message has this `type` and these `fields`, and return it."""
        async with asyncio.timeout(TIMEOUT_S):
            while True:
                frame = await self.socket.recv()
                if isinstance(frame, bytes):
                    self.audio += frame
                    continue
                self.messages.append(message := json.loads(frame))
                if message["type"] == type and fields.items() <= message.items():
                    return message

    async def receive_reply(self):
        return await self.expect_message("reply", final=True)

    async def request_reply(self, text):
        await self.send("text", text=text)
        return await self.receive_reply()


@dataclass
class RunningServer:
    """A `crosstalk serve` process, and HTTP and WebSocket clients of it."""

    url: str
    process: psutil.Popen
    data: Path
    log: Path
    token: str = TOKEN
    tls: ssl.SSLContext | None = None

    def get_cpu_s(self):
        return sum(self.process.cpu_times()[:2])

    @property
    def socket_url(self):
        return self.url.replace("http", "ws", 1) + "/ws"

    def get(self, path, **options):
        return httpx.get(self.url + path, timeout=TIMEOUT_S, trust_env=False, verify=self.tls or False, **options)

    def get_admin_json(self, path):
        return self.get(path, headers={"Authorization": f"Bearer {self.token}"}).raise_for_status().json()

    def get_metrics(self):
        return self.get("/metrics", headers={"Authorization": f"Bearer {self.token}"}).raise_for_status().text

    def get_metric(self, sample):
        return float(re.search(f"^{re.escape(sample)} (.+)$", self.get_metrics(), re.MULTILINE)[1])

    async def wait_for_metric(self, sample, value):
        async with asyncio.timeout(TIMEOUT_S):
            while self.get_metric(sample) != value:  # noqa: ASYNC110
                await asyncio.sleep(0.05)

    async def wait_until_draining(self):
        async with asyncio.timeout(TIMEOUT_S):
            while self.get("/healthz").status_code != 503:  # noqa: ASYNC110
                await asyncio.sleep(0.05)

    @asynccontextmanager
    async def connect(self, **options):
        options |= {"proxy": None, "open_timeout": TIMEOUT_S, "max_queue": None, "ssl": self.tls}
        async with connect(self.socket_url, **options) as socket:
            yield Caller(socket)

    @asynccontextmanager
    async def open_session(self, mode="chat", headers=None, **start):
        """Yield a `Caller` whose session has started. In a new chat, the greeting has been read."""
        async with self.connect(additional_headers=headers) as caller:
            await caller.send("start", mode=mode, **start)
            caller.ready = await caller.expect_message("ready")
            if mode == "chat" and "resume" not in start:
                await caller.receive_reply()
            yield caller


def build_environment(**variables):
    """Return the environment without the developer's API keys, so that no test reaches a hosted service."""
    inherited = {name: value for name, value in os.environ.items() if name not in SECRET_VARIABLES}
    return inherited | {"CROSSTALK_ADMIN_TOKEN": TOKEN, "PYTHONPATH": str(ROOT)} | variables


def build_fake_settings(deepgram, openai):
    """Return the `config` and `env` that point a server at these fake providers."""
    config = (
        f'[stt]\nbase_url = "{deepgram.url}"\n[tts]\nbase_url = "{deepgram.url}"\n'
        f'[llm]\nbase_url = "{openai.url}"\nmodel = "fake"\n'
    )
    return config, {"DEEPGRAM_API_KEY": "deepgram-key", "OPENAI_API_KEY": "openai-key"}


@contextmanager
def start_server(directory, config="", env=None, args=(), data=True):
    """Yield a server whose settings, data and log are in `directory`. `data=False` uses the default data directory."""
    directory = Path(directory)
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "config.toml").write_text(config, encoding="utf-8")
    command = [sys.executable, "-m", "crosstalk", "serve", "--port", "0", *(["--data", "data"] if data else []), *args]
    log = directory / "server.log"
    with log.open("w") as output:
        process = psutil.Popen(
            command, cwd=directory, env=build_environment(**env or {}), stdout=output, stderr=subprocess.STDOUT
        )
    try:
        while not (match := re.search(r"ready at (http://[\w.:]+)", log.read_text(encoding="utf-8"))):
            assert process.poll() is None, log.read_text(encoding="utf-8")
            time.sleep(0.1)
        yield RunningServer(match[1], process, directory / "data", log)
    finally:
        with suppress(psutil.NoSuchProcess):
            for child in [*process.children(recursive=True), process]:
                child.kill()
        process.wait()


@asynccontextmanager
async def start_server_in_thread(*arguments, **options):
    """Like `start_server`, for fake providers on the running event loop, which the server calls as it starts."""
    with ExitStack() as stack:
        yield await asyncio.to_thread(stack.enter_context, start_server(*arguments, **options))
