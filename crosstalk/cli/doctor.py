"""`crosstalk doctor`. The checks are in `diagnostics.py`, which imports the providers and is loaded on demand."""

from collections import defaultdict

import typer

from crosstalk.cli.common import AsJson, ConfigFile, DataDirectory, print_json, stdout_console
from crosstalk.errors import CrosstalkError


def run_doctor(config: ConfigFile = None, data: DataDirectory = None, as_json: AsJson = False) -> None:
    """Check the settings, keys, models and store, and say what to fix."""
    import asyncio
    from dataclasses import asdict

    from crosstalk.config import load_settings

    settings = load_settings(config, data)

    from crosstalk.cli.diagnostics import CheckResult, Diagnostics

    checks_by_status: defaultdict[str, list[str]] = defaultdict(list)

    def print_result(result: CheckResult) -> None:
        checks_by_status[result.status].append(result.check)
        if as_json:
            return print_json(asdict(result))
        style = {"ok": "green", "failed": "bold red"}.get(result.status, "yellow")
        stdout_console.print(f"{result.status:8}", style=style, end="")
        stdout_console.print(f"{result.check:13} {result.detail}", soft_wrap=True)
        if result.fix:
            stdout_console.print(f"{'':22}Fix: {result.fix}", soft_wrap=True)
        return None

    asyncio.run(Diagnostics(settings, print_result).run_checks())
    if failed_checks := checks_by_status["failed"]:
        raise CrosstalkError(f"these checks failed: {', '.join(failed_checks)}")
    if not as_json:
        summary = "No check failed, but read the warning." if checks_by_status["warning"] else "All is well."
        stdout_console.print(f"{summary} Start with: crosstalk serve")


def register_commands(app: typer.Typer) -> None:
    """Add this module's commands to `app`."""
    app.command("doctor")(run_doctor)
