"""The cache of one voice's audio for the locales' own sentences, with which many replies start."""

import threading
from collections.abc import Iterator
from typing import Protocol

from cachetools import LRUCache

from crosstalk.i18n import get_message, is_locale_text
from crosstalk.providers.local.tts.piper import Samples
from crosstalk.voice.text_chunker import TextChunker

MAX_CACHE_BYTES = 16 * 2**20  # about three minutes of audio
_PRELOADED_KEYS = ("dialog.not_understood", "dialog.unknown", "small_talk.done", "small_talk.bye", "small_talk.thanks")

type Chunk = tuple[Samples, list[float]]
"""Audio, and the end times of further words."""


class Synthesizer(Protocol):
    """A blocking TTS model for one voice."""

    sample_rate: int

    def synthesize_chunks(self, text: str) -> Iterator[Chunk]:
        """Yield short audio chunks for `text`. Blocks."""


class CachingSynthesizer:
    """Implements `Synthesizer` with `model`. Only locale text is cached, so no customer's data outlives a call."""

    def __init__(self, model: Synthesizer) -> None:
        self.model, self.sample_rate = model, model.sample_rate
        self._lock = threading.Lock()
        self._cache: LRUCache[str, list[Chunk]] = LRUCache(MAX_CACHE_BYTES, _count_bytes)

    def synthesize_chunks(self, text: str) -> Iterator[Chunk]:
        if not is_locale_text(text):
            yield from self.model.synthesize_chunks(text)
            return
        with self._lock:
            chunks = self._cache.get(text, [])
        if chunks:
            yield from chunks
            return
        for chunk in self.model.synthesize_chunks(text):
            chunks.append(chunk)
            yield chunk
        if 0 < _count_bytes(chunks) <= MAX_CACHE_BYTES:
            with self._lock:
                self._cache[text] = chunks

    def preload_replies(self, language: str) -> None:
        """Cache the first clauses of the most frequent replies in `language`. Blocks."""
        for key in _PRELOADED_KEYS:
            chunker = TextChunker()
            chunker.add_text(get_message(key, language))
            chunker.is_complete = True
            list(self.synthesize_chunks(chunker.pop_chunk(urgent=True) or ""))


def _count_bytes(chunks: list[Chunk]) -> int:
    return sum(samples.nbytes for samples, _ in chunks)
