"""Calls with the local providers under packet loss, over the WebSocket and over WebRTC.

Requires Linux, `unshare`, `ip` and `nft`. Packets are dropped in a private network namespace that has only a loopback
interface, so the models must already be downloaded.
"""

import argparse
import asyncio
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import AsyncExitStack

import psutil
from rapidfuzz.distance import Levenshtein

from tests.support.peer import connect_webrtc
from tests.support.recordings import create_silence, synthesize_speech
from tests.support.server import RunningServer, start_server

QUESTIONS = ["How much is the Aurora sofa?", "Hello, how are you today?", "How much does the floor lamp cost?"]


def enable_packet_loss(loss_percent):
    """Drop `loss_percent` percent of the incoming packets in the current network namespace."""
    rule = f"type filter hook input priority 0; numgen random mod 100 < {loss_percent} drop;"
    subprocess.run(["nft", f"add table inet lossy; add chain inet lossy arriving {{ {rule} }}"], check=True)


def split_words(text):
    """Return the lowercase words of `text`."""
    return re.findall(r"\w+", text.lower())


async def measure_call(server: RunningServer, transport, loss_percent, round_count):
    """Ask `QUESTIONS` `round_count` times over `transport`, and print the word errors and the median gap."""
    gaps, microphone = [], None
    async with AsyncExitStack() as stack:
        caller = await stack.enter_async_context(server.open_session("voice"))
        await caller.request_reply("/clearhistory")  # replaces the greeting
        if transport == "WebRTC":
            microphone = await stack.enter_async_context(connect_webrtc(caller))
        for question in round_count * QUESTIONS:
            pcm = create_silence(0.3) + synthesize_speech(question)
            speech_end = time.monotonic() + len(pcm) / 32_000 - 0.1  # each recording ends with 0.1 s of silence
            if microphone:
                microphone.buffer += pcm
            send_task = asyncio.create_task(caller.stream_audio(b"" if microphone else pcm + create_silence(30)))
            await caller.expect_message("transcript", final=True)
            await caller.expect_message("reply", final=False)
            gaps.append(time.monotonic() - speech_end)
            await caller.receive_reply()
            send_task.cancel()
    assert not any(message.get("transport") == "socket" for message in caller.messages), "WebRTC fell back"
    transcript = " ".join(
        message["text"] for message in caller.messages if message["type"] == "transcript" and message["final"]
    )
    reference = split_words(" ".join(round_count * QUESTIONS))
    error_count, gap_ms = Levenshtein.distance(reference, split_words(transcript)), 1000 * statistics.median(gaps)
    print(
        f"| {transport} | {loss_percent}% | {len(gaps)} | {error_count} of {len(reference)} | {gap_ms:.0f} ms |",
        flush=True,
    )


def measure_transports(loss_percent, round_count):
    """Print the table for both transports, without loss and with `loss_percent`."""
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    for question in QUESTIONS:
        synthesize_speech(question)
    print("| Transport | Packet loss, each way | Turns answered | Word errors | Gap, median |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as directory, start_server(directory, args=["--sample"]) as server:
        for loss in (0, loss_percent):
            if loss:
                enable_packet_loss(loss)
            for transport in ("Socket", "WebRTC"):
                asyncio.run(measure_call(server, transport, loss, round_count))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--percent", type=int, default=5, help="packet loss in each direction")
    parser.add_argument("--rounds", type=int, default=1, help=f"repetitions of the {len(QUESTIONS)} questions")
    arguments = parser.parse_args()
    if missing := [name for name in ("unshare", "ip", "nft") if not shutil.which(name)]:
        sys.exit(f"required programs not found on PATH: {', '.join(missing)}")
    if psutil.net_if_stats()["lo"].isup:  # loopback is down only in a new namespace
        command_line = [sys.executable, "-m", "benchmarks.lossy", *sys.argv[1:]]
        sys.exit(subprocess.call(["unshare", "--map-root-user", "--net", *command_line]))
    measure_transports(arguments.percent, arguments.rounds)
