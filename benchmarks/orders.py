"""Speed of order import and search on each store, and accuracy of spoken lookups: python -m benchmarks.orders"""

import argparse
import asyncio
import csv
import io
import random
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks import spoken_orders
from benchmarks.stores import open_store_backends
from crosstalk.config import Settings
from crosstalk.desk.orders.importer import import_orders
from crosstalk.store.factory import open_store

ORDER_COUNTS = (100, 3_000, 30_000)
PRODUCTS = ("Oak table", "Wool sofa", "Floor lamp", "Pine shelf", "Dining chair")


def generate_orders_csv(numbers):
    """Return a UTF-8 CSV export with two item rows for each order number in `numbers`."""
    output = io.StringIO()
    writer = csv.writer(output)
    writer.writerow("id name address status delivery_date product_code product quantity price".split())
    for index, number in enumerate(numbers):
        for item in (index % 5, (index + 2) % 5):
            order = (
                number,
                f"Customer n{index}x",
                f"{index} Sample Road",
                "Processing",
                f"2027-01-{index % 28 + 1:02}",
            )
            writer.writerow((*order, f"P{item}", PRODUCTS[item], 1 + item, f"{index % 900}.50"))
    return output.getvalue().encode()


async def measure_median_ms(*operations):
    """Await `operations` sequentially, and return their median duration in milliseconds."""
    durations_ms = []
    for operation in operations:
        start_time = time.perf_counter()
        await operation
        durations_ms.append(1000 * (time.perf_counter() - start_time))
    return statistics.median(durations_ms)


async def measure_store(settings: Settings, order_count):
    """Return the milliseconds for import, reimport, lookup, search by name and search by product."""
    rng = random.Random(order_count)
    numbers = [str(number) for number in rng.sample(range(10**9, 10**10), order_count)]
    data, sample_indices = generate_orders_csv(numbers), rng.sample(range(order_count), 21)
    async with open_store(settings) as store:
        return [
            await measure_median_ms(import_orders(store, "orders.csv", data)),
            await measure_median_ms(import_orders(store, "orders.csv", data)),
            await measure_median_ms(*(store.get_order(numbers[index]) for index in sample_indices)),
            await measure_median_ms(*(store.list_orders(search=f"n{index}x") for index in sample_indices)),
            await measure_median_ms(*(store.list_orders(search=product) for product in PRODUCTS)),
        ]


def measure_speed():
    """Print the table for each backend and order count."""
    print("Milliseconds. An order has two items.\n")
    print("| Store | Orders | Import | Reimport | Lookup | Search by name | Search by product |")
    print(f"|---|{'---:|' * 6}")
    with open_store_backends() as backends:
        for backend in backends:
            for order_count in ORDER_COUNTS:
                cells = " | ".join(
                    f"{ms:,.1f}"
                    for ms in asyncio.run(measure_store(backend.build_settings(f"of{order_count}"), order_count))
                )
                print(f"| {backend.name} | {order_count:,} | {cells} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("speed", "audio"))
    parser.add_argument("--calls", type=int, default=3, help="number of calls per dictation style")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--log", type=Path, metavar="FILE", help="also write each utterance and transcript to FILE")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        if args.only != "audio":
            measure_speed()
        if args.only != "speed":
            measurement = spoken_orders.measure_accuracy(Path(directory) / "audio", args.calls, args.seed, args.log)
            print(f"\n{asyncio.run(measurement)}")


if __name__ == "__main__":
    main()
