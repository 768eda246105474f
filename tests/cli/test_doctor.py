"""`crosstalk doctor`, run as a process."""

import json
import socket
import subprocess
import sys

from tests.support.server import build_environment


def run_doctor(directory, config, *args, **variables):
    (directory / "config.toml").write_text(config)
    command = [sys.executable, "-m", "crosstalk", "doctor", "--data", "data", *args]
    return subprocess.run(command, cwd=directory, env=build_environment(**variables), capture_output=True, text=True)


def test_with_no_key_a_phrase_is_spoken_and_transcribed(tmp_path):
    result = run_doctor(tmp_path, "")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "check my order" in next(line for line in result.stdout.splitlines() if "recognition" in line)
    assert "All is well" in result.stdout


def test_each_failing_provider_is_named_with_its_fix_even_behind_a_fallback(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        service = f'base_url = "http://127.0.0.1:{closed.getsockname()[1]}"\nfallback = "local"\n'
        config = "".join(f"[{section}]\n{service}" for section in ("stt", "tts", "llm"))
        result = run_doctor(tmp_path, config, "--json", DEEPGRAM_API_KEY="secret-1", OPENAI_API_KEY="secret-2")
    results = {check_result["check"]: check_result for check_result in map(json.loads, result.stdout.splitlines())}
    assert result.returncode == 1
    assert results["store"]["status"] == "ok"
    assert "DEEPGRAM_API_KEY" in results["voice"]["fix"]
    assert "OPENAI_API_KEY" in results["replies"]["fix"]
    assert results["recognition"]["status"] != "ok"
    assert [results[f"{section} fallback"]["status"] for section in ("tts", "stt", "llm")] == ["ok"] * 3
    assert "secret-" not in result.stdout + result.stderr
    assert "Traceback" not in result.stderr


def test_an_unknown_setting_is_one_line(tmp_path):
    result = run_doctor(tmp_path, "[embedded]\nwisper = 1")
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert "config.toml" in line
    assert "wisper" in line
