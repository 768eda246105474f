"""Duration of start-up, page loads in Chromium and each command, on a small and a large store of each backend.

Run: python -m benchmarks.commands [--sessions N]
"""

import argparse
import asyncio
import itertools
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.knowledge import generate_faq
from benchmarks.orders import generate_orders_csv
from benchmarks.store import generate_sessions, save_in_batches
from benchmarks.stores import StoreBackend, open_store_backends
from crosstalk.store.factory import open_store
from tests.support.browser import open_page
from tests.support.server import TOKEN, RunningServer, build_environment, start_server

QUESTION = "How long does delivery take?"


class CommandBenchmark:
    """Measures one store that holds `session_count` sessions, and orders and passages in proportion."""

    def __init__(self, backend: StoreBackend, session_count: int, cache_directory: Path) -> None:
        self.title = f"{backend.name}, {'large' if session_count else 'small'}"
        self.durations_s: dict[str, float] = {}
        self._backend, self._session_count, self._store_name = backend, session_count, f"of{session_count}"
        self._directory = backend.directory / self._store_name
        self._env = {"CROSSTALK_CACHE": str(cache_directory)}

    @contextmanager
    def record_duration(self, label: str) -> Iterator[None]:
        """Record the duration of the `with` block under `label`."""
        start_time = time.perf_counter()
        yield
        self.durations_s[label] = time.perf_counter() - start_time

    def time_startup(self, label: str, **env: str) -> None:
        """Start a server with the extra environment variables `env`, and time its start-up and its pages."""
        config = self._backend.format_config(self._store_name)
        with ExitStack() as stack:
            with self.record_duration(label):
                server = stack.enter_context(start_server(self._directory, config, self._env | env, ["--sample"]))
            asyncio.run(self._time_pages(server))

    async def _time_pages(self, server: RunningServer) -> None:
        async with open_page() as page:
            with self.record_duration("The caller's page, until it suggests a question"):
                await page.goto(server.url)
                await page.get_by_text(QUESTION).wait_for()
            with self.record_duration("The admin page, until its overview shows"):
                await page.goto(f"{server.url}/admin#token={TOKEN}")
                await page.locator("main h2").first.wait_for()

    def time_command(self, command: str, *arguments: str, store: str | None = None) -> str:
        """Run and time `crosstalk COMMAND ARGUMENTS`, and return its standard output."""
        store = store or self._store_name
        (self._directory / "run.toml").write_text(self._backend.format_config(store))
        store_arguments = ["--config", "run.toml", "--data", str(self._backend.build_settings(store).data)]
        command_line = [sys.executable, "-m", "crosstalk", *command.split(), *arguments, *store_arguments]
        with self.record_duration(f"`{command}`"):
            options = {"cwd": self._directory, "env": build_environment(**self._env), "capture_output": True}
            return subprocess.run(command_line, input=f"{QUESTION}\n", encoding="utf-8", check=True, **options).stdout

    async def _populate_store(self) -> None:
        async with open_store(self._backend.build_settings(self._store_name)) as store:
            await save_in_batches(store, itertools.islice(generate_sessions(), self._session_count))

    def measure_all(self) -> None:
        """Populate the store, and record every measurement in `durations_s`."""
        self.time_startup("First start, which converts the downloaded models")
        asyncio.run(self._populate_store())
        order_count, passage_count = max(10, self._session_count * 3 // 10), max(24, self._session_count * 12 // 1000)
        (self._directory / "orders.csv").write_bytes(
            generate_orders_csv([str(10**9 + number) for number in range(order_count)])
        )
        (self._directory / "faq.txt").write_text(generate_faq(passage_count, 0)[0])
        (self._directory / "questions.jsonl").write_text(json.dumps({"question": QUESTION}))
        self.time_command("orders import", "orders.csv")
        self.time_command("knowledge add", "faq.txt")
        self.time_startup("A later start, with no network", HF_HUB_OFFLINE="1")
        for command in ("doctor", "chat", "knowledge list", "orders list", "orders export", "sessions list"):
            self.time_command(command)
        self.time_command("knowledge test", "questions.jsonl")
        session = json.loads(self.time_command("sessions list --json").partition("\n")[0])["id"]
        self.time_command("sessions export", session)
        self.time_command("backup", "backup.zip")
        self.time_command("restore", "backup.zip", store=f"{self._store_name}again")
        self.time_command("sessions delete", session)
        self.time_command("knowledge remove", "faq.txt")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=100_000, help="number of sessions in a large store")
    large_session_count = parser.parse_args().sessions
    with open_store_backends() as backends:
        cases = itertools.product((0, large_session_count), backends)
        benchmarks = [
            CommandBenchmark(backend, session_count, backend.directory / f"cache{session_count}")
            for session_count, backend in cases
        ]
        for benchmark in benchmarks:
            benchmark.measure_all()
    print(f"| Seconds | {' | '.join(benchmark.title for benchmark in benchmarks)} |\n|---|{'---:|' * len(benchmarks)}")
    for label in benchmarks[0].durations_s:
        print(f"| {label} | {' | '.join(f'{benchmark.durations_s[label]:.1f}' for benchmark in benchmarks)} |")


if __name__ == "__main__":
    main()
