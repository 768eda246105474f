"""Scenarios through the voice pipeline, with fake hosted providers that encode each word as a tone."""

import pytest

from crosstalk.scenarios.reports import format_diff
from tests.support.deepgram import run_fake_deepgram
from tests.support.providers import create_settings


@pytest.fixture
async def run_call(open_agent, openai, tmp_path):
    async with run_fake_deepgram() as deepgram:
        (persona := tmp_path / "prompts" / "brief").mkdir(parents=True)
        (persona / "skprompt.txt").write_text("Be brief.")
        (persona / "config.json").write_text('{"greeting": "Hello."}')
        settings = create_settings(
            data=tmp_path / "data",
            stt={"base_url": deepgram.url},
            tts={"base_url": deepgram.url},
            llm={"base_url": openai.url, "timeout_s": 60},
            dialog={"persona": "brief", "prompts": persona.parent},
        )
        yield await open_agent(settings, voice=True)


async def test_pause_backchannel_and_barge_in_are_spoken_and_measured(run_call, openai):
    long_reply = "We open at nine " + " ".join(f"word{index}" for index in range(40)) + " finally."
    openai.answer = lambda body: "Closed." if "holidays" in body["messages"][-1]["content"] else long_reply
    result = await run_call("""
        [[turns]]
        say = "when are [pause 0.2] you open?"
        reply = "We open at nine"
        not_reply = "finally"
        cut_in = false
        [[turns]]
        say = "okay"
        interrupt_after = "word5"
        interrupts = false
        [[turns]]
        say = "wait what about holidays?"
        interrupt_after = 1.5
        interrupts = true
        reply = "Closed."
        max_gap_s = 0.001
        [[turns]]
        say = "never spoken"
        only = "chat"
    """)
    assert (result.error, [failure.key for failure in result.failures]) == (None, ["max_gap_s"]), format_diff(result)
    question, backchannel, barge_in = result.turns
    assert (result.greeting, question.heard) == ("Hello.", "when are, you open?")
    assert (backchannel.replies, backchannel.gap_s) == ([], None)
    assert min(question.gap_s, barge_in.gap_s, barge_in.stop_s) > 0


async def test_reply_inside_a_long_pause_is_a_cut_in(run_call, openai):
    openai.answer = lambda body: "Yes."
    result = await run_call('[[turns]]\nsay = "are you open? [pause 3] today?"\ncut_in = false')
    assert [failure.key for failure in result.failures] == ["cut_in"], format_diff(result)
    assert result.turns[0].replies == ["Yes.", "Yes."]
