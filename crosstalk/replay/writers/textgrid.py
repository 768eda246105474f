"""Writes speech and decisions as Praat TextGrid files."""

import re
from collections import defaultdict
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from crosstalk.replay.decisions import Decision
from crosstalk.replay.results import Replayed
from crosstalk.replay.segmentation import list_runs
from crosstalk.replay.study import Study
from crosstalk.turns.transcript import join_words


def write_textgrids(study: Study, out: str | PathLike[str]) -> list[Path]:
    """Write a TextGrid for each conversation of `study`, and return the paths.

    `out` is a directory, or NAME.TextGrid for a single conversation.
    """
    out, conversations = Path(out), [replayed for file in study.files for replayed in file.conversations]
    is_file_path = out.suffix.lower() == ".textgrid"
    paths: list[Path] = []
    for number, replayed in enumerate(conversations, 1):
        stem = re.sub(r"[^\w.-]+", "_", Path(replayed.conversation.name).stem).strip("_")[:100]
        path = out.with_suffix(f".{stem}.TextGrid") if is_file_path else out / f"{stem}.decisions.TextGrid"
        if path in paths:
            path = path.with_suffix(f".{number}.TextGrid")
        paths.append(out if is_file_path and len(conversations) == 1 else path)
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        _write_textgrid(replayed, paths[-1])
    return paths


def _write_textgrid(replayed: Replayed, path: Path) -> None:
    from praatio import textgrid

    decisions_by_policy: dict[str, Sequence[Decision]] = {
        policy: outcome.decisions for policy, outcome in replayed.outcomes.items()
    }
    if replayed.live:
        decisions_by_policy["live"] = replayed.live
    end = max(
        [
            replayed.conversation.end,
            0.001,
            *(decision.at for decisions in decisions_by_policy.values() for decision in decisions),
        ]
    )
    grid = textgrid.Textgrid(0, end)
    intervals_by_speaker = defaultdict(list)
    for run in (run for run in list_runs(replayed.turns) if run.end > run.start):
        text = join_words(replayed.conversation.words[index] for index in run.words).strip()
        intervals_by_speaker[run.speaker].append((run.start, run.end, text or "speech"))
    for speaker, intervals in intervals_by_speaker.items():
        grid.addTier(textgrid.IntervalTier(speaker, intervals, 0, end))
    for policy, decisions in decisions_by_policy.items():
        labels = defaultdict(list)  # a Praat tier allows only one point at each time
        for decision in decisions:
            probability = "" if decision.p_change is None else f" p={decision.p_change:.2f}"
            labels[decision.at].append(f"{decision.action} ({decision.verdict}){probability}: {decision.reason}")
        points = [(at, "; ".join(texts)) for at, texts in labels.items()]
        grid.addTier(textgrid.PointTier(f"decisions of {policy}", points, 0, end))
    grid.save(str(path), "long_textgrid", includeBlankSpaces=True)
