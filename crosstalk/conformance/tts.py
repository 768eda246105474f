"""The conformance suite for TTS providers."""

import asyncio
from contextlib import aclosing

import numpy as np
import pytest

from crosstalk.voice.speech import Speaking, Speech, Voice

RATE_HZ = 16_000
SHORT = "Your order has left."
LONG = "It was packed on Monday, and it left the warehouse on Tuesday. It should be with you by the end of the week."


async def _synthesize_text(speaking: Speaking, text: str) -> list[Speech]:
    return [speech async for speech in speaking.say(text, urgent=True)]


def _get_duration_s(speeches: list[Speech], rate_hz: int = RATE_HZ) -> float:
    return sum(len(speech.pcm) for speech in speeches) / 2 / rate_hz


@pytest.mark.asyncio
class VoiceSuite:
    """Tests a `Voice` whose first choice is English, supplied by the fixture `voice`."""

    async def test_voice_ids_are_unique(self, voice: Voice) -> None:
        choices = voice.choices()
        assert len({choice.id for choice in choices}) == len(choices) > 0
        assert all(choice.name and choice.language for choice in choices)

    @pytest.mark.parametrize("rate_hz", [8000, 22_050, 48_000])
    async def test_speech_is_whole_samples_at_any_rate(self, voice: Voice, rate_hz: int) -> None:
        async with voice.speak(voice.choices()[0].id, rate_hz) as speaking:
            speeches = await _synthesize_text(speaking, SHORT)
        assert all(len(speech.pcm) % 2 == 0 for speech in speeches)
        assert 0.6 < _get_duration_s(speeches, rate_hz) < 2.4
        assert np.frombuffer(b"".join(speech.pcm for speech in speeches), "<i2").max() > 1000

    async def test_word_timestamps_match_word_count_and_duration(self, voice: Voice) -> None:
        async with voice.speak(voice.choices()[0].id, RATE_HZ) as speaking:
            speeches = await _synthesize_text(speaking, LONG)
        ends = [end for speech in speeches for end in speech.word_ends_s]
        assert len(ends) in (0, len(LONG.split()))
        assert ends == sorted(ends)
        assert max(ends, default=0) <= _get_duration_s(speeches) + 0.05

    async def test_marks_advance_within_text_and_duration(self, voice: Voice) -> None:
        async with voice.speak(voice.choices()[0].id, RATE_HZ) as speaking:
            speeches = await _synthesize_text(speaking, LONG)
        marks = [(0, 0.0), *(mark for speech in speeches for mark in speech.marks)]
        indexes, times_s = zip(*marks, (len(LONG), _get_duration_s(speeches) + 0.05), strict=True)
        assert list(indexes) == sorted(indexes)
        assert list(times_s) == sorted(times_s)

    async def test_closed_synthesis_does_not_leak_into_next(self, voice: Voice) -> None:
        async with voice.speak(voice.choices()[0].id, RATE_HZ) as speaking:
            expected_s = _get_duration_s(await _synthesize_text(speaking, SHORT))
            async with aclosing(speaking.say(LONG, urgent=True)) as speeches:
                await anext(speeches)
            assert _get_duration_s(await _synthesize_text(speaking, SHORT)) == pytest.approx(expected_s, rel=0.4)

    async def test_cancelled_synthesis_does_not_leak_into_next(self, voice: Voice) -> None:
        async with voice.speak(voice.choices()[0].id, RATE_HZ) as speaking:
            expected_s = _get_duration_s(await _synthesize_text(speaking, SHORT))
            synthesis = asyncio.create_task(_synthesize_text(speaking, LONG))
            await asyncio.sleep(0)
            synthesis.cancel()
            await asyncio.wait([synthesis])
            assert _get_duration_s(await _synthesize_text(speaking, SHORT)) == pytest.approx(expected_s, rel=0.4)

    async def test_concurrent_synthesis_succeeds(self, voice: Voice) -> None:
        choice = voice.choices()[0].id
        async with voice.speak(choice, RATE_HZ) as one, voice.speak(choice, RATE_HZ) as other:
            short, long = await asyncio.gather(_synthesize_text(one, SHORT), _synthesize_text(other, LONG))
        assert _get_duration_s(long) > 2 * _get_duration_s(short) > 0
