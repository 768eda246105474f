"""Decodes a response of `/audio/speech`.

Compatible servers may ignore `response_format` and mislabel the body, so the format is read from its first bytes.
"""

import asyncio
import io
import re
import wave
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import suppress

import av
import httpx2

from crosstalk.providers.hosted_tts.speaking import PCMConverter

DEFAULT_PCM_RATE_HZ = 24_000
MIN_RATE_HZ, MAX_RATE_HZ = 8000, 192_000
HEAD_BYTES = 256  # holds a WAV header, and is under 20 ms of audio
MAX_FILE_BYTES = 32 * 2**20

_DEMUXERS = {b"RIFF": "wav", b"ID3": "mp3", b"OggS": "ogg", b"fLaC": "flac"}  # by signature
# These have only a sync word, with which raw PCM may also start, so the media type must agree.
_UNSIGNED_DEMUXERS = (
    ("mp3", re.compile("mpeg|mp3"), re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]")),
    ("aac", re.compile("aac"), re.compile(rb"\xff[\xf0\xf1\xf8\xf9]")),
)
_TEXT_MEDIA_TYPE = re.compile(r"text/|.*json")
_RATE_PARAMETER = re.compile(r"rate=\"?(\d+)")


async def decode_response(response: httpx2.Response, pcm_rate_hz: int | None, output_hz: int) -> AsyncGenerator[bytes]:
    """Yield the body of `response` as mono PCM16 at `output_hz`. Raises `ValueError` if it is not audio.

    The rate of raw PCM is `pcm_rate_hz`, or else the one in the headers, or else 24 kHz.
    """
    headers, chunks, head = response.headers, response.aiter_bytes(), b""
    media_type = headers.get("content-type", "").lower()
    if _TEXT_MEDIA_TYPE.match(media_type):
        raise ValueError("the body is text")
    while len(head) < HEAD_BYTES and (chunk := await anext(chunks, b"")):
        head += chunk
    if (demuxer := _find_demuxer(head, media_type)) is None:
        parameter = _RATE_PARAMETER.search(media_type)
        input_hz = pcm_rate_hz or int(parameter[1] if parameter else headers.get("x-sample-rate", DEFAULT_PCM_RATE_HZ))
    elif "content-length" not in headers and (header := _parse_wav_header(head)):
        input_hz, head = header  # its stated length is a placeholder, so it plays as it arrives
    else:
        yield await asyncio.to_thread(_decode_file, await _read_file(head, chunks), demuxer, output_hz)
        return
    if not MIN_RATE_HZ <= input_hz <= MAX_RATE_HZ:
        raise ValueError(f"the sample rate is {input_hz} Hz")
    converter = PCMConverter(input_hz, output_hz)
    yield converter.convert_chunk(head)
    async for chunk in chunks:
        yield converter.convert_chunk(chunk)
    yield converter.convert_chunk(b"", is_last=True)


def _find_demuxer(head: bytes, media_type: str) -> str | None:
    """Return FFmpeg's name for the format of a body that starts with `head`, or None for raw PCM."""
    names = [name for signature, name in _DEMUXERS.items() if head.startswith(signature)]
    names += [name for name, label, sync in _UNSIGNED_DEMUXERS if label.search(media_type) and sync.match(head)]
    return names[0] if names else None


def _parse_wav_header(head: bytes) -> tuple[int, bytes] | None:
    """Return the sample rate and the audio in `head`, or None unless it starts a mono PCM16 WAV file."""
    file = io.BytesIO(head)
    with suppress(wave.Error, EOFError, RuntimeError), wave.open(file) as reader:
        if (reader.getnchannels(), reader.getsampwidth()) == (1, 2):
            return reader.getframerate(), head[file.tell() :]
    return None


async def _read_file(head: bytes, chunks: AsyncIterator[bytes]) -> bytes:
    body = bytearray(head)
    async for chunk in chunks:
        body += chunk
        if len(body) > MAX_FILE_BYTES:
            raise ValueError(f"the body exceeds {MAX_FILE_BYTES} bytes")
    return bytes(body)


def _decode_file(body: bytes, demuxer: str, output_hz: int) -> bytes:
    resampler = av.AudioResampler("s16", "mono", output_hz)
    try:
        with av.open(io.BytesIO(body), "r", demuxer) as container:
            frames = [output for frame in (*container.decode(audio=0), None) for output in resampler.resample(frame)]
    except av.FFmpegError as error:
        raise ValueError(f"the body is not valid {demuxer}") from error
    return b"".join(frame.to_ndarray().tobytes() for frame in frames)
