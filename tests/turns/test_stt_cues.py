"""What the controller does with withdrawn words, late words and an STT provider's own end-of-turn probability."""

import pytest

from crosstalk.turns import events as e
from crosstalk.turns.endpointing import is_closed_question
from crosstalk.turns.event_log import decode_entries, encode_entry
from crosstalk.turns.transcript import CALLER, Word
from tests.turns.simulator import TurnSimulator

ASK_AGAIN = e.PlayPrompt("ask_again")


def add_withdrawn_word(simulator, start, text="Yes.", *, is_final=True, noisy=False):
    """Schedule a short word that appears in an interim result, and is missing from the next result."""
    simulator.add_voice_activity(start, 0.15)
    word = Word(CALLER, text, start, start + 0.15)
    simulator.add_event(e.TranscriptReceived(start + 0.4, (word,), False, start + 0.3, noisy))
    simulator.add_event(e.TranscriptReceived(start + 0.6, (), is_final, start + 0.5, noisy))


def get_reply_delay_s(p_change, p_end, text="I want a sofa", question="How can I help?"):
    simulator = TurnSimulator({"": p_change}, generation_s=0.01, stt_lag_s=0.01)
    start = simulator.add_agent_speech(0, question) + 1
    words = tuple(Word(CALLER, w, start + 0.3 * i, start + 0.3 * (i + 1)) for i, w in enumerate(text.split()))
    end = words[-1].end
    simulator.add_voice_activity(start, end - start)
    simulator.add_event(e.TranscriptReceived(end + 0.1, words, True, end + 0.1, p_end=p_end))
    return simulator.run_until().get_times(e.StartPlayback)[0] - end


@pytest.mark.parametrize("is_final", [True, False])
@pytest.mark.parametrize("offset_s", [-0.3, 0.5, 6])
@pytest.mark.parametrize("noisy", [False, True])
def test_withdrawn_short_answer_is_asked_for_again(is_final, offset_s, noisy):
    simulator = TurnSimulator()
    start = simulator.add_agent_speech(0, "I can cancel that order. Shall I go ahead?") + offset_s
    add_withdrawn_word(simulator, start, is_final=is_final, noisy=noisy)
    assert simulator.run_until(start + 3.7).get_commands(e.PlayPrompt) == [ASK_AGAIN]


def test_withdrawn_barge_in_is_asked_for_again():
    simulator = TurnSimulator()
    simulator.add_agent_speech(0)
    add_withdrawn_word(simulator, 3, "Stop")
    assert simulator.run_until(6).get_commands(e.StopPlayback | e.PlayPrompt) == [
        e.StopPlayback("interruption"),
        ASK_AGAIN,
    ]


def test_withdrawn_backchannel_is_ignored():
    simulator = TurnSimulator()
    end = simulator.add_agent_speech(0)
    add_withdrawn_word(simulator, 3, "Mm-hm")
    assert not simulator.run_until(end + 10).get_commands(e.PlayPrompt)


def test_withdrawn_words_are_asked_for_at_most_three_times():
    simulator = TurnSimulator()
    for start in range(1, 30, 5):
        add_withdrawn_word(simulator, start)
    assert simulator.run_until(35).get_commands(e.PlayPrompt) == [ASK_AGAIN] * 3


def test_withdrawn_answer_to_check_in_is_asked_for_again():
    simulator = TurnSimulator()
    add_withdrawn_word(simulator, 22)
    assert simulator.run_until(26).get_commands(e.PlayPrompt) == [e.PlayPrompt("check_in"), ASK_AGAIN]


@pytest.mark.parametrize(("question", "expected"), [("Shall I go ahead?", [ASK_AGAIN]), ("How can I help?", [])])
def test_short_sound_without_words_is_asked_about_only_after_closed_question(question, expected):
    simulator = TurnSimulator()
    simulator.add_noise(simulator.add_agent_speech(0, question) + 0.5, 0.3)
    assert simulator.run_until().get_commands(e.PlayPrompt) == expected


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("Isn't that the blue one?", True),
        ("That's 4 8 2 1, is that right?", True),
        ("よろしいですか？", True),
        ("ほかに何かございますか。", True),
        ("What would you like?", False),
        ("Do let us know.", False),
        ("どちらの商品ですか？", False),
    ],
)
def test_closed_questions_are_recognized(sentence, expected):
    assert is_closed_question(sentence) is expected


@pytest.mark.parametrize("late_s", [4.5, 12])
def test_late_answer_is_not_a_backchannel_to_a_later_notice(late_s):
    simulator = TurnSimulator()
    simulator.add_user_speech(1, "Yes.", late_s=late_s)
    simulator.add_agent_speech(5, "Sorry, I am having trouble hearing you.")
    assert simulator.run_until(18).user_turns == ["Yes."]


@pytest.mark.parametrize("p_change", [0.2, 0.8, None])
def test_stt_cue_moves_the_endpointing_delay(p_change):
    delays_s = [get_reply_delay_s(p_change, p_end) for p_end in (1.0, None, 0.0)]
    assert delays_s[0] + 0.15 < delays_s[1] < delays_s[2] - 0.15


def test_stt_cue_does_not_overrule_the_predictor_or_a_partial_number():
    assert get_reply_delay_s(0.02, 1.0) > 1.5
    assert get_reply_delay_s(0.9, 1.0, "four one five", "What is your phone number?") > 2


def test_event_stored_without_a_cue_is_decoded():
    event = e.TranscriptReceived(1, (), True, 1, p_end=0.5)
    stored = encode_entry(event)
    assert decode_entries([stored]) == [event]
    del stored["p_end"]
    assert decode_entries([stored]) == [e.TranscriptReceived(1, (), True, 1)]


def test_agent_does_not_ask_again_before_a_stall_would_be_reported():
    simulator = TurnSimulator()
    start = simulator.add_agent_speech(0, "Shall I go ahead?") + 0.5
    simulator.add_user_speech(start, "Yes.", late_s=4.5)
    assert simulator.run_until().user_turns == ["Yes."] and not simulator.get_commands(e.PlayPrompt)
