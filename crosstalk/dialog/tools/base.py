"""The definition of a tool, and the context in which it runs."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Final, Literal

from crosstalk.fields import Field
from crosstalk.nlu.intents import Intent
from crosstalk.personas import LocalizedText
from crosstalk.store.models import Session

NEGATED: Final = "negated"
"""The result of `Tool.match` for an utterance that asks for the tool not to be used."""

type ToolMatch = dict[str, Any] | Literal["negated"] | None


@dataclass
class ToolContext:
    """A tool's access to the turn that called it."""

    session: Session
    state: dict[str, Any]
    """The response's copy of the session's state, as JSON values. Changes apply only if the response is committed."""
    client: str
    """The identity to which rate limits apply, such as an IP address or an account."""
    language: str
    spoken: bool
    time_zone: str = "UTC"
    """The IANA name of the business's time zone."""
    on_commit: list[Callable[[], Awaitable[None]]] = field(default_factory=list)
    """The writes to make if the response is committed. They complete before the tool's result is used."""
    progress_messages: asyncio.Queue[str] = field(default_factory=asyncio.Queue)
    hang_up_requested: bool = False
    services: dict[str, Any] = field(default_factory=dict)
    """The application's objects that a tool may use, by name. `crosstalk.Orders` reads them."""

    def say(self, line: str) -> None:
        """Output `line` to the user now, while the tool continues."""
        self.progress_messages.put_nowait(line)

    def hang_up(self) -> None:
        """End the session after this reply."""
        self.hang_up_requested = True


@dataclass(frozen=True, slots=True)
class Utterance:
    """The input of `Tool.match`, by which a model without function calling selects a tool."""

    text: str
    previous_reply: str
    state: Mapping[str, Any]
    language: str
    intent: Intent = field(default_factory=Intent)


@dataclass(frozen=True, slots=True)
class Tool:
    """A function that a model can call."""

    name: str
    description: str
    parameters: Mapping[str, Any]
    """The JSON Schema of the arguments."""
    run: Callable[[ToolContext, dict[str, Any]], Awaitable[Any]]
    """Returns a JSON value. In an object, "say" holds the result as speakable text, and "failed" marks a failure.

    "needs": "person" requests the offer of a handoff. With "unsure", the keyless responder prefers a document's answer.
    """
    read_only: bool = False
    """True if the tool has no side effects, so that it may run speculatively and needs no confirmation."""
    deadline_s: float = 15
    match: Callable[[Utterance], ToolMatch] | None = None
    """For the keyless responder: returns the arguments if the utterance asks for this tool, and otherwise None."""
    confirm: str | None = None
    """The description of the side effect that the user confirms. `{name}` is replaced by that argument."""
    is_user_defined: bool = False
    """False for a built-in tool, which a persona gets only if its policy or its `tools` key selects it."""
    fields: Mapping[str, Field] = field(default_factory=dict)
    """The parameters that a form collects and validates. A built-in tool has none, and asks for its own."""
    questions: Mapping[str, LocalizedText] = field(default_factory=dict)
    """The questions that replace those of the fields' types, by parameter name."""
    reasons: Mapping[str, LocalizedText] = field(default_factory=dict)
    """The answers to "why do you need that?", by parameter name."""
    check: Tool | None = None
    """A read-only function of some of the parameters, which may refuse the call before it is confirmed."""
    find_errors: Callable[[dict[str, Any]], Mapping[str, str]] = lambda arguments: {}
    """Returns the cause for each argument that is missing or breaks a constraint of its parameter."""
