"""One user's session with the agent, on any channel."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

from crosstalk.dialog.analysis_scheduler import AnalysisScheduler
from crosstalk.dialog.dependencies import AgentDependencies
from crosstalk.dialog.history import INTERRUPTION_MARK
from crosstalk.dialog.interfaces import FixedMessageId, Response, UserMessage
from crosstalk.dialog.masking import create_masked_response, record_masked_message
from crosstalk.dialog.model import Message, Request
from crosstalk.dialog.persistence import SessionWriter
from crosstalk.dialog.policy import DialogPolicy, TurnContext
from crosstalk.dialog.rating import apply_rating, check_rating
from crosstalk.dialog.report import build_report
from crosstalk.dialog.response import CommandResponse, FixedResponse, SpeculativeResponse
from crosstalk.dialog.session_log import SessionLog, mark_ended
from crosstalk.dialog.state import DialogState, RecognitionHints
from crosstalk.dialog.takeover import SilentResponse, TakeoverState
from crosstalk.dialog.tools.base import ToolContext
from crosstalk.dialog.transaction import TurnTransaction
from crosstalk.i18n import get_message
from crosstalk.personas import Persona
from crosstalk.store.models import Mode, Session, Turn
from crosstalk.store.ownership import LossReason
from crosstalk.text.scripts import detect_message_language
from crosstalk.turns.transcript import CALLER

_MAX_HISTORY_OUTPUT_CHARACTERS = 8000  # about 2,000 tokens


class Conversation:
    """The `DialogSession` that an `Agent` returns. A channel needs neither `log` nor `writer`; the agent does."""

    def __init__(
        self,
        dependencies: AgentDependencies,
        log: SessionLog,
        writer: SessionWriter,
        policy: DialogPolicy,
        analyses: AnalysisScheduler,
    ) -> None:
        self.log, self.writer = log, writer
        self.client = ""
        """The identity to which rate limits apply, such as an IP address or an account."""
        self.secret = ""
        """The credential that resumes the session, together with its id."""
        self.is_staff_present: Callable[[], bool] = lambda: False
        """Returns whether an operator could take this session over. A server replaces it."""
        self._dependencies, self._policy, self._analyses = dependencies, policy, analyses

    @property
    def session(self) -> Session:
        return self.log.session

    @property
    def persona(self) -> Persona:
        return self._policy.persona

    @property
    def history(self) -> tuple[Message, ...]:
        """The messages that the model receives."""
        return self.log.messages

    @property
    def has_user_turn(self) -> bool:
        """True if the user has sent a message, so that the session is stored and can be rated."""
        return self.writer.is_enabled

    @property
    def loss_reason(self) -> LossReason | None:
        """Why this conversation no longer owns its session, or None while it does."""
        return self.writer.loss_reason

    def set_policy(self, policy: DialogPolicy) -> None:
        """Use `policy` from the next response on. The agent reloads it whenever a client reconnects."""
        self._policy = policy

    def get_language(self, mode: Mode) -> str:
        """Return the reply language: the session's in voice, and that of the latest typed message in chat."""
        return (self.log.state.typed_language if mode == "chat" else None) or self.session.language

    def create_response(self, message: UserMessage) -> Response:
        """Return an uncommitted response to `message`, which may be a slash command."""
        if TakeoverState(self.session).hold:
            return self.create_silent_response(message)
        language = self.get_language(message.mode)
        match message.text.strip().casefold():
            case "/history":
                return CommandResponse(self.log, self.writer, self._format_history(language), message.mode)
            case "/clearhistory":
                text = get_message("dialog.history_cleared", language)
                return CommandResponse(self.log, self.writer, text, message.mode, self.log.clear_history)
        return self.create_answer(message, self.history)

    def create_answer(self, message: UserMessage, history: Sequence[Message]) -> SpeculativeResponse:
        """Return an uncommitted answer to `message` after `history`, generated from a snapshot of the session."""
        dependencies, policy, persona = self._dependencies, self._policy, self.persona
        snapshot = self.session.model_copy(update={"state": copy.deepcopy(self.session.state)})
        DialogState(snapshot).recognition_hints = RecognitionHints()
        DialogState(snapshot).expected_kind = None
        language, is_spoken = self.get_language(message.mode), message.mode == "voice"
        if not is_spoken:
            language = DialogState(snapshot).typed_language = detect_message_language(message.text, language)
        if message.is_recorded and history and history[-1].role == "user":
            history = history[:-1]
        request = Request(
            instructions=policy.build_instructions() if dependencies.model.generative else persona.instructions,
            history=(
                *history,
                Message("user", message.text + INTERRUPTION_MARK * message.interrupted, speaker=message.speaker),
            ),
            tools=policy.select_tools(dependencies.tools),
            language=language,
            grounded=persona.grounded,
            spoken=is_spoken,
            sampling=persona.completion.model_dump(exclude_none=True),
            state=snapshot.state,
            persona=persona,
            follows_false_start=message.follows_false_start,
        )
        tool_context = ToolContext(snapshot, snapshot.state, self.client, language, is_spoken, policy.time_zone)
        transaction = TurnTransaction(tool_context, self.writer, dependencies.background)
        context = TurnContext(message, request, tool_context, transaction, self.is_staff_present())
        return create_masked_response(dependencies, self.log, self.writer, policy, context)

    def create_silent_response(self, message: UserMessage) -> Response:
        """Return a response that records `message` for an operator, and says nothing."""

        def record_message() -> None:
            if message.mode == "chat":
                self.log.state.typed_language = detect_message_language(message.text, self.get_language("chat"))
            record_masked_message(self._dependencies, self.log, self.writer, message)

        return SilentResponse(self.log, self.writer, message.mode, record_message)

    def create_fixed_response(self, message_id: FixedMessageId, mode: Mode) -> Response:
        """Return a response with the fixed text `message_id`."""
        language = self.get_language(mode)
        if message_id == "greeting":
            return FixedResponse(self.log, self.writer, self._policy.get_greeting(self.session, language), mode)
        return FixedResponse(self.log, self.writer, get_message(f"dialog.{message_id}", language), mode)

    def record_events(self, events: Sequence[dict[str, Any]]) -> None:
        """Append `events` to the session's turn-taking event log, in the background."""
        self.writer.add_events(events)
        if self.has_user_turn:
            self.writer.start_flush()

    def set_save_error_callback(self, callback: Callable[[], None] | None) -> None:
        """Call `callback` after each failed write."""
        self.writer.set_error_callback(callback)

    def set_loss_callback(self, callback: Callable[[LossReason], object]) -> None:
        """Call `callback` once, when another owner takes the session or the session is deleted."""
        self.writer.set_loss_callback(callback)

    def mark_as_call(self) -> None:
        """Set the session's mode to voice. A session with any part in voice is counted and filtered as a call."""
        if self.session.mode != "voice":
            self.session.mode = "voice"
            self.writer.mark_dirty()

    async def get_transcript(self) -> list[Turn]:
        """Return all turns of the session, including those that are not yet stored. Raises `StoreError`."""
        return await self.writer.list_turns()

    async def end_session(self) -> None:
        """Close the session, which can then be rated but not resumed. Raises `StoreError`."""
        state = self.log.state
        if state.is_closed or self.loss_reason:
            return
        state.is_closed = True
        self.log.release_turn_lock()
        self.log.record_activity()
        self.session.analysis = None
        mark_ended(self.session)
        await self.writer.flush()
        if not self.has_user_turn:  # it is neither stored nor analyzed
            self.log.notify_session_ended(build_report(self.session, await self.get_transcript(), {}))
        self._schedule_analysis(immediately=True)

    async def rate_session(self, stars: int) -> None:
        """Store the rating `stars`, unless the session is lost. Raises `BadInputError` or `StoreError`."""
        check_rating(stars)
        needs_analysis = apply_rating(self.session, stars)
        self.writer.add_rating(stars)
        await self.writer.flush()
        if needs_analysis:
            self._schedule_analysis(immediately=True)

    async def detach_client(self) -> None:
        """Handle a disconnection. The session can be resumed, and is analyzed if it is not."""
        self.log.release_turn_lock()
        if not await self.writer.try_flush():
            self._dependencies.background.start_task(self._keep_alive_during_retry())
        if not self.log.state.is_closed:
            self._schedule_analysis(immediately=False)

    def _format_history(self, language: str) -> str:
        def format_speaker(message: Message) -> str:
            name = get_message("dialog.you" if message.role == "user" else "dialog.agent", language)
            return name if message.speaker == CALLER else f"{name} ({message.speaker})"

        lines = [f"{format_speaker(message)}: {message.content}" for message in self.history if message.content]
        return "\n\n".join(lines)[-_MAX_HISTORY_OUTPUT_CHARACTERS:] or get_message("dialog.history_empty", language)

    def _schedule_analysis(self, *, immediately: bool) -> None:
        if self.has_user_turn and not self.loss_reason:
            self._analyses.schedule_analysis(self.session.id, immediately=immediately)

    async def _keep_alive_during_retry(self) -> None:
        """Hold a reference to `self`. The agent's is weak, and a user who resumed would miss the buffered turns."""
        await self.writer.wait_for_retry()
