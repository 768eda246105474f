"""Endpointing: when the user's turn ends and the agent's reply starts."""

from itertools import pairwise

import pytest

from crosstalk.desk.turn_taking import add_dictation_cues
from crosstalk.turns import events as e
from crosstalk.turns.endpointing import HOLD_SURVIVAL, compute_endpointing_delay, compute_p_change_after_silence
from crosstalk.turns.event_log import decode_entries
from crosstalk.turns.events import TurnOptions
from crosstalk.turns.transcript import CALLER, Word
from tests.turns.simulator import TurnSimulator


def create_words(text):
    return [Word(CALLER, word, index, index + 1) for index, word in enumerate(text.split())]


def test_complete_request_is_answered_when_generation_is_ready():
    simulator = TurnSimulator()
    end = simulator.add_user_speech(1, "where is my parcel")
    assert simulator.run_until().get_times(e.StartPlayback) == [
        pytest.approx(end + simulator.stt_lag_s + simulator.generation_s)
    ]


def test_gap_is_maximum_of_delay_and_provider_latency():
    simulator = TurnSimulator({"card": 0.5})
    end = simulator.add_user_speech(1, "I lost my card")
    delay_s, _ = compute_endpointing_delay(create_words("I lost my card"), "", 0.5, TurnOptions())
    assert simulator.run_until().get_times(e.StartPlayback) == [pytest.approx(end + delay_s)]


def test_long_pause_inside_sentence_starts_no_generation():
    simulator = TurnSimulator({"for a": 0.03})
    simulator.add_user_speech(simulator.add_user_speech(1, "I am looking for a") + 1.5, "sofa")
    assert simulator.run_until().user_turns == ["I am looking for a sofa"]
    assert len(simulator.get_commands(e.StartGeneration)) == 1


def test_incomplete_sentence_is_answered_after_long_delay():
    simulator = TurnSimulator({"for a": 0.0})
    end = simulator.add_user_speech(1, "I am looking for a")
    assert end + 2 < simulator.run_until().get_times(e.StartPlayback)[0] < end + 4


def test_delay_never_increases_with_p_change():
    delays = [
        compute_endpointing_delay(create_words("well then"), "", step / 100, TurnOptions())[0] for step in range(101)
    ]
    assert all(before >= after for before, after in pairwise(delays))
    assert delays[0] > 4 * delays[-1]


def test_p_change_rises_with_silence():
    silence_s, share = HOLD_SURVIVAL[2]
    assert compute_p_change_after_silence(0.2, 0.05) == pytest.approx(0.2)
    assert compute_p_change_after_silence(0.2, silence_s) == pytest.approx(0.2 / (0.2 + 0.8 * share))
    assert [compute_p_change_after_silence(p_change, 60) for p_change in (0, 1)] == [0, 1]


def test_default_delay_applies_without_prediction():
    simulator = TurnSimulator({"": None}, generation_s=0.1)
    simulator.add_user_speech(simulator.add_user_speech(1, "注文を") + 0.8, "確認したいです")
    assert simulator.run_until().user_turns == ["注文を確認したいです"]


def test_speech_just_before_playback_cancels_generation():
    simulator = TurnSimulator()
    simulator.add_user_speech(simulator.add_user_speech(1, "I want a sofa") + 0.58, "in green")
    assert simulator.run_until().user_turns == ["I want a sofa in green"]
    assert [command.generation_id for command in simulator.get_commands(e.CancelGeneration)] == [1]


def test_speech_just_after_playback_starts_clears_audio():
    simulator = TurnSimulator()
    resumed = simulator.add_user_speech(1, "I want a sofa") + 0.7
    simulator.add_user_speech(resumed, "in green")
    assert simulator.run_until().get_commands(e.PausePlayback) == [e.PausePlayback(clear_audio=True)]
    assert simulator.get_times(e.PausePlayback)[0] < resumed + 0.05
    assert simulator.user_turns == ["I want a sofa", "in green"]


def test_delay_is_longer_after_false_start():
    simulator = TurnSimulator({"and": 0.35})
    delay_s, _ = compute_endpointing_delay(create_words("parking and"), "", 0.35, TurnOptions())
    end = simulator.add_user_speech(1, "do they have free")
    end = simulator.add_user_speech(end + 0.9, "parking and")
    simulator.add_user_speech(end + 1.3 * delay_s, "breakfast")
    assert simulator.run_until().user_turns == ["do they have free", "parking and breakfast"]


def test_cough_after_turn_does_not_cancel_generation():
    simulator = TurnSimulator()
    simulator.add_noise(simulator.add_user_speech(1, "where is my parcel") + 0.4, 0.2)
    assert simulator.run_until().user_turns == ["where is my parcel"]
    assert len(simulator.get_commands(e.StartGeneration)) == 1


def test_word_missed_by_vad_is_answered_without_extra_delay():
    simulator = TurnSimulator()
    end = simulator.add_user_speech(simulator.add_agent_speech(0, "Shall I look it up?") + 0.5, "sure", voiced=False)
    assert simulator.run_until().get_times(e.StartPlayback) == [
        pytest.approx(end + simulator.stt_lag_s + simulator.generation_s)
    ]


@pytest.mark.parametrize("interims", [False, True])
@pytest.mark.parametrize("late_s", [0.5, 1, 2, 3])
def test_late_final_transcript_gets_exactly_one_reply(late_s, interims):
    simulator = TurnSimulator()
    simulator.add_user_speech(1, "where is my parcel", late_s=late_s, interims=interims)
    assert simulator.run_until().user_turns == ["where is my parcel"]
    assert not simulator.get_commands(e.StopPlayback)
    assert not simulator.get_commands(e.PlayPrompt)


def test_partial_turn_is_not_answered_while_final_transcript_is_pending():
    simulator = TurnSimulator()
    simulator.add_user_speech(simulator.add_user_speech(1, "I want a sofa") + 0.3, "in green", late_s=2.8)
    assert simulator.run_until().user_turns == ["I want a sofa in green"]


def test_unrecognized_speech_prompts_ask_again_once():
    simulator = TurnSimulator()
    simulator.add_noise(1, 0.9)
    simulator.add_noise(7, 0.9)
    assert simulator.run_until().get_commands(e.PlayPrompt) == [e.PlayPrompt("ask_again")]


def test_withdrawn_transcript_prompts_ask_again():
    simulator = TurnSimulator()
    simulator.add_noise(1, 1.2)
    simulator.add_event(e.TranscriptReceived(2.0, (Word(CALLER, "below", 1, 1.4),), False, 1.8))
    assert simulator.run_until(10).get_commands(e.PlayPrompt) == [e.PlayPrompt("ask_again")]


def test_short_noise_does_not_prompt():
    simulator = TurnSimulator()
    simulator.add_noise(1, 0.2)
    assert not simulator.run_until().get_commands(e.PlayPrompt)


@pytest.mark.parametrize(
    "groups", [["four", "eight one"], ["4821", "77", "0034"], ["A B 4", "double five", "oh 9"] * 4]
)
def test_number_dictated_in_groups_is_one_turn(groups):
    simulator = TurnSimulator(generation_s=0.1)
    end = simulator.add_agent_speech(0, "What is your order number?")
    for group in groups:
        end = simulator.add_user_speech(end + 1.1, group)
    assert simulator.run_until(60).user_turns == [" ".join(groups)]


@pytest.mark.parametrize(("cues", "reason"), [((), "change predicted"), (("patient",), "number finished")])
def test_dictation_cues_come_from_options(cues, reason):
    simulator = TurnSimulator(dictation_cues=cues)
    simulator.add_user_speech(1, "the patient is 48")
    assert [command.reason for command in simulator.run_until().get_commands(e.StartPlayback)] == [reason]


def test_options_stored_without_cues_get_desk_cues():
    (options,) = decode_entries([{"type": "FloorOptions", "patience": 1.0}])
    words = create_words("my order is 48")
    assert compute_endpointing_delay(words, "", 0.9, options).reason == "change predicted"
    assert compute_endpointing_delay(words, "", 0.9, add_dictation_cues(options)).reason == "number finished"


def test_two_minute_turn_is_complete_and_has_normal_gap():
    simulator, end = TurnSimulator({"and": 0.1}), 1.0
    for _ in range(40):
        end = simulator.add_user_speech(end + 0.05, "then the driver came back to our door again and")
    end = simulator.add_user_speech(end + 0.05, "what now")
    assert simulator.run_until(140).get_times(e.StartPlayback) == [
        pytest.approx(end + simulator.stt_lag_s + simulator.generation_s)
    ]
    assert len(simulator.get_commands(e.StartPlayback)[0].words) == 402


def test_background_speech_does_not_start_user_turn():
    simulator = TurnSimulator()
    simulator.add_user_speech(1, "and then she said", voiced=False, noisy=True)
    simulator.add_user_speech(5, "where is my parcel", noisy=True)
    assert simulator.run_until().user_turns == ["where is my parcel"]


def test_quiet_end_of_phrase_is_kept_in_background_speech():
    simulator = TurnSimulator({"my": 0.1})
    end = simulator.add_user_speech(1, "where is my", noisy=True)
    simulator.add_user_speech(end, "blue parcel", voiced=False, noisy=True)
    assert simulator.run_until().user_turns == ["where is my blue parcel"]


def test_silence_prompts_check_in_then_goodbye():
    assert TurnSimulator().run_until(3600).get_commands(e.PlayPrompt) == [
        e.PlayPrompt("check_in"),
        e.PlayPrompt("goodbye"),
    ]


def test_reply_to_check_in_prevents_goodbye():
    simulator = TurnSimulator()
    simulator.add_user_speech(24, "still here")
    assert simulator.run_until(60).get_commands(e.PlayPrompt) == [e.PlayPrompt("check_in")] * 2


def test_push_to_talk_release_ends_turn():
    simulator = TurnSimulator({"": 0.0}, generation_s=0.1)
    simulator.add_agent_speech(0)
    simulator.add_event(e.PushToTalkChanged(1, True))
    end = simulator.add_user_speech(simulator.add_user_speech(1.2, "I want") + 7, "a sofa")
    simulator.add_event(e.PushToTalkChanged(end + 0.2, False))
    assert simulator.run_until().get_times(e.StopPlayback) == [1]
    assert simulator.get_times(e.StartPlayback) == [pytest.approx(end + 0.3)]
