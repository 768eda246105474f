"""A turn-taking decision of the agent, and its verdict against the recorded conversation."""

from dataclasses import dataclass
from typing import Literal

MAX_QUOTED_WORDS = 8

Action = Literal["speak", "wait", "stop", "go_on"]
Verdict = Literal[
    "answered",  # spoke at the end of a turn
    "cut_in",  # spoke in a pause that no change to the agent followed
    "talked_over",  # spoke while another speaker was speaking
    "held",  # stayed silent in a pause that no change to the agent followed
    "missed",  # never spoke at the end of a turn
    "survived",  # continued through a backchannel
    "mistaken",  # stopped for a backchannel
    "yielded",  # stopped for a barge-in
    "ignored",  # continued through a barge-in
    "live",  # decided from the event log of a stored call
]


@dataclass(frozen=True, slots=True)
class Decision:
    """One action of the turn controller, with the verdict that replay assigned to it."""

    at: float
    """The time of the decision on the recording's timeline, in seconds."""
    action: Action
    verdict: Verdict
    reason: str
    speaker: str
    """The speaker that the agent was listening to."""
    text: str
    """That speaker's last words, at most `MAX_QUOTED_WORDS`."""
    since: float
    """The start time of the silence or overlap."""
    p_change: float | None = None
    pause_s: float | None = None
    """The recorded duration of the silence, if it is a pause. Only decisions at pauses are scored."""
    change: bool | None = None
    """At a pause, whether the next recorded turn is the agent's."""
    estimated: bool = False

    @property
    def wait_s(self) -> float:
        """The time from `since` to the decision, in seconds."""
        return round(self.at - self.since, 6)
