"""Barge-in, backchannels and echo: the user's speech during the agent's turn."""

import pytest

from crosstalk.turns import events as e
from crosstalk.turns.transcript import CALLER, Word
from tests.turns.simulator import LONG_REPLY, TurnSimulator


def start_long_reply():
    simulator = TurnSimulator()
    simulator.add_agent_speech(0)
    return simulator


def test_barge_in_ducks_then_pauses_then_stops_playback():
    simulator = start_long_reply()
    end = simulator.add_user_speech(2, "that is not my order")
    simulator.run_until()
    assert simulator.get_times(e.DuckPlayback) == [2.04]
    assert simulator.get_times(e.PausePlayback) == [pytest.approx(2.34)]
    assert simulator.get_times(e.StopPlayback) == [end + simulator.stt_lag_s]
    assert simulator.user_turns == ["that is not my order"]


@pytest.mark.parametrize("interims", [False, True])
@pytest.mark.parametrize(
    "text", ["mm-hm", "Mhmm.", "yeah okay", "Yes, okay.", "oh I see", "all right", "はい", "うん うん"]
)
def test_backchannel_does_not_interrupt_playback(text, interims):
    simulator = start_long_reply()
    simulator.add_user_speech(2, text, interims=interims)
    assert simulator.run_until(19).get_commands(e.ResumePlayback) == [e.ResumePlayback("backchannel")]
    assert not simulator.get_commands(e.StopPlayback)
    assert not simulator.user_turns


@pytest.mark.parametrize("text", ["no", "Wait.", "stop", "yes but", "okay what about Friday", "待って"])
def test_short_barge_in_stops_playback(text):
    simulator = start_long_reply()
    simulator.add_user_speech(2, text)
    assert len(simulator.run_until().get_commands(e.StopPlayback)) == 1
    assert simulator.user_turns == [text]


def test_separate_backchannels_do_not_accumulate():
    simulator = start_long_reply()
    for at in (1, 3, 5, 7, 9):
        simulator.add_user_speech(at, "yeah")
    assert len(simulator.run_until(19).get_commands(e.ResumePlayback)) == 5
    assert not simulator.get_commands(e.StopPlayback)
    assert not simulator.user_turns


def test_barge_in_after_backchannel_stops_playback():
    simulator = start_long_reply()
    simulator.add_user_speech(1, "yes okay")
    end = simulator.add_user_speech(5, "wait")
    assert simulator.run_until().get_times(e.StopPlayback) == [end + simulator.stt_lag_s]
    assert simulator.user_turns == ["wait"]


def test_backchannel_that_starts_barge_in_is_part_of_turn():
    simulator = start_long_reply()
    simulator.add_user_speech(simulator.add_user_speech(1, "yes") + 0.7, "the green sofa")
    assert simulator.run_until().user_turns == ["yes the green sofa"]


def test_playback_resumes_after_noise():
    simulator = start_long_reply()
    simulator.add_noise(2, 0.7)
    assert simulator.run_until().get_commands(e.ResumePlayback) == [e.ResumePlayback("no words")]
    assert simulator.get_times(e.ResumePlayback)[0] < 3.1
    assert not simulator.get_commands(e.StopPlayback)


def test_playback_resumes_on_stt_timeout_and_stops_on_late_transcript():
    simulator = start_long_reply()
    simulator.add_user_speech(2, "wait", late_s=2)
    assert simulator.run_until().get_times(e.ResumePlayback)[0] < simulator.get_times(e.StopPlayback)[0]


def test_repeated_noise_pauses_playback_only_twice():
    simulator = start_long_reply()
    for at in range(1, 9):
        simulator.add_noise(at, 0.5)
    assert len(simulator.run_until().get_commands(e.PausePlayback)) == 2


def test_backchannel_at_end_of_question_is_an_answer():
    simulator = TurnSimulator()
    end = simulator.add_agent_speech(0, "I found your order. Shall I cancel it for you?")
    simulator.add_user_speech(end - 0.7, "okay")
    assert simulator.run_until().user_turns == ["okay"]
    assert not simulator.get_commands(e.StopPlayback)
    assert simulator.get_times(e.StartPlayback)[0] > end


@pytest.mark.parametrize(
    ("agent_text", "before_end_s"),
    [("I found your order and it left today. Cancel it?", 1.0), ("It has left us today.", 0.5)],
)
def test_backchannel_before_question_or_during_statement_is_dropped(agent_text, before_end_s):
    simulator = TurnSimulator()
    simulator.add_user_speech(simulator.add_agent_speech(0, agent_text) - before_end_s, "okay")
    assert not simulator.run_until().user_turns


@pytest.mark.parametrize("voiced", [False, True])
@pytest.mark.parametrize("late_s", [0.05, 0.4])
def test_echo_is_neither_barge_in_nor_user_turn(late_s, voiced):
    simulator = start_long_reply()
    # An echo that the VAD takes for speech ends when playback pauses.
    simulator.add_user_speech(
        0.6 + late_s, "left our" if voiced else LONG_REPLY.split(maxsplit=2)[2], voiced=voiced, interims=True
    )
    assert not simulator.run_until(19).get_commands(e.StopPlayback)
    assert not simulator.user_turns


def test_words_that_match_the_reply_are_kept_if_the_input_has_no_echo():
    simulator = start_long_reply()
    words = (Word(CALLER, "left", 0.65, 0.95), Word(CALLER, "our", 0.95, 1.25))
    simulator.add_event(e.TranscriptReceived(1.4, words, True, 1.25, may_have_echo=False))
    assert simulator.run_until().user_turns == ["left our"]


def test_later_result_corrects_the_speaker_of_the_open_turn():
    simulator = TurnSimulator({"my": 0.01})
    end = simulator.add_user_speech(1, "where is my")
    words = (Word("caller 2", "parcel", end, end + 0.3),)
    simulator.add_event(e.TranscriptReceived(end + 0.45, words, True, end + 0.3, speaker_since=0.5))
    [playback] = simulator.run_until().get_commands(e.StartPlayback)
    assert [word.speaker for word in playback.words] == ["caller 2"] * 4


def test_barge_in_is_detected_during_echo():
    simulator = start_long_reply()
    simulator.add_user_speech(0.2, "The parcel left our warehouse", voiced=False)
    simulator.add_user_speech(2, "no not on that day")
    assert simulator.run_until().user_turns == ["no not on that day"]


def test_mistranscribed_echo_is_identified_by_speaker_label():
    simulator = TurnSimulator(reply=LONG_REPLY)
    simulator.add_user_speech(0, "where is it")
    simulator.add_user_speech(1.7, "The parcel left our warehouse", voiced=False, speaker="caller 2")
    simulator.add_user_speech(3.5, "and shoot rich shoe", speaker="caller 2")
    assert not simulator.run_until().get_commands(e.StopPlayback)
