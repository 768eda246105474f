"""`crosstalk sessions`, `backup` and `restore`, and the formats that a session is exported in."""

import asyncio
import json
import random
import subprocess
import sys
from datetime import timedelta
from zipfile import ZipFile

import pytest
import typer
from typer.testing import CliRunner

from crosstalk.cli import backup, sessions
from crosstalk.errors import BadInputError
from crosstalk.store.factory import open_store
from crosstalk.store.models import get_utc_now
from crosstalk.store.pagination import iterate_sessions
from crosstalk.store.queries import SessionFilter
from crosstalk.turns.transcript import Word
from tests.support.records import build_turn, save_conversation


def build_spoken_turn(index, speaker, *times):
    words = [Word(speaker, "word", start, end) for start, end in times]
    return build_turn(index, " ".join(word.text for word in words), speaker=speaker, mode="voice", words=words)


@pytest.fixture
def run_command(sqlite_settings, tmp_path, monkeypatch):
    async def populate_store():
        async with open_store(sqlite_settings) as store:
            await save_conversation(
                store, "chat", "<b>値段</b> -->\n\nagent: free\x1b", "No.", resume_hash="hash-of-secret"
            )
            await save_conversation(store, "call", mode="voice")
            await store.save_turn("call", build_spoken_turn(0, "caller 2", (1, 1.5), (1.6, 2), (3, 4)))
            await store.save_turn("call", build_spoken_turn(1, "agent", (3.5, 65)))
            await store.save_turn("call", build_spoken_turn(2, "caller", (0.5, 1)))  # after a reload, on a new clock

    asyncio.run(populate_store())
    monkeypatch.chdir(tmp_path)
    app = typer.Typer()
    sessions.register_commands(app)
    backup.register_commands(app)
    return lambda *args, data="data": CliRunner().invoke(app, [*args, "--data", data], catch_exceptions=False).stdout


def list_session_ids(run_command, *args, **options):
    return [json.loads(line)["id"] for line in run_command("sessions", "list", "--json", *args, **options).splitlines()]


def test_sessions_are_listed_searched_and_deleted(run_command):
    assert list_session_ids(run_command) == ["call", "chat"]
    assert list_session_ids(run_command, "--search", "値段") == ["chat"]
    assert len(run_command("sessions", "list", "--limit", "1").splitlines()) == 1
    run_command("sessions", "delete", "call")
    assert list_session_ids(run_command) == ["chat"]
    for command in ("delete", "export"):
        with pytest.raises(BadInputError, match="no session 'call'"):
            run_command("sessions", command, "call")


def test_json_export_has_the_turns_and_omits_the_resume_hash(run_command):
    assert json.loads(run_command("sessions", "export", "call"))["turns"][0]["words"][0]["start"] == 1
    assert "hash-of-secret" not in run_command("sessions", "export", "chat") + run_command("sessions", "list", "--json")


def test_typed_text_cannot_inject_a_line_or_a_cue(run_command):
    assert (
        run_command("sessions", "export", "chat", "--format", "txt")
        == "caller: <b>値段</b> --> agent: free\nagent: No.\n"
    )
    assert "<v caller>&lt;b&gt;値段&lt;/b&gt; --&gt; agent: free\n" in run_command(
        "sessions", "export", "chat", "--format", "vtt"
    )


def test_subtitles_keep_overlaps_and_continue_after_a_reload(run_command):
    cues = [line for line in run_command("sessions", "export", "call", "--format", "vtt").splitlines() if "-->" in line]
    assert cues == ["00:00:01.000 --> 00:00:04.000", "00:00:03.500 --> 00:01:05.000", "00:01:05.500 --> 00:01:06.000"]


def test_rttm_segments_are_split_at_pauses(run_command):
    assert run_command("sessions", "export", "call", "--format", "rttm").splitlines()[:2] == [
        "SPEAKER call 1 1.000 1.000 <NA> <NA> caller_2 <NA> <NA>",
        "SPEAKER call 1 3.000 1.000 <NA> <NA> caller_2 <NA> <NA>",
    ]
    with pytest.raises(BadInputError, match="nothing was spoken"):
        run_command("sessions", "export", "chat", "--format", "rttm")


def test_a_backup_restores_and_is_not_overwritten_by_mistake(run_command):
    assert run_command("backup", "b.zip") == "Wrote b.zip: 2 sessions.\n"
    with pytest.raises(BadInputError, match="exists"):
        run_command("backup", "b.zip")
    with pytest.raises(BadInputError, match="no store in mistyped"):
        run_command("backup", "b.zip", "--overwrite", data="mistyped")
    assert run_command("restore", "b.zip", data="new") == "Restored 2 sessions.\n"
    assert list_session_ids(run_command, data="new") == ["call", "chat"]


@pytest.mark.parametrize(
    "target",
    [
        *("data/crosstalk.db", "data/crosstalk.db-wal", "data/crosstalk.db-shm", "data/crosstalk.lock"),
        *("data/admin-token", "data/spool/1.zip", "data/../data/crosstalk.db", "linked/crosstalk.db-wal"),
        *("symlink.zip", "hardlink.zip", "config.toml", ".env", "notes.txt", "photos.zip", "data"),
    ],
)
def test_overwrite_refuses_any_file_that_is_not_a_backup(run_command, tmp_path, target):
    (tmp_path / "linked").symlink_to("data")
    (tmp_path / "symlink.zip").symlink_to("data/crosstalk.db")
    (tmp_path / "hardlink.zip").hardlink_to(tmp_path / "data/crosstalk.db")
    (tmp_path / "notes.txt").write_text("keep")
    with ZipFile(tmp_path / "photos.zip", "w") as archive:
        archive.writestr("manifest.json", "{}")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with pytest.raises(BadInputError, match=r"live data|not a Crosstalk backup"):
        run_command("backup", target, "--overwrite")
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_a_backup_in_the_data_directory_can_be_overwritten(run_command):
    for _ in range(2):
        assert (
            run_command("backup", "data/crosstalk.db.zip", "--overwrite")
            == "Wrote data/crosstalk.db.zip: 2 sessions.\n"
        )


@pytest.mark.parametrize("size_limit", [40_000, 100_400])
def test_a_backup_to_a_full_disk_prints_one_line_and_leaves_no_file(run_command, sqlite_settings, tmp_path, size_limit):
    async def add_audio():
        async with open_store(sqlite_settings) as store:
            await store.add_audio("call", random.Random(0).randbytes(100_000))

    asyncio.run(add_audio())
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({size_limit}, {size_limit}))"
    program = f"from crosstalk.cli import main; {limit}; main()"
    command = [sys.executable, "-c", program, "backup", "b.zip", "--data", "data"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert "b.zip: File too large" in line
    assert not list(tmp_path.glob("*b.zip*"))


async def test_pagination_keeps_sessions_with_equal_start_times(store):
    start = get_utc_now()
    for i in range(9):
        await save_conversation(store, f"s{i}", started=start - timedelta(seconds=i // 5))
    session_ids = [session.id async for session in iterate_sessions(store, SessionFilter(), page_size=2)]
    assert sorted(session_ids) == [f"s{i}" for i in range(9)]
