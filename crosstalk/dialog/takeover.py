"""The dialog while an operator holds the session: the hold, the operator's turns, and messages that get no reply."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Protocol

from crosstalk.dialog.interfaces import PlaybackResult, Response, ResponseResult
from crosstalk.dialog.persistence import SessionWriter
from crosstalk.dialog.response import FixedResponse
from crosstalk.dialog.session_log import SessionLog
from crosstalk.dialog.state import StateField, StateView
from crosstalk.store.models import Mode, Turn
from crosstalk.text.masking import find_secrets, mask_text
from crosstalk.turns.events import TakeoverPhase
from crosstalk.turns.redaction import mask_words
from crosstalk.turns.transcript import OPERATOR, join_words

type ResponseFactory = Callable[[Mode], Response | None]
"""Creates a response at the moment that it is due, or returns None if it is no longer needed."""


@dataclass(frozen=True, slots=True)
class Hold:
    """An operator's exclusive claim on a session. The field names are stored."""

    operator_id: str
    operator_name: str
    console_id: str | None
    """The console whose heartbeat keeps the hold alive, or None if it was taken through the API alone."""
    expires: float
    """The Unix time at which the lease ends, unless it is renewed."""


class TakeoverState(StateView):
    """The takeover's fields in the dialog's state. They are stored, so a hold follows its session to another worker."""

    __slots__ = ()

    hold = StateField[Hold | None]("hold", None, lambda fields: Hold(**fields), asdict)
    taken_at = StateField[float]("taken_over", 0)
    """The Unix time of the latest takeover."""


class TakeoverChannel(Protocol):
    """The call or chat that currently delivers a session's replies. No method blocks."""

    def set_takeover_phase(self, phase: TakeoverPhase) -> None:
        """Apply `phase`. "operator" also stops the agent's current reply."""

    def queue_response(self, create_response: ResponseFactory) -> None:
        """Deliver a response that no message has requested, after those that are already queued."""

    def list_open_turns(self) -> Sequence[tuple[str, str]]:
        """Return the speaker and the unmasked text of each turn that is still being spoken or generated."""


class OperatorResponse(FixedResponse):
    """A turn of the operator `operator_name`. Its secrets are masked, as a customer's are."""

    is_fixed = False

    def __init__(self, log: SessionLog, writer: SessionWriter, text: str, mode: Mode, operator_name: str) -> None:
        super().__init__(log, writer, mask_text(text), mode)
        self._operator_name = operator_name

    def finish_turn(self, playback: PlaybackResult | None = None) -> Awaitable[ResponseResult]:
        if playback:
            words = mask_words(playback.words, find_secrets(join_words(playback.words)))
            playback = replace(playback, text=mask_text(playback.text), words=words, timings=None)
        return super().finish_turn(playback)

    def _record_turn(self, turn: Turn) -> None:
        turn.speaker, turn.operator = OPERATOR, self._operator_name
        super()._record_turn(turn)


class SilentResponse(FixedResponse):
    """The response to a message that an operator will answer. `commit` calls `record_message`, and nothing is said."""

    is_fixed = False

    def __init__(self, log: SessionLog, writer: SessionWriter, mode: Mode, record_message: Callable[[], None]) -> None:
        super().__init__(log, writer, "", mode)
        self._record_message = record_message

    def commit(self) -> None:
        self._record_message()

    def _record_turn(self, turn: Turn) -> None:
        self._log.release_turn_lock()

    async def _save_turn(self, turn: Turn) -> ResponseResult:
        return replace(await super()._save_turn(turn), is_silent=True)
