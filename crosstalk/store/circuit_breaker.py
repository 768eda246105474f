"""A circuit breaker, so that a turn waits for a failing store only once, however often it uses the store."""

from collections.abc import Callable, Coroutine
from time import monotonic
from typing import Any, Protocol

from crosstalk.errors import StoreError
from crosstalk.store.interface import ConversationStore
from crosstalk.store.models import Note, Session
from crosstalk.store.ownership import CommitStatus, SessionChanges
from crosstalk.store.timeouts import STORE_TIMEOUT_S, run_with_timeout

_CLOSED_CIRCUIT_TIMEOUT_S = STORE_TIMEOUT_S + 0.6
"""The store's own timeout must expire first, since it names the cause. The MongoDB driver checks it every 0.5 s."""
_OPEN_CIRCUIT_TIMEOUT_S = 0.2
_OPEN_CIRCUIT_DURATION_S = 5.0
"""The circuit closes again after this time, because a new connection may need the long timeout."""
_ERROR_MESSAGE_TTL_S = 30.0
"""One outage causes different errors, such as a lost connection and then a timeout. The first is repeated this long."""

type _AsyncFunction[**P, T] = Callable[P, Coroutine[Any, Any, T]]


class _CircuitBreaker:
    """Opens after a slow failure. While it is open, operations are still attempted, but with a short timeout."""

    def __init__(self) -> None:
        self._open_until = 0.0
        self._error_message = ""
        self._error_message_expiry = 0.0

    def guard_function[**P, T](self, function: _AsyncFunction[P, T]) -> _AsyncFunction[P, T]:
        """Return a function with the signature of `function` that runs it under this breaker."""

        async def call_guarded(*args: P.args, **kwargs: P.kwargs) -> T:
            return await self._run_operation(function(*args, **kwargs))

        return call_guarded

    async def _run_operation[T](self, operation: Coroutine[Any, Any, T]) -> T:
        start_time = monotonic()
        is_open = start_time < self._open_until
        try:
            return await run_with_timeout(_OPEN_CIRCUIT_TIMEOUT_S if is_open else _CLOSED_CIRCUIT_TIMEOUT_S, operation)
        except StoreError as error:
            message = str(error)
        now = monotonic()
        if not is_open and now - start_time > _OPEN_CIRCUIT_TIMEOUT_S:
            self._open_until = now + _OPEN_CIRCUIT_DURATION_S
        if now > self._error_message_expiry:
            self._error_message, self._error_message_expiry = message, now + _ERROR_MESSAGE_TTL_S
        raise StoreError(self._error_message)


class SessionWrites(Protocol):
    """The methods of `SessionStore` that can cause a webhook."""

    async def commit_session(self, changes: SessionChanges) -> CommitStatus: ...

    async def update_session(self, session_id: str, modify: Callable[[Session], bool]) -> Session | None: ...

    async def save_note(self, note: Note) -> None: ...


class FailFastStore:
    """A `ConversationStore` whose operations share one circuit breaker. A write that timed out may still take effect.

    Each attribute has the signature of the method that it wraps, so mypy checks this class against the protocol.
    If `outbox` is given, its methods replace those of `store`.
    """

    def __init__(self, store: ConversationStore, outbox: SessionWrites | None = None) -> None:
        guard, writes = _CircuitBreaker().guard_function, outbox or store
        self.load_session = guard(store.load_session)
        self.commit_session = guard(writes.commit_session)
        self.update_session = guard(writes.update_session)
        self.get_ownerships = guard(store.get_ownerships)
        self.get_session = guard(store.get_session)
        self.list_unanalyzed_session_ids = guard(store.list_unanalyzed_session_ids)
        self.save_turn = guard(store.save_turn)
        self.list_turns = guard(store.list_turns)
        self.add_events = guard(store.add_events)
        self.add_audio = guard(store.add_audio)
        self.get_audio_size = guard(store.get_audio_size)
        self.save_note = guard(writes.save_note)
        self.get_note = guard(store.get_note)
        self.list_notes = guard(store.list_notes)
        self.delete_note = guard(store.delete_note)
        self.get_order = guard(store.get_order)
        self.find_orders = guard(store.find_orders)
        self.get_shop = guard(store.get_shop)
        self.get_set_members = guard(store.get_set_members)
        self.add_set_member = guard(store.add_set_member)
        self.remove_set_member = guard(store.remove_set_member)
