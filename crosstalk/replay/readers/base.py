"""The data types that every reader returns, and parsers for times and language codes."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from crosstalk.errors import BadInputError

_CLOCK = re.compile(r"(?:(\d+):)?(\d+):(\d\d?(?:\.\d+)?)")


@dataclass(frozen=True, slots=True)
class Utterance:
    """One entry of a transcript file, from a single word to a paragraph."""

    location: str
    """The entry's location in the file, such as "line 7", for error messages."""
    speaker: str | None
    text: str
    start: float | None = None
    end: float | None = None
    conversation: str = ""
    verbatim: bool = False
    """Whether `text` is a single word or empty, and so needs no tokenization."""


@dataclass(slots=True)
class ParsedTranscript:
    """The output of a reader, before speakers and timestamps are completed."""

    format: str
    utterances: list[Utterance]
    language: str | None = None
    notes: list[str] = field(default_factory=list)
    event_log: Sequence[dict[str, Any]] = ()
    call_starts: tuple[float, ...] = ()


def parse_time_s(raw_value: object, location: str) -> float:
    """Return a time such as 12.5, "12,5", "12.5s", "00:12.5" or "0:00:12,500" in seconds.

    Raises `BadInputError`, naming `location`, for any other value.
    """
    text = unicodedata.normalize("NFKC", str(raw_value)).strip().replace(",", ".").removesuffix("s")
    try:
        if clock := _CLOCK.fullmatch(text):
            return int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + float(clock[3])
        if math.isfinite(value := float(text)):
            return value
    except ValueError, OverflowError:
        pass
    raise BadInputError(f"{location}: {str(raw_value)[:40]!r} is not a time")


def normalize_language_code(language: str) -> str:
    """Return the two-letter code for a `language` such as "en-US", "en_us", "eng" or "English"."""
    return {"jpn": "ja", "jp": "ja"}.get(language.lower(), language.lower()[:2])
