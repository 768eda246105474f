"""The output events of one reply, in voice or in text. Each channel converts them to its own wire format."""

from dataclasses import dataclass

from crosstalk.dialog.interfaces import ResponseResult
from crosstalk.turns.transcript import AGENT


@dataclass(frozen=True, slots=True)
class ReplyUpdated:
    """More of the reply has been generated (in text) or played (in voice)."""

    text: str
    """The whole reply so far, of which the previous event's `text` is a prefix."""
    upcoming: str | None = None
    """In voice, the text that is generated but not yet played. None in text."""
    speaker: str = AGENT
    """In voice, "operator" while the TTS voice speaks an operator's typed line."""


@dataclass(frozen=True, slots=True)
class ReplyDelayed:
    """The first token is late. `notice` tells the user so, and is not part of the reply."""

    notice: str


@dataclass(frozen=True, slots=True)
class ReplyFinished:
    """The reply is complete or interrupted, and is in the history. It is the last event of every reply."""

    result: ResponseResult


@dataclass(frozen=True, slots=True)
class SaveFailed:
    """A write to the store failed. The turn stays in memory, and the write is retried."""


type ReplyEvent = ReplyUpdated | ReplyDelayed | ReplyFinished | SaveFailed
