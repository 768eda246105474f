"""Reads the decisions of a stored call from its event log.

They are not recomputed, because a controller would decide differently on masked words, or with another release's rules.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from typing import Any

from pydantic import ValidationError

from crosstalk.errors import BadInputError
from crosstalk.replay.conversation import MAX_TIME_S
from crosstalk.replay.decisions import MAX_QUOTED_WORDS, Action, Decision
from crosstalk.turns import events as e
from crosstalk.turns.event_log import Entry, decode_entries, split_calls
from crosstalk.turns.transcript import CALLER, Word, join_words
from crosstalk.turns.user_turn import UserTurn

type _Step = tuple[e.Event, list[e.Command], tuple[Word, ...]]

_ACTIONS: dict[type, Action] = {e.StartPlayback: "speak", e.StopPlayback: "stop", e.ResumePlayback: "go_on"}


def parse_event_log(event_log: Sequence[dict[str, Any]]) -> list[Entry]:
    """Deserialize `event_log`. Raises `BadInputError` if an entry is invalid."""
    try:
        return decode_entries(event_log)
    except ValidationError, KeyError, TypeError:
        raise BadInputError("events: not a record that this version of Crosstalk can read") from None


def read_event_log(
    event_log: Sequence[dict[str, Any]], call_starts: Sequence[float] = ()
) -> Iterator[tuple[float, e.Event, list[e.Command], tuple[Word, ...]]]:
    """Yield for each event: its call's start time, the event, the controller's commands and the user turn's words.

    `call_starts` has the start time of each call on the session's timeline, and defaults to zeros.
    """
    starts = chain(call_starts, repeat(0.0))
    for (_, entries), start in zip(split_calls(parse_event_log(event_log)), starts, strict=False):
        yield from ((start, *step) for step in _read_steps(entries))


def _read_steps(entries: Sequence[Entry]) -> list[_Step]:
    """Return each event with its stored commands, and the user's words since the last reply or backchannel."""
    steps: list[_Step] = []
    user = UserTurn()
    for entry in entries:
        match entry:
            case e.SpeechStarted():
                user.start_speech(entry.at)
            case e.SpeechStopped():
                user.stop_speech(entry.silence_start)
            case e.TranscriptReceived():
                user.add_transcript(entry)
            case e.WordPlayed():
                user.echo_filter.add_played_word(entry.word)
            case e.StartPlayback() | e.ResumePlayback() | e.RecordUserTurn():
                user.consume_words()
        if isinstance(entry, e.Event):
            steps.append((entry, [], user.words))
        elif steps and isinstance(entry, e.Command):
            steps[-1][1].append(entry)
    return steps


def compute_live_decisions(event_log: Sequence[dict[str, Any]], call_starts: Sequence[float]) -> list[Decision]:
    """Return the speak, stop and resume decisions in `event_log`. Raises `BadInputError` for a value out of range."""
    decisions, p_change = [], None
    for call_start, event, commands, words in read_event_log(event_log, call_starts):
        if isinstance(event, e.PredictionReceived):
            p_change = event.p_change
        for command in commands:
            if isinstance(command, e.RequestPrediction):
                p_change = None
            elif isinstance(command, e.StartPlayback | e.StopPlayback | e.ResumePlayback):
                is_speak = isinstance(command, e.StartPlayback)
                user_words = command.words if isinstance(command, e.StartPlayback) else words
                since = (user_words[-1].end if is_speak else user_words[0].start) if user_words else event.at
                decisions.append(
                    Decision(
                        round(call_start + event.at, 6),
                        _ACTIONS[type(command)],
                        "live",
                        command.reason,
                        user_words[-1].speaker if user_words else CALLER,
                        join_words(user_words[-MAX_QUOTED_WORDS:]),
                        round(call_start + min(since, event.at), 6),
                        p_change if is_speak else None,
                    )
                )
    if not all(map(_is_in_range, decisions)):
        raise BadInputError("events: a time is not between 0 and 7 days, or a probability is not between 0 and 1")
    return decisions


def _is_in_range(decision: Decision) -> bool:
    return 0 <= decision.at <= MAX_TIME_S and abs(decision.since) <= MAX_TIME_S and 0 <= (decision.p_change or 0) <= 1
