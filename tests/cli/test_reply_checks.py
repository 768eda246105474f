"""The checks of `crosstalk doctor` on a hosted LLM, against a local server."""

import pytest

from crosstalk.cli.diagnostics import Diagnostics
from tests.support import openai_rules as rules
from tests.support.openai import Deltas, Fault, ToolCalls, run_fake_openai
from tests.support.providers import create_settings

LOOK_UP = ToolCalls(("look_up_order", {"number": "5101"}))
TOOLS_MODULE = """
from crosstalk import tool

@tool
def book_table(guest_count: int) -> str:
    raise SystemExit("the tool ran")
"""


@pytest.fixture
async def openai():
    async with run_fake_openai() as server:
        yield server


@pytest.fixture
def run_checks(openai, tmp_path, monkeypatch):
    """Return a function that runs the checks, without those of speech, and returns the results by name."""

    async def skip_check(self, settings):
        return ""

    for name in ("_check_tts", "_check_stt", "_check_predictor"):
        monkeypatch.setattr(Diagnostics, name, skip_check)

    async def run(dialog=None, **llm):
        llm = {"base_url": openai.url, "model": "fake", "timeout_s": 60} | llm
        results = []
        await Diagnostics(create_settings(data=tmp_path, llm=llm, dialog=dialog or {}), results.append).run_checks()
        return {result.check: result for result in results}

    return run


@pytest.mark.parametrize("language", ["en", "ja"])
async def test_greeting_and_tool_round_are_sent(run_checks, openai, language):
    openai.script += ["<think>Hmm.</think>Within a week.", LOOK_UP, "It arrives tomorrow."]
    results = await run_checks({"language": language})
    assert (results["replies"].status, results["tools"].status) == ("ok", "ok")
    assert '"Within a week."' in results["replies"].detail and "It arrives tomorrow." in results["tools"].detail
    messages = openai.requests[-1].body["messages"]
    assert [message["role"] for message in messages] == [
        "system",
        *["user", "assistant"] * 2,
        "tool",
        "assistant",
        "user",
    ]
    assert "support agent" in messages[0]["content"]


async def test_own_tool_is_offered_but_not_run(run_checks, openai, tmp_path, monkeypatch):
    (tmp_path / "doctor_tools.py").write_text(TOOLS_MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    openai.script += ["Hello.", ToolCalls(("book_table", {"guest_count": 2})), "Booked."]
    results = await run_checks({"persona": "talk", "tools": ["doctor_tools"]})
    assert results["tools"].status == "ok" and "book_table" in results["tools"].detail


async def test_model_that_calls_no_tool_gets_a_warning(run_checks, openai):
    assert (await run_checks())["tools"].status == "warning"
    assert openai.requests[-1].body["messages"][-1]["role"] == "tool"


@pytest.mark.parametrize(
    ("fault", "options", "status", "detail"),
    [
        (None, {}, "ok", "From the fallback."),
        (401, {}, "warning", "refused the key"),
        (None, {"api_key_env": "UNSET_KEY"}, "failed", "UNSET_KEY"),
    ],
)
async def test_fallback_is_checked_by_itself(run_checks, fault, options, status, detail):
    async with run_fake_openai() as other:
        other.script.append(Fault(fault) if fault else "From the fallback.")
        results = await run_checks(fallback={"provider": "openai", "base_url": other.url} | options)
    result = results["llm fallback"]
    assert (results["replies"].status, result.status) == ("ok", status)
    assert detail in result.detail and ("llm.fallback" in result.fix) == (status != "ok")


def refuse_signatures(body):
    return (400, "Corrupted thought signature.") if body["messages"][-1]["role"] == "tool" else None


@pytest.mark.parametrize(
    ("rule", "script", "check", "cause"),
    [
        (rules.refuse_tools_with_reasoning, [], "replies", "/v1/responses"),
        (lambda body: (500, "Conversation roles must alternate"), [], "replies", "must alternate"),
        (lambda body: (404, "model 'fake' not found"), [], "replies", "no such model"),
        (rules.require_tool_results, [Deltas("<think>Hmm", finish_reason="length")], "replies", "max_tokens"),
        (rules.require_tool_results, [Deltas("<think>Hmm.</think>")], "replies", "no reply"),
        (refuse_signatures, ["Hello.", LOOK_UP], "tools", "thought signature"),
        (rules.refuse_tools, [], "tools", "no tool support"),
    ],
)
async def test_failure_is_reported_with_its_cause(run_checks, openai, rule, script, check, cause):
    openai.paths, openai.script = ("/chat/completions",), list(script)
    openai.rules.append(rule)
    result = (await run_checks(parameters={"reasoning_effort": "low"}))[check]
    assert result.status == "failed" and cause in result.detail
