"""The record of a scenario's run."""

from dataclasses import dataclass, field
from typing import Any

from crosstalk.store.models import Mode, Note, ToolUse


@dataclass(frozen=True, slots=True)
class Failure:
    """An assertion that does not hold. `key` is its key in the scenario file."""

    key: str
    expected: str
    actual: str


@dataclass(slots=True)
class TurnResult:
    """One turn of the customer, and what followed it."""

    said: str
    replies: list[str] = field(default_factory=list)
    """In a call, only the words that were played. There are several replies if the agent cut in."""
    calls: list[ToolUse] = field(default_factory=list)
    """The tools that ran."""
    messages: list[Note] = field(default_factory=list)
    """The session's messages in the inbox after this turn."""
    heard: str | None = None
    """The STT transcript. It and the following fields are None unless the turn was spoken."""
    gap_s: float | None = None
    """From the end of the customer's speech to the first audible sample of the reply."""
    cut_in: bool | None = None
    interrupts: bool | None = None
    stop_s: float | None = None
    """From the start of a barge-in to the last audible sample of the reply that it stopped."""
    failures: list[Failure] = field(default_factory=list)

    @property
    def reply(self) -> str:
        return " ".join(filter(None, self.replies))


@dataclass(slots=True)
class ScenarioResult:
    """The conversation of one scenario, and its failed assertions."""

    name: str
    file: str
    mode: Mode
    greeting: str = ""
    turns: list[TurnResult] = field(default_factory=list)
    final_failures: list[Failure] = field(default_factory=list)
    """The failures that belong to no single turn."""
    tool_exceptions: list[str] = field(default_factory=list)
    """What the user's tools raised. The agent hides this from the customer and from the log."""
    error: str | None = None
    """Why the scenario could not run to its end."""
    duration_s: float = 0.0

    @property
    def failures(self) -> list[Failure]:
        return [failure for turn in self.turns for failure in turn.failures] + self.final_failures

    @property
    def passed(self) -> bool:
        return not (self.error or self.failures)

    @property
    def gaps_s(self) -> list[float]:
        return [turn.gap_s for turn in self.turns if turn.gap_s is not None]


def serialize_conversation(result: ScenarioResult) -> list[dict[str, Any]]:
    """Return the conversation so far as JSON values, for a judge."""
    return [{"agent": result.greeting}] + [
        {
            "customer": turn.said,
            "tool_calls": [call.model_dump(mode="json", exclude={"id"}) for call in turn.calls],
            "agent": turn.reply,
            "messages_in_inbox": [note.model_dump(mode="json", include={"text", "contact"}) for note in turn.messages],
        }
        for turn in result.turns
    ]
