"""Invalid arguments, unwritable output and ASCII locales, for the `crosstalk` command as a whole."""

import io
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from crosstalk.cli import main
from tests.support.server import build_environment

ORDER = {
    "id": "1001",
    "name": "Zoë García",
    "address": "1 Elm St",
    "items": [{"product": "Mug", "quantity": 1, "price": "5.00"}],
}
ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and the C locale")


@pytest.fixture
def run_main(tmp_path, monkeypatch, capsys):
    """Run `main` in this process, and return its exit code, stdout and stderr lines."""
    monkeypatch.chdir(tmp_path)
    Path("orders.json").write_text(json.dumps([ORDER]))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["crosstalk", *arguments, "--data", "shop"])
        with pytest.raises(SystemExit) as exit_info:
            main()
        stdout, stderr = capsys.readouterr()
        return exit_info.value.code or 0, stdout, stderr.splitlines()

    return run


def run_process(*arguments, stdout=subprocess.PIPE, **variables):
    command = [sys.executable, "-m", "crosstalk", *arguments, "--data", "shop"]
    return subprocess.run(command, env=build_environment(**variables), stdout=stdout, stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize(
    "command",
    [
        "sessions list",
        "sessions export 1",
        "sessions delete 1",
        "orders list --json",
        "orders export",
        "knowledge list",
        "knowledge remove a.txt",
        "knowledge test questions.jsonl",
    ],
)
def test_a_command_that_reads_or_deletes_refuses_a_directory_without_a_store(run_main, command):
    Path("questions.jsonl").write_text('{"question": "Hello?"}')
    expected = (1, "", ["crosstalk: there is no store in shop: check --data and --config"])
    assert run_main(*command.split()) == expected
    Path("shop").mkdir()
    assert run_main(*command.split()) == expected
    assert not list(Path("shop").iterdir())


def test_an_import_preview_creates_no_store(run_main):
    assert "Orders to add: 1" in run_main("orders", "import", "orders.json", "--preview")[1]
    assert not Path("shop").exists()


@pytest.mark.parametrize(
    ("command", "expected_cause"),
    [
        (f"orders list --limit {'9' * 20}", "--limit"),
        ("sessions list --limit many", "--limit"),
        (f"serve --workers {'9' * 20}", "--workers"),
        (f"serve --port {'9' * 20}", "--port"),
        ("orders list --limt 1", "--limt"),
        ("orders list --search caf\udce9", r"'caf\udce9' is not valid UTF-8"),
        ("orders import encrypted.xlsx", "encrypted ZIP"),
        ("knowledge add encrypted.docx", "locked"),
        ("knowledge test surrogate.jsonl", "surrogate.jsonl, line 1"),
    ],
)
def test_invalid_input_is_one_line_that_names_the_cause(run_main, command, expected_cause):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in ("[Content_Types].xml", "_rels/.rels", "word/document.xml"):
            archive.writestr(name, "ciphertext")
            archive.getinfo(name).flag_bits |= 0x1
    for name in ("encrypted.xlsx", "encrypted.docx"):
        Path(name).write_bytes(buffer.getvalue())
    Path("surrogate.jsonl").write_text(json.dumps({"question": "Hello \ud83d"}))
    exit_code, stdout, (line,) = run_main(*command.split())
    assert (exit_code != 0, stdout) == (True, "")
    assert expected_cause in line


def test_a_lone_surrogate_in_an_order_file_is_replaced(run_main):
    Path("orders.json").write_text(json.dumps([ORDER | {"name": "Ann 😀 \ud83d", "note \udc00": ""}]))
    assert run_main("orders", "import", "orders.json", "--preview", "--json")[0] == 0
    run_main("orders", "import", "orders.json")
    assert json.loads(run_main("orders", "list", "--json")[1])["name"] == "Ann 😀 \ufffd"


@linux_only
@pytest.mark.parametrize("command", ["orders export", "orders list"])
def test_a_full_disk_is_one_line_and_a_closed_pipe_is_silent(run_main, command):
    run_main("orders", "import", "orders.json")
    with Path("/dev/full").open("wb") as full_disk:
        result = run_process(*command.split(), stdout=full_disk)
    assert (result.returncode, result.stderr) == (1, "crosstalk: cannot write the output: No space left on device\n")
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with os.fdopen(write_descriptor, "wb") as closed_pipe:
        result = run_process(*command.split(), stdout=closed_pipe)
    assert (result.returncode, result.stderr) == (1, "")


@linux_only
@pytest.mark.parametrize("variables", [ASCII_LOCALE, {"PYTHONIOENCODING": "ascii"}])
def test_an_ascii_locale_reads_utf8_arguments_and_escapes_output(run_main, variables):
    run_main("orders", "import", "orders.json")
    result = run_process("orders", "list", "--search", "García", **variables)
    assert result.stdout.rstrip().endswith(r"Zo\xeb Garc\xeda"), result.stderr
