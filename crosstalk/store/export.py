"""Export a stored session as JSON, WebVTT subtitles, RTTM speaker segments or plain text."""

import html
import json
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Literal

from crosstalk.errors import BadInputError
from crosstalk.store.models import FORMAT_VERSION, SessionRecord
from crosstalk.store.session_interface import SessionArchive
from crosstalk.store.timeline import TimedTurn, get_timeline

ExportFormat = Literal["json", "vtt", "rttm", "txt"]

_MAX_SEGMENT_GAP_S = 0.5
"""In RTTM, a longer silence starts a new segment."""


async def read_record(store: SessionArchive, session_id: str) -> SessionRecord | None:
    """Return the complete session with its `resume_hash` cleared, or None if it is not stored."""
    if not (session := await store.get_session(session_id)):
        return None
    session.resume_hash = ""
    return SessionRecord(
        session=session, turns=await store.list_turns(session_id), events=await store.list_events(session_id)
    )


def export_session(record: SessionRecord, export_format: ExportFormat) -> str:
    """Return `record` in `export_format`. Raises `BadInputError` for RTTM if the session has no speech."""
    return _FORMATTERS[export_format](record)


def _format_json(record: SessionRecord) -> str:
    session = record.session.model_dump(mode="json", exclude={"resume_hash"})
    document = {"format": FORMAT_VERSION, **session, **record.model_dump(mode="json", exclude={"session"})}
    return json.dumps(document, ensure_ascii=False) + "\n"


def _format_text(record: SessionRecord) -> str:
    return "".join(f"{turn.speaker}: {_sanitize_line(turn.text)}\n" for turn in record.turns if turn.text.strip())


def _format_vtt(record: SessionRecord) -> str:
    cues = [
        f"{_format_timestamp(start)} --> {_format_timestamp(max(end, start + 0.01))}\n"
        f"<v {html.escape(_sanitize_line(turn.speaker))}>{html.escape(_sanitize_line(turn.text), quote=False)}\n"
        for turn, start, end, _ in sorted(get_timeline(record).turns, key=lambda timed_turn: timed_turn.start)
        if turn.text.strip()
    ]
    return "\n".join(["WEBVTT\n", *cues])


def _format_rttm(record: SessionRecord) -> str:
    segments = sorted(segment for timed_turn in get_timeline(record).turns for segment in _split_segments(timed_turn))
    if not segments:
        raise BadInputError("nothing was spoken in this session, so it has no speaker times: export json, vtt or txt")
    return "".join(
        f"SPEAKER {record.session.id} 1 {start:.3f} {end - start:.3f} <NA> <NA> {'_'.join(speaker.split())} <NA> <NA>\n"
        for start, end, speaker in segments
    )


def _split_segments(timed_turn: TimedTurn) -> Iterator[tuple[float, float, str]]:
    """Yield the start, end and speaker of each continuous run of words in `timed_turn`."""
    for speaker, words in groupby(timed_turn.words, lambda word: word.speaker):
        first, *rest = words
        start, end = first.start, first.end
        for word in rest:
            if word.start - end > _MAX_SEGMENT_GAP_S:
                yield start, end, speaker
                start = word.start
            end = max(end, word.end)
        yield start, end, speaker


def _format_timestamp(seconds: float) -> str:
    total_ms = round(seconds * 1000)
    return f"{total_ms // 3_600_000:02}:{total_ms // 60_000 % 60:02}:{total_ms // 1000 % 60:02}.{total_ms % 1000:03}"


def _sanitize_line(text: str) -> str:
    """Return `text` as one printable line, so that it cannot inject a cue, a speaker or an escape sequence."""
    return "".join(filter(str.isprintable, " ".join(text.split())))


_FORMATTERS: dict[ExportFormat, Callable[[SessionRecord], str]] = {
    "json": _format_json,
    "vtt": _format_vtt,
    "rttm": _format_rttm,
    "txt": _format_text,
}
