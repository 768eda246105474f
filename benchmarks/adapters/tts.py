"""The table for the TTS adapters. Each fake runs on another thread, so its CPU time is not counted."""

import asyncio
import statistics
from contextlib import aclosing
from functools import partial
from time import perf_counter

from anyio.from_thread import start_blocking_portal

from benchmarks.providers import measure_cpu_ms
from crosstalk.providers.registry import open_tts
from crosstalk.voice.speech import Voice
from tests.support.deepgram import run_fake_deepgram
from tests.support.providers import create_settings, synthesize_text
from tests.support.speech_server import run_fake_speech_server
from tests.support.voices import run_fake_voice

RATE_HZ = 16_000
SENTENCE = "We open at nine on weekdays and at ten on Sundays, and we close at six tonight."  # 5 s from a fake
SENTENCES_PER_MINUTE = 6
DELAY_CALL_COUNT, TEXTS_PER_CALL = 10, 10
ADAPTERS = {
    "Deepgram Aura": (run_fake_deepgram, {"provider": "deepgram"}),
    "Cartesia": (partial(run_fake_voice, "cartesia"), {"provider": "cartesia"}),
    "ElevenLabs": (partial(run_fake_voice, "elevenlabs"), {"provider": "elevenlabs", "voice": "voice1"}),
    "OpenAI-compatible": (run_fake_speech_server, {"provider": "openai", "model": "model1"}),
}


async def synthesize_minute(tts: Voice) -> None:
    """Open a connection, and synthesize what an agent that speaks half of the time says in a minute."""
    async with tts.speak(tts.choices()[0].id, RATE_HZ) as speaking:
        for _ in range(SENTENCES_PER_MINUTE):
            await synthesize_text(speaking, SENTENCE)


async def measure_delays_ms(tts: Voice) -> list[float]:
    """Return the times from a text to its first audio, which include the fake's own work."""
    delays_ms = []
    for _ in range(DELAY_CALL_COUNT):
        async with tts.speak(tts.choices()[0].id, RATE_HZ) as speaking:
            for _ in range(TEXTS_PER_CALL):
                await asyncio.sleep(0.01)
                start_s = perf_counter()
                async with aclosing(speaking.say("Yes, certainly.", urgent=True)) as speeches:
                    arrivals_s = [perf_counter() async for speech in speeches if speech.pcm]
                delays_ms.append(1000 * (arrivals_s[0] - start_s))
    return delays_ms


async def main() -> None:
    print("| TTS adapter | CPU for a call-minute, ms | Added delay, median, ms | 95th percentile, ms |")
    print("|---|---:|---:|---:|")
    for label, (run_fake, section) in ADAPTERS.items():
        with start_blocking_portal() as portal, portal.wrap_async_context_manager(run_fake()) as fake:
            async with open_tts(create_settings(tts=section | {"base_url": fake.url, "timeout_s": 60})) as tts:
                delays_ms = await measure_delays_ms(tts)
                fake.chunk_pause_s = 0.025  # ten times real time, so that each chunk arrives by itself
                cpu_ms = await measure_cpu_ms(partial(synthesize_minute, tts), 1)
        median_ms, high_ms = statistics.median(delays_ms), statistics.quantiles(delays_ms, n=20)[-1]
        print(f"| {label} | {cpu_ms:.0f} | {median_ms:.1f} | {high_ms:.1f} |")
