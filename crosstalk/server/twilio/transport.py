"""The `Transport` over Twilio Media Streams, with its G.711 codec, playback marks and DTMF input."""

import asyncio
import base64
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

import av

from crosstalk.dialog.events import SaveFailed
from crosstalk.server import metrics
from crosstalk.server.send_queue import SendQueue
from crosstalk.voice.transport import ClearAudio, OutputEvent, ProviderFailed

SAMPLE_RATE_HZ = 8000
MARK_INTERVAL_SAMPLES = SAMPLE_RATE_HZ // 10
LAST_MARK_TIMEOUT_S = 2
MAX_DTMF_DIGITS = 32


class MulawCodec:
    """Converts between PCM16 and the payload of a `media` message, which is G.711 mu-law in base64."""

    def __init__(self) -> None:
        self._encoder, self._decoder = self._create_context("w"), self._create_context("r")

    def encode_payload(self, pcm: bytes) -> str:
        """Return the payload for `pcm`, which must not be empty."""
        frame = av.AudioFrame(format="s16", layout="mono", samples=len(pcm) // 2)
        frame.planes[0].update(pcm)
        frame.sample_rate = SAMPLE_RATE_HZ
        return base64.b64encode(b"".join(map(bytes, self._encoder.encode(frame)))).decode()

    def decode_payload(self, payload: str) -> bytes:
        """Return the PCM in `payload`. Raises `ValueError` if it is not valid base64."""
        if not (codes := base64.b64decode(payload, validate=True)):
            return b""  # FFmpeg would take an empty packet as the end of the stream
        frames = self._decoder.decode(av.Packet(codes))
        return b"".join(bytes(frame.planes[0])[: 2 * frame.samples] for frame in frames)

    @staticmethod
    def _create_context(mode: Literal["r", "w"]) -> av.AudioCodecContext:
        context = av.CodecContext.create("pcm_mulaw", mode)
        context.format, context.layout, context.sample_rate = "s16", "mono", SAMPLE_RATE_HZ
        return context


class TwilioTransport:
    """Writes one call's audio to a media stream, and tracks its playback with marks, which Twilio echoes when played.

    The name of a mark is the number of samples sent before it. `on_failure` receives the events that report a failure.
    """

    sample_rate = SAMPLE_RATE_HZ

    def __init__(
        self, send_queue: SendQueue, stream_sid: str, on_failure: Callable[[ProviderFailed | SaveFailed], None]
    ) -> None:
        self.codec = MulawCodec()
        self._send_queue, self._stream_sid, self._on_failure = send_queue, stream_sid, on_failure
        self._sent_samples = self._marked_samples = self._cleared_samples = 0
        self._last_mark_played = asyncio.Event()

    def write_audio(self, pcm: bytes) -> None:
        """Send `pcm` as a `media` message, followed by a mark if one is due."""
        self._sent_samples += len(pcm) // 2
        self._send_message("media", media={"payload": self.codec.encode_payload(pcm)})
        if self._sent_samples - self._marked_samples >= MARK_INTERVAL_SAMPLES:
            self._send_mark()

    def send_event(self, event: OutputEvent) -> None:
        """Act on `event`. Transcripts, replies and turn states have no equivalent on a telephone."""
        metrics.record_event(event, "voice")
        match event:
            case ClearAudio():
                self._cleared_samples = self._sent_samples
                self._send_message("clear")
            case ProviderFailed() | SaveFailed():
                self._on_failure(event)

    def handle_mark(self, name: str) -> float | None:
        """Return the playback position in seconds for an echoed mark, or None if `clear` caused the echo."""
        position = int(name)
        if position == self._marked_samples:
            self._last_mark_played.set()
        return position / SAMPLE_RATE_HZ if self._cleared_samples < position <= self._sent_samples else None

    async def wait_for_playback(self) -> None:
        """Wait until Twilio has played all audio, because closing the stream would drop the end of a goodbye."""
        if self._sent_samples > self._cleared_samples:
            self._send_mark()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._last_mark_played.wait(), LAST_MARK_TIMEOUT_S)

    def _send_mark(self) -> None:
        self._marked_samples = self._sent_samples
        self._last_mark_played.clear()
        self._send_message("mark", mark={"name": str(self._sent_samples)})

    def _send_message(self, event_name: str, **fields: Any) -> None:
        self._send_queue.send_json({"event": event_name, "streamSid": self._stream_sid, **fields})


class DtmfCollector:
    """Collects DTMF digits, and passes them to `on_digits` at "#" or after `timeout_s`. "*" discards them."""

    def __init__(self, on_digits: Callable[[str], None], timeout_s: float) -> None:
        self._on_digits, self._timeout_s = on_digits, timeout_s
        self._digits = ""
        self._timer: asyncio.TimerHandle | None = None

    def push_key(self, key: str) -> None:
        """Handle one key press. Keys other than the digits, "#" and "*" are ignored."""
        if key == "#":
            self._submit_digits()
        elif key == "*":
            self.pop_digits()
        elif len(key) == 1 and key in "0123456789":
            self._digits = (self.pop_digits() + key)[:MAX_DTMF_DIGITS]
            self._timer = asyncio.get_running_loop().call_later(self._timeout_s, self._submit_digits)

    def pop_digits(self) -> str:
        """Remove and return the digits collected so far, and cancel the timeout."""
        if self._timer:
            self._timer.cancel()
        digits, self._digits = self._digits, ""
        return digits

    def _submit_digits(self) -> None:
        if digits := self.pop_digits():
            self._on_digits(digits)
