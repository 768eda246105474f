"""A call's event log as JSON: the controller's options, then its events and commands in order.

A new controller of the same release, given the recorded options and events, returns the recorded
commands, unless the call is `Redacted`. Markers describe the call itself, and the controller never sees them.
"""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from crosstalk.turns import events
from crosstalk.turns.events import TurnOptions


@dataclass(frozen=True, slots=True)
class CallStarted:
    """Follows the options. Calls stored in format 1 have no markers."""

    unix_time: float


@dataclass(frozen=True, slots=True)
class CallContinued:
    """Opens each later batch of the call that started at `unix_time`.

    When another worker takes a session over, a call's last batch may be stored after the next call's first.
    """

    unix_time: float


@dataclass(frozen=True, slots=True)
class CallEnded:
    """The last entry of a call, unless its worker crashed."""

    at: float


@dataclass(frozen=True, slots=True)
class RecordingStarted:
    """The first call that started at or after `unix_time` begins at `byte_offset` in the session's stored audio.

    Audio is written in the background, so this entry may follow the start of a later call.
    """

    unix_time: float
    byte_offset: int


@dataclass(frozen=True, slots=True)
class Redacted:
    """Words of this call were masked, so its events may no longer give its commands."""


Marker = CallStarted | CallContinued | CallEnded | RecordingStarted | Redacted
Entry = TurnOptions | events.Event | events.Command | Marker
"""The options open each call of a session, and that call's clock starts from zero."""

STORED_NAMES: dict[type, tuple[str, ...]] = {
    TurnOptions: (
        "FloorOptions",
        "interrupt",
        "patience",
        "fixed_wait_s",
        "finalize_after_s",
        "recognition_lag_s",
        "check_in_after_s",
        "hang_up_after_s",
        "dictation_cues",
    ),
    CallStarted: ("CallStarted", "unix_time"),
    CallContinued: ("CallContinued", "unix_time"),
    CallEnded: ("CallEnded", "at"),
    RecordingStarted: ("RecordingStarted", "unix_time", "byte_offset"),
    Redacted: ("Redacted",),
    events.SpeechStarted: ("VoiceStarted", "at"),
    events.SpeechStopped: ("VoiceStopped", "at", "since"),
    events.TranscriptReceived: (
        "Recognised",
        "at",
        "words",
        "final",
        "until",
        "noisy",
        "echo",
        "speaker_since",
        "p_end",
    ),
    events.PredictionReceived: ("Predicted", "at", "revision", "p_change", "p_stop"),
    events.GenerationReady: ("Drafted", "at", "draft"),
    events.AgentTurnStarted: ("Announced", "at"),
    events.WordPlayed: ("Played", "at", "word", "left_s"),
    events.PlaybackFinished: ("Finished", "at"),
    events.PushToTalkChanged: ("Held", "at", "down"),
    events.InterruptModeChanged: ("Switched", "at", "interrupt"),
    events.ExpectedValueChanged: ("Expected", "at", "kind"),
    events.TakeoverChanged: ("Takeover", "at", "phase"),
    events.Tick: ("Tick", "at"),
    events.FinalizeTranscript: ("Finalize",),
    events.RequestPrediction: ("Predict", "revision", "words"),
    events.StartGeneration: ("Draft", "draft", "words", "cuts_in"),
    events.CancelGeneration: ("Discard", "draft"),
    events.StartPlayback: ("Speak", "draft", "words", "reason", "cuts_in"),
    events.RecordUserTurn: ("Record", "words"),
    events.PlayPrompt: ("Prompt", "line"),
    events.DuckPlayback: ("Duck",),
    events.PausePlayback: ("Pause", "at_once"),
    events.ResumePlayback: ("Resume", "reason"),
    events.StopPlayback: ("Stop", "reason"),
}
"""For each class, its stored `type` tag and then the stored key of each field, in field order.

These strings are part of the stored format. Classes and fields may be renamed; the strings must not change.
"""

_CLASS_BY_TAG = {names[0]: entry_class for entry_class, names in STORED_NAMES.items()}


@cache
def _get_codec(tag: str) -> tuple[TypeAdapter[Any], dict[str, str]]:
    """Return the adapter of the class stored under `tag`, and its stored keys by field name."""
    entry_class = _CLASS_BY_TAG[tag]
    field_names = (field.name for field in fields(entry_class))
    return TypeAdapter(entry_class), dict(zip(field_names, STORED_NAMES[entry_class][1:], strict=True))


def encode_entry(entry: Entry) -> dict[str, Any]:
    """Return `entry` as a JSON object, under its stored tag and keys."""
    tag = STORED_NAMES[type(entry)][0]
    adapter, keys = _get_codec(tag)
    values = adapter.dump_python(entry, mode="json")
    return {"type": tag, **{key: values[name] for name, key in keys.items()}}


def decode_entries(stored_entries: Iterable[dict[str, Any]]) -> list[Entry]:
    """Return the entries that `encode_entry` wrote. Raises `KeyError` for an unknown tag, or `ValidationError`."""
    entries = []
    for stored in stored_entries:
        adapter, keys = _get_codec(stored["type"])
        entries.append(adapter.validate_python({name: stored[key] for name, key in keys.items() if key in stored}))
    return entries


def is_known_entry(stored: dict[str, Any]) -> bool:
    """Return whether `decode_entries` knows the tag of `stored`."""
    return stored.get("type") in _CLASS_BY_TAG


def split_calls(entries: Iterable[Entry]) -> list[tuple[TurnOptions, list[Entry]]]:
    """Return each call's options and its entries."""
    calls: list[tuple[TurnOptions, list[Entry]]] = []
    entries_by_start: dict[float, list[Entry]] = {}
    call_entries: list[Entry] = []
    for entry in entries:
        if isinstance(entry, TurnOptions):
            calls.append((entry, call_entries := []))
        elif isinstance(entry, CallContinued):
            call_entries = entries_by_start.get(entry.unix_time, [])
        else:
            call_entries.append(entry)
            if isinstance(entry, CallStarted):
                entries_by_start[entry.unix_time] = call_entries
    return calls
