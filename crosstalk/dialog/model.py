"""The `Model` protocol, which every LLM provider and the keyless responder implement, and its data types."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from crosstalk.dialog.tools.base import Tool
from crosstalk.errors import ProviderError
from crosstalk.nlu.intents import Intent
from crosstalk.personas import Persona
from crosstalk.store.models import Source, ToolUse
from crosstalk.turns.transcript import CALLER


@dataclass(frozen=True, slots=True)
class Message:
    """One message of the history."""

    role: Literal["user", "assistant"]
    content: str
    tools: Sequence[ToolUse] = ()
    """The tool calls, with their results, that the assistant made before `content`."""
    speaker: str = CALLER
    """The diarization label of a user message."""


@dataclass(frozen=True, slots=True)
class Request:
    """The input of `Model.reply`. It is structured, so that only a generative model has to render it as a prompt."""

    instructions: str
    """The system prompt."""
    history: Sequence[Message]
    """Ends with the message to answer, or with an assistant message that holds only this turn's tool results."""
    passages: Sequence[Source] = ()
    tools: Sequence[Tool] = ()
    language: str = "en"
    grounded: bool = False
    """True if facts may come only from `passages` and tool results."""
    spoken: bool = False
    """True if the reply goes to TTS."""
    sampling: Mapping[str, Any] = field(default_factory=dict)
    """The persona's `max_tokens`, `temperature`, `top_p`, `presence_penalty`, `frequency_penalty`, `stop_sequences`."""
    state: Mapping[str, Any] = field(default_factory=dict)
    """The session's state. It must never be rendered into a prompt."""
    persona: Persona | None = None
    """The persona, for a model that cannot follow `instructions`."""
    dictated: str = ""
    """For such a model: the text that `instructions` tell it to say, if there is one."""
    intent: Intent = field(default_factory=Intent)
    """The classification of the user's messages since the last reply."""
    previous_intent: Intent = field(default_factory=Intent)
    """The classification of the user's messages that the last reply answered."""
    follows_false_start: bool = False
    """True if the last reply began before the user had finished, so that the new message continues the one before."""


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's request to run the tool `name`."""

    id: str
    name: str
    arguments: str
    """The JSON as the model wrote it, which may be invalid."""
    request_text: str | None = None
    """From a model that matches phrases: the user's message, in which a form finds the remaining arguments."""
    provider_state: object = field(default=None, compare=False, repr=False)
    """Any value that the model needs with the call's result. It returns as `ToolUse.provider_state`."""


@dataclass(frozen=True, slots=True)
class Grounds:
    """The passages on which a reply is based, from a model that tracks them. It is empty if there was no answer."""

    sources: Sequence[Source]
    is_doubtful: bool = False
    """True if the reply may not answer the question, so that the owner should review it."""


class QueueFullError(ProviderError):
    """A model refused a request because its queue is at its limit."""

    busy = True


class Model(Protocol):
    """A source of replies. One instance is shared by all sessions."""

    generative: bool
    """True if the model follows free-form instructions, such as those for writing an analysis."""

    def reply(self, request: Request) -> AsyncGenerator[str | ToolCall | Grounds]:
        """Yield text as it is generated, and complete tool calls. Raises `ProviderError`.

        The caller may close the generator at any point.
        """
