"""Audio decoding, encoding and mixing through FFmpeg."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from crosstalk.errors import BadInputError
from crosstalk.voice.speech import LISTEN_RATE_HZ

MAX_CHANNEL_HOURS = 24  # summed over all channels; 2.8 GB when decoded
# Playlist formats are excluded, because FFmpeg would open any path or URL in them.
_ALLOWED_CONTAINERS = "wav,w64,flac,mp3,ogg,mov,matroska,aac,aiff,au,nistsphere,amr,asf,caf,avi"

Samples = NDArray[np.int16]


@dataclass(frozen=True, slots=True)
class Audio:
    """Multichannel 16-bit PCM audio."""

    samples: Samples
    """Shape (channels, frames)."""
    rate_hz: int = LISTEN_RATE_HZ

    def truncate(self, end_s: float) -> Audio:
        """Return the audio from the start to `end_s` seconds, without copying the samples."""
        return Audio(self.samples[:, : round(end_s * self.rate_hz)], self.rate_hz)


def decode_audio(paths: Sequence[Path]) -> Audio:
    """Return the channels of all `paths` as one read-only array, padded with zeros to the longest channel.

    Raises `BadInputError` if a file cannot be decoded, is empty or exceeds `MAX_CHANNEL_HOURS`.
    """
    channels = [channel for path in paths for channel in _decode_channels(path)]
    samples = np.zeros((len(channels), max(map(len, channels))), np.int16)
    for row, channel in zip(samples, channels, strict=True):
        row[: len(channel)] = channel
    samples.flags.writeable = False
    return Audio(samples)


def _decode_channels(path: Path) -> Samples:
    chunks, sample_count = [], 0
    try:
        with (
            path.open("rb") as file,
            av.open(file, "r", options={"format_whitelist": _ALLOWED_CONTAINERS}) as container,
        ):
            if not container.streams.audio:
                raise BadInputError("it has no audio track")
            resampler = av.AudioResampler("s16", rate=LISTEN_RATE_HZ)
            for frame in container.decode(audio=0):
                for resampled in resampler.resample(frame):
                    chunks.append(resampled.to_ndarray().reshape(resampled.samples, -1))
                    sample_count += chunks[-1].size
                if sample_count > MAX_CHANNEL_HOURS * 3600 * LISTEN_RATE_HZ:
                    raise BadInputError(f"more than {MAX_CHANNEL_HOURS} hours of audio, counting each channel")
    except (av.FFmpegError, OSError, ValueError) as error:
        position_s = sum(map(len, chunks)) / LISTEN_RATE_HZ
        raise BadInputError(
            f"at {position_s:.1f} s: cannot decode the audio: {getattr(error, 'strerror', error)}"
        ) from None
    if not chunks:
        raise BadInputError("at 0 s: the recording is empty")
    return np.concatenate(chunks).T.astype(np.int16, copy=False)


def encode_audio(samples: Samples, container_format: str, codec: str, bit_rate: int | None = None) -> bytes:
    """Return mono or stereo `samples` encoded with `codec` in the container `container_format`."""
    layout, buffer = ("mono", "stereo")[len(samples) - 1], io.BytesIO()
    with av.open(buffer, "w", format=container_format, options={"fflags": "+bitexact"}) as container:
        stream = container.add_stream(codec, rate=LISTEN_RATE_HZ, layout=layout)
        assert isinstance(stream, av.AudioStream)
        if bit_rate:
            stream.codec_context.bit_rate = bit_rate
            stream.codec_context.options = {"compression_level": "9"}  # the fastest; the audio is only a preview
        for start in range(0, samples.shape[1], 10 * LISTEN_RATE_HZ):
            chunk = np.ascontiguousarray(samples[:, start : start + 10 * LISTEN_RATE_HZ])
            frame = av.AudioFrame.from_ndarray(chunk, format="s16p", layout=layout)
            frame.sample_rate, frame.pts = LISTEN_RATE_HZ, start
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return buffer.getvalue()


def mix_to_mono(samples: Samples) -> Samples:
    """Return the clipped sum of the channels as one channel.

    Averaging would attenuate a quiet call, and the channels seldom peak at the same time.
    """
    if len(samples) == 1:
        return samples
    return np.asarray(samples.sum(axis=0, dtype=np.int32, keepdims=True).clip(-32768, 32767), np.int16)
