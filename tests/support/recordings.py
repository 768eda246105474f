"""Speech for tests, synthesized by the local TTS."""

import wave
from functools import cache

from crosstalk.config import Settings
from crosstalk.providers.local.tts.provider import LocalTTS


@cache
def get_local_tts() -> LocalTTS:
    embedded = Settings().embedded
    return LocalTTS(embedded.voice_source, embedded.voices, is_deterministic=True)


@cache
def synthesize_speech(text, sample_rate=16_000, voice=None):
    """Return mono PCM16 in whole 20 ms frames, starting at once and ending with about 0.1 s of silence."""
    pcm = get_local_tts().synthesize_pcm(text, sample_rate, voice)
    return pcm + bytes(-len(pcm) % (sample_rate // 50 * 2))


def create_silence(seconds, sample_rate=16_000):
    return bytes(2 * round(seconds * sample_rate))


def write_wav(path, pcm, sample_rate=16_000):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, sample_rate, 0, "NONE", ""))
        file.writeframes(pcm)
    return path
