"""A session's timeline: the one clock of its subtitles, speaker times, replay and recording.

Each call has its own audio clock from zero, and typed turns have only wall-clock times. The timeline puts the calls
and the typed turns between them in sequence. It follows the wall clock, except that nothing outside a call overlaps,
and that in a session with calls no idle period exceeds `MAX_IDLE_S`.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

from crosstalk.store.models import SessionRecord, Turn
from crosstalk.turns import events
from crosstalk.turns.event_log import (
    CallEnded,
    CallStarted,
    Entry,
    RecordingStarted,
    decode_entries,
    is_known_entry,
    split_calls,
)
from crosstalk.turns.transcript import AGENT, Word

TYPED_TURN_S = 2.0
MAX_IDLE_S = 5.0
_MAX_STORE_DELAY_S = 15.0
"""A turn is created at most this long after its last word, so a larger delay shows that another call has started."""


class TimedTurn(NamedTuple):
    """A turn with its start and end on the timeline, in seconds."""

    turn: Turn
    start: float
    end: float
    words: Sequence[Word] = ()
    """`turn.words`, with their times on the timeline."""


@dataclass(slots=True, eq=False)
class TimedCall:
    """One call of a session, and its position on the timeline."""

    start: float = 0.0
    """The call's start on the timeline, in seconds."""
    duration_s: float = 0.0
    """A lower bound, if the call has no `CallEnded` marker."""
    unix_time: float | None = None
    """The call's start. Without markers it is estimated from the call's turns, if it has any."""
    has_event_log: bool = False
    has_markers: bool = False
    audio_offset: int | None = None
    """The byte offset of the call in the session's stored audio, if a marker gives it."""
    first_playback_s: float = math.inf
    """The start of the agent's first word, on the call's clock."""
    agent_turn_starts: list[float] = field(default_factory=list, repr=False)
    unmatched_words: set[tuple[float, float]] = field(default_factory=set, repr=False)
    """The start and end of each word in the event log that no turn has matched yet."""


class Timeline(NamedTuple):
    """The turns and calls of a session, on one clock."""

    turns: list[TimedTurn]
    """The turns in stored order."""
    calls: list[TimedCall]


def get_timeline(record: SessionRecord) -> Timeline:
    """Return the timeline of `record`. Events of unknown types are ignored."""
    return build_timeline(record.session.started, record.turns, decode_entries(filter(is_known_entry, record.events)))


def build_timeline(started: datetime, turns: Sequence[Turn], entries: Sequence[Entry]) -> Timeline:
    """Return the timeline of the session that began at `started` and whose event log holds `entries`."""
    calls = _read_calls(entries)
    turn_calls = _match_spoken_turns(turns, calls)
    _match_typed_turns(turns, turn_calls)
    builder = _TimelineBuilder(started.timestamp(), MAX_IDLE_S if calls else math.inf)
    timed_turns: list[TimedTurn] = []
    call_indexes = {call: index for index, call in enumerate(calls)}
    call_count = 0  # the calls that are on the timeline so far
    for index, (turn, call, next_call) in enumerate(zip(turns, turn_calls, _list_next_calls(turn_calls), strict=True)):
        unix_time = turn.at.timestamp()
        # The calls before the next turn's call have no more turns, and go before this turn if they started earlier.
        limit = call_indexes[next_call] if next_call else len(calls)
        while call_count < limit + bool(call) and (call or _starts_before(calls[call_count], unix_time)):
            builder.add_call(calls[call_count])
            call_count += 1
        if not call and turn.mode == "voice" and call_count and not _ends_before(calls[call_count - 1], unix_time):
            call = calls[call_count - 1]
        if call and turn.words:
            words = [replace(word, start=word.start + call.start, end=word.end + call.start) for word in turn.words]
            timed_turns.append(TimedTurn(turn, words[0].start, max(word.end for word in words), words))
            continue
        if call:
            reply = turns[index + 1] if index + 1 < len(turns) and turn_calls[index + 1] is call else None
            start = max(call.start + _find_typing_time(turn, reply, call), timed_turns[-1].start if timed_turns else 0)
            builder.end = max(builder.end, start + TYPED_TURN_S)
        else:
            start = builder.add_interval(unix_time, TYPED_TURN_S)
        timed_turns.append(TimedTurn(turn, start, start + TYPED_TURN_S))
    for call in calls[call_count:]:
        builder.add_call(call)
    return Timeline(timed_turns, calls)


@dataclass(slots=True)
class _TimelineBuilder:
    """Appends intervals to the timeline."""

    origin: float
    """The Unix time of the timeline's zero, which advances by the idle time that is left out."""
    max_idle_s: float
    end: float = 0.0

    def add_interval(self, unix_time: float | None, duration_s: float) -> float:
        """Append an interval that began at `unix_time`, and return its start."""
        idle_s = 0.0 if unix_time is None else max(0.0, unix_time - self.origin - self.end)
        self.origin += max(0.0, idle_s - self.max_idle_s)
        start = round(self.end + min(idle_s, self.max_idle_s), 3)
        self.end = start + duration_s
        return start

    def add_call(self, call: TimedCall) -> None:
        if not self.end and call.unix_time is not None:
            self.origin = call.unix_time  # a session that opens with a call uses that call's clock
        call.start = self.add_interval(call.unix_time, call.duration_s)


def _read_calls(entries: Sequence[Entry]) -> list[TimedCall]:
    calls = []
    for _, call_entries in split_calls(entries):
        calls.append(call := TimedCall(has_event_log=True))
        for entry in call_entries:
            match entry:
                case CallStarted(unix_time):
                    call.unix_time, call.has_markers = unix_time, True
                case events.AgentTurnStarted(at):
                    call.agent_turn_starts.append(at)
                case events.TranscriptReceived(words=words):
                    call.unmatched_words.update((word.start, word.end) for word in words)
                case events.WordPlayed(word=word):
                    call.unmatched_words.add((word.start, word.end))
                    call.first_playback_s = min(call.first_playback_s, word.start)
                    call.duration_s = max(call.duration_s, word.end)
            if isinstance(entry, events.Event | CallEnded):
                call.duration_s = max(call.duration_s, entry.at)
    for marker in (entry for entry in entries if isinstance(entry, RecordingStarted)):
        if recorded := next((call for call in calls if (call.unix_time or 0) >= marker.unix_time), None):
            recorded.audio_offset = marker.byte_offset
    return calls


def _match_spoken_turns(turns: Sequence[Turn], calls: list[TimedCall]) -> list[TimedCall | None]:
    """Return the call of each turn that has words. A call whose event log was lost is inserted into `calls`."""
    turn_calls: list[TimedCall | None] = [None] * len(turns)
    current_index, latest_start = 0, -math.inf  # `latest_start` is of the current call's turns
    for turn_index, turn in enumerate(turns):
        if not turn.words:
            continue
        end, unix_time = max(word.end for word in turn.words), turn.at.timestamp()
        spans = {(word.start, word.end) for word in turn.words}
        index = _find_call_by_words(spans, calls, current_index)
        if index is None:
            index = _find_call_by_time(unix_time, end, calls, current_index, latest_start)
        call = turn_calls[turn_index] = calls[index]
        latest_start = max(latest_start if index == current_index else -math.inf, turn.words[0].start)
        current_index = index
        call.unmatched_words -= spans
        call.duration_s = max(call.duration_s, end)
        if turn.speaker == AGENT:
            call.first_playback_s = min(call.first_playback_s, turn.words[0].start)
        if not call.has_markers:
            call.unix_time = min(math.inf if call.unix_time is None else call.unix_time, unix_time - end)
    return turn_calls


def _find_call_by_words(spans: set[tuple[float, float]], calls: Sequence[TimedCall], first_index: int) -> int | None:
    """Return the index of the call whose event log holds the most of `spans`, if one holds over half of them."""
    best_index, best_count = None, len(spans) // 2
    for index in range(first_index, len(calls)):
        if (count := len(spans & calls[index].unmatched_words)) > best_count:
            best_index, best_count = index, count
        if count == len(spans):
            break
    return best_index


def _find_call_by_time(unix_time: float, end: float, calls: list[TimedCall], index: int, latest_start: float) -> int:
    """Return the call index of a turn that no event log holds, as after a crash. `index` is the previous turn's."""
    for later_index in reversed(range(index, len(calls))):
        if calls[later_index].has_markers and _starts_before(calls[later_index], unix_time):
            return later_index
    if index < len(calls) and latest_start > -math.inf:
        if end > latest_start and unix_time - end - (calls[index].unix_time or 0) < _MAX_STORE_DELAY_S:
            return index
        index += 1
    calls.insert(index, TimedCall())
    return index


def _match_typed_turns(turns: Sequence[Turn], turn_calls: list[TimedCall | None]) -> None:
    """Assign a turn without words to a call if that call has turns on both sides of it, or speaks the reply to it."""
    previous_call = None
    for index, next_call in enumerate(_list_next_calls(turn_calls)):
        has_spoken_reply = any(turn.words and turn.speaker == AGENT for turn in turns[index + 1 : index + 2])
        if turn_calls[index] or next_call is previous_call or (turns[index].mode == "voice" and has_spoken_reply):
            previous_call = turn_calls[index] = next_call


def _list_next_calls(turn_calls: Sequence[TimedCall | None]) -> list[TimedCall | None]:
    """Return for each index the first call at or after it."""
    next_calls, next_call = [], None
    for call in reversed(turn_calls):
        next_call = call or next_call
        next_calls.append(next_call)
    return next_calls[::-1]


def _find_typing_time(turn: Turn, reply: Turn | None, call: TimedCall) -> float:
    """Return when `turn`, which has no words, was sent, on the clock of `call`."""
    reply_start = reply.words[0].start if reply and reply.words else call.duration_s
    is_answered = reply and reply.words and reply.speaker == AGENT and turn.speaker != AGENT
    if is_answered and (count := bisect_right(call.agent_turn_starts, reply_start)):
        return call.agent_turn_starts[count - 1]
    return max(0.0, min(turn.at.timestamp() - (call.unix_time or 0), reply_start))


def _starts_before(call: TimedCall, unix_time: float) -> bool:
    return call.unix_time is not None and call.unix_time <= unix_time


def _ends_before(call: TimedCall, unix_time: float) -> bool:
    return call.unix_time is None or call.unix_time + call.duration_s + _MAX_STORE_DELAY_S < unix_time
