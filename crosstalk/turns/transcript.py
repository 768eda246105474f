"""Timed, speaker-labelled words: the unit of STT results, of played audio and of stored transcripts."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from crosstalk.text.scripts import UNSPACED_CHARACTERS

AGENT = "agent"
CALLER = "caller"
OPERATOR = "operator"

_SPACE_IN_UNSPACED_TEXT = re.compile(f"(?<=[{UNSPACED_CHARACTERS}]) (?=[{UNSPACED_CHARACTERS}])")


@dataclass(frozen=True, slots=True)
class Word:
    """One word as written, punctuation included. Times are seconds on the call's audio clock."""

    speaker: str
    text: str
    start: float
    end: float


def format_caller_label(speaker_index: int) -> str:
    """Return the label for the zero-based `speaker_index` of STT diarization: "caller", "caller 2", ..."""
    return f"{CALLER} {speaker_index + 1}" if speaker_index else CALLER


def join_words(words: Iterable[Word]) -> str:
    """Return the text of `words`, separated by spaces except between Japanese or Chinese characters."""
    return _SPACE_IN_UNSPACED_TEXT.sub("", " ".join(word.text for word in words))
