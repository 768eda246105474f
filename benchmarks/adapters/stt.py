"""The table for the STT adapters. Each fake runs on another thread, so its CPU time is not counted."""

import asyncio
import statistics
from contextlib import AsyncExitStack
from time import perf_counter, thread_time

from anyio.from_thread import start_blocking_portal

from benchmarks.providers import CALL_COUNT
from crosstalk.providers.registry import open_stt
from crosstalk.voice.speech import FRAME_S, Recogniser
from tests.support.deepgram import run_fake_deepgram
from tests.support.openai import run_fake_openai
from tests.support.providers import create_settings, push_audio
from tests.support.tones import ToneCodec, create_silence, split_frames
from tests.support.transcription import run_fake_live_transcription

DELAY_TURN_COUNT = 40
FLUX = {"model": "flux-general-en"}
ADAPTERS = {  # the fake, the [stt] section, and Flux's end-of-turn confidence in a pause
    "Deepgram Nova": (run_fake_deepgram, {}, None),
    "Deepgram Flux, confident of the end of turn": (run_fake_deepgram, FLUX, 0.8),
    "Deepgram Flux, not confident": (run_fake_deepgram, FLUX, 0.3),
    "OpenAI, live": (run_fake_live_transcription, {"provider": "openai", "streaming": True}, None),
    "OpenAI, files": (run_fake_openai, {"provider": "openai", "streaming": False}, None),
}


async def measure_cpu_ms(stt: Recogniser, tones: ToneCodec) -> float:
    """Return the CPU milliseconds for a call-minute, with the caller speaking half of the time."""
    speech_frames = split_frames(tones.encode_text("could you tell me when you open on Sundays") + create_silence(0.1))
    turn = [(frame, True) for frame in speech_frames] + [(create_silence(FRAME_S), False)] * len(speech_frames)
    async with AsyncExitStack() as stack:
        streams = [await stack.enter_async_context(stt.listen("en")) for _ in range(CALL_COUNT)]
        initial_cpu_s = thread_time()
        for index, (frame, voiced) in enumerate(turn):
            for stream in streams:
                stream.hear(frame, voiced)
                if index == len(speech_frames):
                    stream.finalize()
            await asyncio.sleep(FRAME_S)
        return 1000 * (thread_time() - initial_cpu_s) / CALL_COUNT * 60 / (len(turn) * FRAME_S)


async def measure_delays_ms(stt: Recogniser, tones: ToneCodec) -> list[float]:
    """Return the times from the VAD's pause to the final result that covers it, which include the fake's own work."""
    speech, delays_ms = tones.encode_text("yes please") + create_silence(0.1), []
    turn_s = (len(split_frames(speech)) + 1) * FRAME_S
    async with stt.listen("en") as stream:
        results = stream.results()
        for index in range(DELAY_TURN_COUNT):
            await push_audio(stream, speech)
            await asyncio.sleep(FRAME_S)
            stream.hear(create_silence(FRAME_S), False)
            start_s = perf_counter()
            stream.finalize()
            async for result in results:
                if result.final and result.until >= (index + 1) * turn_s - FRAME_S / 2:
                    break
            delays_ms.append(1000 * (perf_counter() - start_s))
    return delays_ms


async def main() -> None:
    print("| STT adapter | CPU for a call-minute, ms | Added delay, median, ms | 95th percentile, ms |")
    print("|---|---:|---:|---:|")
    for label, (run_fake, section, p_end) in ADAPTERS.items():
        with start_blocking_portal() as portal, portal.wrap_async_context_manager(run_fake()) as fake:
            fake.p_end = p_end
            async with open_stt(create_settings(stt=section | {"base_url": fake.url})) as stt:
                delays_ms = await measure_delays_ms(stt, fake.tones)
                cpu_ms = await measure_cpu_ms(stt, fake.tones)
        median_ms, high_ms = statistics.median(delays_ms), statistics.quantiles(delays_ms, n=20)[-1]
        print(f"| {label} | {cpu_ms:.0f} | {median_ms:.1f} | {high_ms:.1f} |")
