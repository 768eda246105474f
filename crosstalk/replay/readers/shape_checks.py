"""Refuses JSON that a general reader accepted but misread, because it has an unknown shape."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from crosstalk.errors import BadInputError
from crosstalk.replay.readers.base import ParsedTranscript

PLAINEST_SHAPE = 'the plainest is a list of {"speaker", "word", "start", "end"}'

_SPEAKER_KEY = re.compile(r"speaker|spk|talker|participant|diari[sz]|channel|^(?:user|author|person|voice|party)")
_SPEAKER_STATISTIC_KEY = re.compile(r"confidence|score|prob|count|embedding")
_TIME_KEY = re.compile(r"time|start|begin|offset|^(?:ts|t0|s|st)$")
_DESCRIPTIVE_KEY = re.compile(r"speaker|spk|who|talker|participant|role|tier|channel|label|track|type|ur[il]|id$|file")


def check_reading(transcript: ParsedTranscript, data: Any) -> ParsedTranscript:
    """Return `transcript`. Raises `BadInputError` if `data` has speakers, times or words that it lacks."""
    utterances = transcript.utterances
    lacks_speakers = len({utterance.speaker for utterance in utterances}) == 1
    lacks_times = all(utterance.start is None for utterance in utterances)
    lacks_words = not any(utterance.text for utterance in utterances)
    if not utterances or not (lacks_speakers or lacks_times or lacks_words):
        return transcript
    values_by_key: dict[str, set[object]] = defaultdict(set)
    for key, value in _iter_values(data):
        values_by_key[key].add(value)
    for key, values in values_by_key.items():
        if len(values) < 2:
            continue
        last_name, names = key.rpartition(".")[2].lower(), key.lower().split(".")
        texts = [value for value in values if isinstance(value, str) and re.search(r"[^\W\d_]{2}", value)]
        if lacks_speakers and any(map(_SPEAKER_KEY.search, names)) and _is_identity(last_name):
            raise _create_error(key, "speakers")
        if lacks_times and any(map(_TIME_KEY.search, names)) and not any(isinstance(value, str) for value in values):
            raise _create_error(key, "times")
        # Without words, "name" is read as the speaker, which it is only if its values recur.
        is_speaker_name = last_name == "name" and (len(texts) <= 2 or len(texts) * 2 <= len(utterances))
        if lacks_words and len(texts) > 1 and not (is_speaker_name or _DESCRIPTIVE_KEY.search(last_name)):
            raise _create_error(key, "words")
    return transcript


def _is_identity(name: str) -> bool:
    is_label = bool(_SPEAKER_KEY.search(name)) or name in ("id", "name", "label")
    return is_label and not _SPEAKER_STATISTIC_KEY.search(name)


def _create_error(key: str, subject: str) -> BadInputError:
    return BadInputError(f"key {key[:60]!r}: not a known transcript, so its {subject} would be lost; {PLAINEST_SHAPE}")


def _iter_values(data: Any) -> Iterator[tuple[str, object]]:
    """Yield each scalar in `data`, with its key and the key of its parent, as in "speaker.id"."""
    stack: list[tuple[str, str, Any]] = [("", "", data)]
    while stack:
        parent, key, value = stack.pop()
        if isinstance(value, dict):
            stack += ((key, child_key, child) for child_key, child in value.items())
        elif isinstance(value, list):
            stack += ((parent, key, child) for child in value)
        elif value is not None and not isinstance(value, bool):
            yield f"{parent}.{key}".lstrip("."), value
