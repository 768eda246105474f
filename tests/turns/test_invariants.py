"""Invariants of the turn controller, over arbitrary sequences of events."""

from hypothesis import given, settings
from hypothesis import strategies as st

from crosstalk.text.normalization import normalize_word
from crosstalk.turns import events as e
from crosstalk.turns.controller import TurnController, TurnState
from crosstalk.turns.event_log import decode_entries, encode_entry
from tests.turns.simulator import TurnSimulator

PHRASES = ["where is it", "yeah", "no", "four one two", "I want a", "okay thanks", "send a new one or something"]
STEP = st.tuples(
    st.floats(0, 3),
    st.sampled_from(["speech", "speech", "unvoiced", "late", "noise", "stuck", "announce", "hold", "stale"]),
    st.sampled_from(PHRASES),
)
SCENARIOS = st.tuples(
    st.lists(STEP, max_size=12),
    st.sampled_from(["never", "polite", "eager"]),
    st.floats(0.01, 2),
    st.sampled_from([None, 0.0, 0.5, 1.0]),
)
PROPERTY_SETTINGS = settings(max_examples=200, derandomize=True, deadline=None)


def run_scenario(steps, interrupt, generation_s, p_change):
    simulator = TurnSimulator({"": p_change}, "It left today. Anything else?", generation_s, interrupt=interrupt)
    at = 0.0
    for pause_s, step_type, phrase in steps:
        at += pause_s
        if step_type in ("speech", "unvoiced", "late"):
            at = simulator.add_user_speech(
                at, phrase, voiced=step_type != "unvoiced", late_s=2.0 * (step_type == "late"), interims=pause_s > 1
            )
        elif step_type == "noise":
            simulator.add_voice_activity(at, pause_s)
        elif step_type == "stuck":
            simulator.add_event(e.SpeechStarted(at))
        elif step_type == "announce":
            simulator.add_agent_speech(at, "One moment please.")
        elif step_type == "hold":
            simulator.add_event(e.PushToTalkChanged(at, True))
            simulator.add_event(e.PushToTalkChanged(at + pause_s, False))
        else:
            simulator.add_event(e.GenerationReady(at, -len(phrase)))
            simulator.add_event(e.PredictionReceived(at, -1, 1, 1))
    return simulator.run_until(at + 600)


@PROPERTY_SETTINGS
@given(SCENARIOS)
def test_every_timeline_ends_in_goodbye_with_no_deadline(scenario):
    simulator = run_scenario(*scenario)
    assert simulator.controller.state is TurnState.LISTENING
    assert not simulator.controller.user_words
    assert simulator.controller.deadline is None
    assert simulator.get_commands(e.PlayPrompt)[-1] == e.PlayPrompt("goodbye")


@PROPERTY_SETTINGS
@given(SCENARIOS)
def test_playback_uses_only_uncancelled_generation_for_same_words(scenario):
    generations = {}
    for _, command in run_scenario(*scenario).timed_commands:
        if isinstance(command, e.StartGeneration):
            assert not generations
            generations[command.generation_id] = [normalize_word(word.text) for word in command.words]
        elif isinstance(command, e.CancelGeneration):
            del generations[command.generation_id]
        elif isinstance(command, e.StartPlayback):
            assert generations.pop(command.generation_id) == [normalize_word(word.text) for word in command.words]
    assert not generations


@PROPERTY_SETTINGS
@given(SCENARIOS)
def test_no_word_is_answered_twice(scenario):
    answered_words = [
        word for command in run_scenario(*scenario).get_commands(e.StartPlayback) for word in command.words
    ]
    assert len(answered_words) == len(set(answered_words))


@settings(PROPERTY_SETTINGS, max_examples=30)
@given(SCENARIOS)
def test_event_log_reproduces_commands(scenario):
    simulator = run_scenario(*scenario)
    options, *events = decode_entries(map(encode_entry, [simulator.controller.options, *simulator.events]))
    controller = TurnController(options)
    assert [command for event in events for command in controller.handle_event(event)] == [
        command for _, command in simulator.timed_commands
    ]
