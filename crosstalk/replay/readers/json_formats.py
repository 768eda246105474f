"""Reads JSON and JSON Lines transcripts, detecting the producer by structure, and Crosstalk's session exports."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, ValidationError

from crosstalk.errors import BadInputError
from crosstalk.replay.conversation import MAX_TIME_S
from crosstalk.replay.event_log import parse_event_log
from crosstalk.replay.readers import stt_azure, stt_google, stt_json, stt_tokens
from crosstalk.replay.readers.base import ParsedTranscript, Utterance
from crosstalk.replay.readers.shape_checks import PLAINEST_SHAPE, check_reading
from crosstalk.replay.readers.tables import Row, convert_millisecond_times, read_utterance_rows
from crosstalk.store.interface import check_format
from crosstalk.store.models import Mode, Turn
from crosstalk.store.timeline import build_timeline
from crosstalk.turns.events import Event
from crosstalk.turns.transcript import Word

_VALUE_SEPARATOR = re.compile(r"[\s,]*")
# Truncated text may end in a lone surrogate. JSON accepts it, but it cannot be encoded for output.
_LONE_SURROGATE = re.compile(r"\\u(?:d[89ab]\w\w(?!\\ud[c-f])|(?<!\\ud[89ab]\w\w\\u)d[c-f]\w\w)", re.IGNORECASE)


def parse_json_items(text: str) -> list[Any]:
    """Return the items of a single top-level array, or else the sequence of top-level values in `text`."""
    text = _LONE_SURROGATE.sub(r"\\ufffd", text)
    decoder, values, offset = json.JSONDecoder(), [], len(text) - len(text.lstrip())
    try:
        while offset < len(text):
            value, offset = decoder.raw_decode(text, offset)
            values.append(value)
            offset = separator.end() if (separator := _VALUE_SEPARATOR.match(text, offset)) else offset
    except json.JSONDecodeError as error:
        raise BadInputError(f"line {error.lineno}, column {error.colno}: not valid JSON: {error.msg}") from None
    except RecursionError, ValueError:
        raise BadInputError("line 1: JSON is nested too deeply, or a number is too long") from None
    return values[0] if len(values) == 1 and isinstance(values[0], list) else values


def convert_to_rows(items: Sequence[Any]) -> list[Row]:
    """Return `items` as table rows. Each item is an object, or an array of speaker, start, end and word."""
    rows: list[Row] = []
    for number, item in enumerate(items, 1):
        if isinstance(item, list) and len(item) == 4:
            item = dict(zip(("speaker", "start", "end", "word"), item, strict=True))
        if not isinstance(item, dict):
            raise BadInputError(f"item {number}: expected an object")
        rows.append((f"item {number}", item))
    return rows


def read_json(text: str) -> ParsedTranscript:
    """Parse a JSON or JSON Lines transcript. Raises `BadInputError` with the path of an invalid value."""
    items = parse_json_items(text)
    try:
        return read_items(items)
    except ValidationError as error:
        first_error = error.errors()[0]
        location = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in first_error["loc"]).lstrip(
            "."
        )
        raise BadInputError(f"{location}: {first_error['msg']}") from None


def read_items(items: Sequence[Any]) -> ParsedTranscript:
    """Parse the decoded JSON `items` with the reader that matches their structure."""
    objects = [item for item in items if isinstance(item, dict)]
    transcript = _read_messages(items, objects) or (
        _read_response(objects[0]) if len(items) == len(objects) == 1 else None
    )
    return transcript or check_reading(_read_general_shape(items, objects), items)


def _read_messages(items: Sequence[Any], objects: Sequence[dict[str, Any]]) -> ParsedTranscript | None:
    """Parse a log of a service's streaming messages, or return None if `items` are not one."""
    if any(isinstance(item.get("channel"), dict) for item in objects):
        return stt_json.read_deepgram_live(items)
    if final_messages := [item for item in objects if item.get("message") == "AddTranscript"]:
        return stt_tokens.read_speechmatics(final_messages)
    if results := [item for item in objects if "RecognitionStatus" in item]:
        return stt_azure.read_azure("results", results)
    return None


def _read_response(data: dict[str, Any]) -> ParsedTranscript | None:
    """Parse a service's response or a session export, or return None if `data` is neither."""
    if data.keys() >= {"format", "turns"}:
        return read_session(data)
    if _has_entry_keys(data, "results", "alternatives", "start_time"):
        return stt_tokens.read_speechmatics([data])
    if _has_entry_keys(data, "words", "name", "time", "duration"):
        return stt_tokens.read_speechmatics_v1(data)
    if responses := stt_google.find_results(data):
        return stt_google.read_google(responses)
    if isinstance(results := data.get("results"), dict):
        if "channels" in results:
            return stt_json.read_deepgram(data)
        if results.keys() & {"items", "channel_labels"}:
            return stt_json.read_aws(data)
    if "recognizedPhrases" in data:
        return stt_azure.read_azure("recognizedPhrases", data["recognizedPhrases"])
    if data.keys() >= {"phrases", "combinedPhrases"} or _has_entry_keys(data, "phrases", "offsetMilliseconds"):
        return stt_azure.read_azure("phrases", data["phrases"])
    if "monologues" in data:
        return stt_tokens.read_rev(data)
    if data.keys() & {"audio_url", "audio_duration", "acoustic_model"}:
        return check_reading(stt_json.read_assemblyai(data), [data.get("words"), data.get("utterances")])
    if _has_entry_keys(data, "transcripts", "words", "language_code"):
        return stt_tokens.read_elevenlabs(data["transcripts"])
    if _has_entry_keys(data, "words", "text", "type") and data.keys() & {"language_code", "languageCode"}:
        return check_reading(stt_tokens.read_elevenlabs([data]), data["words"])
    return None


def _has_entry_keys(data: dict[str, Any], key: str, *entry_keys: str) -> bool:
    """Return whether `data[key]` is a list whose first entry has all `entry_keys`."""
    entries = data.get(key)
    first = entries[0] if isinstance(entries, list) and entries else None
    return isinstance(first, dict) and first.keys() >= set(entry_keys)


def _read_general_shape(items: Sequence[Any], objects: Sequence[dict[str, Any]]) -> ParsedTranscript:
    """Parse segments in Whisper's shape, a corpus, or rows with keys such as "speaker" and "start"."""
    first = objects[0] if objects else {}
    if len(items) == 1 and objects and "start" not in first:
        if first.keys() & {"segments", "word_segments"} or {"text", "words"} <= first.keys():
            return convert_millisecond_times(stt_json.read_whisper(first))
        for key in ("words", "utterances", "turns"):
            if isinstance(first.get(key), list):
                return read_utterance_rows("JSON", convert_to_rows(first[key]))
        raise BadInputError(f"top level: not a known transcript; {PLAINEST_SHAPE}")
    if isinstance(first.get("words"), list) and first.keys() & {"start", "speaker"}:
        return convert_millisecond_times(stt_json.read_whisper({"segments": items}))
    if objects and all(isinstance(item.get("words"), list) for item in objects):
        return _read_corpus(objects)
    return read_utterance_rows("JSON", convert_to_rows(items))


def _read_corpus(conversations: Sequence[dict[str, Any]]) -> ParsedTranscript:
    """Parse JSON Lines that contain one conversation per line."""
    corpus = ParsedTranscript("JSON Lines", [])
    for number, conversation in enumerate(conversations, 1):
        name = str(conversation.get("id", number))
        rows = [(f"line {number}, {location}", row) for location, row in convert_to_rows(conversation["words"])]
        corpus.utterances += (replace(word, conversation=name) for word in read_utterance_rows("", rows).utterances)
    return corpus


_UNKNOWN_TIME = datetime.fromtimestamp(0, UTC)


class _Turn(BaseModel):
    """The fields that replay reads. An edited export may lack those with defaults."""

    speaker: str
    text: str
    words: list[Word] = []
    mode: Mode = "chat"
    at: datetime = _UNKNOWN_TIME


class _Session(BaseModel):
    format: int = 1
    language: str | None = None
    started: datetime = _UNKNOWN_TIME
    turns: list[_Turn]
    events: list[dict[str, Any]] = []


def read_session(data: dict[str, Any]) -> ParsedTranscript:
    """Return the session's words on its timeline. A session without calls is read as untimed text."""
    session = _Session.model_validate(data)
    check_format(session.format, "the session")
    entries = parse_event_log(session.events)
    if not all(0 <= entry.at <= MAX_TIME_S for entry in entries if isinstance(entry, Event)):
        raise BadInputError("events: a time is not between 0 and 7 days")
    turns = [Turn(index=index, role="user", **dict(turn)) for index, turn in enumerate(session.turns)]
    timeline = build_timeline(session.started, turns, entries)
    next_starts = [*(timed.start for timed in timeline.turns), math.inf][1:]
    utterances: list[Utterance] = []
    for (turn, start, end, words), next_start in zip(timeline.turns, next_starts, strict=True):
        location = f"turns[{turn.index}]"
        if words:
            utterances += (
                Utterance(location, word.speaker, word.text, word.start, word.end, verbatim=True) for word in words
            )
        elif timeline.calls:
            # A typed turn ends where its reply starts, or it would be scored as overlapping speech.
            utterances.append(Utterance(location, turn.speaker, turn.text, start, max(start, min(end, next_start))))
        else:
            utterances.append(Utterance(location, turn.speaker, turn.text))
    call_starts = tuple(call.start for call in timeline.calls if call.has_event_log)
    return ParsedTranscript(
        "Crosstalk session", utterances, session.language, event_log=session.events, call_starts=call_starts
    )
