"""The count of turns that have not advanced a handoff, which keeps it from holding a customer who has moved on."""

from crosstalk.dialog.state import StateField, StateView
from crosstalk.nlu.intents import SMALL_TALK_LABELS, Intent

_MAX_STALLED_TURNS = 3
_MAX_STALLED_STATEMENTS = 6  # a statement is more often a line of a long message than a change of topic
_STATEMENT_LABELS = frozenset({"statement", "correction", "negated", *SMALL_TALK_LABELS})


class StallCounter(StateView):
    """Counts the turns since the handoff began, or since the customer last gave a part of the contact."""

    __slots__ = ()

    _turn_count = StateField[int]("stalled_turns", 0)

    @property
    def is_stalled(self) -> bool:
        """True if the agent should stop repeating its question."""
        return self._turn_count >= _MAX_STALLED_TURNS

    def has_left_topic(self, intent: Intent) -> bool:
        """Return whether the handoff has stalled for so long that a message with `intent` is no part of it."""
        limit = _MAX_STALLED_STATEMENTS if intent.labels <= _STATEMENT_LABELS else _MAX_STALLED_TURNS
        return self._turn_count >= limit

    def count_turn(self, intent: Intent, *, is_expected_line: bool) -> None:
        """Count a turn with `intent`, unless it asks for time, or is a sentence that the agent was waiting for."""
        if not intent.small_talk & {"wait", "repeat"} and (intent.is_question or not is_expected_line):
            self._turn_count += 1

    def reset_count(self) -> None:
        """Record that the handoff has begun or advanced."""
        self._turn_count = 0
