"""Gap with the local providers as concurrent calls reach and pass the default limit: python -m benchmarks.capacity"""

import argparse
import asyncio
import random
import tempfile
from pathlib import Path
from time import monotonic

import numpy as np

from benchmarks.keyless import CONFIG, measure_turn
from benchmarks.live_caller import open_live_call
from benchmarks.scenes import load_scenes
from crosstalk.config import Settings
from crosstalk.server.admission import compute_default_call_limit
from tests.support.server import RunningServer, start_server


async def run_call(server: RunningServer, turns, seed):
    """Speak `turns` in random order, each right after the previous reply, and return their results."""
    rng, results = random.Random(seed), []
    await asyncio.sleep(rng.uniform(0, 3))
    async with open_live_call(server, "desk") as caller:
        for scene in rng.sample(turns, len(turns)):
            results.append(await measure_turn(caller, scene))
            since = monotonic()
            await caller.wait_until(
                lambda since=since: caller.find_messages(since, type="reply", final=True), since + 30
            )
            await asyncio.sleep(rng.uniform(0.3, 0.8))
    return results


async def measure_load(server: RunningServer, turns, call_count, limit):
    """Run `call_count` concurrent calls, and print their table row. `limit` is the default call limit."""
    initial_cpu_s, start_time = server.get_cpu_s(), monotonic()
    by_call = await asyncio.gather(*(run_call(server, turns, seed) for seed in range(call_count)))
    results = [result for call_results in by_call for result in call_results]
    cores = (server.get_cpu_s() - initial_cpu_s) / (monotonic() - start_time)
    median, p90 = np.percentile([1000 * result["gap"] for result in results], [50, 90])
    answered = f"{sum(result['answered'] for result in results)} of {len(results)}"
    name = f"{call_count}{', the default limit' * (call_count == limit)}"
    print(f"| {name} | {answered} | {median:.0f} | {p90:.0f} | {cores:.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="?", type=Path, help="a directory with scenes.json; default: Piper TTS")
    turns = [scene for scene in load_scenes(parser.parse_args().scenes) if scene.kind == "turn"][:10]
    limit = compute_default_call_limit(
        Settings.model_validate({stage: {"provider": "local"} for stage in ("stt", "tts", "llm")}), 1
    )
    print("| Concurrent calls | Turns answered | Gap, median, ms | Gap, 90th percentile, ms | Cores used |")
    print("|---|---:|---:|---:|---:|")
    config = CONFIG.replace("max_calls = 16", f"max_calls = {3 * limit}")
    with tempfile.TemporaryDirectory() as directory, start_server(directory, config, args=["--sample"]) as server:
        for call_count in dict.fromkeys((1, limit, 3 * limit)):
            asyncio.run(measure_load(server, turns, call_count, limit))


if __name__ == "__main__":
    main()
