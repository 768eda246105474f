"""WebSocket chat latency with the local providers and the sample shop: python -m benchmarks.chat [--turns N]"""

import argparse
import asyncio
import itertools
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator

from benchmarks.stores import open_store_backends
from tests.support.server import RunningServer, start_server

# Templates and their values. The combinations outnumber a worker's search cache entries, so no search is cached.
MESSAGES = {
    "small talk": (["{}, thank you.", "{}, thanks a lot."], ["Okay", "Great", "I see"]),
    "a product": (
        ["How much is the {}?", "What colours does the {} come in?", "How big is the {}?", "What is the {} made of?"],
        ["Aurora sofa", "Harbor corner sofa", "Willow loveseat", "Ember armchair", "floor lamp", "dining table"],
    ),
    "a policy": (
        ["Can I {}?", "Is it possible to {}?", "How do I {}?", "May I {}?"],
        ["return something", "pay by card", "get it assembled", "cancel", "buy a gift card", "visit the showroom"],
    ),
    "an order": (["Where is my order {}?", "When will order {} arrive?"], ["4827-1593-60", "9164-3078-25"]),
    "Japanese": (
        [
            "{}について教えてください。",
            "{}はどうなっていますか？",
            "{}のことを知りたいです。",
            "{}の決まりはありますか？",
        ],
        ["送料", "返品", "保証", "組み立て", "支払い方法", "営業時間"],
    ),
    "no answer": (
        ["Do you repair {}?", "Can I rent {} from you?", "Who insures {}?", "Where can I park {}?"],
        ["bicycles", "boats", "tractors", "pianos", "caravans", "drones"],
    ),
}


def generate_messages() -> Iterator[tuple[str, str]]:
    """Yield (category, text) indefinitely, cycling through the categories."""
    texts = {
        category: itertools.cycle([template.format(value) for template in templates for value in values])
        for category, (templates, values) in MESSAGES.items()
    }
    return ((category, next(texts[category])) for category in itertools.cycle(texts))


async def run_chat(server: RunningServer, script: list[tuple[str, str]]) -> dict[str, list[float]]:
    """Return, by category, the milliseconds from sending each message of `script` to its final, stored reply."""
    latencies_ms = defaultdict(list)
    async with server.open_session() as caller:
        for category, text in script:
            start_time = time.perf_counter()
            await caller.request_reply(text)
            latencies_ms[category].append((time.perf_counter() - start_time) * 1000)
    return latencies_ms


async def measure_backend(backend_name: str, server: RunningServer, turn_count: int) -> None:
    """Print table rows for one chat, one chat of ten times `turn_count` turns, and ten concurrent chats."""
    source = generate_messages()
    await run_chat(server, list(itertools.islice(source, len(MESSAGES))))  # loads the model for Japanese
    for chat_count, turns_per_chat in ((1, turn_count), (1, 10 * turn_count), (10, turn_count)):
        start_time = time.perf_counter()
        results = await asyncio.gather(
            *(run_chat(server, list(itertools.islice(source, turns_per_chat))) for _ in range(chat_count))
        )
        rate = chat_count * turns_per_chat / (time.perf_counter() - start_time)
        medians = (
            statistics.median(ms for latencies_ms in results for ms in latencies_ms[category]) for category in MESSAGES
        )
        cells = " | ".join(f"{value:.0f}" for value in (*medians, rate))
        print(f"| {backend_name} | {chat_count} | {turns_per_chat} | {cells} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=12, help="number of turns in a typical chat")
    turn_count = max(parser.parse_args().turns, len(MESSAGES))
    print("Median milliseconds from a message to its stored reply.\n")
    print(f"| Store | Concurrent chats | Turns per chat | {' | '.join(MESSAGES)} | Turns per second |")
    print(f"|---|{'---:|' * (len(MESSAGES) + 3)}")
    with open_store_backends() as backends:
        for backend in backends:
            with start_server(backend.directory, backend.format_config("chat"), args=["--sample"]) as server:
                asyncio.run(measure_backend(backend.name, server, turn_count))


if __name__ == "__main__":
    main()
