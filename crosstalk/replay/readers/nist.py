"""Reads the NIST formats RTTM, STM and CTM. Each line names its recording, so a file may contain several."""

import re
from collections.abc import Iterator
from dataclasses import replace

from crosstalk.errors import BadInputError
from crosstalk.replay.readers.base import ParsedTranscript, Utterance, parse_time_s

_RTTM_TYPES = frozenset(
    "SEGMENT NOSCORE NO_RT_METADATA LEXEME NON-LEX NON-SPEECH FILLER EDIT IP SU CB A/P SPEAKER SPKR-INFO".split()
)
_ALTERNATIVES = re.compile(r"\{([^{}/]*)/[^{}]*\}")
_TAGS = re.compile(r"(?<!\\);.*")
_NOT_SPEECH = re.compile("ignore_time_segment_in_scoring|inter_?segment_gap|excluded_region", re.IGNORECASE)


def _split_lines(text: str, min_field_count: int, layout: str) -> Iterator[tuple[str, list[str]]]:
    for number, line in enumerate(text.split("\n"), 1):
        fields = line.split()
        if fields and not fields[0].startswith((";;", "#")):
            if len(fields) < min_field_count:
                raise BadInputError(f"line {number}: expected {layout}")
            yield f"line {number}", fields


def _parse_span(start: str, duration: str, location: str) -> tuple[float, float]:
    return (start_s := parse_time_s(start, location)), start_s + parse_time_s(duration, location)


def read_rttm(text: str) -> ParsedTranscript:
    """Parse the words (LEXEME lines) of an RTTM file, or its SPEAKER segments if it has no words."""
    utterances_by_type: dict[str, list[Utterance]] = {"SPEAKER": [], "LEXEME": []}
    for location, fields in _split_lines(
        text, 8, "type, recording, channel, start, duration, word, subtype and speaker"
    ):
        kind, recording, channel, start, duration, word, _, speaker = fields[:8]
        if (kind := kind.upper()) not in _RTTM_TYPES:
            raise BadInputError(f"{location}: {kind[:40]!r} is not a type of RTTM line")
        if kind in utterances_by_type:
            content, name = word if kind == "LEXEME" else "", channel if speaker == "<NA>" else speaker
            utterances_by_type[kind].append(
                Utterance(location, name, content, *_parse_span(start, duration, location), recording, not content)
            )
    return ParsedTranscript("RTTM", utterances_by_type["LEXEME"] or utterances_by_type["SPEAKER"])


def read_stm(text: str) -> ParsedTranscript:
    """Parse the segments of an STM file, omitting those that are excluded from scoring."""
    utterances = []
    for location, fields in _split_lines(text, 5, "recording, channel, speaker, start, end and words"):
        recording, _, speaker, start, end, *words = fields
        content = _ALTERNATIVES.sub(r"\1", " ".join(words))  # the first of each, in "{ um / uh / @ }"
        if not _NOT_SPEECH.search(f"{speaker} {content}"):
            content = re.sub(r"\(\d\)|\(\(|\)\)", "", content)  # pronunciation variant numbers and uncertainty markers
            utterances.append(
                Utterance(
                    location, speaker, content, parse_time_s(start, location), parse_time_s(end, location), recording
                )
            )
    return ParsedTranscript("STM", utterances)


def read_ctm(text: str) -> ParsedTranscript:
    """Parse the words of a CTM file. The speaker is the eighth field if present, or else the channel."""
    utterances = []
    skipping = False
    for location, fields in _split_lines(text, 5, "recording, channel, start, duration and word"):
        recording, channel, start, duration, word = fields[:5]
        if word.upper() in ("<ALT_BEGIN>", "<ALT>", "<ALT_END>"):
            skipping = word.upper() == "<ALT>"  # keep the first alternative
        elif not skipping and word != "@":
            speaker = fields[7] if len(fields) > 7 and fields[7] not in ("<NA>", "NA", "null") else channel
            word = _TAGS.sub("", word).replace("\\;", ";")
            utterances.append(Utterance(location, speaker, word, *_parse_span(start, duration, location), recording))
    if (
        len({utterance.conversation for utterance in utterances}) > 1
    ):  # channel names are unique only within a recording
        utterances = [
            replace(utterance, speaker=f"{utterance.conversation}-{utterance.speaker}") for utterance in utterances
        ]
    return ParsedTranscript("CTM", utterances)
