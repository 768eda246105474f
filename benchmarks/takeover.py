"""The latency of a takeover, and the cost of watching calls: python -m benchmarks.takeover

Two `crosstalk serve` processes share one SQLite store. The providers are the local fake servers from tests/support.
"""

import argparse
import asyncio
import random
import tempfile
from contextlib import AsyncExitStack
from itertools import count
from pathlib import Path
from time import monotonic

import numpy as np

from benchmarks.server import print_header, print_row
from crosstalk.tasks import run_in_background
from tests.support.console import Console, OperatorClient, open_operator
from tests.support.deepgram import run_fake_deepgram
from tests.support.openai import run_fake_openai
from tests.support.server import Caller, RunningServer, build_fake_settings, start_server_in_thread
from tests.support.tones import FRAME_S, GAP_S, ToneCodec, create_silence, split_frames
from tests.support.waiting import wait_until

SAMPLE_COUNT = 15
QUESTION = "what do you sell today?"


class TimedCall:
    """Streams queued speech or silence to `socket` in real time, and records when audible frames arrive."""

    def __init__(self, socket):
        self._socket, self._frames = socket, []
        self.speech_start = self.speech_end = 0.0
        self._audio_arrival: asyncio.Future | None = None
        self.replies = asyncio.Queue()

    async def send_frames(self):
        for due in count(monotonic(), FRAME_S):
            await asyncio.sleep(due - monotonic())
            if self._frames:
                self.speech_start, self.speech_end = self.speech_start or monotonic(), monotonic() - GAP_S
            await self._socket.send(self._frames.pop(0) if self._frames else create_silence(FRAME_S))

    async def read_frames(self):
        async for frame in self._socket:
            if isinstance(frame, str):
                if '"reply"' in frame and '"final": true' in frame:
                    self.replies.put_nowait(frame)
            elif self._audio_arrival and not self._audio_arrival.done() and np.frombuffer(frame, "<i2").max() > 2000:
                self._audio_arrival.set_result(monotonic())

    def queue_speech(self, pcm):
        self._frames, self.speech_start = split_frames(pcm), 0.0

    def expect_audio(self):
        """Return a future for the arrival time of the next audible frame."""
        self._audio_arrival = asyncio.get_running_loop().create_future()
        return self._audio_arrival


async def open_call(stack: AsyncExitStack, server: RunningServer):
    """Return the session id and the `TimedCall` of a new call, after its greeting."""
    client = await stack.enter_async_context(server.open_session("voice", persona="talk"))
    call = TimedCall(client.socket)
    for coroutine in (call.send_frames(), call.read_frames()):
        await stack.enter_async_context(run_in_background(coroutine))
    await call.replies.get()
    return client.ready["session"], call


async def measure_chat_lines(console: Console, customer: Caller):
    for index in range(SAMPLE_COUNT):
        start_time = monotonic()
        await asyncio.gather(console.run_command("messages", f"Line {index}."), customer.receive_reply())
        yield monotonic() - start_time


async def measure_spoken_lines(console: Console, call: TimedCall):
    for _ in range(SAMPLE_COUNT):
        start_time, arrival = monotonic(), call.expect_audio()
        await console.run_command("messages", "Certainly.")
        yield await arrival - start_time
        await call.replies.get()


async def measure_voice(console: Console, call: TimedCall, tones: ToneCodec):
    """Yield the delays from the first sample of a word to its arrival. The sample waits a frame to be sent."""
    microphone = TimedCall(console.socket)
    async with run_in_background(microphone.send_frames()):
        for _ in range(SAMPLE_COUNT):
            await asyncio.sleep(0.5)
            arrival = call.expect_audio()
            microphone.queue_speech(tones.encode_text("hello"))
            yield await arrival - microphone.speech_start + FRAME_S


async def measure_latencies(server: RunningServer, operator: OperatorClient, tones: ToneCodec):
    """Return the latencies, by measure, of `operator` in sessions on `server`."""
    async with AsyncExitStack() as stack:
        customer = await stack.enter_async_context(server.open_session("chat", persona="talk"))
        console = await stack.enter_async_context(operator.open_console(session=customer.ready["session"]))
        await console.run_command("takeover")
        await customer.receive_reply()
        latencies = {"Typed line in a chat": [value async for value in measure_chat_lines(console, customer)]}
        session_id, call = await open_call(stack, server)
        await console.send_heartbeat(session=session_id, listening=True)
        await console.run_command("takeover")
        await call.replies.get()
        latencies["Typed line in a call"] = [value async for value in measure_spoken_lines(console, call)]
        latencies["Operator's voice"] = [value async for value in measure_voice(console, call, tones)]
        return latencies


async def measure_gaps(call: TimedCall, speech, turn_count, seed):
    rng, gaps = random.Random(seed), []
    for _ in range(turn_count):
        await asyncio.sleep(rng.uniform(0.5, 3))
        arrival = call.expect_audio()
        call.queue_speech(speech)
        gaps.append(await arrival - call.speech_end)
        await call.replies.get()
    return gaps


async def measure_watching(server: RunningServer, operator: OperatorClient, fakes, call_count, turn_count):
    """Repeat the same calls without and with a console that streams all of them and listens to one.

    Each run has new calls, because the endpointing delay depends on the earlier turns of a call.
    """
    deepgram, openai = fakes
    speech, gaps, cpu_s, durations_s = deepgram.tones.encode_text(QUESTION), ([], []), [0.0, 0.0], [0.0, 0.0]
    for is_watched in (False, True, True, False):
        await server.wait_for_metric("crosstalk_calls_active", 0)
        openai.requests.clear()  # the fake counts the retained requests toward its quota
        async with AsyncExitStack() as stack:
            calls = await asyncio.gather(*(open_call(stack, server) for _ in range(call_count)))
            if is_watched:
                console = await stack.enter_async_context(operator.open_console(session=calls[0][0], listening=True))
                await wait_until(lambda console=console: len(console.entries) >= call_count)
            initial_cpu_s, start_time = server.get_cpu_s(), monotonic()
            runs = (measure_gaps(call, speech, turn_count, seed) for seed, (_, call) in enumerate(calls))
            gaps[is_watched].extend(gap for call_gaps in await asyncio.gather(*runs) for gap in call_gaps)
            cpu_s[is_watched] += server.get_cpu_s() - initial_cpu_s
            durations_s[is_watched] += monotonic() - start_time
    print_header(f"{call_count} concurrent calls", "Turns", "Gap, median, ms", "Gap, 90th percentile, ms", "Cores used")
    for index, name in enumerate(("Not watched", "Watched")):
        percentiles = (f"{1000 * value:.0f}" for value in np.percentile(gaps[index], [50, 90]))
        print_row(name, len(gaps[index]), *percentiles, f"{cpu_s[index] / durations_s[index]:.2f}")


async def main(call_count, turn_count):
    async with run_fake_deepgram() as deepgram, run_fake_openai() as openai:
        openai.answer = lambda body: "We sell lamps."
        config, env = build_fake_settings(deepgram, openai)
        config += f"[server]\nmax_calls = {call_count + 2}\n"
        async with AsyncExitStack() as stack:
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            options = {"config": config, "env": env, "args": ["--data", str(directory / "data")], "data": False}
            server = await stack.enter_async_context(start_server_in_thread(directory / "first", **options))
            other_server = await stack.enter_async_context(start_server_in_thread(directory / "second", **options))
            print_header("Latency", "Operator's worker", "Median, ms", "Maximum, ms")
            for name, url in (("The customer's", server.url), ("Another", other_server.url)):
                async with open_operator(url, server.token) as operator:
                    for measure, values in (await measure_latencies(server, operator, deepgram.tones)).items():
                        print_row(measure, name, f"{1000 * np.median(values):.0f}", f"{1000 * max(values):.0f}")
            print()
            async with open_operator(server.url, server.token) as operator:
                await measure_watching(server, operator, (deepgram, openai), call_count, turn_count)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=36, help="number of concurrent calls")
    parser.add_argument("--turns", type=int, default=3, help="number of turns in each call")
    arguments = parser.parse_args()
    asyncio.run(main(arguments.calls, arguments.turns))
