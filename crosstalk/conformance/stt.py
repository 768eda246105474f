"""The conformance suite for STT providers."""

import asyncio
from dataclasses import dataclass
from itertools import pairwise

import pytest

from crosstalk.text.normalization import normalize_word
from crosstalk.turns.transcript import CALLER, Word
from crosstalk.voice.speech import FRAME_S, LISTEN_RATE_HZ, Listening, Recogniser

FRAME_BYTES = 2 * round(FRAME_S * LISTEN_RATE_HZ)
TOLERANCE_S = 0.5


@dataclass(frozen=True)
class Sample:
    """A few clear words: mono PCM16 at 16 kHz, with little silence around them."""

    pcm: bytes
    text: str
    language: str = "en"


class _AudioSource:
    def __init__(self, listening: Listening) -> None:
        self._listening, self._results = listening, listening.results()
        self.now = 0.0

    async def push_audio(self, pcm: bytes, voiced: bool) -> None:
        for start in range(0, len(pcm), FRAME_BYTES):
            self._listening.hear(pcm[start : start + FRAME_BYTES].ljust(FRAME_BYTES, b"\0"), voiced)
            self.now += FRAME_S
            await asyncio.sleep(0)

    async def push_silence(self, seconds: float, voiced: bool = False) -> None:
        await self.push_audio(bytes(FRAME_BYTES * round(seconds / FRAME_S)), voiced)

    async def transcribe_sample(self, sample: Sample) -> list[Word]:
        await self.push_audio(sample.pcm, True)
        await self.push_silence(0.1, voiced=True)
        await self.push_silence(FRAME_S)
        return await self.collect_final_words()

    async def collect_final_words(self) -> list[Word]:
        self._listening.finalize()
        words: list[Word] = []
        async for result in self._results:
            assert result.until <= self.now + FRAME_S
            if result.final:
                words += result.words
                if result.until >= self.now - 2 * FRAME_S:
                    break
        return words


@pytest.mark.asyncio
class RecogniserSuite:
    """Tests a `Recogniser`, supplied by the fixture `recogniser`, on the `Sample` from the fixture `sample`."""

    async def test_finalize_returns_each_word_once_in_order(self, recogniser: Recogniser, sample: Sample) -> None:
        async with recogniser.listen(sample.language) as listening:
            words = await _AudioSource(listening).transcribe_sample(sample)
        assert [normalize_word(word.text) for word in words] == [normalize_word(word) for word in sample.text.split()]
        assert all(word.speaker.startswith(CALLER) and word.start <= word.end for word in words)
        assert all(one.start <= other.start for one, other in pairwise(words))

    async def test_timestamps_count_all_audio(self, recogniser: Recogniser, sample: Sample) -> None:
        async with recogniser.listen(sample.language) as listening:
            caller = _AudioSource(listening)
            first = await caller.transcribe_sample(sample)
            await caller.push_silence(3)
            start_s = caller.now
            second = await caller.transcribe_sample(sample)
        assert len(second) == len(first)
        assert abs(second[0].start - start_s) <= TOLERANCE_S
        assert abs(second[-1].end - caller.now) <= TOLERANCE_S

    async def test_finalize_in_silence_returns_empty_final(self, recogniser: Recogniser, sample: Sample) -> None:
        async with recogniser.listen(sample.language) as listening:
            caller = _AudioSource(listening)
            await caller.push_silence(0.6)
            assert await caller.collect_final_words() == []

    async def test_concurrent_streams_are_isolated(self, recogniser: Recogniser, sample: Sample) -> None:
        async with recogniser.listen(sample.language) as one, recogniser.listen(sample.language) as other:
            quiet = _AudioSource(other)
            spoken, _ = await asyncio.gather(_AudioSource(one).transcribe_sample(sample), quiet.push_silence(2))
            assert spoken
            assert await quiet.collect_final_words() == []

    async def test_stream_closed_during_speech_does_not_affect_next_stream(
        self, recogniser: Recogniser, sample: Sample
    ) -> None:
        assert recogniser.lag_s > 0
        async with recogniser.listen(sample.language) as listening:
            await _AudioSource(listening).push_audio(sample.pcm[: len(sample.pcm) // 2], True)
        async with recogniser.listen(sample.language) as listening:
            assert len(await _AudioSource(listening).transcribe_sample(sample)) == len(sample.text.split())
