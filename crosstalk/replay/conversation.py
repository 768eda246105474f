"""The format-independent model of a recorded conversation, and merging of per-speaker files."""

import os.path
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from crosstalk.errors import BadInputError
from crosstalk.turns.transcript import Word

MAX_TIME_S = 7 * 24 * 3600
DEFAULT_SPEAKER = "speaker"
NO_SPEAKERS_NOTE = "The file names no speakers, so it is read as one person talking."


@dataclass(frozen=True, slots=True)
class Conversation:
    """The timed words of one conversation, with its audio files and event log if it has any."""

    name: str
    words: tuple[Word, ...]
    """Sorted by start time. If `is_wordless`, each item is a speech segment with empty text."""
    estimated: frozenset[Word] = frozenset()
    """The words whose timestamps are estimated."""
    language: str = "en"
    audio: tuple[Path, ...] = ()
    """Audio files on the same timeline as the words. Several files are mixed for playback."""
    event_log: tuple[dict[str, Any], ...] = ()
    """The turn controller's serialized events, if the source is a stored session."""
    call_starts: tuple[float, ...] = ()
    """The start time of each call in `event_log`, on the same timeline as the words."""

    @property
    def speakers(self) -> list[str]:
        """The speaker labels, in order of first appearance."""
        return list(dict.fromkeys(word.speaker for word in self.words))

    @property
    def is_wordless(self) -> bool:
        """Whether the source has only speech segments and no text, as RTTM does."""
        return not any(word.text for word in self.words)

    @property
    def end(self) -> float:
        """The end time of the last word, in seconds."""
        return max(word.end for word in self.words)


@dataclass(frozen=True, slots=True)
class Source:
    """The content of one file or of joined files. NIST formats and tables may contain several conversations."""

    name: str
    format: str
    conversations: tuple[Conversation, ...]
    notes: tuple[str, ...] = ()
    """The assumptions that the reader made, for display to the user."""


_STEM_SUFFIX = re.compile(r"[^\s_.-]*$")


def group_paths(paths: Sequence[Path]) -> list[list[Path]]:
    """Group `paths` by directory and by stem without its last part, such as visit1_doctor and visit1_patient."""
    groups: dict[tuple[Path, str], list[Path]] = defaultdict(list)
    for path in paths:
        groups[path.parent, _STEM_SUFFIX.sub("", path.stem)].append(path)
    return list(groups.values())


def has_per_speaker_files(sources: Sequence[Source]) -> bool:
    """Return whether `sources` include single-speaker files that are named like parts of one conversation."""
    single_speaker_paths = [Path(source.name) for source in sources if len(source.conversations[0].speakers) == 1]
    unnumbered_paths = [path for path in single_speaker_paths if not path.stem[-1:].isdigit()]
    return any(len(paths) > 1 and len({path.suffix for path in paths}) == 1 for paths in group_paths(unnumbered_paths))


def join_sources(sources: Sequence[Source]) -> Source:
    """Merge `sources` into one conversation.

    A missing speaker label, or one that several files use, is replaced with the unique part of the file name. Raises
    `BadInputError` if a source contains several conversations.
    """
    if len(sources) == 1:
        return sources[0]
    for source in sources:
        if len(source.conversations) > 1:
            raise BadInputError(f"{source.name}: holds several conversations, so it cannot be joined to another file")
    parts = [source.conversations[0] for source in sources]
    stems = [str(Path(source.name).with_suffix("")) for source in sources]
    common_prefix = re.sub(r"[^\s_./\\-]*$", "", os.path.commonprefix(stems))  # noqa: RUF071  (by character)
    label_counts = Counter(speaker for part in parts for speaker in part.speakers)
    words, estimated = [], set()
    for part, stem in zip(parts, stems, strict=True):
        unique_suffix, speakers = stem.removeprefix(common_prefix), part.speakers
        labels = {
            s: unique_suffix if len(speakers) == 1 else f"{unique_suffix} {s}"
            for s in speakers
            if label_counts[s] > 1 or s == DEFAULT_SPEAKER
        }
        for word in part.words:
            words.append(replace(word, speaker=labels.get(word.speaker, word.speaker)))
            if word in part.estimated:
                estimated.add(words[-1])
    words.sort(key=lambda word: word.start)
    suffixes = ",".join(stem.removeprefix(common_prefix) for stem in stems)
    name = f"{common_prefix}{{{suffixes}}}{Path(sources[0].name).suffix}"
    audio = tuple(dict.fromkeys(path for part in parts for path in part.audio))
    notes = dict.fromkeys(note for source in sources for note in source.notes if note != NO_SPEAKERS_NOTE)
    joined = Conversation(name, tuple(words), frozenset(estimated), parts[0].language, audio)
    return Source(name, sources[0].format, (joined,), tuple(notes))
