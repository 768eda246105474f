"""`make` builds `.venv` with the Python version in `.python-version`, or says what to install."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
VERSION = (ROOT / ".python-version").read_text(encoding="utf-8").strip()

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n", encoding="utf-8")
    path.chmod(0o755)


@pytest.fixture
def clone(tmp_path):
    """Return a clone whose `.venv` has another version, with a `bin` directory that holds no Python."""
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    for name in ("Makefile", ".python-version"):
        shutil.copy(ROOT / name, tmp_path)
    write_script(tmp_path / ".venv/bin/python", "echo 3.11")
    (tmp_path / ".venv/pyvenv.cfg").write_text("version = 3.11.2\n", encoding="utf-8")
    (tmp_path / "bin").mkdir()
    for name in ("make", "cat", "dirname", "ls", "mktemp", "rm"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    return tmp_path


def make_venv(clone):
    command = ["make", ".venv/pyvenv.cfg"]
    return subprocess.run(command, cwd=clone, env={"PATH": str(clone / "bin")}, capture_output=True, text=True)


def test_venv_of_another_version_is_rebuilt_once_with_the_interpreter_from_uv(clone):
    write_script(clone / "bin/uv", f'[ "$2" = install ] || echo {sys.executable}')
    assert make_venv(clone).returncode == 0
    assert f"version = {VERSION}." in (clone / ".venv/pyvenv.cfg").read_text(encoding="utf-8")
    (clone / ".venv/marker").touch()
    assert make_venv(clone).returncode == 0
    assert (clone / ".venv/marker").exists()


def test_missing_interpreter_is_reported_and_the_venv_is_kept(clone):
    result = make_venv(clone)
    assert result.returncode != 0
    assert result.stderr.startswith(f"Crosstalk needs Python {VERSION}, and none could be found or downloaded: install")
    assert "3.11.2" in (clone / ".venv/pyvenv.cfg").read_text(encoding="utf-8")
