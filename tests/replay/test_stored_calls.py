"""Replay of exported sessions, recorded with a real pipeline, dialog and store on a virtual clock."""

import json

import pytest

from crosstalk.errors import BadInputError
from crosstalk.replay import replay
from crosstalk.replay.event_log import read_event_log
from crosstalk.store.export import export_session
from crosstalk.turns.controller import TurnController
from crosstalk.turns.event_log import decode_entries
from crosstalk.turns.events import Command
from tests.replay.conversations import list_word_rows


def replay_file(path):
    return replay(path, policies=["silence"], sweep=False).files[0].conversations[0]


def test_event_log_reproduces_live_decisions(record, write_file):
    result = replay_file(write_file("session.json", export_session(record, "json")))
    recorded = [entry for entry in decode_entries(record.events) if isinstance(entry, Command)]
    controller = TurnController(decode_entries(record.events)[0])
    events = [event for _, event, _, _ in read_event_log(result.conversation.event_log)]
    assert [command for event in events for command in controller.handle_event(event)] == recorded
    assert [decision.action for decision in result.live] == ["speak", "go_on", "stop", "speak"]
    assert result.live[0].text == "where is my parcel"
    assert result.seat == "agent"


def test_every_export_format_can_be_replayed(record, write_file):
    expected_words = sorted((word for turn in record.turns for word in turn.words), key=lambda word: word.start)
    for export_format in ("json", "vtt", "txt", "rttm"):
        conversation = replay_file(
            write_file(f"session.{export_format}", export_session(record, export_format))
        ).conversation
        assert conversation.speakers == ["caller", "agent"]
        assert export_format == "rttm" or sorted(word.text for word in conversation.words) == sorted(
            word.text for word in expected_words
        )
        assert export_format != "json" or [row[2] for row in list_word_rows(conversation)] == pytest.approx(
            [w.start for w in expected_words]
        )


def test_second_call_of_resumed_session_starts_after_first(record, write_file):
    session = json.loads(export_session(record, "json"))
    once = replay_file(write_file("once.json", session))
    twice = replay_file(
        write_file("twice.json", session | {"turns": session["turns"] * 2, "events": session["events"] * 2})
    )
    word, decision = twice.conversation.words[len(once.conversation.words)], twice.live[len(once.live)]
    assert word.start > once.conversation.end
    assert decision.at - word.start == pytest.approx(once.live[0].at - once.conversation.words[0].start)


@pytest.mark.parametrize(("kind", "field", "value"), [("Drafted", "at", 1e308), ("Predicted", "p_change", 1.01)])
def test_out_of_range_event_values_are_rejected(record, write_file, kind, field, value):
    session = json.loads(export_session(record, "json"))
    [event for event in session["events"] if event["type"] == kind][-1][field] = value
    with pytest.raises(BadInputError, match="events: a time is not between"):
        replay_file(write_file("session.json", session))


@pytest.mark.parametrize(
    ("change", "message"), [({"format": 99}, "upgrade Crosstalk"), ({"events": [{"type": "Unknown"}]}, "events")]
)
def test_unsupported_session_format_is_rejected(write_file, change, message):
    with pytest.raises(BadInputError, match=message):
        replay_file(write_file("session.json", {"format": 1, "turns": [{"speaker": "caller", "text": "hi"}]} | change))
