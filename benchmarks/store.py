"""Latency of admin API requests on each store, at two sizes: python -m benchmarks.store [--sessions N]

The requests go through the real application, in this process.
"""

import argparse
import asyncio
import gc
import itertools
import random
import statistics
import time
from collections.abc import Awaitable, Callable, Iterator
from datetime import timedelta

from benchmarks.stores import StoreBackend, open_store_backends
from crosstalk.store.interface import Store
from crosstalk.store.models import Analysis, Session, SessionRecord, Timings, get_utc_now
from tests.support.admin import AdminClient, open_admin_client
from tests.support.records import build_order, build_turn

SUBJECTS = "sofa lamp table chair desk shelf mirror rug bed stool".split()
BATCH_SIZE = 5000


def generate_sessions() -> Iterator[SessionRecord]:
    """Yield sessions of one question and one reply indefinitely, with start times spread over a year."""
    rng, today = random.Random(1), get_utc_now()
    while True:
        timestamp, mode = today - timedelta(days=rng.uniform(0, 365)), rng.choice(["voice", "chat"])
        subject = rng.choice(SUBJECTS)
        analysis = Analysis(summary=f"Asked about a {subject}.", inquiry="product", resolved=rng.random() < 0.8)
        rating = rng.choice([None, 1, 2, 3, 4, 5])
        yield SessionRecord(
            session=Session(
                id=f"{rng.getrandbits(64):016x}", started=timestamp, mode=mode, rating=rating, analysis=analysis
            ),
            turns=[
                build_turn(0, f"Is {subject} x{rng.randrange(10_000):04} in stock?", at=timestamp, mode=mode),
                build_turn(
                    1, "It is in stock.", at=timestamp, mode=mode, timings=Timings(gap_ms=rng.uniform(200, 900))
                ),
            ],
        )


async def save_in_batches(store: Store, records: Iterator[SessionRecord]) -> None:
    """Save `records` to `store` in batches of `BATCH_SIZE`."""
    while batch := list(itertools.islice(records, BATCH_SIZE)):
        await store.save_records(batch)


async def measure_median_ms(operation: Callable[[], Awaitable[object]], repeat_count: int = 3) -> float:
    """Return the median duration in milliseconds of `repeat_count` runs of `operation`."""
    durations_ms = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        await operation()
        durations_ms.append((time.perf_counter() - start_time) * 1000)
    return statistics.median(durations_ms)


async def measure_requests(api: AdminClient, session_count: int) -> dict[str, float]:
    """Return each request's latency in milliseconds, on a store of `session_count` sessions."""
    newest_id = (await api.get_json("/api/sessions", limit=1))["items"][0]["id"]
    paths = {
        "Sessions: first page": "sessions?limit=25",
        "Sessions: last page": f"sessions?limit=25&offset={session_count - 25}",
        "Sessions: three filters": "sessions?limit=25&mode=voice&rating=1&resolved=false",
        "Sessions: a rare word": "sessions?limit=25&search=x0042",
        "Sessions: two common words": "sessions?limit=25&search=sofa+stock",
        "Sessions: two common words with no match": "sessions?limit=25&search=sofa+lamp",
        "Open a session": f"sessions/{newest_id}",
        "Overview of 30 days": "overview?days=30",
        "Orders: first page": "orders?limit=25",
        "Orders: search": "orders?limit=25&search=N42",
    }

    async def fetch_path(path: str) -> None:
        (await api.get(f"/api/{path}")).raise_for_status()

    durations_ms = {name: await measure_median_ms(lambda path=path: fetch_path(path)) for name, path in paths.items()}
    durations_ms["Save a turn"] = await measure_median_ms(lambda: api.store.save_turn(newest_id, build_turn(2)))
    durations_ms["Delete a session"] = await measure_median_ms(lambda: api.store.delete_session(newest_id), 1)
    return durations_ms


async def measure_backends(backends: list[StoreBackend], session_count: int) -> dict[str, dict[str, float]]:
    """Return the latencies on each backend at a tenth of `session_count` and at `session_count`."""
    columns = {}
    for backend in backends:
        records = generate_sessions()
        async with open_admin_client(backend.build_settings("desk")) as api:
            gc.freeze()  # otherwise garbage collection of library objects dominates the inserts
            for stored_count, target_count in ((0, session_count // 10), (session_count // 10, session_count)):
                await save_in_batches(api.store, itertools.islice(records, target_count - stored_count))
                await api.store.save_orders(
                    [build_order(f"N{n}") for n in range(stored_count // 10, target_count // 10)]
                )
                columns[f"{backend.name}, {target_count:,}"] = await measure_requests(api, target_count)
    return columns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=100_000)
    with open_store_backends() as backends:
        columns = asyncio.run(measure_backends(backends, parser.parse_args().sessions))
    print("Milliseconds, by store and number of two-turn sessions. There is one order for every ten sessions.\n")
    print(f"| Request | {' | '.join(columns)} |\n|---|{'---:|' * len(columns)}")
    for name in next(iter(columns.values())):
        print(f"| {name} | {' | '.join(f'{ms[name]:,.0f}' for ms in columns.values())} |")


if __name__ == "__main__":
    main()
