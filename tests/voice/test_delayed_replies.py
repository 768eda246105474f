"""Calls whose reply waits for a write or for the model, on a virtual clock."""

import asyncio

import pytest

from crosstalk.config.providers import LLMSettings
from crosstalk.errors import ProviderError
from crosstalk.i18n import get_message
from tests.voice.harness import CallHarness


class DeskHarness(CallHarness):
    @staticmethod
    def select_persona(agent):
        return "desk"


@pytest.mark.parametrize("tts_fails", [False, True])
def test_spoken_message_is_stored_and_acknowledged(run_with_virtual_clock, tmp_path, tts_fails):
    @run_with_virtual_clock
    async def run_scenario():
        async with DeskHarness().start_call(tmp_path) as harness:
            harness.tts.is_failing = tts_fails
            await harness.speak_text("can someone call me back on 555 010 0199")
            (reply,) = await harness.wait_for_replies(1)
            assert reply.startswith("Thank you. Our staff have your message.")
            assert [note.text for note in (await harness.store.list_notes()).items] == [
                "can someone call me back on 555 010 0199"
            ]


def test_delayed_reply_starts_with_waiting_notice(run_with_virtual_clock, tmp_path):
    @run_with_virtual_clock
    async def run_scenario():
        async with CallHarness().start_call(tmp_path) as harness:
            harness.model.replies, harness.model.word_s = ["Tomorrow."], 8
            await harness.speak_text("where is it")
            speech_end = harness.now
            assert await harness.wait_for_replies(1) == [f"{get_message('dialog.waiting', 'en')} Tomorrow."]
            assert harness.get_output_peak(speech_end, speech_end + 3.5) > 0
            assert harness.final_replies[0]["timings"]["gap_ms"] is None


def test_waiting_notice_does_not_delay_the_apology_for_an_llm_timeout(run_with_virtual_clock, tmp_path):
    async def time_out(request):
        await asyncio.sleep(LLMSettings().timeout_s)
        raise ProviderError("The reply model did not answer in time")
        yield

    @run_with_virtual_clock
    async def run_scenario():
        harness = CallHarness()
        harness.model.reply = time_out
        async with harness.start_call(tmp_path):
            request_time = harness.now
            harness.pipeline.push_text("where is it")
            await harness.wait_for_word("Sorry,")
            assert harness.now - request_time < 5
            assert (await harness.wait_for_replies(1))[0].startswith("One moment, please. Sorry,")


def test_answer_follows_the_first_sentence_of_the_waiting_notice(run_with_virtual_clock, tmp_path):
    @run_with_virtual_clock
    async def run_scenario():
        async with CallHarness().start_call(tmp_path) as harness:
            harness.model.replies, harness.model.word_s = ["Tomorrow."], 3
            harness.pipeline.push_text("where is it")
            assert await harness.wait_for_replies(1) == ["One moment, please. Tomorrow."]
            assert harness.conversation.history[-1].content == "Tomorrow."
