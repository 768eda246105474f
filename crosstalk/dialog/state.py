"""Typed access to the dialog's state, which is stored as JSON under `Session.state["dialog"]`.

A `StateView` reads and writes that JSON in place. There is no second copy to synchronize, and a policy can declare
fields of its own in another subclass.
"""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from crosstalk.store.models import Session
from crosstalk.turns.events import ValueKind

STATE_KEY = "dialog"

type RunOutcome = Literal["unknown", "completed", "failed"]
type HintedFieldType = Literal["digits", "spelling", "email", "date", "yes_no"]


class StateView:
    """The base class of a set of `StateField`s over the state of `session`."""

    __slots__ = ("session_state",)

    def __init__(self, session: Session) -> None:
        self.session_state = session.state


class StateField[T]:
    """A descriptor for the stored entry `key`. An absent entry reads as `default`, and assigning that removes it.

    `decode` and `encode` convert from and to JSON values. Values are immutable: to change one, assign the field.
    """

    def __init__(
        self,
        key: str,
        default: T,
        decode: Callable[[Any], T] = lambda value: value,
        encode: Callable[[Any], Any] = lambda value: value,
    ) -> None:
        self._key, self._default, self._decode, self._encode = key, default, decode, encode

    def __get__(self, view: StateView, owner: type | None = None) -> T:
        entries = view.session_state.get(STATE_KEY, {})
        return self._decode(entries[self._key]) if self._key in entries else self._default

    def __set__(self, view: StateView, value: T) -> None:
        entries = view.session_state.setdefault(STATE_KEY, {})
        if value == self._default:
            entries.pop(self._key, None)
        else:
            entries[self._key] = self._encode(value)


@dataclass(frozen=True, slots=True)
class PendingCall:
    """A call of a tool with side effects. The field names are stored."""

    name: str
    arguments: dict[str, Any]
    action: str
    """The description of the call that the user is given."""


@dataclass(frozen=True, slots=True)
class PendingConfirmation:
    """The `calls` that await one consent from the user."""

    calls: tuple[PendingCall, ...]
    heard: bool = False
    """True if the action of every call was delivered whole, and the agent has asked nothing else since."""


def _encode_confirmation(pending: PendingConfirmation) -> dict[str, Any]:
    first_call, *other_calls = map(asdict, pending.calls)
    return first_call | {"heard": pending.heard} | ({"other_calls": other_calls} if other_calls else {})


def _decode_confirmation(fields: dict[str, Any]) -> PendingConfirmation:
    calls = (fields, *fields.get("other_calls", ()))
    pending_calls = tuple(PendingCall(call["name"], call["arguments"], call["action"]) for call in calls)
    return PendingConfirmation(pending_calls, fields.get("heard", False))


@dataclass(frozen=True, slots=True)
class UnresolvedRun:
    """A started run of a confirmed tool whose result no reply has reported. The field names are stored."""

    id: str
    """The id of both the run's `ToolUse` and its inbox note."""
    name: str
    arguments: dict[str, Any]
    action: str
    started: float
    outcome: RunOutcome = "unknown"
    reported: bool = False
    """True if the user has been told that the outcome is unknown."""


@dataclass(frozen=True, slots=True)
class RecognitionHints:
    """What the user's next turn probably contains, for the contextual biasing of STT. The field names are stored."""

    field_type: HintedFieldType | None = None
    phrases: tuple[str, ...] = ()
    """Expected values, such as a field's choices. They may be sent to a hosted service, so none may be a secret."""


class DialogState(StateView):
    """The state that the dialog keeps for one session. Times are Unix times."""

    __slots__ = ()

    last_activity_time = StateField[float | None]("active", None)
    is_closed = StateField[bool]("closed", False)
    """True if the session was ended explicitly, and cannot be resumed."""
    typed_language = StateField[str | None]("typed", None)
    """The language detected in the latest typed message."""
    history_start_index = StateField[int]("history_from", 0)
    """The index of the first turn after the latest `/clearhistory`."""
    turn_lock_expiry = StateField[float]("turn_lock_expires", 0)
    """The time until which other workers wait for the reply in progress."""
    reanalysis_count = StateField[int]("late_reviews", 0)
    """The number of analyses repeated because of a late rating."""
    reported_end = StateField[float | None]("reported_end", None)
    """The value of `Session.ended` for which the `on_end` hook last ran."""
    shutdown_time = StateField[float]("shut_down", 0)
    """The time of a disconnection whose grace period was cut short by the worker's shutdown."""
    pending_confirmation = StateField[PendingConfirmation | None](
        "confirming", None, _decode_confirmation, _encode_confirmation
    )
    forms = StateField[Sequence[dict[str, Any]]]("forms", (), tuple, list)
    """The `FormRecord` of each tool call that has not run yet, with its values so far."""
    form_question = StateField[str]("form_question", "")
    """The question of a form, if the agent has asked nothing else since."""
    expected_kind = StateField[ValueKind | None]("expected_kind", None)
    """The type of value that the last reply asked for, which endpointing uses. Each answer starts with None."""
    recognition_hints = StateField[RecognitionHints](
        "recognition_hints",
        RecognitionHints(),
        lambda fields: RecognitionHints(fields["field_type"], tuple(fields["phrases"])),
        lambda hints: {"field_type": hints.field_type, "phrases": list(hints.phrases)},
    )
    """Set by a response for the user's next turn only: each answer starts with the default."""
    unresolved_runs = StateField[Mapping[str, UnresolvedRun]](
        "unresolved_runs",
        {},
        lambda runs: {run_id: UnresolvedRun(**fields) for run_id, fields in runs.items()},
        lambda runs: {run_id: asdict(run) for run_id, run in runs.items()},
    )


def get_last_activity_time(session: Session) -> float:
    """Return the Unix time of the latest activity in `session`, or of its start."""
    return DialogState(session).last_activity_time or session.started.timestamp()


def merge_changes(base: dict[str, Any], modified: dict[str, Any], target: dict[str, Any]) -> None:
    """Apply the differences between `base` and `modified` to `target`, which may itself have changed since `base`.

    The dialog's state is merged field by field, and any other entry is replaced whole.
    """
    for key in base.keys() - modified.keys():
        target.pop(key, None)
    for key, value in modified.items():
        if key == STATE_KEY:
            merge_changes(base.get(key, {}), value, target.setdefault(key, {}))
        elif key not in base or base[key] != value:
            target[key] = copy.deepcopy(value)
