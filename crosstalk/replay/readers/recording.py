"""Transcribes an audio file with Deepgram if it is the configured STT provider, or else with the local model."""

import asyncio
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from crosstalk.config import Settings
from crosstalk.providers.registry import select_providers
from crosstalk.replay.conversation import Source
from crosstalk.replay.readers.assembly import build_source
from crosstalk.replay.readers.base import ParsedTranscript, Utterance
from crosstalk.replay.readers.json_formats import read_items

_AUDIO_SUFFIXES = (
    ".wav .flac .mp3 .m4a .mp4 .mov .aac .ogg .oga .opus .webm .mkv .aif .aiff .au .sph .amr .wma .caf .avi"
)
_DUPLICATE_CORRELATION = 0.9  # separate microphones barely correlate, unlike the channels of one stereo microphone


def is_recording(path: Path) -> bool:
    """Return whether `path` has the suffix of an audio or video file."""
    return path.suffix.lower() in _AUDIO_SUFFIXES.split()


async def read_recording(path: Path, name: str, language: str, settings: Settings) -> Source:
    """Transcribe `path` in `language`, and return it as the source `name` with the audio attached."""
    from crosstalk.replay.audio import decode_audio, encode_audio, mix_to_mono

    channels = _select_distinct_channels(decode_audio([path]).samples)
    if select_providers(settings)["stt"] == "deepgram":
        from crosstalk.providers.deepgram.stt_batch import transcribe_recording

        upload_channels = channels if len(channels) == 2 else mix_to_mono(channels)
        transcript = read_items(
            [
                await transcribe_recording(
                    encode_audio(upload_channels, "flac", "flac"), len(upload_channels), language, settings
                )
            ]
        )
    else:
        transcript = await asyncio.to_thread(_transcribe_locally, channels, language, settings)
    transcript.format, transcript.language = f"recording ({transcript.format})", language
    source = build_source(name, transcript)
    return replace(
        source, conversations=tuple(replace(conversation, audio=(path,)) for conversation in source.conversations)
    )


def _select_distinct_channels(channels: NDArray[np.int16]) -> NDArray[np.int16]:
    """Return `channels` without those that are silent or duplicate an earlier channel."""
    decimated = channels[:, :: max(1, channels.shape[1] // 1_000_000)].astype(np.float32)
    norms = np.linalg.norm(decimated, axis=1)
    kept_indexes: list[int] = []
    for number in np.flatnonzero(norms):
        if all(
            abs(decimated[number] @ decimated[other]) < _DUPLICATE_CORRELATION * norms[number] * norms[other]
            for other in kept_indexes
        ):
            kept_indexes.append(int(number))
    return channels if len(kept_indexes) == len(channels) else channels[kept_indexes or [0]]


def _transcribe_locally(channels: NDArray[np.int16], language: str, settings: Settings) -> ParsedTranscript:
    """Transcribe each of `channels` as one speaker, or tell the speakers apart if there is only one channel."""
    from crosstalk.providers.local.speaker_encoder import LocalSpeakerEncoder
    from crosstalk.providers.local.stt.provider import load_local_stt
    from crosstalk.voice.frontend.batch_diarization import diarize_words

    stt, utterances = load_local_stt(settings), []
    for number, channel in enumerate(channels, 1):
        pcm = channel.astype("<i2").tobytes()
        words = stt.transcribe(pcm, language)
        if len(channels) == 1:
            indexes = diarize_words(words, pcm, LocalSpeakerEncoder().compute_voiceprint)
            labels = [f"speaker {index + 1}" for index in indexes]
        else:
            labels = [f"channel {number}"] * len(words)
        utterances += [
            Utterance(f"at {word.start:g} s", label, word.text, word.start, word.end)
            for word, label in zip(words, labels, strict=True)
        ]
    return ParsedTranscript("embedded recogniser", utterances)
