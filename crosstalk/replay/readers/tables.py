"""Reads tables of words or utterances: CSV, TSV and plain JSON arrays."""

import csv
import re
import statistics
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from typing import Any

from crosstalk.errors import BadInputError
from crosstalk.replay.readers.alignment import is_annotation
from crosstalk.replay.readers.base import ParsedTranscript, Utterance, parse_time_s
from crosstalk.text.tables import RowReader, detect_delimiter, read_rows

Row = tuple[str, Mapping[str, Any]]
"""The row's location in the file, and its cells keyed by heading."""

_HEADINGS = {
    "speaker": "speaker speakerlabel speakername speakerid speakertag spk spkid "
    "participant who talker name role tier channel",
    "text": "punctuatedword word text utterance transcript transcription content token sentence message annotation",
    "start": "start starttime begin begintime onset from tmin xmin timestamp time",
    "end": "end endtime stop stoptime offset to tmax xmax",
    "duration": "duration dur",
    "conversation": "conversation conversationid recording recordingid callid dialogueid file filename fileid",
    "p_change": "pchange probability prob p score",
}
_UNIT = re.compile(r"(?:in)?(?:(?P<milli>ms|msec|millis|milliseconds)|s|sec|secs|seconds|ssmsec|hhmmssms)?")
_MAX_TITLE_ROWS = 20


@lru_cache(maxsize=64)
def map_columns(headings: tuple[str, ...]) -> dict[str, tuple[str, float]]:
    """Map each known field to its best match in `headings`, and to that column's unit in seconds."""
    normalized = {re.sub(r"[\W_]", "", heading.casefold()): heading for heading in headings}
    matches: dict[str, tuple[str, float]] = {}
    for field, names in _HEADINGS.items():
        for name in names.split():
            for heading in normalized:
                if heading.startswith(name) and (unit := _UNIT.fullmatch(heading, len(name))):
                    matches.setdefault(field, (normalized[heading], 0.001 if unit["milli"] else 1.0))
    return matches


def parse_cells(row: Row) -> dict[str, Any]:
    """Return the non-empty cells of `row` keyed by field, with times in seconds."""
    location, values = row
    parsed: dict[str, Any] = {}
    for field, (heading, unit) in map_columns(tuple(values)).items():
        value = values[heading]
        if isinstance(value, list | dict):
            raise BadInputError(f"{location}: {heading!r} must be one value")
        if value is None or not (text := str(value).strip()):
            continue
        if field not in ("start", "end", "duration"):
            parsed[field] = text
        elif text.upper() not in ("NA", "N/A", "NAN"):
            parsed[field] = parse_time_s(value, location) * unit
    return parsed


def parse_table(text: str, required_fields: Collection[str]) -> Iterator[Row] | None:
    """Return the rows after the first header row that has all `required_fields`, or None if there is none."""
    delimiter = detect_delimiter(lambda candidate: _find_header(text, candidate, required_fields) is not None)
    header = _find_header(text, delimiter, required_fields)
    return _read_data_rows(*header) if header else None


def _find_header(text: str, delimiter: str, required_fields: Collection[str]) -> tuple[list[str], RowReader] | None:
    """Return the header row of `text` and a reader of the rows after it, or None if `delimiter` yields no header."""
    reader = read_rows(text, delimiter, skip_initial_space=delimiter != "\t")
    with suppress(csv.Error):
        for headings in islice(filter(any, reader), _MAX_TITLE_ROWS):
            column_map = map_columns(tuple(headings))
            if len(column_map) > 1 and all(field in column_map for field in required_fields):
                return headings, reader
    return None


def _read_data_rows(headings: Sequence[str], reader: RowReader) -> Iterator[Row]:
    try:
        for values in reader:
            location = f"line {reader.line_num}"
            if any(value.strip() for value in values[len(headings) :]):
                raise BadInputError(
                    f"{location}: more cells than headings; put quotes round text that holds a separator"
                )
            if values != headings and any(value.strip() for value in values):
                yield location, dict(zip(headings, values, strict=False))
    except csv.Error as error:
        raise BadInputError(f"line {reader.line_num}: {error}") from None


def read_csv(text: str) -> ParsedTranscript:
    """Parse a delimited table that has a text column, or speaker and start columns."""
    rows = parse_table(text, ["text"]) or parse_table(text, ["speaker", "start"])
    if rows is None:
        raise BadInputError("line 1: expected headings such as speaker, start, end and text (or word)")
    return read_utterance_rows("CSV", rows)


def read_utterance_rows(name: str, rows: Iterable[Row]) -> ParsedTranscript:
    """Return `rows` as a transcript of the format `name`, with one utterance for each row."""
    utterances = []
    for location, values in rows:
        row, column_map = parse_cells((location, values)), map_columns(tuple(values))
        start, end = row.get("start"), row.get("end")
        if end is None and start is not None and "duration" in row:
            end = start + row["duration"]
        if "text" not in column_map and (start is None or end is None):
            raise BadInputError(f'{location}: expected "speaker", "word" (or "text"), "start" and "end"')
        content = row.get("text", "")
        is_single_word = (
            "text" in column_map
            and column_map["text"][0] == "word"
            and content
            and " " not in content
            and not is_annotation(content)
        )
        verbatim = bool(is_single_word) or "text" not in column_map
        utterances.append(
            Utterance(location, row.get("speaker"), content, start, end, row.get("conversation", ""), verbatim)
        )
    if any(utterance.text for utterance in utterances) and (
        blank := next((utterance for utterance in utterances if utterance.verbatim and not utterance.text), None)
    ):
        raise BadInputError(f'{blank.location}: no "word" or "text"')
    return convert_millisecond_times(ParsedTranscript(name, utterances))


def convert_millisecond_times(transcript: ParsedTranscript) -> ParsedTranscript:
    """Return `transcript`, with its times converted to seconds if they are evidently in milliseconds."""
    utterances = transcript.utterances
    if _has_millisecond_times(utterances):
        transcript.utterances = [
            replace(
                utterance, start=utterance.start and utterance.start / 1000, end=utterance.end and utterance.end / 1000
            )
            for utterance in utterances
        ]
        transcript.notes.append("Times are read as milliseconds: as seconds, the words would be far too long.")
    return transcript


def _has_millisecond_times(utterances: Sequence[Utterance]) -> bool:
    """Return whether the times are integers and the median word duration exceeds 20.

    Some formats, such as Whisper's TSV, omit the unit. A typical word lasts more than 20 ms and less than 20 s.
    """
    durations = [
        (utterance.end - utterance.start) / len(utterance.text.split())
        for utterance in utterances
        if utterance.text.strip() and utterance.start is not None and utterance.end
    ]
    are_integers = all(
        time is None or float(time).is_integer()
        for utterance in utterances
        for time in (utterance.start, utterance.end)
    )
    return bool(durations) and are_integers and statistics.median(durations) > 20
