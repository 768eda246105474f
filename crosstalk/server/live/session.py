"""One session in progress, on the worker that serves its customer: who holds it, and the wait for an operator.

Only this worker changes the hold, on its event loop, so two operators cannot both get it.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace

from crosstalk.config.sections import TakeoverSettings
from crosstalk.desk.handoff import HandoffState
from crosstalk.desk.orders.state import STATE_KEY, OrderLookupState
from crosstalk.dialog.conversation import Conversation
from crosstalk.dialog.history import split_unanswered
from crosstalk.dialog.interfaces import Response, UserMessage, WaitingNotice
from crosstalk.dialog.model import Message
from crosstalk.dialog.takeover import Hold, OperatorResponse, ResponseFactory, TakeoverChannel, TakeoverState
from crosstalk.errors import CrosstalkError
from crosstalk.store.models import Mode, Session, Turn
from crosstalk.tasks import BackgroundTasks
from crosstalk.turns.events import TakeoverPhase
from crosstalk.turns.transcript import AGENT
from crosstalk.voice.takeover_pipeline import TakeoverPipeline

CONSOLE_LEASE_S = 4.0
"""A console's hold and subscription end this long after its last heartbeat."""
RECENT_TURN_COUNT = 6
MAX_QUEUED_LINES = 20


class TakeoverError(CrosstalkError):
    """The request conflicts with the current hold."""


@dataclass(frozen=True, slots=True)
class Actor:
    """The author of a request: an operator or the admin, through the console `console_id` or through the API alone."""

    id: str
    name: str
    is_admin: bool = False
    console_id: str | None = None


class LiveSession:
    """The takeover of `conversation`. `on_change` receives each new or changed turn, or None for any other change."""

    def __init__(
        self,
        conversation: Conversation,
        settings: TakeoverSettings,
        tasks: BackgroundTasks,
        on_change: Callable[[LiveSession, Turn | None], None],
    ) -> None:
        self.conversation = conversation
        self.channel: TakeoverChannel | None = None
        self.recent_turns: dict[int, Turn] = {}
        self.suggestion = ""
        """The agent's reply to the customer's unanswered messages, while an operator holds the session."""
        self.needs_update = True
        """False if `update_phase` has nothing to do, so that an ordinary session costs no time."""
        self._settings, self._tasks, self._on_change = settings, tasks, on_change
        self._state, self._handoff = TakeoverState(conversation.session), HandoffState(conversation.session)
        self._phase: TakeoverPhase = "agent"
        self._undelivered: deque[ResponseFactory] = deque()
        self._queued_line_count, self._is_closed = 0, False
        self._suggestion_task: asyncio.Task[None] | None = None
        conversation.writer.set_turn_callback(self._handle_turn)
        if self.hold and self.hold.console_id:  # the session has moved here, and the console's heartbeat will follow
            self.renew_hold()

    @property
    def id(self) -> str:
        return self.conversation.session.id

    @property
    def hold(self) -> Hold | None:
        return self._state.hold

    @property
    def call(self) -> TakeoverPipeline | None:
        """The pipeline, if the session is currently in voice mode."""
        return self.channel if isinstance(self.channel, TakeoverPipeline) else None

    def set_channel(self, channel: TakeoverChannel | None) -> None:
        """Deliver responses through `channel`. With None, as during a change of mode, they wait for the next one."""
        if self._is_closed:
            return
        self.channel, self._queued_line_count = channel, 0
        if channel and self._phase != "agent":
            channel.set_takeover_phase(self._phase)
        while channel and self._undelivered:
            channel.queue_response(self._undelivered.popleft())
        self.update_phase()
        self._on_change(self, None)

    def add_history(self, turns: Sequence[Turn]) -> None:
        """Show the last of `turns`, those of a resumed session."""
        self.recent_turns = {turn.index: turn for turn in turns[-RECENT_TURN_COUNT:]}

    def close(self) -> None:
        """Stop observing the conversation. A hold stays in its state, in case the customer reconnects."""
        self.conversation.writer.set_turn_callback(None)
        self.channel, self._is_closed = None, True
        self._clear_suggestion()

    # The hold

    def take_over(self, actor: Actor) -> None:
        """Give `actor` the hold. Raises `TakeoverError` if anyone has it."""
        self.update_phase()
        if self.hold:
            raise TakeoverError(f"{self.hold.operator_name} already holds this session.")
        conversation, dialog_state = self.conversation, self.conversation.log.state
        self._state.hold, self._state.taken_at = Hold(actor.id, actor.name, actor.console_id, 0), time.time()
        self.renew_hold()
        self._handoff.end_handoff()
        dialog_state.form_question, dialog_state.expected_kind = "", None
        conversation.writer.enable_writes()
        self._save_state()
        self._start_suggestion()
        self._queue_response(lambda mode: conversation.create_fixed_response("operator_joining", mode))

    def send_line(self, actor: Actor, text: str) -> None:
        """Deliver `text` as a turn of `actor`. Raises `TakeoverError` unless they hold the session."""
        self._check_holder(actor)
        if self._queued_line_count >= MAX_QUEUED_LINES:
            raise TakeoverError(f"{MAX_QUEUED_LINES} messages are already waiting to be delivered.")

        def create_line(mode: Mode) -> Response:
            self._queued_line_count -= 1
            return self.create_line(actor.name, text, mode)

        self._queued_line_count += 1
        self.renew_hold()
        self._queue_response(create_line)

    def create_line(self, operator_name: str, text: str, mode: Mode) -> Response:
        """Return the response that records `text` as a turn of the operator `operator_name`."""
        return OperatorResponse(self.conversation.log, self.conversation.writer, text, mode, operator_name)

    def release(self, actor: Actor) -> None:
        """Return the session to the agent. Raises `TakeoverError` unless `actor` holds it or is the admin."""
        if not (actor.is_admin and self.hold):
            self._check_holder(actor)
        self.end_hold()

    def renew_hold(self) -> None:
        """Restart the lease of the hold. The new expiry is stored with the session's next write."""
        assert self.hold
        lease_s = CONSOLE_LEASE_S if self.hold.console_id else self._settings.api_lease_s
        self._state.hold = replace(self.hold, expires=time.time() + lease_s)

    def extend_hold(self, duration_s: float) -> None:
        assert self.hold
        self._state.hold = replace(self.hold, expires=self.hold.expires + duration_s)

    def end_hold(self) -> None:
        """Return the session to the agent, which says so and answers any message that the operator did not."""
        self._state.hold = None
        self._clear_suggestion()
        self._save_state()
        self._queue_response(self._create_return_notice)

    def update_phase(self) -> None:
        """End a hold or a wait that has expired, and pass the resulting phase to the channel."""
        now, waiting_since = time.time(), self._handoff.waiting_since
        if self.hold and now > self.hold.expires:
            self.end_hold()
            return
        if waiting_since and (now > waiting_since + self._settings.wait_s or not self.conversation.is_staff_present()):
            self._handoff.waiting_since = None
            self._queue_response(self._create_wait_fallback)
            self._save_state()
            return
        phase: TakeoverPhase = "operator" if self.hold else "waiting" if waiting_since else "agent"
        self.needs_update = phase != "agent"
        if phase != self._phase:
            self._phase = phase
            if self.channel:
                self.channel.set_takeover_phase(phase)
            self._on_change(self, None)

    def _check_holder(self, actor: Actor) -> None:
        self.update_phase()
        if not (hold := self.hold):
            raise TakeoverError("Nobody holds this session. Take it over first.")
        if hold.operator_id != actor.id or actor.console_id not in (None, hold.console_id):
            raise TakeoverError(f"{hold.operator_name} holds this session.")

    def _save_state(self) -> None:
        self.conversation.log.record_activity()
        self.conversation.writer.start_flush()
        self.update_phase()

    def _queue_response(self, create_response: ResponseFactory) -> None:
        if self.channel:
            self.channel.queue_response(create_response)
        else:
            self._undelivered.append(create_response)

    def _create_return_notice(self, mode: Mode) -> Response | None:
        if self.hold:
            return None
        text, last_user_index = self._get_unanswered_text(), self._get_last_user_index()

        def create_answer(mode: Mode) -> Response | None:
            is_current = not self.hold and last_user_index == self._get_last_user_index()
            return self.conversation.create_response(UserMessage(text, mode, is_recorded=True)) if is_current else None

        if text:
            self._queue_response(create_answer)
        return self.conversation.create_fixed_response("operator_left" if text else "operator_finished", mode)

    def _create_wait_fallback(self, mode: Mode) -> Response | None:
        """Answer the request for a person again, as if nobody were present."""
        if self.hold or not (request_text := self._handoff.expire_wait()):
            return None
        self.conversation.log.state.pending_confirmation = None  # the request may be a "yes"
        return self.conversation.create_response(UserMessage(request_text, mode, is_recorded=True))

    # The transcript and the suggested reply

    def _handle_turn(self, turn: Turn) -> None:
        is_new = turn.index > max(self.recent_turns, default=-1)
        if is_new or turn.index in self.recent_turns:
            self.recent_turns[turn.index] = turn
        if len(self.recent_turns) > RECENT_TURN_COUNT:
            del self.recent_turns[min(self.recent_turns)]
        self.needs_update = True
        if is_new and self.hold and turn.speaker != AGENT:
            self._start_suggestion()
        self._on_change(self, turn)

    def _get_last_user_index(self) -> int | None:
        return max((turn.index for turn in self.recent_turns.values() if turn.role == "user"), default=None)

    def _get_unanswered_text(self) -> str:
        """Return the customer's messages since the last turn of the operator or the agent."""
        return split_unanswered(self.conversation.history)[0]

    def _clear_suggestion(self) -> None:
        self.suggestion = ""
        if self._suggestion_task:
            self._suggestion_task.cancel()

    def _start_suggestion(self) -> None:
        self._clear_suggestion()
        history = self.conversation.history
        if history and history[-1].role == "user":
            self._suggestion_task = self._tasks.start_task(self._generate_suggestion(history))

    async def _generate_suggestion(self, history: Sequence[Message]) -> None:
        """Generate the agent's reply as a dry run, which has no side effects and runs only read-only tools."""
        response = self.conversation.create_answer(UserMessage(history[-1].content, "chat", is_recorded=True), history)
        async with aclosing(response.stream_text()) as chunks:
            text = "".join([chunk async for chunk in chunks if not isinstance(chunk, WaitingNotice)])
        if response.turn_policy.is_cancellable:  # otherwise it is a step of a handoff, to the person who is here
            self.suggestion = text.strip()
            self._copy_order_key(response.draft_session)
            self._on_change(self, None)

    def _copy_order_key(self, draft_session: Session) -> None:
        """Keep the order that the customer named to the operator, so that both the console and the agent know it."""
        session_state = self.conversation.session.state
        lookup = OrderLookupState.from_session_state(session_state)
        key = OrderLookupState.from_session_state(draft_session.state).current_key
        if key and key != lookup.current_key:
            lookup.current_key, lookup.is_verified = key, False
            session_state[STATE_KEY] = lookup.model_dump(by_alias=True, exclude_defaults=True)
            self.conversation.writer.mark_dirty()
