"""Conversion between a call's PCM and paced Opus packets.

aiortc's own codecs work in stereo, on other threads, at several times the CPU cost. Its jitter buffer also delays
every packet by 80 ms, and stalls for 320 ms at each lost packet. A call's clock is its audio, so it needs no smoothing.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from typing import Any

import av
from aiortc import MediaStreamTrack, RTCRtpReceiver
from aiortc.rtp import RtpPacket

from crosstalk.voice.speech import FRAME_S

RTP_CLOCK_HZ, ENCODER_RATE_HZ = 48_000, 24_000
ENCODER_OPTIONS = {"b": "32000", "application": "voip", "compression_level": "3", "fec": "1", "packet_loss": "5"}
"""With `fec`, each packet holds a low-bitrate copy of the previous one, from which browsers recover a loss."""
SILENT_PACKET = b"\xf8\xff\xfe"
TAIL_FRAMES = 3
"""The estimated latency from sending to playback. These frames also flush the end of a turn out of the encoder."""
MAX_FILLED_GAP_S = 0.2
"""The pipeline inserts its own silence during a longer gap, which must not be filled twice."""
MAX_QUEUED_PACKETS = 500
JITTER_BUFFER_ATTRIBUTE = "_RTCRtpReceiver__jitter_buffer"


class PacedTrack(MediaStreamTrack):
    """An outgoing track that encodes the PCM in `buffer` in real time, and sends silence while `buffer` is empty.

    aiortc sends packets as fast as a track returns them, so the track must set the pace. After each frame of speech,
    `on_played` receives the duration, in seconds, of the audio that the client has not yet played.
    """

    kind = "audio"

    def __init__(self, sample_rate: int, on_played: Callable[[float], None]) -> None:
        super().__init__()
        self.buffer = bytearray()
        self._sample_rate, self._on_played = sample_rate, on_played
        self._frame_samples = round(sample_rate * FRAME_S)
        self._encoder = av.CodecContext.create("libopus", "w")
        self._encoder.format, self._encoder.layout, self._encoder.sample_rate = "s16", "mono", ENCODER_RATE_HZ
        self._encoder.options = dict(ENCODER_OPTIONS)
        self._payloads: deque[bytes] = deque()
        self._tail_frames = self._packet_count = 0
        self._start_time = 0.0

    async def recv(self) -> av.Packet[Any]:
        """Return the next packet when it is due."""
        self._start_time = self._start_time or time.monotonic()
        await asyncio.sleep(self._start_time + self._packet_count * FRAME_S - time.monotonic())
        if self.buffer or self._tail_frames:
            self._tail_frames = TAIL_FRAMES if self.buffer else self._tail_frames - 1
            while not self._payloads:
                self._encode_frame()
            self._on_played(len(self.buffer) / 2 / self._sample_rate + self._tail_frames * FRAME_S)
        packet = av.Packet(self._payloads.popleft() if self._payloads else SILENT_PACKET)
        packet.pts, packet.time_base = self._packet_count, Fraction(1, round(1 / FRAME_S))
        self._packet_count += 1
        return packet

    def _encode_frame(self) -> None:
        frame_bytes = 2 * self._frame_samples
        frame = av.AudioFrame(format="s16", layout="mono", samples=self._frame_samples)
        frame.planes[0].update(self.buffer[:frame_bytes].ljust(frame_bytes, b"\0"))
        frame.sample_rate = self._sample_rate
        del self.buffer[:frame_bytes]
        self._payloads.extend(map(bytes, self._encoder.encode(frame)))


class RtpDecoder:
    """Decodes packets in arrival order. A lost packet becomes silence, so that later words keep their timestamps."""

    def __init__(self, sample_rate: int) -> None:
        self._sample_rate = sample_rate
        self._packets: asyncio.Queue[RtpPacket] = asyncio.Queue(MAX_QUEUED_PACKETS)
        self._decoder = av.CodecContext.create("libopus", "r")
        self._decoder.format, self._decoder.layout, self._decoder.sample_rate = "s16", "mono", RTP_CLOCK_HZ
        self._resampler = av.AudioResampler("s16", "mono", sample_rate)
        self._next_timestamp: int | None = None

    def replace_jitter_buffer(self, receiver: RTCRtpReceiver) -> None:
        """Receive the packets of `receiver`. aiortc has no public way to do this, so a test guards the attribute."""
        setattr(receiver, JITTER_BUFFER_ATTRIBUTE, self)

    def add(self, packet: RtpPacket, retransmitted: bool = False) -> tuple[bool, list[object]]:
        """Queue `packet`. This has the signature of aiortc's `JitterBuffer.add`, and gives it no frames to decode."""
        if packet.payload and not self._packets.full():
            self._packets.put_nowait(packet)
        return False, []

    async def read_pcm(self) -> bytes:
        """Return the PCM of the next valid packet, preceded by silence for the packets lost before it."""
        while True:
            packet = await self._packets.get()
            gap_ticks = 0 if self._next_timestamp is None else (packet.timestamp - self._next_timestamp) % 2**32
            if gap_ticks >= 2**31:  # the packet is out of order, and silence has already replaced it
                continue
            with suppress(av.FFmpegError):
                frames = self._decoder.decode(av.Packet(packet.payload))
                self._next_timestamp = packet.timestamp + sum(frame.samples for frame in frames)
                is_filled = gap_ticks <= MAX_FILLED_GAP_S * RTP_CLOCK_HZ
                silence = bytes(2 * round(gap_ticks * self._sample_rate / RTP_CLOCK_HZ) if is_filled else 0)
                resampled = (output for frame in frames for output in self._resampler.resample(frame))
                return silence + b"".join(frame.to_ndarray().tobytes() for frame in resampled)
