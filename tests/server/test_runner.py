"""`crosstalk serve` as a process: start-up, workers, metrics, logs and stopping."""

import json
import os
import socket
import subprocess
import sys

import pytest

from tests.support.openai import Fault
from tests.support.server import build_environment

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals")


def run_failing_serve(directory, *arguments):
    command = [sys.executable, "-m", "crosstalk", "serve", "--data", "data", *arguments]
    result = subprocess.run(command, cwd=directory, env=build_environment(), capture_output=True, text=True)
    assert result.returncode != 0
    (line,) = result.stderr.splitlines()
    return line


def test_port_in_use_is_reported_in_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = str(listener.getsockname()[1])
        assert f"127.0.0.1:{port}" in run_failing_serve(tmp_path, "--port", port)


@pytest.mark.parametrize("host", ["a..b", "a" * 300, "é" * 70])
def test_invalid_host_is_reported_in_one_line(tmp_path, host):
    assert "is not a valid host name" in run_failing_serve(tmp_path, "--host", host)


def test_startup_error_is_reported_in_one_line(tmp_path):
    (tmp_path / "config.toml").write_text('[llm]\nprovider = "no_such_module:Model"\n')
    assert "no_such_module" in run_failing_serve(tmp_path, "--port", "0")


def test_start_up_names_the_providers_but_no_secret(server):
    log = server.log.read_text()
    assert "stt = deepgram" in log
    assert "https://desk.example.com/admin" in log
    assert not any(secret in log for secret in (server.token, "deepgram-key", "openai-key"))


def test_explicit_data_directory_starts_empty(server):
    assert server.get("/choices").json()["suggestions"] == {}


@pytest.mark.skipif(sys.platform != "linux", reason="XDG_DATA_HOME redirects the default directory only on Linux")
def test_new_default_data_directory_has_the_sample(fakes, tmp_path):
    with fakes.start_server(tmp_path, env={"XDG_DATA_HOME": str(tmp_path)}, data=False) as server:
        assert server.get("/choices").json()["suggestions"]


@posix_only
async def test_sigterm_lets_a_call_continue_and_refuses_new_calls(fakes, tmp_path):
    with fakes.start_server(tmp_path, env={"CROSSTALK_ADMIN_TOKEN": ""}) as server:
        assert "/admin#" in server.log.read_text()
        async with server.open_session("voice") as caller:
            server.process.terminate()
            await server.wait_until_draining()
            async with server.open_session("voice") as late_caller:
                assert late_caller.ready["mode"] == "chat"
            await caller.send("text", text="Still there?")
            await caller.expect_message("reply", final=True, text="Thank you for asking.")
        assert server.process.wait() == 0


@posix_only
async def test_workers_aggregate_metrics_log_json_and_stop_at_the_drain_timeout(fakes, tmp_path):
    settings = 'log_format = "json"\ndrain_s = 0.2\nmax_calls = 7'
    with fakes.start_server(tmp_path, settings, args=["--workers", "2"]) as server:
        await server.wait_for_metric("crosstalk_calls_limit", 14)
        for _ in range(6):
            async with server.open_session() as chat:
                await chat.request_reply("My name is Private Person?")
        assert {server.get_metric('crosstalk_replies_total{mode="chat"}') for _ in range(6)} == {12}

        async with server.open_session() as chat:
            fakes.openai.script += [Fault(401)]
            await chat.request_reply("A question?")
        async with server.open_session("voice") as caller:
            assert server.get_metric("crosstalk_calls_active") == 1
            server.process.terminate()
            await caller.expect_message("ended", reason="restart", resumable=True)
        assert server.process.wait() == 0
    log = server.log.read_text()
    records = [json.loads(line) for line in log.splitlines() if line.startswith("{")]
    assert chat.ready["session"] in [record.get("session") for record in records]
    assert "Private" not in log
