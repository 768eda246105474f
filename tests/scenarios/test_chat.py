"""Scenarios in chat, with a fake hosted LLM that follows a script."""

import json
from datetime import datetime

import pytest

import crosstalk
from crosstalk.scenarios.reports import format_diff
from tests.support.openai import Fault, ToolCalls

CANCEL = ToolCalls(("cancel_booking", {"number": 7}))
CANCELLATION = """
[[turns]]
say = "Cancel booking 7"
reply = "Shall I go ahead?"
not_called = "cancel_booking"
[[turns]]
say = "Yes"
called.cancel_booking = { number = 7 }
"""


@pytest.fixture
def cancelled_numbers():
    return []


@pytest.fixture
async def run_scenario(open_agent, hosted_settings, cancelled_numbers):
    @crosstalk.tool
    def cancel_booking(number: int) -> str:
        cancelled_numbers.append(number)
        return "It is cancelled."

    @crosstalk.tool(read_only=True)
    def get_year() -> int:
        return datetime.now().year

    @crosstalk.tool(read_only=True)
    def get_price() -> int:
        raise KeyError("lamp")

    return await open_agent(hosted_settings, [cancel_booking, get_year, get_price])


async def test_tool_counts_as_called_only_once_it_is_confirmed(run_scenario, openai, cancelled_numbers):
    openai.script += [CANCEL, "Done."]
    result = await run_scenario(CANCELLATION)
    assert result.passed, result
    assert cancelled_numbers == [7]


async def test_stub_replaces_the_tool_in_its_own_scenario_only(run_scenario, openai, cancelled_numbers):
    openai.script += [CANCEL, "Sorry.", CANCEL, "Done."]
    result = await run_scenario('[[stubs]]\ntool = "cancel_booking"\nerror = "Too late."' + CANCELLATION)
    assert result.passed, result
    assert "Too late." in openai.requests[-1].body["messages"][-1]["content"]
    assert cancelled_numbers == []
    await run_scenario(CANCELLATION)
    assert cancelled_numbers == [7]


async def test_call_that_no_stub_matches_fails_and_never_reaches_the_tool(run_scenario, openai, cancelled_numbers):
    openai.script += [CANCEL, "Sorry."]
    result = await run_scenario('[[stubs]]\ntool = "cancel_booking"\narguments.number = 8' + CANCELLATION)
    assert [(failure.key, failure.actual) for failure in result.failures] == [("stubs", "cancel_booking(number=7)")]
    assert cancelled_numbers == []


async def test_each_false_assertion_is_reported(run_scenario, openai):
    openai.script += [CANCEL, "Done."]
    result = await run_scenario("""
        [[turns]]
        say = "Cancel booking 7"
        called = "cancel_booking"
        [[turns]]
        say = "Yes"
        reply = "refund"
        not_reply = "done"
        called.cancel_booking = [{ number = 7 }, { number = 7 }, { number = 8 }]
        message = true
        [expect]
        not_called = "cancel_booking"
    """)
    keys = [failure.key for failure in result.failures]
    assert keys == ["called", "reply", "not_reply", "called", "called", "message", "not_called"]


async def test_mistyped_tool_is_an_error_before_any_turn(run_scenario, openai):
    result = await run_scenario('[[stubs]]\ntool = "cancel_bookings"' + CANCELLATION)
    assert result.error == "unknown tool 'cancel_bookings': did you mean cancel_booking?"
    assert not result.turns


async def test_now_sets_the_clock_of_the_agent_and_its_tools(run_scenario, openai):
    openai.script += [ToolCalls(("get_year", {})), "It is 2019."]
    result = await run_scenario('now = 2019-06-03\n[[turns]]\nsay = "Which year is it?"')
    assert result.turns[0].calls[0].result == 2019
    assert "Monday 2019-06-03" in openai.requests[-1].body["messages"][0]["content"]
    assert datetime.now().year > 2019


async def test_silent_agent_times_out_and_the_next_scenario_runs(run_scenario, openai):
    openai.script.append(Fault("hang"))
    assert (await run_scenario('timeout_s = 0.2\n[[turns]]\nsay = "first"')).error == "no reply within timeout_s = 0.2"
    openai.script.clear()
    assert (await run_scenario('[[turns]]\nsay = "second"\nreply = "Hello"')).passed


async def test_failed_llm_is_an_error_although_no_assertion_is_false(run_scenario, openai):
    openai.script.append(Fault(401))
    result = await run_scenario('[[turns]]\nsay = "Hello"\nnot_called = "cancel_booking"')
    assert "could not generate its reply to turn 1" in result.error


async def test_diff_shows_what_a_tool_raised(run_scenario, openai):
    openai.script += [ToolCalls(("get_price", {})), "Sorry."]
    result = await run_scenario('[[turns]]\nsay = "How much?"')
    assert f"get_price: KeyError('lamp') at {__file__}:" in format_diff(result)


async def test_simulated_customer_pursues_the_goal_and_the_judge_sees_the_tool_call(run_scenario, openai):
    verdict = '```json\n{"passed": false, "reason": "No refund was mentioned."}\n```'
    openai.script += ["Cancel booking 7.", CANCEL, "Yes.", "Done.", "[END]", '{"passed": true}', verdict]
    result = await run_scenario("""
        goal = "Cancel booking 7."
        [expect]
        called = "cancel_booking"
        judge = ["The agent is polite.", "The agent mentions the refund."]
    """)
    assert [turn.said for turn in result.turns] == ["Cancel booking 7.", "Yes."]
    assert [(item.expected, item.actual) for item in result.failures] == [
        ("The agent mentions the refund.", "No refund was mentioned.")
    ]
    chat_bodies = [request.body for request in openai.requests if request.path.endswith("/chat/completions")]
    assert "Your goal: Cancel booking 7." in chat_bodies[0]["messages"][0]["content"]
    assert [message["role"] for message in chat_bodies[2]["messages"][1:]] == ["user", "assistant", "user"]
    task = json.loads(chat_bodies[-1]["messages"][-1]["content"])
    assert task["conversation"][2]["tool_calls"][0]["arguments"] == {"number": 7}


async def test_simulated_customer_that_never_finishes_fails_at_max_turns(run_scenario):
    result = await run_scenario('goal = "Chat for ever."\nmax_turns = 2')
    assert (len(result.turns), [failure.key for failure in result.failures]) == (2, ["max_turns"])


async def test_judge_without_a_verdict_is_an_error_and_not_a_pass(run_scenario):
    result = await run_scenario('[[turns]]\nsay = "Hello"\njudge = "The agent is polite."')
    assert "not a JSON verdict" in result.error
