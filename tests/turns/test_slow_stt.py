"""The agent neither interrupts, checks in nor hangs up because STT is behind the caller."""

import pytest

from crosstalk.turns import events as e
from crosstalk.turns.transcript import CALLER, Word
from tests.turns.simulator import TurnSimulator


def add_monologue(simulator, start, end):
    """Schedule voice activity with a dip of 0.1 s in every second."""
    for second in range(start, end):
        simulator.add_voice_activity(second, 0.9)


def add_final_word(simulator, at, text, start, end):
    simulator.add_event(e.TranscriptReceived(at, (Word(CALLER, text, start, end),), True, end))


def test_ten_minute_monologue_with_late_results_is_one_turn():
    simulator = TurnSimulator()
    add_monologue(simulator, 1, 601)
    for end in range(11, 602, 10):
        add_final_word(simulator, min(end + 15, 603), f"word{end}", end - 10, end - 0.1)
    simulator.run_until(610)
    assert simulator.get_commands(e.PlayPrompt) == []
    assert simulator.user_turns == [" ".join(f"word{end}" for end in range(11, 602, 10))]


def test_speech_without_any_result_postpones_the_check_in():
    simulator = TurnSimulator()
    add_monologue(simulator, 1, 120)
    assert simulator.run_until(120).get_commands(e.PlayPrompt) == []


def test_goodbye_waits_for_the_late_words_of_speech_that_overlaps_it():
    goodbye_at = TurnSimulator().run_until(60).get_times(e.PlayPrompt)[1]
    simulator = TurnSimulator()
    simulator.add_user_speech(goodbye_at + 0.05, "wait I am still here", late_s=8)
    simulator.run_until(goodbye_at + 15)
    assert simulator.get_commands(e.ResumePlayback) == []
    assert simulator.user_turns == ["wait I am still here"]


def test_endless_noise_ends_the_call():
    simulator = TurnSimulator()
    simulator.add_event(e.SpeechStarted(1))
    assert simulator.run_until(600).get_commands(e.PlayPrompt) == [e.PlayPrompt("check_in"), e.PlayPrompt("goodbye")]


@pytest.mark.parametrize(("has_empty_results", "reply_time"), [(True, 8), (False, 33)])
def test_endless_voice_activity_ends_the_turn_sooner_if_stt_is_current(has_empty_results, reply_time):
    simulator = TurnSimulator()
    simulator.add_event(e.SpeechStarted(1))
    simulator.add_user_speech(1, "where is my parcel", voiced=False)
    for at in range(3, 40) if has_empty_results else ():
        simulator.add_event(e.TranscriptReceived(at, (), False, at - 0.2))
    assert simulator.run_until(40).user_turns == ["where is my parcel"]
    assert simulator.get_times(e.StartPlayback) == [pytest.approx(reply_time, abs=0.5)]
