"""The turn controller while a caller waits for an operator, and while one holds the call."""

from crosstalk.turns import events as e
from crosstalk.turns.controller import TurnController
from crosstalk.turns.transcript import CALLER, Word

WORDS = (Word(CALLER, "Hello", 1.0, 1.4), Word(CALLER, "there?", 1.4, 1.8))
SPEECH = [e.SpeechStarted(1.0), e.SpeechStopped(1.9, 1.8), e.TranscriptReceived(2.0, WORDS, True, 2.0)]


def run_events(events, until):
    """Return the (time, command) pairs of `events`, with a tick at each deadline before `until`."""
    controller, commands = TurnController(), []
    for event in [*events, e.Tick(until)]:
        while controller.deadline is not None and (at := controller.deadline) < event.at:
            commands += [(at, command) for command in controller.handle_event(e.Tick(at))]
        commands += [(event.at, command) for command in controller.handle_event(event)]
    return [(at, command) for at, command in commands if not isinstance(command, e.FinalizeTranscript)]


def test_a_held_call_records_the_turn_and_never_replies_or_hangs_up():
    commands = run_events([e.TakeoverChanged(0.0, "operator"), *SPEECH], until=600)
    assert [command for _, command in commands] == [e.RecordUserTurn(WORDS)]


def test_a_takeover_stops_playback():
    commands = run_events([e.AgentTurnStarted(0.0), e.TakeoverChanged(1.0, "operator")], until=600)
    assert commands == [(1.0, e.StopPlayback("operator"))]


def test_a_waiting_caller_is_answered():
    commands = run_events([e.TakeoverChanged(0.0, "waiting"), *SPEECH], until=10)
    assert any(isinstance(command, e.StartGeneration) for _, command in commands)


def test_the_check_in_counts_from_the_end_of_a_wait():
    commands = run_events([e.TakeoverChanged(0.0, "waiting"), e.TakeoverChanged(100.0, "agent")], until=130)
    assert commands == [(120.0, e.PlayPrompt("check_in"))]
