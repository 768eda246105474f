"""Fixtures for the replay tests."""

import asyncio
import json
import sys

import pytest

from crosstalk.cli import main
from crosstalk.store.export import read_record
from tests.voice.conftest import run_with_virtual_clock  # noqa: F401
from tests.voice.harness import CallHarness


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes text, bytes or a JSON value to a named file, and returns its path."""

    def save_file(name, content):
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        (path := tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return save_file


@pytest.fixture
def run_command(monkeypatch, capsys):
    """Return a function that runs `crosstalk replay`, and returns its exit status, stdout and stderr."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["crosstalk", "replay", *map(str, arguments)])
        with pytest.raises(SystemExit) as exited:
            main()
        captured, status = capsys.readouterr(), exited.value.code
        return (1, captured.out, captured.err + status) if isinstance(status, str) else (status or 0, *captured)

    return run


@pytest.fixture
def record(run_with_virtual_clock, tmp_path):  # noqa: F811
    """Return a stored call in which the user pauses mid-sentence, backchannels, and then barges in."""

    @run_with_virtual_clock
    async def store_call():
        async with CallHarness().start_call(tmp_path) as harness:
            await harness.speak_text("where is my")
            await asyncio.sleep(0.6)
            await harness.speak_text("parcel")
            await harness.wait_for_word("left")
            await harness.speak_text("mm-hm")
            await harness.wait_for_word("reach")
            await harness.speak_text("wait that is wrong")
            await harness.wait_for_replies(2)
            harness.pipeline.hang_up()
            await harness.pipeline_task
            await harness.conversation.end_session()
            return await read_record(harness.store, harness.conversation.session.id)

    return store_call
