"""Renders results as terminal tables."""

from collections.abc import Iterator

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from crosstalk.replay.results import FileResult, Summary
from crosstalk.replay.scores import METRICS
from crosstalk.replay.study import Study
from crosstalk.replay.writers.formatting import (
    format_file_details,
    format_metric,
    format_score_rows,
    format_statistics_rows,
    list_caveats,
    sanitize_line,
)


def render_file_report(file: FileResult, sweep: bool) -> Iterator[RenderableType]:
    """Yield the heading, notes and tables of `file`, with the sweep tables if `sweep` is set."""
    yield _build_text(file.source.name, "bold")
    yield _build_text(format_file_details(file), "dim")
    yield from (_build_text(note, "yellow") for note in file.notes)
    yield from _render_summary(file.summary, sweep)


def render_pooled_report(study: Study, sweep: bool) -> Iterator[RenderableType]:
    """Yield the pooled tables, if `study` has several files, and the caveats."""
    if len(study.files) > 1:
        yield _build_text(f"Pooled over {len(study.files)} files", "bold")
        yield from _render_summary(study.pooled, sweep)
    yield from (_build_text(caveat, "dim") for caveat in list_caveats(study.pooled))


def _build_text(text: str, style: str = "") -> Text:
    return Text(sanitize_line(text), style)


def _build_table(first_heading: str, *headings: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column(_build_text(first_heading))
    for heading in headings:
        table.add_column(_build_text(heading), justify="right", overflow="fold")
    return table


def _render_summary(summary: Summary, sweep: bool) -> Iterator[RenderableType]:
    table = _build_table("The agent", *summary.scores)
    for row in format_score_rows(summary):
        table.add_row(*map(_build_text, row))
    yield table

    table = _build_table("The people", "count", "mean", "median", "90th percentile")
    for row in format_statistics_rows(summary):
        table.add_row(*row)
    yield table

    metric_names = ("gap_mean_s", "gap_median_s", "cut_in_rate")
    for policy, points in summary.sweeps.items() if sweep else ():
        table = _build_table(f"{policy}: {points[0].setting}", *(METRICS[name][0] for name in metric_names))
        for point in points:
            table.add_row(f"{point.value:g}", *(format_metric(point.scores, name) for name in metric_names))
        yield table
