import csv
import json
import os
import subprocess
import sys

import pytest
from praatio import textgrid

from crosstalk.replay import SAMPLE
from tests.replay.conversations import SAMPLES, WORDS, build_words
from tests.support.server import build_environment

CALL = SAMPLES / "plain.json"
SILENCE = ("--policy", "silence")


def test_sample_prints_score_table(run_command):
    status, output, _ = run_command("--sample", "--as", "agent", "--sweep")
    assert status == 0
    for expected in ("AUC", "Cut-ins", "Overlaps", "default: patience", "silence: wait_s", "trained on"):
        assert expected in output


def test_json_prints_one_object_per_file_in_order(run_command):
    status, output, _ = run_command(CALL, SAMPLES / "call.rttm", "--json", "--pooled")
    words, timing, pooled = map(json.loads, output.splitlines())
    assert (status, words["speakers"], timing["words"]) == (0, ["Ann", "Bob"], [])
    assert [(w["speaker"], w["text"], w["start"], w["end"]) for w in words["words"]] == WORDS
    assert all(0 <= word["p_change"] <= 1 for word in words["words"])
    assert all(decision["reason"] for decision in words["decisions"] + timing["decisions"])
    assert (words["scores"]["changes"], pooled["compared"][0]["scores"]["changes"]) == (1, 2)


def test_output_is_deterministic_across_processes(tmp_path):
    outputs = []
    for seed in "12":
        page = tmp_path / f"{seed}.html"
        command_line = [sys.executable, "-m", "crosstalk", "replay", SAMPLE, CALL, "--json", "--pooled", "--html", page]
        run = subprocess.run(command_line, env=build_environment(PYTHONHASHSEED=seed), capture_output=True, check=True)
        outputs.append((run.stdout, page.read_bytes()))
    assert outputs[0] == outputs[1]


@pytest.mark.parametrize("form", [[], ["--json"]], ids=["tables", "JSON"])
def test_html_is_written_when_stdout_is_closed(tmp_path, form):
    reading, writing = os.pipe()
    os.close(reading)
    command_line = [
        sys.executable,
        "-m",
        "crosstalk",
        "replay",
        CALL,
        SAMPLE,
        *SILENCE,
        *form,
        "--html",
        tmp_path / "out.html",
    ]
    with os.fdopen(writing) as pipe:
        run = subprocess.run(command_line, env=build_environment(), stdout=pipe, stderr=subprocess.PIPE, text=True)
    assert (run.returncode, run.stderr) == (0, f"Wrote {tmp_path / 'out.html'}\n")
    assert SAMPLE.name in (tmp_path / "out.html").read_text("utf-8")


def test_invalid_file_prints_one_error_and_other_files_run(run_command, write_file):
    bad = write_file("bad [bold].csv", "speaker,start,end,word\nAnn,soon,1,hi\n")
    status, output, errors = run_command(bad, CALL, "--json", *SILENCE)
    assert (status, errors) == (1, f"crosstalk: {bad}: line 2: 'soon' is not a time\n")
    assert json.loads(output)["file"] == str(CALL)


def test_unknown_speaker_error_lists_available_speakers(run_command):
    status, _, errors = run_command(CALL, "--as", "Cy", *SILENCE)
    assert status == 1 and "no such speaker; it has Ann, Bob" in errors


def test_estimated_metrics_are_marked_in_table(run_command):
    assert "~0.70 s" in run_command(SAMPLES / "call.srt", *SILENCE)[1]
    assert "~" not in run_command(CALL, *SILENCE)[1]


def test_terminal_escape_sequences_are_removed(run_command, write_file):
    path = write_file("call.json", build_words(("\x1b[2J[/x]", 0, "hello")))
    for output in (run_command(path, *SILENCE)[1], run_command(path, "--as", "Cy", *SILENCE)[2]):
        assert "[2J[/x]" in output and "\x1b" not in output


def test_single_speaker_files_print_join_hint(run_command, write_file):
    paths = [write_file(f"visit_{who}.json", build_words((who, 0, "hello"))) for who in ("doctor", "patient")]
    assert "add --join" in run_command(*paths, *SILENCE)[2]


def test_csv_escapes_formulas(run_command, write_file, tmp_path):
    run_command(
        write_file("call.json", build_words(("=cmd()", 0, "+1"), ("Bob", 2, "hi"))), "--csv", tmp_path / "out", *SILENCE
    )
    tables = {
        path.stem: list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
        for path in (tmp_path / "out").iterdir()
    }
    assert tables.keys() == {"scores", "statistics", "decisions", "words"}
    assert (tables["words"][0]["speaker"], tables["words"][0]["text"]) == ("'=cmd()", "'+1")
    assert [row["gap_mean_s"] for row in tables["scores"]] == ["0.7", "0.7"]


def test_textgrid_decisions_use_source_timestamps(run_command, tmp_path):
    run_command(CALL, "--textgrid", tmp_path / "out.TextGrid", *SILENCE)
    grid = textgrid.openTextgrid(str(tmp_path / "out.TextGrid"), includeEmptyIntervals=False)
    assert grid.tierNames == ("Ann", "Bob", "decisions of silence")
    first = grid.getTier("decisions of silence").entries[0]
    assert first.time == 2.4 and first.label.startswith("speak (answered)")


@pytest.mark.parametrize("option", ["--html", "--csv", "--textgrid"])
def test_output_path_cannot_overwrite_input(run_command, write_file, option):
    path = write_file("call.csv", original := (SAMPLES / "words.csv").read_bytes())
    status, _, errors = run_command(path, option, path, *SILENCE)
    assert (status, path.read_bytes()) == (1, original) and "overwritten" in errors
