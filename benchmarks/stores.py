"""Empty store backends for benchmarks. MongoDB is omitted if `mongod` is not on PATH."""

import tempfile
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from crosstalk.config import Settings
from tests.support.mongo import create_optional_mongod


@dataclass(frozen=True)
class StoreBackend:
    """A database backend on which a benchmark creates named stores."""

    name: str
    directory: Path
    host: str | None = None
    """The MongoDB server's host and port, or None for SQLite."""

    def format_config(self, store_name: str) -> str:
        """Return the TOML configuration that selects the store `store_name`."""
        return f'[store]\nurl = "mongodb://{self.host}/{store_name}"\n' if self.host else ""

    def build_settings(self, store_name: str) -> Settings:
        """Return settings for `store_name`, with the data directory of `running_server(directory / store_name)`."""
        return Settings(data=self.directory / store_name / "data", **tomllib.loads(self.format_config(store_name)))


@contextmanager
def open_store_backends() -> Iterator[list[StoreBackend]]:
    """Yield the available backends, and delete their data on exit."""
    with tempfile.TemporaryDirectory() as directory, create_optional_mongod(Path(directory, "mongod")) as mongod:
        sqlite = StoreBackend("SQLite", Path(directory, "sqlite"))
        yield [sqlite, StoreBackend("MongoDB", Path(directory, "mongodb"), mongod.host)] if mongod else [sqlite]
