"""False starts: the user resumes their turn after the agent has started its reply."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crosstalk.turns import events as e
from tests.turns.simulator import LONG_REPLY, TurnSimulator

PHRASES = ["no", "that's it", "thank you", "okay", "yes", "great thanks", "um", "in green", "はい"]


@settings(max_examples=400, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.floats(0.12, 1.3), st.sampled_from(PHRASES)), min_size=2, max_size=5),
    st.floats(0.02, 0.9),
    st.floats(0.03, 0.4),
    st.floats(0, 0.4),
    st.booleans(),
    st.sampled_from(["Bye.", LONG_REPLY]),
)
def test_resumed_turn_is_answered_whole_and_no_stale_reply_continues(
    phrases, generation_s, stt_lag_s, late_s, interims, reply
):
    simulator = TurnSimulator({"": 1.0}, reply, generation_s, stt_lag_s, interrupt="never")
    end = 1.0
    for pause_s, phrase in phrases:
        end = simulator.add_user_speech(end + pause_s, phrase, late_s=late_s, interims=interims)
    simulator.run_until(end + 6)
    answered = [word.text for command in simulator.get_commands(e.StartPlayback) for word in command.words]
    assert answered == " ".join(phrase for _, phrase in phrases).split()
    assert simulator.get_times(e.StartPlayback)[-1] > end
    assert not simulator.get_commands(e.ResumePlayback)
    assert not simulator.get_commands(e.DuckPlayback)


@pytest.mark.parametrize(("offset_s", "expected"), [(0.3, True), (0.9, True), (2.0, False)])
def test_only_early_words_resume_the_turn(offset_s, expected):
    simulator = TurnSimulator(reply=LONG_REPLY)
    (start,) = simulator.run_until(simulator.add_user_speech(1, "do you sell sofas") + 0.7).get_times(e.StartPlayback)
    simulator.run_until(simulator.add_user_speech(start + offset_s, "in dark green") + 0.2)
    assert simulator.get_commands(e.StopPlayback)
    assert simulator.controller.is_turn_resumed is expected


def test_value_that_a_false_start_split_is_judged_whole():
    simulator = TurnSimulator({"": 1.0}, LONG_REPLY)
    end = simulator.add_user_speech(1, "my phone number is 415")
    (start,) = simulator.run_until(end + 2.4).get_times(e.StartPlayback)
    end = simulator.add_user_speech(start + 0.4, "five")
    simulator.add_user_speech(end + 1.2, "55 0132")
    reasons = [command.reason for command in simulator.run_until(20).get_commands(e.StartPlayback)]
    assert reasons == ["value incomplete", "value complete"]


def test_continuer_at_the_start_of_a_reply_resumes_the_turn():
    simulator = TurnSimulator(reply=LONG_REPLY)
    (start,) = simulator.run_until(simulator.add_user_speech(1, "that is right") + 0.7).get_times(e.StartPlayback)
    simulator.add_user_speech(start + 0.3, "mm-hm")
    assert not simulator.run_until(20).get_commands(e.ResumePlayback)
    assert simulator.user_turns == ["that is right", "mm-hm"]


@pytest.mark.parametrize(("offset_s", "text"), [(1.5, "thank you"), (1.5, "okay"), (1.5, "yes"), (0.7, "mm-hm")])
def test_backchannel_does_not_stop_reply(offset_s, text):
    simulator = TurnSimulator(reply=LONG_REPLY)
    (start,) = simulator.run_until(simulator.add_user_speech(1, "where is it") + 0.7).get_times(e.StartPlayback)
    simulator.add_user_speech(start + offset_s, text)
    assert simulator.run_until(20).get_commands(e.ResumePlayback) == [e.ResumePlayback("backchannel")]
    assert simulator.user_turns == ["where is it"]
