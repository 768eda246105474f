"""`crosstalk test`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from crosstalk.cli.common import AsJson, ConfigFile, DataDirectory, print_json, stderr_console, stdout_console
from crosstalk.errors import BadInputError

if TYPE_CHECKING:
    from crosstalk.scenarios.results import ScenarioResult

_DIFF_STYLES = {"-": "red", "+": "green", "!": "red"}


def run_scenarios(
    paths: Annotated[list[Path], typer.Argument(metavar="SCENARIO.toml...", help="Files, or directories of them.")],
    voice: Annotated[bool, typer.Option("--voice", help="Speak the turns through the voice pipeline.")] = False,
    junit: Annotated[Path | None, typer.Option(metavar="OUT", help="Write the results as JUnit XML.")] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Also print the conversations that pass.")] = False,
    sample: Annotated[bool, typer.Option("--sample", help="Let the agent see the sample shop.")] = False,
    as_json: AsJson = False,
    config: ConfigFile = None,
    data: DataDirectory = None,
) -> None:
    """Run scenarios against your agent. Nothing is written to its store."""
    from crosstalk.config import load_settings
    from crosstalk.scenarios import reports
    from crosstalk.scenarios.schema import find_scenario_files, load_scenario

    settings, files = load_settings(config, data), find_scenario_files(paths)
    for file in files:  # before the models are loaded
        load_scenario(file)
    if junit:
        _prepare_report_file(junit)

    from crosstalk.scenarios.runner import ScenarioRunner

    sample = sample or (data is None and not settings.store.url and not settings.data.exists())
    results = []
    with ScenarioRunner(settings, voice=voice, sample=sample) as runner:
        for number, file in enumerate(files, 1):
            with stderr_console.status(f"Scenario {number} of {len(files)}"):
                results.append(result := runner.run_scenario(file))
            if as_json:
                print_json(reports.serialize_result(result))
            elif verbose or not result.passed:
                _print_diff(result)
    if junit:
        junit.write_bytes(reports.render_junit(results))
    passed_count = sum(result.passed for result in results)
    if not as_json:
        stdout_console.print(reports.build_table(results))
    (stderr_console if as_json else stdout_console).print(f"{passed_count} passed, {len(files) - passed_count} failed")
    raise typer.Exit(int(passed_count < len(files)))


def _prepare_report_file(path: Path) -> None:
    """Fail now if `path` cannot be written, and leave no earlier run's report in it."""
    if path.suffix.lower() == ".toml":  # as in `--junit scenarios/*.toml`
        raise BadInputError(f"--junit {path}: that would overwrite a TOML file; name an XML file")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"")


def _print_diff(result: ScenarioResult) -> None:
    from crosstalk.scenarios.reports import format_diff

    heading, *lines = format_diff(result).splitlines()
    stdout_console.print(heading, style="bold", soft_wrap=True)
    for line in lines:
        stdout_console.print(line, style=_DIFF_STYLES.get(line[0]), soft_wrap=True)
    stdout_console.print()


def register_commands(app: typer.Typer) -> None:
    """Add this module's commands to `app`."""
    app.command("test")(run_scenarios)
