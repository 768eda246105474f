"""Whole calls through the pipeline, on a virtual clock."""

import asyncio
import gc
import random

import numpy as np
import pytest

from crosstalk.errors import ProviderError
from crosstalk.store.queries import build_turn_columns
from crosstalk.turns.events import TurnOptions
from crosstalk.voice.audio_recorder import AudioRecorder
from tests.voice.harness import REPLY, WORD_S, CallHarness


def test_reply_is_played_stored_and_timed(run_with_virtual_clock, tmp_path):
    @run_with_virtual_clock
    async def run_scenario():
        async with CallHarness().start_call(tmp_path, greet=True, send_predictions=True) as harness:
            (greeting,) = await harness.wait_for_replies(1)
            await harness.speak_text("where is my parcel")
            end = harness.now
            assert await harness.wait_for_replies(2) == [greeting, REPLY]
            turns = await harness.store.list_turns(harness.conversation.session.id)
            assert [turn.text for turn in turns] == [greeting, "where is my parcel", REPLY]
            assert [word.text for word in turns[2].words] == REPLY.split()
            gap_s = turns[2].timings.gap_ms / 1000
            assert (
                harness.get_output_peak(end, end + gap_s - 0.05) == 0 < harness.get_output_peak(end, end + gap_s + 0.05)
            )
            assert all(value > 0 for value in harness.final_replies[1]["timings"].values())
            assert [m["text"] for m in harness.get_messages("transcript") if m["final"]] == ["where is my parcel"]
            assert harness.get_messages("prediction")[0]["p_change"] == 0.999


def test_first_clause_and_remainder_are_two_tts_requests(run_with_virtual_clock, tmp_path):
    @run_with_virtual_clock
    async def run_scenario():
        async with CallHarness().start_call(tmp_path) as harness:
            await harness.speak_text("where is it")
            await harness.wait_for_replies(1)
            assert harness.tts.requests[:2] == [chunk.strip() for chunk in REPLY.replace(",", ",|").split("|")]


@pytest.mark.parametrize("word_index", range(len(REPLY.split()) - 4))
def test_history_has_exactly_the_played_words_after_barge_in(run_with_virtual_clock, tmp_path, word_index):
    @run_with_virtual_clock
    async def run_scenario():
        async with CallHarness().start_call(tmp_path) as harness:
            await harness.speak_text("where is it")
            await harness.wait_for_word(" ".join(REPLY.split()[: word_index + 1]))
            start_index = np.flatnonzero(harness.output_samples)[0]
            await asyncio.sleep(0.13)
            await harness.speak_text("no not that")
            played_text, _ = await harness.wait_for_replies(2)
            played_length = (
                np.flatnonzero(harness.output_samples[: start_index + round((word_index + 4.5) * WORD_S * 16000)])[-1]
                - start_index
            )
            assert played_text == " ".join(REPLY.split()[: round(played_length / 16000 / WORD_S)])
            assert harness.final_replies[0]["interrupted"]
            assert harness.model.requests[-1] == [
                ("user", "where is it"),
                ("assistant", f"{played_text}—"),
                ("user", "no not that"),
            ]


@pytest.mark.parametrize("ignores_cancellation", [False, True])
def test_reply_interrupted_during_generation_never_plays_again(run_with_virtual_clock, tmp_path, ignores_cancellation):
    @run_with_virtual_clock
    async def run_scenario():
        async with CallHarness().start_call(tmp_path) as harness:
            harness.model.ignores_cancellation = harness.tts.ignores_cancellation = ignores_cancellation
            harness.model.replies, harness.model.word_s = ["Old news first, " + "old. " * 60, "Fresh."], 0.15
            await harness.speak_text("where is it")
            await harness.wait_for_word("first,")
            await harness.speak_text("no stop")
            stopped = harness.now
            assert (await harness.wait_for_replies(2))[1] == "Fresh."
            await asyncio.sleep(12)
            audible_indexes = np.flatnonzero(harness.output_samples[round(stopped * 16000) :])
            assert (audible_indexes[-1] - audible_indexes[0]) / 16000 == pytest.approx(WORD_S, abs=0.02)
            assert len(harness.final_replies) == 2


def test_cancelled_generation_is_neither_played_nor_stored(run_with_virtual_clock, tmp_path):
    @run_with_virtual_clock
    async def run_scenario():
        async with CallHarness().start_call(tmp_path) as harness:
            harness.model.replies = ["Stale.", "Green it is."]
            await harness.speak_text("I want the sofa")
            await harness.wait_until(lambda: harness.tts.requests)
            await harness.speak_text("in green")
            assert harness.get_output_peak(0, harness.now) == 0
            assert await harness.wait_for_replies(1) == ["Green it is."]
            assert harness.model.requests[-1] == [("user", "I want the sofa in green")]
            assert len(await harness.conversation.get_transcript()) == 2


@pytest.mark.parametrize("recognised", [True, False], ids=["backchannel", "mumble"])
def test_paused_word_restarts_at_full_volume(run_with_virtual_clock, tmp_path, recognised):
    @run_with_virtual_clock
    async def run_scenario():
        async with CallHarness().start_call(tmp_path) as harness:
            await harness.speak_text("where is it")
            await harness.wait_for_word("should")
            onset = harness.now
            await harness.speak_text("yeah okay", recognised=recognised)
            assert await harness.wait_for_replies(1) == [REPLY]
            assert 0 < harness.get_output_peak(onset + 0.2, onset + 0.4) < harness.get_output_peak(0, onset) / 4
            assert harness.get_output_peak(onset + 0.55, onset + 0.75) == 0
            assert harness.get_output_peak(onset + 0.9, onset + 1.5) > harness.get_output_peak(0, onset) / 2
            spoken_s = (
                np.count_nonzero(
                    np.abs(harness.output_samples[: len(harness.output_samples) // 80 * 80]).reshape(-1, 80).max(1)
                )
                / 200
            )
            assert 0 < spoken_s - len(REPLY.split()) * WORD_S <= WORD_S + 0.02
            assert not harness.get_messages("clear")


@pytest.mark.parametrize("echo", [(0.05, 10), (0.2, 10), (0.4, 10), (0.05, 30), (0.25, 20), (0.4, 30)])
def test_echo_does_not_duck_playback_but_barge_in_does(run_with_virtual_clock, tmp_path, echo):
    @run_with_virtual_clock
    async def run_scenario():
        async with CallHarness(echo=echo).start_call(tmp_path) as harness:
            for count in (1, 2):
                await harness.speak_text("where is it")
                assert await harness.wait_for_replies(count) == [REPLY] * count
                await asyncio.sleep(3)
            assert "yielding" not in [message["state"] for message in harness.get_messages("floor")]
            await harness.speak_text("where is it")
            await harness.wait_for_word("and")
            await harness.speak_text("wait a moment")
            assert "yielding" in [message["state"] for message in harness.get_messages("floor")]
            await harness.wait_for_replies(4)
            assert harness.final_replies[2]["interrupted"]


def test_decisions_are_equal_at_every_sample_rate(run_with_virtual_clock, tmp_path):
    async def run_call(rate):
        async with CallHarness(rate).start_call(tmp_path) as harness:
            await harness.speak_text("I want a")
            await asyncio.sleep(1)
            await harness.speak_text("sofa")
            await harness.wait_for_word("should")
            await harness.speak_text("yeah okay")
            await harness.wait_for_word("near")
            await harness.speak_text("no wait")
            replies = await harness.wait_for_replies(2)
            harness.pipeline.hang_up()
            await harness.pipeline_task
            await asyncio.sleep(1)
            return replies, [
                tag for tag in await harness.list_stored_tags() if tag in ("Speak", "Pause", "Resume", "Stop")
            ]

    results = [run_with_virtual_clock(lambda rate=rate: run_call(rate)) for rate in (8000, 16000, 44100, 48000)]
    assert results[0][1] == ["Speak", "Pause", "Resume", "Pause", "Stop", "Speak"]
    assert results == results[:1] * 4


def test_clock_keeps_running_when_input_stalls(run_with_virtual_clock, tmp_path):
    @run_with_virtual_clock
    async def run_scenario():
        async with CallHarness().start_call(tmp_path) as harness:
            await harness.speak_text("where is it")
            harness.is_input_enabled = False
            assert await harness.wait_for_replies(1) == [REPLY]


@pytest.mark.parametrize("stall_s", [0.4, 0.7, 1.4])
def test_network_stall_inside_speech_does_not_end_the_turn(run_with_virtual_clock, tmp_path, stall_s):
    @run_with_virtual_clock
    async def run_scenario():
        async with CallHarness().start_call(tmp_path) as harness:
            speech = asyncio.create_task(harness.speak_text("where is the sofa that I ordered from you last week"))
            await asyncio.sleep(1)
            delayed_frames, push_audio = [], harness.pipeline.push_audio
            harness.pipeline.push_audio = delayed_frames.append
            await asyncio.sleep(stall_s)
            assert harness.pipeline._input.is_user_speaking
            harness.pipeline.push_audio = push_audio
            push_audio(b"".join(delayed_frames))
            await speech
            assert await harness.wait_for_replies(1) == [REPLY]
            assert [message["final"] for message in harness.get_messages("transcript")].count(True) == 1


def test_client_that_sends_only_speech_is_answered_without_the_network_allowance(run_with_virtual_clock, tmp_path):
    @run_with_virtual_clock
    async def run_scenario():
        async with CallHarness().start_call(tmp_path) as harness:
            harness.is_input_enabled = False
            await asyncio.sleep(3)
            harness.is_input_enabled = True
            await harness.speak_text("where is it")
            harness.is_input_enabled = False
            await harness.wait_until(lambda: harness.get_messages("reply"), timeout_s=1.2)


def test_silent_call_uses_constant_memory_and_ends_after_check_in(run_with_virtual_clock, tmp_path):
    @run_with_virtual_clock
    async def run_scenario():
        options = TurnOptions(check_in_after_s=3600)
        async with CallHarness().start_call(tmp_path, options=options) as harness:
            harness.is_input_enabled = False
            await asyncio.sleep(60)
            gc.collect()
            before = len(gc.get_objects())
            await asyncio.sleep(3500)
            gc.collect()
            assert len(gc.get_objects()) - before < 500  # of 175,000 frames
            harness.write_audio = lambda pcm: None
            assert await harness.pipeline_task == "hang_up"
            assert len(harness.final_replies) == 2


def test_typed_message_interrupts_reply_and_is_answered_aloud(run_with_virtual_clock, tmp_path):
    @run_with_virtual_clock
    async def run_scenario():
        async with CallHarness().start_call(tmp_path) as harness:
            await harness.speak_text("where is it")
            await harness.wait_for_word("Monday,")
            harness.pipeline.push_text("order 12")
            harness.pipeline.push_text("sorry, 13")
            assert await harness.wait_for_replies(3) == ["Your parcel left", "", REPLY]
            assert [text for _, text in harness.model.requests[-1]][1:] == [
                "Your parcel left—",
                "order 12",
                "sorry, 13",
            ]


@pytest.mark.parametrize("seed", range(6))
def test_history_order_does_not_depend_on_task_scheduling(run_with_virtual_clock, tmp_path, seed):
    rng = random.Random(seed)

    def create_delayed_task(loop, coroutine, **options):
        """Start each task up to 20 loop iterations late, so that tasks do not start in the order of their creation."""

        async def run_later():
            for _ in range(rng.randrange(20)):
                await asyncio.sleep(0)
            return await coroutine

        task = asyncio.Task(run_later(), loop=loop, **options)
        task.add_done_callback(lambda _: coroutine.close())  # it may have been cancelled before it started
        return task

    @run_with_virtual_clock
    async def run_scenario():
        async with CallHarness().start_call(tmp_path) as harness:
            asyncio.get_running_loop().set_task_factory(create_delayed_task)
            await harness.speak_text("where is it")
            await harness.wait_for_word("Monday,")
            harness.pipeline.push_text("the blue one")
            await harness.wait_for_word("should")
            await harness.speak_text("no not that")
            replies = await harness.wait_for_replies(3)
            expected = ["where is it", "Your parcel left", "the blue one", replies[1], "no not that", REPLY]
            assert [turn.text for turn in await harness.conversation.get_transcript()] == expected
            assert [text.rstrip("—") for _, text in harness.model.requests[-1]] == expected[:-1]


def test_hang_up_stores_truncated_reply_and_unanswered_words(run_with_virtual_clock, tmp_path):
    @run_with_virtual_clock
    async def run_scenario():
        async with CallHarness().start_call(tmp_path) as harness:
            await harness.speak_text("where is it")
            await harness.wait_for_word("Monday,")
            await harness.speak_text("wait I need a")
            await asyncio.sleep(0.5)
            harness.pipeline.hang_up()
            assert await harness.pipeline_task is None
            turns = await harness.conversation.get_transcript()
            assert [(turn.text, turn.cut) for turn in turns[1:]] == [
                (harness.final_replies[0]["text"], True),
                ("wait I need a", False),
            ]


def test_stt_outage_is_announced_once_and_typing_still_works(run_with_virtual_clock, tmp_path):
    @run_with_virtual_clock
    async def run_scenario():
        harness = CallHarness()
        harness.stt.is_failing = True
        async with harness.start_call(tmp_path):
            await asyncio.sleep(15)
            assert len(harness.final_replies) == len(harness.get_messages("error")) == 1
            assert harness.get_output_peak(0, 5) > 0
            harness.pipeline.push_text("hello")
            assert (await harness.wait_for_replies(2))[1] == REPLY


def test_llm_failure_plays_apology(run_with_virtual_clock, tmp_path):
    @run_with_virtual_clock
    async def run_scenario():
        async with CallHarness().start_call(tmp_path) as harness:
            harness.model.replies = [ProviderError("The model is down.")]
            await harness.speak_text("where is it")
            assert "orry" in (await harness.wait_for_replies(1))[0]
            assert harness.get_output_peak(0, 5) > 0


def test_tts_failure_sends_reply_text_and_plays_apology(run_with_virtual_clock, tmp_path):
    @run_with_virtual_clock
    async def run_scenario():
        async with CallHarness().start_call(tmp_path, greet=True) as harness:
            await harness.wait_for_replies(1)
            await asyncio.sleep(2)
            harness.tts.is_failing = True
            await harness.speak_text("where is it")
            asked = harness.now
            assert (await harness.wait_for_replies(2))[1] == REPLY
            assert "The voice is down." in harness.get_messages("error")[0]["message"]
            assert harness.get_output_peak(asked, asked + 5) > 0
            harness.tts.is_failing = False
            await harness.speak_text("where is it")
            await harness.wait_for_word("evening.")


def test_voice_can_change_during_call(run_with_virtual_clock, tmp_path):
    @run_with_virtual_clock
    async def run_scenario():
        async with CallHarness().start_call(tmp_path) as harness:
            harness.pipeline.set_voice("b")
            await harness.speak_text("where is it")
            assert await harness.wait_for_replies(1) == [REPLY]
            assert harness.tts.voice_id == "b"


def test_recording_has_user_left_and_agent_right(run_with_virtual_clock, tmp_path):
    chunks = []

    @run_with_virtual_clock
    async def run_scenario():
        async with CallHarness().start_call(tmp_path, audio_recorder=AudioRecorder(16000, chunks.append)) as harness:
            await harness.speak_text("where is it")
            await harness.wait_for_replies(1)

    loud = np.abs(np.frombuffer(b"".join(chunks), "<i2").reshape(-1, 2)) > 1000
    assert np.flatnonzero(loud[:, 0])[-1] < np.flatnonzero(loud[:, 1])[0]


@pytest.mark.parametrize(("cause", "is_interruption"), [("hang_up", False), ("stt_failure", False), ("message", True)])
def test_only_user_actions_mark_reply_as_interrupted(run_with_virtual_clock, tmp_path, cause, is_interruption):
    @run_with_virtual_clock
    async def run_scenario():
        async with CallHarness().start_call(tmp_path) as harness:
            await harness.speak_text("where is it")
            await harness.wait_for_word("should")
            if cause == "hang_up":
                harness.pipeline.hang_up()
            elif cause == "stt_failure":
                harness.stt.close_stream()
            else:
                harness.pipeline.push_text("never mind")
            await harness.wait_for_replies(1)
            turn = (await harness.conversation.get_transcript())[1]
            assert turn.text == "Your parcel left Monday, and"
            assert harness.final_replies[0]["interrupted"] is is_interruption
            assert (turn.cut, turn.aborted) == (is_interruption, not is_interruption)
            assert build_turn_columns(turn)["cut"] is is_interruption
