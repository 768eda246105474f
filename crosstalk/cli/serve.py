"""`crosstalk serve`."""

from typing import Annotated

import typer

from crosstalk.cli.common import ConfigFile, DataDirectory

MAX_WORKERS = 256


def start_server(
    host: Annotated[str, typer.Option(help="The address to listen on. 0.0.0.0 opens it to the network.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    workers: Annotated[
        int, typer.Option(min=1, max=MAX_WORKERS, help="Processes, each with its own models and calls.")
    ] = 1,
    sample: Annotated[bool, typer.Option("--sample", help="Add the sample shop to the data directory.")] = False,
    config: ConfigFile = None,
    data: DataDirectory = None,
) -> None:
    """Serve the caller's page, the socket and the admin."""
    from crosstalk.config import load_settings

    settings = load_settings(config, data)

    from crosstalk.server import runner

    runner.run_server(settings, host, port, workers, "yes" if sample else "no" if data else "if_new")


def register_commands(app: typer.Typer) -> None:
    """Add this module's commands to `app`."""
    app.command("serve")(start_server)
