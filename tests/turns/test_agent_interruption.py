"""When the agent starts its reply while the user is still speaking."""

import pytest

from crosstalk.turns import events as e
from crosstalk.turns.transcript import CALLER, Word
from tests.turns.simulator import LONG_REPLY, WORD_S, TurnSimulator


def create_simulator(mode, text, *, agent_sentence="How can I help?", until=None, p_changes=None):
    """Return a simulator whose user says `text`, with voice activity for one more second or up to `until`."""
    simulator = TurnSimulator(p_changes, LONG_REPLY, interrupt=mode)
    simulator.add_agent_speech(0, agent_sentence)
    words = tuple(Word(CALLER, word, 3 + i * WORD_S, 3 + (i + 1) * WORD_S) for i, word in enumerate(text.split()))
    end = words[-1].end
    simulator.add_voice_activity(3, (until or end + 1) - 3)
    simulator.add_event(e.TranscriptReceived(end + 0.15, words, False, end))
    if not until:
        simulator.add_event(e.TranscriptReceived(end + 1.15, words, True, end + 1))
    return simulator


def is_user_interrupted(simulator):
    (command,) = simulator.run_until().get_commands(e.StartPlayback)
    return command.interrupts_user


TRAILING = "can you send me a new card or something like that"
REPEATING = "where is my parcel I mean where is my parcel"


@pytest.mark.parametrize("text", [TRAILING, REPEATING])
def test_never_mode_waits_for_silence(text):
    assert not is_user_interrupted(create_simulator("never", text))


@pytest.mark.parametrize("text", [TRAILING, REPEATING])
def test_polite_mode_interrupts_redundant_tail_of_complete_request(text):
    simulator = create_simulator("polite", text)
    assert is_user_interrupted(simulator)
    assert not simulator.get_commands(e.StopPlayback)


@pytest.mark.parametrize("text", ["can you send me a new card", "can you send me a new card um uh"])
def test_polite_mode_does_not_interrupt_without_redundant_tail(text):
    assert not is_user_interrupted(create_simulator("polite", text))


def test_polite_mode_does_not_interrupt_incomplete_request():
    assert not is_user_interrupted(
        create_simulator("polite", "I was wondering whether I guess so yeah", p_changes={"whether": 0.05})
    )


def test_eager_mode_interrupts_on_prediction_alone():
    assert is_user_interrupted(create_simulator("eager", "can you send me a new card"))


@pytest.mark.parametrize("mode", ["polite", "eager"])
@pytest.mark.parametrize(
    ("agent_sentence", "text"),
    [
        ("Which order?", "four one four one four one four one"),
        ("How can I help?", "my name is Ada Byron so yeah"),
        ("What is your address?", "the old mill by the river or something"),
    ],
)
def test_no_mode_interrupts_number_name_or_address(mode, agent_sentence, text):
    assert not is_user_interrupted(create_simulator(mode, text, agent_sentence=agent_sentence))


def test_agent_yields_when_interrupted_user_continues():
    simulator = create_simulator("eager", "can you send me a new card", until=9)
    later_words = tuple(Word(CALLER, word, 6.5 + i, 7.5 + i) for i, word in enumerate(["by", "courier"]))
    simulator.add_event(e.TranscriptReceived(7.6, later_words[:1], False, 7.5))
    simulator.add_event(e.TranscriptReceived(9.15, later_words, True, 9))
    simulator.run_until()
    assert simulator.get_times(e.PausePlayback)[0] - simulator.get_times(e.StartPlayback)[0] < 0.75
    assert simulator.get_commands(e.StopPlayback)
    assert simulator.user_turns[-1] == "by courier"


def test_interrupt_mode_can_change_during_call():
    simulator = create_simulator("never", "can you send me a new card")
    simulator.add_event(e.InterruptModeChanged(2, "eager"))
    assert is_user_interrupted(simulator)
