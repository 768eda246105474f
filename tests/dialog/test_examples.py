"""The examples and `crosstalk chat`, run as a user runs them, with the local providers."""

import re
import subprocess
import sys

import httpx

from tests.support.server import ROOT, build_environment


def run_python(*arguments, directory, stdin_text=None):
    command = [sys.executable, *map(str, arguments)]
    env = build_environment(PYTHONUTF8="1")
    return subprocess.run(
        command, input=stdin_text, cwd=directory, env=env, capture_output=True, encoding="utf-8", check=True
    )


def test_example_client_invokes_the_tool_of_the_example_app(tmp_path):
    command = [sys.executable, "-m", "uvicorn", "examples.own_app:app", "--port", "0", "--no-access-log"]
    env = build_environment(XDG_DATA_HOME=str(tmp_path), WIN_PD_OVERRIDE_LOCAL_APPDATA=str(tmp_path))
    with subprocess.Popen(command, cwd=tmp_path, env=env, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(match[1] for line in server.stderr if (match := re.search(r"on http://(\S+)", line)))
            assert "<html" in httpx.get(f"http://{address}/agent/", trust_env=False, timeout=60).text
            client = ROOT / "examples" / "socket_client.py"
            output = run_python(client, f"ws://{address}/agent/ws", "Is the lamp in stock?", directory=tmp_path).stdout
        finally:
            server.kill()
    assert output.splitlines()[1:] == ["We have 4 in stock."]


def test_chat_command_answers_from_the_sample_data_and_stores_the_session(tmp_path):
    stdin_text = "How much is the Aurora sofa?\n\nWhere is my order 4827-1593-60?\n送料はいくらですか？\n/history\n"
    output = run_python(
        "-m", "crosstalk", "chat", "--data", "data", "--sample", directory=tmp_path, stdin_text=stdin_text
    ).stdout
    assert "$899" in output
    assert "39ドル" in output
    assert "お客様: Where is my order" in output
    assert "out for delivery" in output
    listed = run_python("-m", "crosstalk", "sessions", "list", "--json", "--data", "data", directory=tmp_path).stdout
    assert len(listed.splitlines()) == 1
