"""The options, consoles and store access that the commands share."""

import json
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console

if TYPE_CHECKING:
    from crosstalk.config import Settings
    from crosstalk.store.interface import Store

DEFAULT_LIMIT = 50
MAX_LIMIT = 10**9

ConfigFile = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="Settings. Default: config.toml, if it is there.")
]
DataDirectory = Annotated[
    Path | None, typer.Option("--data", metavar="DIR", help="The data directory. Default: a per-user directory.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print only JSON, one object a line.")]
Search = Annotated[str, typer.Option("--search", help="Only those with these words.", show_default=False)]
Limit = Annotated[
    int | None, typer.Option("--limit", min=1, max=MAX_LIMIT, help=f"Default: {DEFAULT_LIMIT}, or all with --json.")
]

# Users' text is printed verbatim, so neither console parses markup.
stdout_console = Console(markup=False, highlight=False, emoji=False)
stderr_console = Console(stderr=True, markup=False, highlight=False, emoji=False)


def print_json(value: Any) -> None:
    """Print `value` as one line of JSON, and flush it."""
    print(json.dumps(value), flush=True)


def print_truncation_notice(row_count: int) -> None:
    """Report on stderr that a listing stopped after `row_count` rows."""
    stderr_console.print(f"These are the newest {row_count}. For more, raise --limit.")


def run_store_command[T](
    config: Path | None, data: Path | None, operation: Callable[[Store], Awaitable[T]], *, create: bool = True
) -> T:
    """Load the settings from the options `config` and `data`, and call `run_with_store`."""
    from crosstalk.config import load_settings

    return run_with_store(load_settings(config, data), operation, create=create)


def run_with_store[T](settings: Settings, operation: Callable[[Store], Awaitable[T]], *, create: bool = True) -> T:
    """Open the store, run `operation` on it in a new event loop, and return its result.

    A command that only reads or deletes passes `create=False`, so that a mistyped data directory is refused.
    """
    import asyncio
    import gc

    from crosstalk.store.factory import open_store

    async def run_operation() -> T:
        async with open_store(settings, create=create) as store:
            return await operation(store)

    gc.set_threshold(1_000_000)  # records come in large batches and have no reference cycles to collect
    return asyncio.run(run_operation())
