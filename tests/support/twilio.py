"""A fake of Twilio's side of a call, following its published protocol: signed webhooks and a paced media stream."""

import asyncio
import base64
import hmac
import json
from collections import deque
from contextlib import asynccontextmanager, suppress
from time import monotonic
from urllib.parse import urlsplit
from xml.etree import ElementTree

import av
import httpx
import numpy as np
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

AUTH_TOKEN, PUBLIC_URL = "twilio-token-for-tests", "https://desk.example.test"
FRAME_BYTES, SILENCE_CODE = 160, b"\xff"


def compute_signature(url, fields=(), token=AUTH_TOKEN, digest="sha1"):
    signed = url + "".join(name + value for name, value in sorted(dict(fields).items()))
    return base64.b64encode(hmac.digest(token.encode(), signed.encode(), digest)).decode()


def _create_codec(mode):
    codec = av.CodecContext.create("pcm_mulaw", mode)
    codec.sample_rate, codec.layout, codec.format = 8000, "mono", "s16"
    return codec


def encode_mulaw(pcm):
    frame = av.AudioFrame.from_ndarray(np.frombuffer(pcm, "<i2")[None], format="s16", layout="mono")
    frame.sample_rate = 8000
    return b"".join(map(bytes, _create_codec("w").encode(frame)))


def decode_mulaw(codes):
    return b"".join(frame.to_ndarray().tobytes() for frame in _create_codec("r").decode(av.Packet(bytes(codes))))


class FakeTwilio:
    """Sends requests to the server at `url`, but signs them for `PUBLIC_URL`, as happens behind a proxy."""

    def __init__(self, url):
        self.url, self._call_count = url, 0

    async def post_webhook(self, public_url, fields, headers=None):
        headers = {"X-Twilio-Signature": compute_signature(public_url, fields)} if headers is None else headers
        async with httpx.AsyncClient(trust_env=False, verify=False, timeout=120) as http:
            return await http.post(public_url.replace(PUBLIC_URL, self.url), data=fields, headers=headers)

    def connect_stream(self, public_url, headers=None):
        headers = {"X-Twilio-Signature": compute_signature(public_url)} if headers is None else headers
        local_url = self.url.replace("http", "ws") + urlsplit(public_url).path
        return connect(local_url, additional_headers=headers, proxy=None, open_timeout=120)

    @asynccontextmanager
    async def place_call(self, query="", caller="+15555550123", delay_s=0.0):
        self._call_count += 1
        fields = {"CallSid": f"CA{id(self)}{self._call_count}", "From": caller, "To": "+15555550100", "FromCity": ""}
        response = await self.post_webhook(f"{PUBLIC_URL}/phone{query}", fields)
        async with self.open_call(response, fields, delay_s) as call:
            yield call

    @asynccontextmanager
    async def open_call(self, response, fields, delay_s=0.0):
        """Follow the TwiML in `response`, which opens a media stream for the call with `fields`."""
        twiml = ElementTree.fromstring(response.raise_for_status().text)
        stream = twiml.find("Connect/Stream")
        assert stream.get("url").startswith("wss://") and "?" not in stream.get("url")
        parameters = {parameter.get("name"): parameter.get("value") for parameter in stream}
        async with self.connect_stream(stream.get("url")) as socket:
            call = PhoneCall(socket, lambda: self.post_webhook(twiml.find("Redirect").text, fields), delay_s)
            call.fields = fields
            await call.send_event("connected", protocol="Call")
            await call.send_event(
                "start", start={"streamSid": "MZ1", "callSid": fields["CallSid"], "customParameters": parameters}
            )
            tasks = [asyncio.create_task(call.receive_messages()), asyncio.create_task(call.stream_microphone())]
            try:
                yield call
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
                assert all(task.cancelled() or not task.exception() for task in tasks)


class PhoneCall:
    """One media stream. `delay_s` is the latency from receiving the agent's audio to playing it."""

    def __init__(self, socket, fetch_redirect, delay_s):
        self.socket, self._fetch_redirect, self._delay_s = socket, fetch_redirect, delay_s
        self._microphone, self._playback_queue = bytearray(), deque()
        self._played, self.clear_count = bytearray(), 0

    @property
    def played_audio(self):
        return decode_mulaw(self._played) if self._played else b""

    def queue_speech(self, pcm):
        self._microphone += encode_mulaw(pcm)

    async def press_keys(self, keys):
        for key in keys:
            await self.send_event("dtmf", dtmf={"track": "inbound_track", "digit": key})

    async def send_event(self, event, **fields):
        with suppress(ConnectionClosed):
            await self.socket.send(json.dumps({"event": event, "streamSid": "MZ1", **fields}))

    async def fetch_next_twiml(self):
        """Wait for the stream to close, then return the server's next TwiML as (verb, text) pairs."""
        await self.socket.wait_closed()
        self.next_twiml = ElementTree.fromstring((await self._fetch_redirect()).text)
        return [(verb.tag, verb.text) for verb in self.next_twiml]

    async def receive_messages(self):
        with suppress(ConnectionClosed):
            async for text in self.socket:
                message, due = json.loads(text), monotonic() + self._delay_s
                assert message["streamSid"] == "MZ1"
                if message["event"] == "media":
                    audio = base64.b64decode(message["media"]["payload"])
                    self._playback_queue += [
                        (due, audio[offset : offset + FRAME_BYTES]) for offset in range(0, len(audio), FRAME_BYTES)
                    ]
                elif message["event"] == "mark":
                    self._playback_queue.append((due, message["mark"]))
                else:
                    assert message["event"] == "clear"
                    self.clear_count += 1
                    self._playback_queue = deque(
                        (0, item) for _, item in self._playback_queue if isinstance(item, dict)
                    )

    async def stream_microphone(self):
        start_time = monotonic()
        for index in range(10**6):
            frame, self._microphone = (
                self._microphone[:FRAME_BYTES].ljust(FRAME_BYTES, SILENCE_CODE),
                self._microphone[FRAME_BYTES:],
            )
            await self.send_event(
                "media", media={"payload": base64.b64encode(frame).decode(), "timestamp": str(20 * index)}
            )
            await self._play_frame()
            await asyncio.sleep(start_time + 0.02 * (index + 1) - monotonic())

    async def _play_frame(self):
        while self._playback_queue and self._playback_queue[0][0] <= monotonic():
            _, item = self._playback_queue.popleft()
            if isinstance(item, bytes):
                self._played += item
                return
            await self.send_event("mark", mark=item)
