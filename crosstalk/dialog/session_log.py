"""The committed turns and state of one session, in memory."""

import logging
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from crosstalk.dialog.history import History
from crosstalk.dialog.hooks import HookRunner
from crosstalk.dialog.interfaces import UserMessage
from crosstalk.dialog.model import Message
from crosstalk.dialog.persistence import SessionWriter
from crosstalk.dialog.report import SessionReport
from crosstalk.dialog.state import DialogState, get_last_activity_time
from crosstalk.store.models import Session, Turn

logger = logging.getLogger(__name__)


class SessionLog:
    """Numbers each turn, and passes it to `history`, `writer` and `hooks`. Every method is synchronous.

    `stored_turns` are the latest turns of a resumed session, from which the history is rebuilt.
    """

    def __init__(
        self, writer: SessionWriter, history: History, hooks: HookRunner, stored_turns: Sequence[Turn]
    ) -> None:
        self.session = writer.session
        self.state = DialogState(self.session)
        self._writer, self._history, self._hooks = writer, history, hooks
        self._next_index = stored_turns[-1].index + 1 if stored_turns else 0
        for turn in stored_turns:
            if turn.index >= self.state.history_start_index:
                history.add_turn(turn)

    @property
    def messages(self) -> tuple[Message, ...]:
        """The history that the model receives."""
        return self._history.messages

    def add_user_message(self, message: UserMessage) -> None:
        """Add `message` as a user turn. This reopens a session that was analyzed as abandoned."""
        if not self.state.is_closed:
            self.session.ended = self.session.analysis = None
        if message.is_recorded:
            self.record_activity()
            return
        turn = Turn(
            index=-1,
            role="user",
            speaker=message.speaker,
            text=message.text,
            mode=message.mode,
            words=list(message.words),
            cut=message.interrupted,
            message_id=message.message_id,
        )
        self.add_turn(turn)

    def reserve_turn(self, turn: Turn) -> None:
        """Give `turn` its index and buffer it for the store, ahead of the `add_turn` that completes it."""
        turn.index = self._next_index
        self._next_index += 1
        self.record_activity()
        self._writer.add_turn(turn)

    def add_turn(self, turn: Turn) -> None:
        """Add `turn`, and give it an index unless one is reserved. A turn with no text, tools or card is dropped."""
        if turn.index < 0:
            turn.index = self._next_index
            if not (turn.text or turn.tools or turn.card):
                return
            self._next_index += 1
        self.record_activity()
        self._history.add_turn(turn)
        self._writer.add_turn(turn)
        if turn.mode == "voice":
            self.session.mode = "voice"
        if turn.role == "assistant":
            self.release_turn_lock()
            _log_turn(self.session.id, turn)
        if not self._writer.loss_reason:
            self._hooks.run_turn_hook(self.session, turn)

    def notify_session_ended(self, report: SessionReport) -> None:
        """Run the `on_end` hook, after the hooks of all earlier turns."""
        self._hooks.run_end_hook(report)

    def record_activity(self) -> None:
        """Set the session's last activity time to now."""
        self.state.last_activity_time = time.time()
        self._writer.mark_dirty()

    def release_turn_lock(self) -> None:
        """Let another worker answer the session's next message."""
        if self.state.turn_lock_expiry:
            self.state.turn_lock_expiry = 0
            self._writer.mark_dirty()

    def rewrite_history(self, transform: Callable[[Message], Message]) -> None:
        """Replace each message of the history with the result of `transform`. The stored turns do not change."""
        self._history.messages = tuple(map(transform, self._history.messages))

    def clear_history(self) -> None:
        """Empty the history, and withdraw the confirmation prompt and the forms that it held.

        The transcript and the rest of the state, such as unresolved tool runs, record what happened and do not change.
        """
        self._history.messages = ()
        self.state.pending_confirmation, self.state.forms = None, ()
        self.state.history_start_index = self._next_index
        self.record_activity()


def mark_ended(session: Session) -> None:
    """Set `session.ended` to the time of the last activity, unless it is already set."""
    session.ended = session.ended or datetime.fromtimestamp(get_last_activity_time(session), UTC)


def _log_turn(session_id: str, turn: Turn) -> None:
    timings = turn.timings.model_dump(exclude_none=True) if turn.timings else {}
    formatted_timings = "".join(f" {name}={duration_ms:.0f}" for name, duration_ms in timings.items())
    values = turn.index, turn.mode, turn.cut, len(turn.tools), formatted_timings
    logger.info("Turn %d: mode=%s cut=%s tools=%d%s", *values, extra={"session": session_id})
