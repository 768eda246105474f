"""One spoken reply: synthesis of its text stream, playback, and truncation to the words that the user heard."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from time import monotonic

from crosstalk.dialog.events import ReplyUpdated
from crosstalk.dialog.interfaces import PlaybackResult, Response, ResponseResult
from crosstalk.dialog.takeover import OperatorResponse
from crosstalk.errors import ProviderError
from crosstalk.store.models import Timings
from crosstalk.text.markup import strip_markup
from crosstalk.turns.events import WordPlayed
from crosstalk.turns.transcript import AGENT, OPERATOR, Word
from crosstalk.voice.aligned_audio import AlignedAudio, WordTimestamp
from crosstalk.voice.playback import Playback
from crosstalk.voice.text_chunker import TextChunker
from crosstalk.voice.transport import ProviderFailed, Transport
from crosstalk.voice.tts_session import TTSSession

MIN_BUFFER_S = 0.8  # with less unplayed audio, TTS gets the available text without waiting for a long chunk
MAX_BUFFER_S = 6.0  # more unplayed audio would be wasted by a barge-in
MAX_UPCOMING_LENGTH = 600


class AgentSpeech:
    """Speaks one `response`. `get_time` returns the time on the call's clock.

    `synthesize_reply` runs first, and until `commit_reply` it synthesizes only the first clause, so that a cancelled
    speculative reply costs little. `play_reply` then runs beside it. A committed reply ends with `finish_reply`, which
    takes the result of `get_result` or, after a barge-in, of `interrupt_playback`.
    """

    def __init__(
        self,
        response: Response,
        tts: TTSSession,
        playback: Playback,
        transport: Transport,
        get_time: Callable[[], float],
    ) -> None:
        self._response, self._tts, self._playback = response, tts, playback
        self._transport, self._get_time = transport, get_time
        self.speaker = OPERATOR if isinstance(response, OperatorResponse) else AGENT
        self.played_text = ""
        self._generated_text = ""
        self._chunker = TextChunker()
        self._audio = AlignedAudio(transport.sample_rate)
        self._played_words: list[Word] = []
        self._timings = Timings()
        self._tts_error: ProviderError | None = None
        self._ready = asyncio.Event()
        self._state_changed = asyncio.Event()  # wakes `_wait_for_chunk`
        self._is_committed = self._is_cancelled = False

    @property
    def is_ready(self) -> bool:
        """Whether playback can start: there is audio, or there never will be."""
        return self._ready.is_set()

    # Synthesis

    async def synthesize_reply(self, on_ready: Callable[[], None]) -> None:
        """Read the response's text and synthesize it. `on_ready` is called when `is_ready` becomes true."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self._read_text())
            try:
                await self._synthesize_chunks(on_ready)
            except ProviderError as error:
                self._tts_error = error
                self._mark_ready(on_ready)  # the rest of the text may be waiting for the commit
        self._audio.is_complete = True
        self._mark_ready(on_ready)

    def cancel_synthesis(self) -> None:
        """Ignore all further text and audio, even from a provider that suppresses its task's cancellation."""
        self._is_cancelled = True
        self._state_changed.set()

    async def _read_text(self) -> None:
        async for text in self._response.stream_text():
            if self._is_cancelled:
                break
            self._generated_text += text
            self._chunker.add_text(text)
            self._state_changed.set()
        self._chunker.is_complete = True
        self._state_changed.set()

    async def _synthesize_chunks(self, on_ready: Callable[[], None]) -> None:
        started_at = monotonic()
        self._chunker.phrases = (await self._tts.get_options()).lexicon.punctuated_phrases
        while chunk := await self._wait_for_chunk():
            requested_at, is_first = monotonic(), not self._audio.text
            self._audio.start_chunk(chunk)
            stream = self._tts.synthesize_text(chunk, urgent=is_first, cacheable=self._response.is_fixed)
            async with aclosing(stream):
                async for speech in stream:
                    if self._is_cancelled:
                        return
                    self._audio.add_speech(speech)
                    if speech.pcm and not self.is_ready:
                        self._timings.model_ms = round(1000 * (requested_at - started_at))
                        self._timings.voice_ms = round(1000 * (monotonic() - requested_at))
                        self._mark_ready(on_ready)
            self._audio.end_chunk()

    async def _wait_for_chunk(self) -> str | None:
        """Return the next chunk when the audio buffer needs it, or None at the end of the text or on cancellation."""
        chunker = self._chunker
        while not self._is_cancelled and (chunker.pending_text or not chunker.is_complete):
            buffered_s = self._get_buffered_s()
            if buffered_s < MAX_BUFFER_S and (chunk := chunker.pop_chunk(urgent=buffered_s < MIN_BUFFER_S)):
                return chunk
            if chunker.pending_text or not chunker.is_complete:
                self._state_changed.clear()
                await self._state_changed.wait()
        return None

    def _get_buffered_s(self) -> float:
        """Return the duration of the unplayed audio. The buffer of an uncommitted reply is full after one chunk."""
        if not self.is_ready:
            return 0.0
        return self._audio.duration_s - self._playback.position_s if self._is_committed else MAX_BUFFER_S

    def _mark_ready(self, on_ready: Callable[[], None]) -> None:
        if not self.is_ready and not self._is_cancelled:
            self._ready.set()
            on_ready()

    # Playback

    def set_latencies(self, *, recognition_s: float, gap_s: float) -> None:
        """Record the times from the end of the user's speech to its last STT result, and to the start of playback."""
        self._timings.recognition_ms = round(1000 * max(recognition_s, 0))
        self._timings.gap_ms = round(1000 * max(gap_s, 0))

    def commit_reply(self) -> None:
        """Commit the response, load its audio for playback, and let synthesis continue past the first clause."""
        self._playback.load_audio(self._audio)
        self._response.commit()
        self._is_committed = True
        self._state_changed.set()

    async def play_reply(self) -> AsyncGenerator[WordPlayed]:
        """Play the reply, and yield an event as each word starts. If TTS failed, an apology follows its audio."""
        await self._ready.wait()
        timestamps, index = self._audio.timestamps, 0
        async for position_s in self._playback.play_audio():
            while index < len(timestamps) and timestamps[index].start_s < position_s:
                yield self._start_word(timestamps[index])
                index += 1
            if self._chunker.pending_text:
                self._state_changed.set()  # the buffer has shrunk, so it may need the next chunk
        if self._tts_error:
            await self._play_apology(self._tts_error)

    def _start_word(self, timestamp: WordTimestamp) -> WordPlayed:
        audio, now = self._audio, self._get_time()
        duration_s = max(timestamp.end_s - timestamp.start_s, 0)
        word = Word(self.speaker, audio.get_word_text(timestamp), now, round(now + duration_s, 3))
        self._played_words.append(word)
        unsynthesized = self._chunker.peek_text(MAX_UPCOMING_LENGTH)
        upcoming = f"{audio.text[timestamp.end_index :]} {unsynthesized}".rstrip()
        self.played_text = audio.text[: timestamp.end_index]
        self._transport.send_event(ReplyUpdated(self.played_text, upcoming, self.speaker))
        return WordPlayed(now, word, round(audio.duration_s - timestamp.end_s, 3) if audio.is_complete else None)

    async def _play_apology(self, error: ProviderError) -> None:
        self._tts.record_failure(error)
        self._transport.send_event(ProviderFailed("tts", error))
        if pcm := self._tts.get_apology_audio():
            self._audio.pcm += pcm  # without text, so that it does not enter the history
            async for _ in self._playback.play_audio():
                pass

    # Completion

    def get_result(self) -> PlaybackResult:
        """Return the result after `play_reply`. If TTS failed, it has the whole text, for the user to read."""
        text = strip_markup(self._generated_text) if self._tts_error else self._audio.text
        return PlaybackResult(text, self._played_words, False, self._timings)

    def interrupt_playback(self, *, aborted: bool) -> PlaybackResult:
        """Stop synthesis and playback, and return the words of which at least half was played.

        `aborted` means that the cause is not the user, but the end of the call or a failure.
        """
        self.cancel_synthesis()
        audio, words, position_s = self._audio, self._played_words, self._playback.stop_audio()
        timestamps = [word for word in audio.timestamps if (word.start_s + word.end_s) / 2 <= position_s]
        for timestamp in timestamps[len(words) :]:  # the client played these from its buffer after playback paused
            start = words[-1].end if words else self._get_time()
            end = round(start + timestamp.end_s - timestamp.start_s, 3)
            words.append(Word(self.speaker, audio.get_word_text(timestamp), start, end))
        text = audio.text[: timestamps[-1].end_index] if timestamps else ""
        is_truncated = not (audio.is_complete and len(timestamps) == len(audio.timestamps))
        return PlaybackResult(text, words[: len(timestamps)], is_truncated, self._timings, aborted and is_truncated)

    def finish_reply(self, result: PlaybackResult) -> Awaitable[ResponseResult]:
        """Add `result` to the history before returning. The returned awaitable completes when it has been stored."""
        return self._response.finish_turn(result)
