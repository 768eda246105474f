"""The exact JSON of the server's messages, and the metrics that output events update."""

import json

import pytest
from prometheus_client import REGISTRY

from crosstalk.config.sections import ServerSettings
from crosstalk.dialog.events import ReplyDelayed, ReplyFinished, ReplyUpdated, SaveFailed
from crosstalk.dialog.interfaces import ResponseResult
from crosstalk.errors import ProviderError
from crosstalk.server import metrics
from crosstalk.server.websocket import protocol
from crosstalk.store.models import Timings, Turn
from crosstalk.voice.transport import (
    ClearAudio,
    MessageQueueFull,
    PredictionUpdated,
    ProviderFailed,
    TranscriptUpdated,
    TurnStateChanged,
)


def build_finished_event(**fields):
    turn = Turn(index=1, role="assistant", speaker="agent", text="Yes.", mode="voice", **fields)
    return ReplyFinished(ResponseResult(turn))


@pytest.mark.parametrize(
    ("event", "expected_json"),
    [
        (ReplyUpdated("We"), '{"type": "reply", "text": "We", "final": false}'),
        (ReplyUpdated("We", ""), '{"type": "reply", "text": "We", "final": false, "upcoming": ""}'),
        (ReplyDelayed("Wait."), '{"type": "reply", "text": "Wait.", "final": false, "waiting": true}'),
        (
            build_finished_event(cut=True),
            '{"type": "reply", "text": "Yes.", "final": true, "interrupted": true, "sources": [], "timings": null, '
            '"card": null, "offer_close": false, "stored": true}',
        ),
        (
            TranscriptUpdated("a-0", "caller", "Hi", final=True, interrupted=False),
            '{"type": "transcript", "id": "a-0", "speaker": "caller", "text": "Hi", "final": true, "cut": false}',
        ),
        (
            PredictionUpdated(0.12345, "agent", "okay"),
            '{"type": "prediction", "p_change": 0.123, "speaker": "agent", "text": "okay"}',
        ),
        (TurnStateChanged("yielding"), '{"type": "floor", "state": "yielding"}'),
        (ClearAudio(), '{"type": "clear"}'),
        (
            SaveFailed(),
            '{"type": "error", "code": "unsaved", "message": "This conversation cannot be saved just now."}',
        ),
        (
            ProviderFailed("stt", ProviderError("Timeout.")),
            '{"type": "error", "code": "cannot_hear", "message": "The agent cannot hear you. Timeout."}',
        ),
        (
            ProviderFailed("tts", ProviderError("Timeout.")),
            '{"type": "error", "code": "cannot_speak", "message": "The agent cannot speak. Timeout."}',
        ),
        (MessageQueueFull(), '{"type": "error", "message": "Messages are coming too fast."}'),
    ],
)
def test_event_is_encoded_as_the_documented_json(event, expected_json):
    assert json.dumps(protocol.encode_event(event)) == expected_json


def test_only_voice_mode_includes_the_ice_servers_and_their_credentials():
    settings = ServerSettings(ice_urls=["turn:turn.example.test"], turn_username="user", turn_password="password")
    assert protocol.add_mode(protocol.MODE_CHANGED, "voice", settings)["ice_servers"] == [
        {"urls": "turn:turn.example.test", "username": "user", "credential": "password"}
    ]
    assert protocol.add_mode(protocol.MODE_CHANGED, "chat", settings) == {"type": "mode", "mode": "chat"}


def test_finished_reply_updates_each_metric_and_an_aborted_chat_reply_updates_none():
    samples = [
        ("replies_total", {"mode": "voice"}, 1),
        ("replies_total", {"mode": "chat"}, 0),
        ("interruptions_total", {"speaker": "agent"}, 1),
        ("interruptions_total", {"speaker": "caller"}, 1),
        ("stage_seconds_sum", {"stage": "recognition"}, 0.1),
        ("stage_seconds_sum", {"stage": "model"}, 0.2),
        ("stage_seconds_sum", {"stage": "voice"}, 0.3),
        ("gap_seconds_sum", {}, 0.7),
    ]

    def read_samples():
        return [REGISTRY.get_sample_value(f"crosstalk_{name}", labels) or 0 for name, labels, _ in samples]

    expected_values = [value + increase for value, (*_, increase) in zip(read_samples(), samples, strict=True)]
    timings = Timings(recognition_ms=100, model_ms=200, voice_ms=300, gap_ms=700)
    metrics.record_event(build_finished_event(cut=True, timings=timings), "voice")
    metrics.record_event(build_finished_event(aborted=True, timings=timings), "chat")
    for is_final in (False, True):
        metrics.record_event(TranscriptUpdated("a-0", "caller", "Hi", final=is_final, interrupted=True), "voice")
    assert read_samples() == pytest.approx(expected_values)
