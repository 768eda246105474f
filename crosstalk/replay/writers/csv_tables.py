"""Writes results as CSV tables."""

import csv
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from os import PathLike
from pathlib import Path

from crosstalk.replay.results import Point
from crosstalk.replay.scores import METRICS, Scores
from crosstalk.replay.study import Study
from crosstalk.replay.writers.json_objects import POOLED_LABEL, Json, serialize_decision


def get_csv_paths(out: Path) -> dict[str, Path]:
    """Return the output path of each table for `out`, which is a directory or NAME.csv."""
    tables = ("scores", "statistics", "sweep", "decisions", "words")
    if out.suffix.lower() != ".csv":
        return {table: out / f"{table}.csv" for table in tables}
    return {table: out if table == "scores" else out.with_suffix(f".{table}.csv") for table in tables}


def write_csv(study: Study, out: str | PathLike[str]) -> list[Path]:
    """Write the five tables of `study`, omitting empty ones, and return their paths.

    `out` is a directory, or NAME.csv for the scores, with the other tables in NAME.TABLE.csv.
    """
    summaries = [(file.source.name, file.summary) for file in study.files] + [(POOLED_LABEL, study.pooled)]
    replayed = [
        (
            {"file": file.source.name, "conversation": replayed_conversation.conversation.name, "policy": policy},
            replayed_conversation,
            outcome,
        )
        for file in study.files
        for replayed_conversation in file.conversations
        for policy, outcome in replayed_conversation.outcomes.items()
    ]
    tables: dict[str, Iterable[Json]] = {
        "scores": (
            {"file": name, "policy": policy, **_flatten_scores(scores)}
            for name, summary in summaries
            for policy, scores in summary.scores.items()
        ),
        "statistics": (
            {"file": name, "measure": measure, **asdict(lengths), "estimated": summary.statistics.estimated}
            for name, summary in summaries
            for measure, lengths in summary.statistics.lengths().items()
        ),
        "sweep": (
            {"file": name, "policy": policy, **_flatten_sweep_point(point)}
            for name, summary in summaries
            for policy, points in summary.sweeps.items()
            for point in points
        ),
        "decisions": (
            key | serialize_decision(decision) for key, _, outcome in replayed for decision in outcome.decisions
        ),
        "words": (
            key
            | asdict(word)
            | {"p_change": probability, "estimated": word in replayed_conversation.conversation.estimated}
            for key, replayed_conversation, outcome in replayed
            for word, probability in zip(replayed_conversation.conversation.words, outcome.p_change, strict=True)
        ),
    }
    paths = get_csv_paths(Path(out))
    return [paths[table] for table, rows in tables.items() if _write_table(paths[table], iter(rows))]


def _flatten_sweep_point(point: Point) -> Json:
    return {"setting": point.setting, "value": point.value, **_flatten_scores(point.scores)}


def _flatten_scores(scores: Scores) -> Json:
    row = {name: value for name, value in asdict(scores).items() if name not in ("calibration", "intervals")}
    for name in METRICS:
        row[f"{name}_low"], row[f"{name}_high"] = scores.intervals.get(name, (None, None))
    return row


def _write_table(path: Path, rows: Iterator[Json]) -> bool:
    if (first := next(rows, None)) is None:
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8-sig", newline="") as file:  # Excel needs the BOM to detect UTF-8
        writer = csv.writer(file)
        writer.writerow(first)
        writer.writerow(map(_escape_cell, first.values()))
        writer.writerows(map(_escape_cell, row.values()) for row in rows)
    return True


def _escape_cell(value: object) -> object:
    """Prefix text that a spreadsheet would evaluate as a formula with an apostrophe."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
