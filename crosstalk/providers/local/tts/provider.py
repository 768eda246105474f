"""Local TTS: Piper, and Open JTalk for Japanese."""

import asyncio
import re
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from importlib.util import find_spec

import numpy as np
import soxr

from crosstalk.config import Settings
from crosstalk.config.providers import VOICE_NAME_PATTERN
from crosstalk.errors import BadInputError, ProviderError
from crosstalk.providers.local import scheduler
from crosstalk.providers.local.scheduler import Priority
from crosstalk.providers.local.tts.cache import CachingSynthesizer, Synthesizer
from crosstalk.providers.local.tts.piper import Piper, Samples
from crosstalk.text.spoken.verbalizer import verbalize_text
from crosstalk.voice.speech import Speech, VoiceChoice

JAPANESE = VoiceChoice("ja_JP-mei", "Mei (JP)", "ja")

_AUDIBLE_AMPLITUDE = 0.01  # 40 dB below full scale
_ONSET_S = 0.01  # kept before the first audible sample, so that the first sound is not clipped


class LocalTTS:
    """Implements `Voice` with the Piper voices `names` from the repository `source`, and Open JTalk if installed."""

    def __init__(self, source: str, names: Sequence[str], *, is_deterministic: bool = False) -> None:
        self._load_piper = partial(Piper, source, is_deterministic=is_deterministic)
        self._choices = [_create_choice(name) for name in names] + ([JAPANESE] if find_spec("pyopenjtalk") else [])
        self._synthesizers: dict[str, CachingSynthesizer] = {}
        self._load_locks = {choice.id: threading.Lock() for choice in self._choices}

    def choices(self) -> Sequence[VoiceChoice]:
        return self._choices

    @asynccontextmanager
    async def speak(self, choice: str, sample_rate: int) -> AsyncIterator[_Speaking]:
        # A download needs no core, so it bypasses the scheduler, where it would delay other calls' jobs.
        yield _Speaking(
            self._synthesizers.get(choice) or await asyncio.to_thread(self.load_voice_model, choice), sample_rate
        )

    def load_voice_model(self, choice: str) -> CachingSynthesizer:
        """Return the synthesizer for `choice`, downloading and warming it up on first use. Blocks."""
        if choice not in self._load_locks:
            raise ProviderError(f"there is no voice {choice!r}; choose from {', '.join(self._load_locks)}")
        with self._load_locks[choice]:
            if choice not in self._synthesizers:
                model = _load_open_jtalk() if choice == JAPANESE.id else self._load_piper(choice)
                self._synthesizers[choice] = CachingSynthesizer(model)
            return self._synthesizers[choice]

    def synthesize_pcm(self, text: str, sample_rate: int, choice: str | None = None) -> bytes:
        """Return the whole audio of the spoken form of `text` as PCM16. Blocks."""
        choice = choice or self._choices[0].id
        model = self.load_voice_model(choice).model
        text = verbalize_text(text, next(voice.language for voice in self._choices if voice.id == choice)).text
        return b"".join(chunk.pcm for chunk in _synthesize_speech(model, text, sample_rate))


class _Speaking:
    def __init__(self, synthesizer: Synthesizer, sample_rate: int) -> None:
        self._synthesizer = synthesizer
        self._sample_rate = sample_rate

    async def say(self, text: str, *, urgent: bool) -> AsyncGenerator[Speech]:
        step = partial(next, _synthesize_speech(self._synthesizer, text, self._sample_rate), None)
        priority = Priority.FIRST_CLAUSE if urgent else Priority.NORMAL
        while speech := await scheduler.run_job(priority, step):
            yield speech


def load_local_tts(settings: Settings) -> LocalTTS:
    """Return the local TTS with its default voice loaded: `tts.voice`, or else the first one. Blocks."""
    names = list(settings.embedded.voices)
    if settings.tts.voice == JAPANESE.id and not find_spec("pyopenjtalk"):
        raise BadInputError(f'tts.voice: "{JAPANESE.id}" needs an extra; in the clone, run: pip install ".[ja]"')
    if (requested := settings.tts.voice) and requested != JAPANESE.id:
        if not re.fullmatch(VOICE_NAME_PATTERN, requested):
            raise BadInputError(f'tts.voice: "{requested}" is not a Piper voice, which is named like "{names[0]}"')
        names = list(dict.fromkeys([requested, *names]))
    voice = LocalTTS(settings.embedded.voice_source, names)
    preload_replies = partial(voice.load_voice_model(names[0]).preload_replies, voice.choices()[0].language)
    scheduler.submit_job(Priority.BACKGROUND, preload_replies)
    return voice


def _create_choice(name: str) -> VoiceChoice:
    locale, speaker, _ = name.split("-")
    language, region = locale.split("_")
    return VoiceChoice(name, f"{speaker.replace('_', ' ').title()} ({region})", language)


def _load_open_jtalk() -> Synthesizer:
    from crosstalk.providers.local.tts.openjtalk import OpenJTalk

    return OpenJTalk()


def _synthesize_speech(synthesizer: Synthesizer, text: str, sample_rate: int) -> Iterator[Speech]:
    """Yield the audio of `text` at `sample_rate`, without leading silence, which would add to the response latency."""
    rate = synthesizer.sample_rate
    resampler = soxr.ResampleStream(rate, sample_rate, 1)
    skipped_count, has_started = 0, False
    word_ends_s: list[float] = []
    try:
        for samples, new_word_ends_s in synthesizer.synthesize_chunks(text):
            word_ends_s += new_word_ends_s
            if not has_started:
                audible = np.flatnonzero(np.abs(samples) > _AUDIBLE_AMPLITUDE)
                has_started = audible.size > 0
                silence = max(0, int(audible[0] - _ONSET_S * rate)) if has_started else len(samples)
                samples, skipped_count = samples[silence:], skipped_count + silence
            if pcm := _encode_pcm(resampler.resample_chunk(samples)):
                yield Speech(pcm, tuple(max(0.0, end - skipped_count / rate) for end in word_ends_s))
                word_ends_s = []
    except Exception as error:  # the runtime's errors share no class, and may quote the text
        raise ProviderError(f"the embedded voice failed ({type(error).__name__})") from error
    if pcm := _encode_pcm(resampler.resample_chunk(np.zeros(0, np.float32), last=True)):
        yield Speech(pcm)


def _encode_pcm(samples: Samples) -> bytes:
    return (np.clip(samples, -1, 1) * 32767).astype("<i2").tobytes()
