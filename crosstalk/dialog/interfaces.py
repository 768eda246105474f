"""The interface between a channel and the dialog: a session, its responses, and their inputs and results."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from crosstalk.store.models import Mode, Session, Timings, Turn
from crosstalk.turns.transcript import CALLER, Word

FixedMessageId = Literal[
    "greeting",
    "ask_again",
    "check_in",
    "goodbye",
    "cannot_hear",
    "please_hold",
    "cannot_speak",
    "cannot_answer",
    "cannot_save",
    "busy",
    "operator_joining",
    "operator_left",
    "operator_finished",
]
"""The fixed texts that a channel can ask the agent to say."""

Ending = Literal["hang_up", "transfer"]
"""The ways in which the agent can end a session."""


@dataclass(frozen=True, slots=True)
class UserMessage:
    """One user turn, spoken or typed."""

    text: str
    mode: Mode
    """The mode in which the response will be delivered."""
    words: Sequence[Word] = ()
    """The STT words, or empty if the message was typed."""
    interrupted: bool = False
    """True if the agent took the turn before the user had finished."""
    message_id: str | None = None
    """The client's identifier of a typed message."""
    is_recorded: bool = False
    """True if the turn is already in the history because its response was cancelled. It is not added again."""
    has_hung_up: bool = False
    """True if the call ended during the turn, so that no reply will be generated."""
    follows_false_start: bool = False
    """True if the turn stopped a response at its start, because the user had not finished their previous turn."""

    @property
    def speaker(self) -> str:
        """The diarization label of the speaker who started the turn."""
        return self.words[0].speaker if self.words else CALLER


@dataclass(frozen=True, slots=True)
class PlaybackResult:
    """The part of a response that was played to the user."""

    text: str
    words: Sequence[Word]
    interrupted: bool
    timings: Timings | None = None
    aborted: bool = False
    """True if the interruption was caused by the end of the call or by an error, and not by a barge-in."""


@dataclass(frozen=True, slots=True)
class ResponseResult:
    """A finished agent turn, and the action that the channel should take next."""

    turn: Turn
    offer_close: bool = False
    """True if the user seems to need nothing more."""
    ending: Ending | None = None
    stored: bool = True
    """False if the write failed. It is then retried in the background."""
    is_silent: bool = False
    """True if the user's message was only recorded, because an operator holds the session. `turn` is then empty."""


class WaitingNotice(str):
    """A chunk of `Response.stream_text` that announces a delay. It is not part of the answer."""

    __slots__ = ()


class Response(Protocol):
    """An agent turn, generated speculatively from a snapshot of the session.

    To discard a response, close its text stream and do not commit it.
    """

    @property
    def is_fixed(self) -> bool:
        """True if the text is a fixed message, whose audio may be cached."""

    @property
    def is_cancellable(self) -> bool:
        """False if the response cannot be generated again: it runs a confirmed tool, or has changed a form.

        It is known after `apply_message`.
        """

    async def apply_message(self) -> None:
        """Apply the user's message to an open form or to a message for the staff, and generate no text.

        `stream_text` does this itself. After `commit`, this call alone stores the last words of a user who has left.
        """

    def stream_text(self) -> AsyncGenerator[str]:
        """Yield the text in chunks, which may begin with `WaitingNotice`s. Call it only once.

        A failure yields an apology and raises no exception. Closing the generator cancels the LLM request.

        Only read-only tools run before `commit`. To run another tool or to store a note, a spoken response yields a
        sentence that ends in a space, and then waits for `commit`.
        """

    def commit(self) -> None:
        """Add the user's turn and apply the response's side effects to the session. The write starts in a task."""

    def finish_turn(self, playback: PlaybackResult | None = None) -> Awaitable[ResponseResult]:
        """Add the agent's turn to the history, start writing it to the store, and return the awaitable result.

        The history is updated synchronously, so a response that is created afterwards always sees this turn. The turn
        holds the text of `playback` if that is given, and otherwise all that `stream_text` yielded.

        The consumer of `stream_text` may have been cancelled. A started tool still completes, and its result is stored.
        """


class DialogSession(Protocol):
    """The part of a `Conversation` that a channel uses to run turns."""

    @property
    def session(self) -> Session:
        """The session's record."""

    def create_response(self, message: UserMessage) -> Response:
        """Return an uncommitted response to `message`."""

    def create_silent_response(self, message: UserMessage) -> Response:
        """Return a response that records `message` for an operator, and says nothing."""

    def create_fixed_response(self, message_id: FixedMessageId, mode: Mode) -> Response:
        """Return a response with the fixed text `message_id`, in the session's language."""

    def record_events(self, events: Sequence[dict[str, Any]]) -> None:
        """Append `events` to the session's turn-taking event log, in the background."""

    def set_save_error_callback(self, callback: Callable[[], None] | None) -> None:
        """Call `callback` after each failed write, which may be long before the end of a spoken response."""
