"""Effect of heavy admin operations on calls in progress on the same worker: python -m benchmarks.owner"""

import argparse
import asyncio
import tempfile
import time
from contextlib import AsyncExitStack

import httpx
import numpy as np

from benchmarks.knowledge import generate_faq
from benchmarks.orders import generate_orders_csv
from tests.support.deepgram import run_fake_deepgram
from tests.support.openai import run_fake_openai
from tests.support.server import TIMEOUT_S, Caller, RunningServer, build_fake_settings, start_server_in_thread
from tests.support.tones import FRAME_S, create_silence

CALL_COUNT = 8


async def measure_ping_latencies(caller: Caller, operation):
    """Ping the worker until `operation` completes, and return each round-trip time in milliseconds."""
    task, latencies_ms = asyncio.ensure_future(operation), []
    while not task.done():
        start_time = time.perf_counter()
        await caller.send("ping")
        await caller.expect_message("pong")
        latencies_ms.append(1000 * (time.perf_counter() - start_time))
        await asyncio.sleep(FRAME_S)
    task.result()
    return latencies_ms


async def measure_operations(server: RunningServer, order_count, passage_count):
    """Print each admin operation's duration, and the ping latency on a call during it."""
    orders_csv = generate_orders_csv([str(10**9 + number) for number in range(order_count)])
    document = generate_faq(passage_count, 0)[0].encode()
    headers = {"Authorization": f"Bearer {server.token}"}
    async with AsyncExitStack() as stack:
        client = httpx.AsyncClient(base_url=f"{server.url}/api/", headers=headers, timeout=TIMEOUT_S, trust_env=False)
        api = await stack.enter_async_context(client)

        async def send_request(path, method="POST", **options):
            (await api.request(method, path, **options)).raise_for_status()

        async def upload_document():
            await send_request("documents", files={"file": ("faq.txt", document)})
            await send_request("products", "GET")  # waits for the new index

        callers = [await stack.enter_async_context(server.open_session("voice")) for _ in range(CALL_COUNT)]
        for caller in callers:
            stack.callback(asyncio.create_task(caller.stream_audio(create_silence(300))).cancel)
        await callers[0].receive_reply()
        operations = {
            "None": lambda: asyncio.sleep(2),
            f"Import {order_count:,} orders": lambda: send_request(
                "import/orders", files={"file": ("orders.csv", orders_csv)}
            ),
            "Reimport the orders": lambda: send_request("import/orders", files={"file": ("orders.csv", orders_csv)}),
            "Export the orders": lambda: send_request("export/orders", "GET"),
            f"Add and index {passage_count:,} passages": upload_document,
        }
        print(f"| Operation during {CALL_COUNT} calls | Duration, s | Ping, median, ms | Ping, maximum, ms |")
        print("|---|---:|---:|---:|")
        for name, start_operation in operations.items():
            start_time = time.perf_counter()
            latencies_ms = await measure_ping_latencies(callers[0], start_operation())
            duration_s = time.perf_counter() - start_time
            print(
                f"| {name} | {duration_s:.1f} | {np.median(latencies_ms):.1f} | {max(latencies_ms):.0f} |", flush=True
            )


async def main(order_count, passage_count):
    async with run_fake_deepgram() as deepgram, run_fake_openai() as openai:
        config, keys = build_fake_settings(deepgram, openai)
        config += "[turns]\ncheck_in_after_s = 600\n"
        with tempfile.TemporaryDirectory() as directory:
            async with start_server_in_thread(directory, config, keys, ["--sample"]) as server:
                await measure_operations(server, order_count, passage_count)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, default=30_000)
    parser.add_argument("--passages", type=int, default=2400)
    arguments = parser.parse_args()
    asyncio.run(main(arguments.orders, arguments.passages))
