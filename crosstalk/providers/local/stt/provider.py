"""The local STT provider: Parakeet for English if the machine has the memory for it, and otherwise Whisper."""

import asyncio
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import numpy as np
import webrtcvad

from crosstalk.config import Settings
from crosstalk.errors import ProviderError
from crosstalk.providers.local.parakeet.model import ParakeetModel
from crosstalk.providers.local.scheduler import get_memory_bytes
from crosstalk.providers.local.stt.clip import MAX_CLIP_S, Clip, ClipModel
from crosstalk.providers.local.stt.speech_buffer import SpeechBuffer
from crosstalk.providers.local.stt.stream import LocalListening, get_stable_words
from crosstalk.providers.local.whisper.convert import ensure_whisper_directory
from crosstalk.providers.local.whisper.model import WhisperModel
from crosstalk.turns.transcript import Word
from crosstalk.voice.speech import FRAME_BYTES, LISTEN_RATE_HZ

_PARAKEET_MIN_MEMORY_BYTES = 3.5 * 2**30  # a machine of 4 GB, less what its kernel reserves
_MIN_SEGMENT_S = 6.0  # of a recording, which is split at the next pause


class LocalSTT:
    """Implements `Recogniser` with models that all calls share. Each model is loaded when it is first needed."""

    lag_s = 0.25

    def __init__(self, settings: Settings) -> None:
        self._settings = settings.embedded
        self._uses_parakeet = select_english_model(settings) == "parakeet"
        self._lock = threading.Lock()
        self._parakeet: ParakeetModel | None = None
        self._whisper: WhisperModel | None = None

    def load_model(self, language: str) -> ClipModel:
        """Return the model for `language`. Blocks, and raises `ProviderError`."""
        code = _get_language_code(language)
        with self._lock:
            if code == "en" and self._uses_parakeet:
                self._parakeet = self._parakeet or ParakeetModel(self._settings.parakeet)
                return self._parakeet
            self._whisper = self._whisper or WhisperModel(self._settings.whisper)
        if not self._whisper.supports_language(code):
            raise ProviderError(f"Whisper does not know the language {language!r}")
        return self._whisper

    @asynccontextmanager
    async def listen(self, language: str) -> AsyncIterator[LocalListening]:
        listening = LocalListening(await asyncio.to_thread(self.load_model, language), _get_language_code(language))
        try:
            yield listening
        finally:
            listening.cancel_decode()

    def transcribe(self, pcm_16k: bytes, language: str = "en") -> list[Word]:
        """Return the timed words of a whole recording, mono PCM16 at 16 kHz. Blocks."""
        model, buffer, detector = self.load_model(language), SpeechBuffer(), webrtcvad.Vad(2)
        words: list[Word] = []

        def commit_clip(is_complete: bool) -> None:
            clip = buffer.get_clip(MAX_CLIP_S)
            clip_words, until_s = model.transcribe_clip(clip, _get_language_code(language)), clip.duration_s
            if not is_complete:
                clip_words, until_s = get_stable_words(clip_words, clip)
            words.extend(buffer.commit_words(clip_words, until_s)[0])

        for start in range(0, len(pcm_16k) - FRAME_BYTES + 1, FRAME_BYTES):
            frame = pcm_16k[start : start + FRAME_BYTES]
            voiced = detector.is_speech(frame, LISTEN_RATE_HZ)
            buffer.push_frame(frame, voiced)
            if buffer.duration_s >= MAX_CLIP_S:
                commit_clip(is_complete=False)
            elif buffer.uncommitted_s > _MIN_SEGMENT_S and not voiced:
                commit_clip(is_complete=True)
        if buffer.has_speech():
            commit_clip(is_complete=True)
        return words


def _get_language_code(language: str) -> str:
    return language.partition("-")[0].lower()


def select_english_model(settings: Settings) -> str:
    """Return "parakeet" or "whisper". They need about the same CPU time for a turn, so memory decides."""
    embedded = settings.embedded
    if embedded.english_stt != "auto":
        return embedded.english_stt
    if embedded.whisper != type(embedded)().whisper:
        return "whisper"
    return "parakeet" if get_memory_bytes() >= _PARAKEET_MIN_MEMORY_BYTES else "whisper"


def load_local_stt(settings: Settings) -> LocalSTT:
    """Download the models, and load and warm up the one for English. Blocks."""
    ensure_whisper_directory(settings.embedded.whisper)  # so that no call in another language waits for a download
    stt = LocalSTT(settings)
    stt.load_model("en").transcribe_clip(Clip(np.zeros(LISTEN_RATE_HZ // 4, np.float32)), "en")
    return stt
