"""`crosstalk backup` and `crosstalk restore`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from crosstalk.cli.common import (
    AsJson,
    ConfigFile,
    DataDirectory,
    print_json,
    run_store_command,
    run_with_store,
    stderr_console,
    stdout_console,
)
from crosstalk.errors import BadInputError


def create_backup(
    file: Annotated[Path, typer.Argument(help="The file to write, such as backup.zip.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
    as_json: AsJson = False,
    config: ConfigFile = None,
    data: DataDirectory = None,
) -> None:
    """Copy the whole store into one file. The server may keep running."""
    from crosstalk.config import DEFAULT_SETTINGS_FILE, load_settings
    from crosstalk.config.secrets import ENV_FILE
    from crosstalk.store.backup import check_backup_target, is_store_empty, write_backup
    from crosstalk.store.interface import Store

    settings = load_settings(config, data)
    check_backup_target(file, settings.data, [config or DEFAULT_SETTINGS_FILE, ENV_FILE], overwrite=overwrite)

    async def write_file(store: Store) -> dict[str, int]:
        if await is_store_empty(store):  # a mistyped directory must not replace a good backup with an empty one
            raise BadInputError("the store is empty, so there is nothing to back up: check --data and --config")
        with stderr_console.status("Backing up") as status:
            return await write_backup(store, file, lambda stage: status.update(f"Backing up: {stage}"))

    counts = run_with_store(settings, write_file, create=False)
    if as_json:
        print_json(counts)
    else:
        stdout_console.print(f"Wrote {file}: {_format_counts(counts)}.", soft_wrap=True)


def restore_store(
    file: Annotated[Path, typer.Argument(help="A file that `crosstalk backup` wrote, from either kind of store.")],
    merge: Annotated[bool, typer.Option("--merge", help="Add what the store lacks, and keep all it holds.")] = False,
    as_json: AsJson = False,
    config: ConfigFile = None,
    data: DataDirectory = None,
) -> None:
    """Fill an empty store from a backup. This also moves data between SQLite and MongoDB."""
    from crosstalk.store.interface import Store
    from crosstalk.store.restore import RestoreResult, restore_backup

    async def read_file(store: Store) -> RestoreResult:
        with stderr_console.status("Restoring") as status:
            return await restore_backup(
                store, file, merge=merge, on_progress=lambda stage: status.update(f"Restoring: {stage}")
            )

    result = run_store_command(config, data, read_file)
    if as_json:
        print_json({"added": result.added, "kept": result.kept})
        return
    stdout_console.print(f"Restored {_format_counts(result.added)}.", soft_wrap=True)
    if result.kept.total():
        stdout_console.print(
            f"Already in the store, and left as they were: {_format_counts(result.kept)}.", soft_wrap=True
        )


def _format_counts(counts: Mapping[str, int]) -> str:
    parts = [f"{count:,} {kind.removesuffix('s') if count == 1 else kind}" for kind, count in counts.items() if count]
    return ", ".join(parts) or "nothing"


def register_commands(app: typer.Typer) -> None:
    """Add this module's commands to `app`."""
    app.command("backup")(create_backup)
    app.command("restore")(restore_store)
