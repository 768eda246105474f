"""`crosstalk replay`."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from crosstalk.cli.common import AsJson, ConfigFile, DataDirectory, print_json, stderr_console, stdout_console
from crosstalk.cli.streams import discard_stdout
from crosstalk.errors import BadInputError, CrosstalkError

if TYPE_CHECKING:
    from crosstalk.config import Settings
    from crosstalk.replay import FileResult, Study
    from crosstalk.replay.runner import ReplayOptions

_POLICY_HELP = (
    "default, silence[:SECONDS], openai[:MODEL], a file of predictions, or FILE.py:Class. "
    "Repeat it to compare. Without it: default and silence."
)
_JOIN_HELP = "The files hold a speaker each. Those whose names differ only in the last part are one conversation."


def register_commands(app: typer.Typer) -> None:
    """Add this module's commands to `app`."""
    app.command("replay")(replay_files)


def replay_files(
    files: Annotated[list[Path] | None, typer.Argument(metavar="FILE...", help="Transcripts or recordings.")] = None,
    sample: Annotated[bool, typer.Option("--sample", help="Replay the sample call that comes with Crosstalk.")] = False,
    seat: Annotated[
        str | None, typer.Option("--as", metavar="SPEAKER", help="Let the agent take the role of this speaker.")
    ] = None,
    policies: Annotated[list[str] | None, typer.Option("--policy", metavar="POLICY", help=_POLICY_HELP)] = None,
    sweep: Annotated[bool, typer.Option("--sweep", help="Compare gaps and cut-ins over a range of delays.")] = False,
    join: Annotated[bool, typer.Option("--join", help=_JOIN_HELP)] = False,
    audio: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="The transcript's recording, for the view and your class.")
    ] = None,
    language: Annotated[
        str | None, typer.Option(metavar="CODE", help="Such as en or ja, if the file does not say.")
    ] = None,
    as_json: AsJson = False,
    pooled: Annotated[bool, typer.Option("--pooled", help="With --json, end with an object of pooled scores.")] = False,
    html: Annotated[Path | None, typer.Option(metavar="OUT", help="Write the interactive view, as one file.")] = None,
    csv: Annotated[Path | None, typer.Option(metavar="OUT", help="Write tables: a directory, or NAME.csv.")] = None,
    textgrid: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Write the decisions: a directory, or NAME.TextGrid.")
    ] = None,
    config: ConfigFile = None,
    data: DataDirectory = None,
) -> None:
    """Learn what the agent would have done in recorded conversations, and how well."""
    from crosstalk.config import load_settings
    from crosstalk.replay import SAMPLE
    from crosstalk.replay.conversation import has_per_speaker_files
    from crosstalk.replay.runner import ReplayOptions
    from crosstalk.replay.writers import csv_tables, json_objects
    from crosstalk.replay.writers.terminal import render_file_report, render_pooled_report

    paths = [*(files or []), *[SAMPLE] * sample]
    if not paths:
        raise BadInputError("name a transcript or a recording, or try: crosstalk replay --sample")
    inputs = {path.resolve() for path in [*paths, *(audio or []), *map(Path, policies or [])]}
    for path in filter(None, [html, textgrid, *(csv_tables.get_csv_paths(csv).values() if csv else ())]):
        if path.resolve() in inputs:
            raise BadInputError(f"{path}: is also an input, and would be overwritten")
    if html and html.is_file() and html.suffix.lower() not in (".html", ".htm"):
        raise BadInputError(f"{html}: would be overwritten; --html takes the name of the page to write")

    request = ReplayOptions(seat, policies or (), sweep or bool(html), join, audio or (), language)
    writes_files = bool(html or csv or textgrid)

    def print_result(result: FileResult | CrosstalkError) -> None:
        with _handle_broken_pipe(writes_files):
            if isinstance(result, CrosstalkError):
                stderr_console.print(f"crosstalk: {result}", soft_wrap=True)
            elif as_json:
                print_json(json_objects.as_json(result))
            else:
                stdout_console.print(*render_file_report(result, sweep), sep="\n")

    study = asyncio.run(_run_replay(paths, request, load_settings(config, data), print_result))
    if study.files:
        with _handle_broken_pipe(writes_files):
            if has_per_speaker_files([file.source for file in study.files]):
                stderr_console.print("If these files hold one speaker each of the same conversation, add --join.")
            if not as_json:
                stdout_console.print(*render_pooled_report(study, sweep), sep="\n")
            elif pooled:
                print_json({"file": json_objects.POOLED_LABEL, **json_objects.serialize_summary(study.pooled)})
        _write_outputs(study, html, csv, textgrid)
    if study.failures:
        raise typer.Exit(1)


@contextmanager
def _handle_broken_pipe(writes_files: bool) -> Iterator[None]:
    """Continue after stdout is closed, as by `head`, if `writes_files` says that files are still to be written."""
    try:
        yield
    except BrokenPipeError, SystemExit:  # rich turns the first into the second
        if not writes_files:
            raise
        discard_stdout()


async def _run_replay(
    paths: list[Path],
    request: ReplayOptions,
    settings: Settings,
    print_result: Callable[[FileResult | CrosstalkError], None],
) -> Study:
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    from crosstalk.replay.runner import open_runner

    columns = (SpinnerColumn(), *Progress.get_default_columns()[:-1], TimeElapsedColumn())
    progress_bar = Progress(
        *columns, console=stderr_console, transient=True, redirect_stdout=False, disable=not stderr_console.is_terminal
    )
    task = progress_bar.add_task("Replaying", total=1)
    async with open_runner(request, settings) as runner:
        with progress_bar:
            async for result in runner.run(paths, lambda fraction: progress_bar.update(task, completed=fraction)):
                progress_bar.stop()  # or the bar would be drawn into the results
                print_result(result)
                progress_bar.start()
        return runner.build_study()


def _write_outputs(study: Study, html: Path | None, csv: Path | None, textgrid: Path | None) -> None:
    from crosstalk.replay import write_csv, write_textgrids

    written = (write_csv(study, csv) if csv else []) + (write_textgrids(study, textgrid) if textgrid else [])
    if html:
        page = study.html()
        html.parent.mkdir(parents=True, exist_ok=True)
        html.write_text(page, encoding="utf-8", errors="replace", newline="\n")
        written.append(html)
    for path in written:
        stderr_console.print(f"Wrote {path}", soft_wrap=True)
