"""`crosstalk chat`. The chat loop is in `terminal.py`, which imports the runtime and is therefore loaded on demand."""

from typing import Annotated

import typer

from crosstalk.cli.common import ConfigFile, DataDirectory


def start_chat(
    persona: Annotated[str | None, typer.Option(help="desk, talk, travel, or one of your own.")] = None,
    language: Annotated[str | None, typer.Option(help="The language of the greeting, such as en or ja.")] = None,
    inquiry: Annotated[str | None, typer.Option(help="order, product or other.")] = None,
    sample: Annotated[bool, typer.Option("--sample", help="Add the sample shop to the data directory.")] = False,
    config: ConfigFile = None,
    data: DataDirectory = None,
) -> None:
    """Chat with the agent in the terminal."""
    from crosstalk.cli.terminal import run_chat
    from crosstalk.config import load_settings

    settings = load_settings(config, data)
    sample = sample or (data is None and not settings.store.url and not settings.data.exists())
    run_chat(settings, sample=sample, persona=persona, language=language, inquiry=inquiry)


def register_commands(app: typer.Typer) -> None:
    """Add this module's commands to `app`."""
    app.command("chat")(start_chat)
