"""Reads WebVTT and SRT. Speakers come from voice tags (Teams) or "Name: text" labels (Zoom, WhisperX)."""

import html
import re
from collections.abc import Iterator

import webvtt

from crosstalk.errors import BadInputError
from crosstalk.replay.readers.base import ParsedTranscript, Utterance
from crosstalk.replay.readers.plain_text import select_speaker_labels, split_label

_VOICE = re.compile(r"<v(?:\.[^\s>]{1,80})?\s([^>]{1,200})>(.*?)(?:</v>|(?=<v[\s.])|\Z)", re.DOTALL)
_TIMESTAMP = r"(\d{1,3}):(\d\d?):(\d\d?)\.(\d{1,3})(?!\d)"
_TIMING_LINE = re.compile(rf"^{_TIMESTAMP}[ \t]*-->[ \t]*{_TIMESTAMP}", re.MULTILINE)
_TAG = re.compile(r"<[^<>]{0,200}>")


def read_vtt(text: str) -> ParsedTranscript:
    return _read_subtitles("WebVTT", _pad_timestamps(text), "vtt")


def _pad_timestamps(text: str) -> str:
    """Return `text` with standard timestamps if, like a Teams export, it writes 3.090 s as 0:0:3.90.

    An unpadded minute or second shows that every field is an integer, so that the last one counts milliseconds.
    """
    timings = _TIMING_LINE.findall(text)
    if all(len(fields[index]) == 2 for fields in timings for index in (1, 2, 5, 6)):
        return text
    template = "{:02}:{:02}:{:02}.{:03} --> {:02}:{:02}:{:02}.{:03}"
    return _TIMING_LINE.sub(lambda timing: template.format(*map(int, timing.groups())), text)


def read_srt(text: str) -> ParsedTranscript:
    return _read_subtitles("SRT", text, "srt")


def _read_subtitles(name: str, text: str, dialect: str) -> ParsedTranscript:
    try:
        parsed = webvtt.from_string(text.lstrip(), format=dialect)
    except webvtt.WebVTTError as error:
        raise BadInputError(f"line 1: not {name}: {error}") from None
    for issue in parsed.parse_issues:
        if any("->" in line for line in issue.lines):  # a skipped cue loses speech; other blocks do not
            raise BadInputError(str(issue))
    cues = parsed.captions
    names = select_speaker_labels([split_label(cue.text)[0] for cue in cues if not cue.voices] or [None])
    utterances = []
    for number, cue in enumerate(cues, 1):
        parts = list(_split_by_voice_tags(cue) if cue.voices else _split_by_labels(cue, names))
        start, end = cue.start_in_milliseconds / 1000, cue.end_in_milliseconds / 1000
        character_duration_s = (end - start) / max(1, sum(len(content) for _, content in parts))
        for index, (speaker, content) in enumerate(parts, 1):
            part_end = end if index == len(parts) else start + len(content) * character_duration_s
            utterances.append(Utterance(f"cue {number}", speaker, content, start, part_end))
            start = part_end
    return ParsedTranscript(name, utterances)


def _split_by_voice_tags(cue: webvtt.Caption) -> Iterator[tuple[str | None, str]]:
    """Yield the speaker and text of each voice span. Text outside the spans, such as "<i>laughter</i>", is omitted."""
    for speaker, content in _VOICE.findall(cue.raw_text):
        yield html.unescape(speaker).strip(), html.unescape(_TAG.sub("", content))


def _split_by_labels(cue: webvtt.Caption, names: set[str]) -> Iterator[tuple[str | None, str]]:
    speaker, lines = None, list[str]()
    for line in cue.text.split("\n"):
        label, rest = split_label(line)
        if label not in names:
            lines.append(line)
            continue
        if lines:
            yield speaker, " ".join(lines)
        speaker, lines = label, [rest]
    yield speaker, " ".join(lines)
