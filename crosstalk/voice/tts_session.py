"""One call's TTS connection, and the cache of fixed messages' audio that all calls share.

Text is converted to its spoken form here, for every provider. Word times are mapped back to the written form.
"""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, suppress

from cachetools import LRUCache

from crosstalk.errors import ProviderError
from crosstalk.tasks import run_in_background
from crosstalk.text.spoken.alignment import SpokenText
from crosstalk.text.spoken.options import SpeechOptions
from crosstalk.text.spoken.verbalizer import verbalize_text
from crosstalk.voice.speech import MarkReader, Speaking, Speech, TextMark, Voice

log = logging.getLogger(__name__)

TTS_CACHE_SIZE = 128

type TTSCache = LRUCache[tuple[str, int, str], list[Speech]]
"""The audio of fixed messages, by voice, sample rate and spoken text. An LLM's replies are never cached."""
type SpeechOptionsLoader = Callable[[], Awaitable[SpeechOptions]]


def create_tts_cache() -> TTSCache:
    return LRUCache(TTS_CACHE_SIZE)


class TTSSession:
    """Synthesizes one text at a time over a connection that stays open, so that no reply waits for a handshake."""

    def __init__(
        self,
        tts: Voice,
        voice_id: str,
        sample_rate: int,
        cache: TTSCache,
        load_options: SpeechOptionsLoader | None = None,
    ) -> None:
        self.has_failed = False
        """A reply of this call could not be synthesized."""
        self._tts, self._voice_id, self._sample_rate, self._cache = tts, voice_id, sample_rate, cache
        self._connection: Speaking | ProviderError = ProviderError("The voice is not connected.")
        self._connect_finished = asyncio.Event()  # `_connection` holds the result of the latest attempt
        self._reconnect_requested = asyncio.Event()
        self._synthesis_lock = asyncio.Lock()
        self._apology_text = ""
        self._load_options, self._options, self._options_loaded = load_options, SpeechOptions(), asyncio.Event()

    async def run_connection(self) -> None:
        """Load the options, and keep the connection open until cancelled. After a failure, it is reopened on demand."""
        async with run_in_background(self._set_options()):
            await self._keep_connected()

    async def get_options(self) -> SpeechOptions:
        """Return the options of this call, once they are loaded."""
        await self._options_loaded.wait()
        return self._options

    async def _set_options(self) -> None:
        try:
            self._options = await self._load_options() if self._load_options else self._options
        finally:
            self._options_loaded.set()

    async def _keep_connected(self) -> None:
        while True:
            self._reconnect_requested.clear()
            try:
                async with self._tts.speak(self._voice_id, self._sample_rate) as self._connection:
                    self._connect_finished.set()
                    await self._reconnect_requested.wait()
                    async with self._synthesis_lock:
                        self._connect_finished.clear()
            except ProviderError as error:
                self._connection = error
                self._connect_finished.set()
                await self._reconnect_requested.wait()

    def set_voice(self, voice_id: str) -> None:
        """Use `voice_id` from the next text on."""
        if voice_id != self._voice_id:
            self._voice_id = voice_id
            self._reconnect_requested.set()

    async def synthesize_text(self, text: str, *, urgent: bool, cacheable: bool) -> AsyncGenerator[Speech]:
        """Yield the audio of `text`, with marks in `text`. If `urgent`, the user is waiting. Raises `ProviderError`."""
        await self._options_loaded.wait()
        spoken = self._verbalize_text(text)
        reader = MarkReader(spoken.text)
        async with aclosing(self._request_speech(spoken.text, urgent=urgent, cacheable=cacheable)) as stream:
            async for speech in stream:
                marks = [(spoken.get_written_index(index), end_s) for index, end_s in reader.read_marks(speech)]
                yield Speech(
                    speech.pcm, marks=tuple(TextMark(index, end_s) for index, end_s in marks if index is not None)
                )

    def _verbalize_text(self, text: str) -> SpokenText:
        language = next((voice.language for voice in self._tts.choices() if voice.id == self._voice_id), "")
        applies_rules = not getattr(self._tts, "normalizes_text", False)
        return verbalize_text(text, language, self._options, applies_rules=applies_rules)

    async def _request_speech(self, text: str, *, urgent: bool, cacheable: bool) -> AsyncGenerator[Speech]:
        key = (self._voice_id, self._sample_rate, text)
        if cacheable and (chunks := self._cache.get(key)):
            for chunk in chunks:
                yield chunk
            return
        chunks = []
        if isinstance(self._connection, ProviderError) and self._connect_finished.is_set():
            self._connect_finished.clear()
            self._reconnect_requested.set()
        while True:
            await self._connect_finished.wait()
            async with self._synthesis_lock:
                if not self._connect_finished.is_set():  # the voice was changed during the wait for the lock
                    continue
                if isinstance(self._connection, ProviderError):
                    raise self._connection.with_traceback(None)
                async with aclosing(self._connection.say(text, urgent=urgent)) as stream:
                    async for chunk in stream:
                        chunks.append(chunk)
                        yield chunk
                break
        if cacheable and key[0] == self._voice_id:
            self._cache[key] = chunks

    async def prefetch_apology(self, text_stream: AsyncIterator[str]) -> None:
        """Cache the audio of the apology for a TTS failure, since it cannot be synthesized when it is needed."""
        self._apology_text = "".join([text async for text in text_stream])
        with suppress(ProviderError):
            async for _ in self.synthesize_text(self._apology_text, urgent=False, cacheable=True):
                pass

    def get_apology_audio(self) -> bytes:
        """Return the prefetched apology, or no bytes if it is not cached for the current voice."""
        spoken_text = self._verbalize_text(self._apology_text).text
        chunks = self._cache.get((self._voice_id, self._sample_rate, spoken_text), [])
        return b"".join(chunk.pcm for chunk in chunks)

    def record_failure(self, error: ProviderError) -> None:
        """Set `has_failed`, and log `error` if it is the call's first."""
        if not self.has_failed:
            log.warning("TTS failed: %s", error)
        self.has_failed = True
