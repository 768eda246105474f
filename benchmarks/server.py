"""Server overhead: start-up, the caller's page, many short calls, and CPU per transport.

The providers are the local fake servers from tests/support, so no result includes model or service latency.
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from contextlib import AsyncExitStack

from crosstalk.resources import WEB
from tests.support.deepgram import FakeDeepgram, run_fake_deepgram
from tests.support.openai import FakeOpenAI, run_fake_openai
from tests.support.peer import connect_webrtc
from tests.support.server import RunningServer, build_fake_settings, start_server_in_thread
from tests.support.tones import ToneCodec, create_silence

SAMPLE_RATE_HZ = 24_000
RESOURCE_TITLES = ("Memory, MB", "Tasks", "Sockets")


def print_row(*cells):
    """Print one Markdown table row."""
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(*titles):
    """Print the header of a Markdown table whose columns after the first are right-aligned."""
    print(f"| {' | '.join(titles)} |\n|---|{'---:|' * (len(titles) - 1)}")


def measure_page(server: RunningServer):
    """Print the count, size and download time of the files of the caller's page."""
    modules = [f"/static/{file.relative_to(WEB).as_posix()}" for file in (WEB / "caller").rglob("*.*")]
    paths = ["/", "/choices", "/static/dom.js", "/static/theme.css", "/static/icon.svg", *modules]
    responses = [server.get(path).raise_for_status() for path in paths]
    size_bytes, duration_s = (
        sum(len(response.content) for response in responses),
        sum(response.elapsed.total_seconds() for response in responses),
    )
    print_row("The caller's page, file count", len(paths))
    print_row("The caller's page, total size", f"{size_bytes / 1000:.0f} kB")
    print_row("The caller's page, sequential download", f"{1000 * duration_s:.0f} ms")


def get_resource_usage(server: RunningServer):
    """Return the server's values for `RESOURCE_TITLES`."""
    process, tasks = server.process, server.get_metric("crosstalk_tasks")
    return f"{process.memory_info().rss / 1e6:.0f}", f"{tasks:.0f}", len(process.net_connections())


async def measure_long_call(server: RunningServer, deepgram: FakeDeepgram, openai: FakeOpenAI, minutes):
    """Hold one real-time call for `minutes`, with a question every ten seconds, and print the resource usage."""
    turn = (
        create_silence(7, SAMPLE_RATE_HZ)
        + deepgram.tones.encode_text("what do you sell today", SAMPLE_RATE_HZ)
        + create_silence(1.5, SAMPLE_RATE_HZ)
    )
    answered_count = 0
    print_header("Minute of the call", *RESOURCE_TITLES, "Turns answered")

    async def count_answers():
        nonlocal answered_count
        while True:
            answered_count += "how can I help" in (await caller.receive_reply())["text"]
            caller.messages.clear()
            caller.audio.clear()

    async with server.open_session("voice", sample_rate=SAMPLE_RATE_HZ, predictions=True) as caller:
        await caller.receive_reply()
        counter_task = asyncio.create_task(count_answers())
        for minute in range(1, minutes + 1):
            for _ in range(6):
                await caller.stream_audio(turn, SAMPLE_RATE_HZ)
                # The fake servers retain every request, and count all retained ones toward their per-minute quota.
                for socket in deepgram.stt_sockets + deepgram.tts_sockets:
                    socket.messages.clear()
                    socket.audio.clear()
                openai.requests.clear()
            if minute in (1, minutes) or minute % 10 == 0:
                await caller.stream_audio(create_silence(4, SAMPLE_RATE_HZ), SAMPLE_RATE_HZ)
                usage = await asyncio.to_thread(get_resource_usage, server)
                print_row(minute, *usage, f"{answered_count} of {6 * minute}")
        counter_task.cancel()


async def measure_short_calls(server: RunningServer, call_count):
    """Print the resource usage over `call_count` calls that each connect STT and TTS, start a reply and hang up."""

    async def run_calls(repeat_count):
        for _ in range(repeat_count):
            start_time = time.perf_counter()
            async with server.open_session("voice") as caller:
                setup_times_s.append(time.perf_counter() - start_time)
                await caller.socket.send(create_silence(0.2))
                await caller.send("text", text="What do you sell?")
                await caller.expect_message("reply")
                await caller.send("end")
                await caller.expect_message("ended")

    print_header("Short calls completed, 10 concurrent", *RESOURCE_TITLES, "Call setup, median, ms")
    completed_count = 0
    for total in (call_count // 10, call_count // 2, call_count):
        setup_times_s = []
        await asyncio.gather(*(run_calls((total - completed_count) // 10) for _ in range(10)))
        completed_count = total
        await asyncio.sleep(1)
        ready_ms = 1000 * statistics.median(setup_times_s)
        print_row(total, *get_resource_usage(server), f"{ready_ms:.0f}")


async def run_call(server: RunningServer, transport, speech, barrier):
    """Send `speech` over `transport`, waiting at `barrier` before and after."""
    async with server.open_session("voice", sample_rate=SAMPLE_RATE_HZ) as caller:
        if transport == "WebRTC":
            async with connect_webrtc(caller, SAMPLE_RATE_HZ) as microphone:
                await barrier.wait()
                microphone.buffer += speech
                await barrier.wait()
        else:
            await barrier.wait()
            await caller.stream_audio(speech, SAMPLE_RATE_HZ)
            await barrier.wait()


async def measure_transport_cpu(server: RunningServer, transport, call_count, duration_s, tones: ToneCodec):
    """Print the server's CPU seconds per call-minute for `call_count` concurrent calls over `transport`."""
    turn = (
        create_silence(3, SAMPLE_RATE_HZ)
        + tones.encode_text("what do you sell today", SAMPLE_RATE_HZ)
        + create_silence(0.5, SAMPLE_RATE_HZ)
    )
    speech, barrier = (turn * duration_s)[: 2 * SAMPLE_RATE_HZ * duration_s], asyncio.Barrier(call_count + 1)
    async with asyncio.TaskGroup() as group:
        for _ in range(call_count):
            group.create_task(run_call(server, transport, speech, barrier))
        await barrier.wait()
        initial_cpu_s = server.get_cpu_s()
        await asyncio.sleep(duration_s)
        cpu_s = server.get_cpu_s() - initial_cpu_s
        await barrier.wait()
    print_row(f"{transport}, {call_count} concurrent calls", f"{cpu_s / call_count / duration_s * 60:.2f}")


async def main(call_count, duration_s, minutes):
    print_header("Measure", "Value")
    async with run_fake_deepgram() as deepgram, run_fake_openai() as openai:
        start_time, settings = time.perf_counter(), build_fake_settings(deepgram, openai)
        async with AsyncExitStack() as stack:
            directory = stack.enter_context(tempfile.TemporaryDirectory())
            server = await stack.enter_async_context(start_server_in_thread(directory, *settings))
            print_row("Start-up with hosted providers", f"{time.perf_counter() - start_time:.1f} s")
            if minutes:
                print()
                await measure_long_call(server, deepgram, openai, minutes)
                return
            measure_page(server)
            print()
            await measure_short_calls(server, call_count)
            print()
            print_header("Transport", "CPU per call-minute, s")
            for transport in ("WebSocket", "WebRTC"):
                await measure_transport_cpu(server, transport, 8, duration_s, deepgram.tones)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=1000, help="number of short calls, a multiple of 100")
    parser.add_argument("--seconds", type=int, default=8, help="duration of the calls on each transport")
    parser.add_argument("--long-call", type=int, metavar="MINUTES", help="measure only one long call, in real time")
    arguments = parser.parse_args()
    asyncio.run(main(arguments.calls, arguments.seconds, arguments.long_call))
