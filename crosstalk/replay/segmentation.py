"""Segments a conversation into the reference turns that policies are scored against, and measures their timing."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from itertools import pairwise

import numpy as np

from crosstalk.config.sections import ReplaySettings
from crosstalk.replay.conversation import Conversation
from crosstalk.text.normalization import normalize_word

TOLERANCE_S = 1e-6  # for floating-point error: 1.2 - 1.0 is less than 0.2


@dataclass(slots=True)
class SpeechRun:
    """Consecutive words of one speaker with no pause between them (an inter-pausal unit)."""

    speaker: str
    start: float
    end: float
    words: list[int]
    """Indexes into the conversation's words."""
    backchannel: bool = False


@dataclass(slots=True)
class Turn:
    """Consecutive speech runs of one speaker."""

    speaker: str
    runs: list[SpeechRun]
    background_runs: list[SpeechRun] = field(default_factory=list)
    """Other speakers' runs that do not take the turn: backchannels and fully overlapped speech."""

    @property
    def start(self) -> float:
        return self.runs[0].start

    @property
    def end(self) -> float:
        return self.runs[-1].end


def list_runs(turns: Iterable[Turn]) -> list[SpeechRun]:
    """Return the runs of `turns`, each turn's own runs followed by its background runs."""
    return [run for turn in turns for run in turn.runs + turn.background_runs]


def is_pause(silence_s: float, settings: ReplaySettings) -> bool:
    """Return whether a silence of `silence_s` reaches `settings.pause_s`."""
    return silence_s >= settings.pause_s - TOLERANCE_S


def segment_turns(conversation: Conversation, settings: ReplaySettings) -> list[Turn]:
    """Return the turns of `conversation`, with backchannels and fully overlapped runs as background runs."""
    runs = _segment_runs(conversation, settings)
    lexicon = {normalize_word(word) for word in settings.backchannels}
    is_wordless = conversation.is_wordless
    turns: list[Turn] = []
    for run, next_run in zip(runs, [*runs[1:], None], strict=True):
        if turns and run.speaker != turns[-1].speaker:
            is_overlapped = run.end <= turns[-1].end
            if is_wordless:
                is_minimal = run.end - run.start <= settings.backchannel_s + TOLERANCE_S
            else:
                tokens = (normalize_word(conversation.words[index].text) for index in run.words)
                is_minimal = len(run.words) <= settings.backchannel_words and lexicon.issuperset(tokens)
            run.backchannel = is_minimal and (
                is_overlapped or (next_run is not None and next_run.speaker != run.speaker)
            )
            if is_overlapped or run.backchannel:
                turns[-1].background_runs.append(run)
                continue
        if turns and turns[-1].speaker == run.speaker:
            turns[-1].runs.append(run)
        else:
            turns.append(Turn(run.speaker, [run]))
    return turns


def _segment_runs(conversation: Conversation, settings: ReplaySettings) -> list[SpeechRun]:
    runs: list[SpeechRun] = []
    latest_runs: dict[str, SpeechRun] = {}
    for index, word in enumerate(conversation.words):
        run = latest_runs.get(word.speaker)
        if run is None or is_pause(word.start - run.end, settings):
            run = latest_runs[word.speaker] = SpeechRun(word.speaker, word.start, word.end, [])
            runs.append(run)
        run.words.append(index)
        run.end = max(run.end, word.end)
    return runs


@dataclass(frozen=True, slots=True)
class DurationStatistics:
    """Summary statistics of a set of durations, in seconds. For an empty set, only `count` is set."""

    count: int
    mean: float | None = None
    median: float | None = None
    p90: float | None = None

    @classmethod
    def from_durations(cls, durations_s: Sequence[float]) -> DurationStatistics:
        if not durations_s:
            return cls(0)
        values = (np.mean(durations_s), *np.quantile(durations_s, [0.5, 0.9]))
        return cls(len(durations_s), *(round(float(value), 3) for value in values))


@dataclass(frozen=True, slots=True)
class Statistics:
    """The timing of the recorded speakers, which does not depend on any policy."""

    gaps: DurationStatistics
    """From the end of a turn to the start of the next, where that is zero or more."""
    overlaps: DurationStatistics
    """From the start of a turn to the end of the one before, where they overlap."""
    pauses: DurationStatistics
    """Silences inside a turn."""
    turns: DurationStatistics
    backchannels: DurationStatistics
    overlapped_talk: DurationStatistics
    """Runs that are not backchannels, and end before the turn that they overlap."""
    speaking_s: dict[str, float]
    estimated: bool
    """Whether any timestamps are estimated. If so, pauses inside utterances are missing and boundaries are inexact."""

    def lengths(self) -> dict[str, DurationStatistics]:
        """Return the duration statistics, keyed by field name."""
        return {
            field.name: value
            for field in fields(self)
            if isinstance(value := getattr(self, field.name), DurationStatistics)
        }


def compute_statistics(conversations: Sequence[Sequence[Turn]], estimated: bool) -> Statistics:
    """Return the timing statistics of the turns of `conversations`."""
    turns = [turn for conversation in conversations for turn in conversation]
    offsets = [after.start - before.end for conversation in conversations for before, after in pairwise(conversation)]
    background_runs = [run for turn in turns for run in turn.background_runs]
    speaking_s: dict[str, float] = defaultdict(float)
    for run in list_runs(turns):
        speaking_s[run.speaker] += run.end - run.start
    return Statistics(
        gaps=DurationStatistics.from_durations([offset for offset in offsets if offset >= 0]),
        overlaps=DurationStatistics.from_durations([-offset for offset in offsets if offset < 0]),
        pauses=DurationStatistics.from_durations(
            [after.start - before.end for turn in turns for before, after in pairwise(turn.runs)]
        ),
        turns=DurationStatistics.from_durations([turn.end - turn.start for turn in turns]),
        backchannels=DurationStatistics.from_durations(
            [run.end - run.start for run in background_runs if run.backchannel]
        ),
        overlapped_talk=DurationStatistics.from_durations(
            [run.end - run.start for run in background_runs if not run.backchannel]
        ),
        speaking_s={speaker: round(total, 3) for speaker, total in speaking_s.items()},
        estimated=estimated,
    )
