"""The extension points through which a domain customizes the dialog.

A `PolicyProvider` selects one `DialogPolicy` for each conversation, and that creates one `TurnPolicy` for each
response. The two base classes implement open conversation; a domain overrides the methods that it needs.
"""

from collections.abc import AsyncGenerator, Sequence, Set
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Protocol
from zoneinfo import ZoneInfo

from crosstalk.dialog.interfaces import Ending, UserMessage
from crosstalk.dialog.model import Grounds, Request
from crosstalk.dialog.tools.base import Tool, ToolContext
from crosstalk.dialog.transaction import TurnTransaction
from crosstalk.i18n import choose_message, get_message, join_sentences
from crosstalk.nlu.intents import Intent
from crosstalk.personas import Persona, select_localized_text
from crosstalk.store.models import Analysis, Session, ToolUse, Turn

_DONE_TAG_INSTRUCTION = "If the user is saying goodbye, end with the hidden mark [done]."


@dataclass(frozen=True, slots=True)
class Paraphrase:
    """A reply segment that a generative model rewords, so that it is in the user's language whatever that is."""

    text: str


type Segment = str | Paraphrase
"""A part of a reply. A `str` is output verbatim."""


@dataclass(frozen=True, slots=True)
class TurnContext:
    """The inputs of one response."""

    message: UserMessage
    request: Request
    tool_context: ToolContext
    """Its `session` is the snapshot. Changes to that session's state are applied when `transaction` commits."""
    transaction: TurnTransaction
    is_staff_present: bool = False
    """True if an operator is available to take the session over."""


@dataclass(frozen=True, slots=True)
class GeneratedAnswer:
    """The result of the LLM and tool-call loop."""

    request: Request
    text: str
    tags: Set[str]
    """The control tags that were removed from the text."""
    tool_uses: Sequence[ToolUse]
    grounds: Grounds | None


class TurnPolicy:
    """A domain's steps in one response, in the order in which they are called. The defaults change nothing."""

    @property
    def is_cancellable(self) -> bool:
        """False if the response must run to its end even if the client has disconnected."""
        return True

    def observe_intent(self, intent: Intent) -> None:
        """Receive the `intent` of the user's last message."""

    @property
    def claims_message(self) -> bool:
        """True if the message is for the policy, so that an open form must not take it as a value."""
        return False

    def intercept_message(self) -> AsyncGenerator[Segment] | None:
        """Return the whole reply if the policy handles the user's message itself, or None to generate an answer."""
        return None

    async def prepare_request(self, request: Request, *, has_tool_result: bool) -> Request:
        """Return `request` as it is sent to the model. `has_tool_result` is True if a confirmed tool has just run."""
        return request

    def review_answer(self, answer: GeneratedAnswer) -> AsyncGenerator[Segment] | None:
        """Return the segments to append to `answer`, if any."""
        return None

    def handle_failure(self) -> str:
        """Return the text to append to the apology for a failed response."""
        return ""

    def finish_turn(self, turn: Turn, generated_text: str, *, is_transcript: bool) -> Ending | None:
        """Modify `turn` before it is added to the history, and return how the session ends, if it does.

        If `is_transcript`, `turn.text` is the text that was played, and must not be changed.
        """
        return None


class DialogPolicy:
    """A domain's behaviour in one conversation with `persona`. Dates and times are those of `time_zone`."""

    sends_waiting_notice = True
    """True if a response may be queued for the local LLM, so that a delay should be announced."""
    identifier_description = "a reference number"
    """What the model is told not to mistake a masked secret for."""

    def __init__(self, persona: Persona, time_zone: str = "UTC") -> None:
        self.persona = persona
        self.time_zone = time_zone

    def get_greeting(self, session: Session, language: str) -> str:
        """Return the persona's greeting in `language`, or else the default greeting."""
        return select_localized_text(self.persona.greeting, language) or self._get_default_greeting(session, language)

    def build_instructions(self) -> str:
        """Return the system prompt for a generative model. It is billed on every turn, so keep it short."""
        return f"{self.persona.instructions}\n{self._format_current_date()} {_DONE_TAG_INSTRUCTION}"

    def select_tools(self, tools: Sequence[Tool]) -> list[Tool]:
        """Return those of `tools` that the persona names, or the default ones if it has no `tools` key."""
        names = self.persona.tools
        return [tool for tool in tools if (self._is_default_tool(tool) if names is None else tool.name in names)]

    def expects_verbatim_message(self, session: Session) -> bool:
        """Return True if the user's next message is for a person to read, so that masking must shorten none of it."""
        return False

    def start_turn(self, context: TurnContext) -> TurnPolicy:
        """Return the policy for the response that `context` describes."""
        return TurnPolicy()

    def _get_default_greeting(self, session: Session, language: str) -> str:
        sentences = get_message("greeting.hello", language), choose_message("greeting.other", language)
        return join_sentences(sentences, language)

    def _is_default_tool(self, tool: Tool) -> bool:
        return tool.is_user_defined

    def _format_current_date(self) -> str:
        return f"Today is {datetime.now(ZoneInfo(self.time_zone)):%A %Y-%m-%d}."


class PolicyProvider(Protocol):
    """A domain, as an `Agent` uses it."""

    def resolve_inquiry(self, inquiry: str | None) -> str:
        """Return the value of `Session.inquiry` for a client's choice. Raises `BadInputError` if it is unknown."""

    async def create_policy(self, persona: Persona) -> DialogPolicy:
        """Return the policy of a conversation with `persona`. Raises `StoreError`."""

    def collect_fields(self, session: Session) -> dict[str, Any]:
        """Return the values that the user has given and that the state of `session` holds, by field name."""

    async def analyze_session(self, session: Session, turns: Sequence[Turn], persona: Persona) -> Analysis:
        """Return the post-call analysis of `session`, a conversation with `persona`."""
