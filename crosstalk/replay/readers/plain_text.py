"""Reads plain-text transcripts with "Name: text" speaker labels, which subtitle cues also use."""

import re
from collections.abc import Sequence

from crosstalk.errors import BadInputError
from crosstalk.replay.readers.base import ParsedTranscript, Utterance, parse_time_s

_TIME = r"\d{1,3}:\d\d(?::\d\d)?(?:[.,]\d+)?"
_TIMESTAMP = rf"[\[(]?(?P<start>{_TIME})(?: ?(?:-+>?|–) ?(?P<end>{_TIME}))?[\])]?"
_LEADING_TIMESTAMP = re.compile(rf"{_TIMESTAMP}(?:\s+-)?(?:\s+|$)")
_NAME_AND_TIMESTAMP = re.compile(rf"(?P<name>[^:]{{1,60}}?)\s{{1,8}}{_TIMESTAMP}(?::(?!\d)\s*|$)")
_LABEL = re.compile(
    r"(?:>>|-)? ?(?:"
    r"\[(?P<boxed>[^\]]{1,60})\]:"
    r"|[\[(](?P<numbered>(?i:speaker|spk)[ _]?\w{1,3})[\])]"
    r"|\**(?P<name>[^\W_][^:：!?\"*<>\[\]]{0,59}?)\**(?:：|:\**(?!//)(?:(?<!\d:)|(?!\d)))"
    r")\s*"
)
_CREDIT_LINE = re.compile(
    r"\W{0,3}(?:Transcribed|Transcription|(?:This t|T)ranscript(?: was)?(?: \w+ed)?|Generated|Powered) "
    r"(?:by|with|using|via):? (?:[A-Z]|\S*\.\w)[^\n]{0,80}"
)
_HEADINGS = frozenset(
    "title date time duration location participants attendees speakers subject topic transcript note notes "
    "session recorded file source language".split()
)


def split_label(line: str) -> tuple[str | None, str]:
    """Return the speaker label at the start of `line`, or None, and the remaining text."""
    label = _LABEL.match(line)
    if not label:
        return None, line
    return (label["boxed"] or label["numbered"] or label["name"]).strip(), line[label.end() :]


def select_speaker_labels(labels: Sequence[str | None]) -> set[str]:
    """Return the items of `labels` that are speaker names. `labels` has a candidate or None for each line or cue.

    A colon in ordinary prose is rare, follows a phrase, and seldom follows the same phrase twice.
    """
    candidates = [label for label in labels if label]
    if len(candidates) >= 0.9 * len(labels) and len(set(candidates)) * 2 <= len(candidates):
        return set(candidates)
    seen: set[str] = set()
    names = set()
    for label in candidates:
        parts = label.split()
        is_short = len(parts) == 1 and len(candidates) * 2 > len(labels)
        is_capitalized = len(parts) <= 5 and not parts[0][0].islower() and not parts[-1][0].islower()
        if label.casefold() not in _HEADINGS and (is_capitalized or is_short or label in seen):
            names.add(label)
        seen.add(label)
    return names if labels[0] in names or sum(label in names for label in candidates) > 1 else set()


def read_lines(text: str) -> ParsedTranscript:
    """Parse "Name: text" lines with optional timestamps. Other lines continue the previous one, or are a title."""
    lines = [(f"line {n}", *_parse_line(line.strip())) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    notes = []
    if len(lines) > 1 and _CREDIT_LINE.fullmatch(lines[-1][3]):
        notes.append(f'The last line, "{lines.pop()[3]}", is read as a footer and not as speech.')
    names = select_speaker_labels([label for _, label, _, _, _ in lines])
    turns: list[tuple[str, str, list[str], re.Match[str] | None]] = []
    pending_timestamp = None
    for location, label, rest, full_text, timestamp in lines:
        if label in names:
            turns.append((location, label, [rest], timestamp or pending_timestamp))
        elif turns:
            turns[-1][2].append(full_text)
        pending_timestamp = None if full_text else timestamp
    if not turns:
        raise BadInputError(f'{lines[0][0]}: not a known format, and no line reads "Name: text"')
    utterances = []
    for location, label, texts, timestamp in turns:
        start, end = (
            parse_time_s(timestamp[edge], location) if timestamp and timestamp[edge] else None
            for edge in ("start", "end")
        )
        utterances.append(Utterance(location, label, " ".join(texts), start, end))
    return ParsedTranscript("text", utterances, notes=notes)


def _parse_line(line: str) -> tuple[str | None, str, str, re.Match[str] | None]:
    """Return the label of `line`, the text after the label, the text including the label, and the timestamp."""
    if timestamp := _LEADING_TIMESTAMP.match(line):
        line = line[timestamp.end() :]
    elif named := _NAME_AND_TIMESTAMP.match(line):
        return named["name"].strip("* "), line[named.end() :], line, named
    return *split_label(line), line, timestamp
