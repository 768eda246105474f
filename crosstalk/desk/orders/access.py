"""Access to orders by what a customer says, within the limits on guessing numbers and names."""

import asyncio
import hashlib
import time
from collections.abc import Sequence
from functools import partial

from crosstalk.config import Settings
from crosstalk.desk.orders.customer_names import has_matching_name, normalize_name
from crosstalk.desk.orders.sources import create_order_source
from crosstalk.desk.orders.state import OrderLookupState
from crosstalk.dialog.tools.base import ToolContext
from crosstalk.store.desk_models import Order
from crosstalk.store.expiring_sets import OrderAttemptLog
from crosstalk.store.interface import ConversationStore, Store

_ATTEMPT_WINDOW_S = 3600
_RESERVATION_TTL_S = 60  # longer than any speculative response stays uncommitted


class OrderAccess:
    """One worker's order source and attempt limits, which the order lookup and the user's tools share.

    `fail_fast_store`, if given, replaces `store` for everything but the update of an order.
    """

    def __init__(self, store: Store, settings: Settings, fail_fast_store: ConversationStore | None = None) -> None:
        limits, self.store = settings.orders, fail_fast_store or store
        self.source = create_order_source(settings, self.store, store)
        self._number_limiter = _AttemptLimiter(
            self.store, "numbers", limits.numbers_per_session, limits.numbers_per_client
        )
        self._name_limiter = _AttemptLimiter(self.store, "names", limits.names_per_session, limits.names_per_client)

    async def acquire_attempts(
        self, context: ToolContext, state: OrderLookupState, keys: Sequence[str], name: str
    ) -> bool:
        """Count `keys` and a new `name`, which is added to `state`. Return False if either limit is reached."""
        if keys and not await self._number_limiter.try_acquire(context, " ".join(sorted(keys))):
            state.current_key = state.missed_key = state.lookup_key = ""
            return False
        if normalize_name(name) and normalize_name(name) not in map(normalize_name, state.given_names):
            if not await self._name_limiter.try_acquire(context, normalize_name(name)):
                return False
            state.given_names.append(name)
        return True

    async def get_first_order(self, keys: Sequence[str]) -> Order | None:
        """Return the order of the first of `keys` that is an order number, or None."""
        for key in filter(None, keys):
            if order := await self.source.get_order(key):
                return order
        return None


async def filter_by_name(orders: Sequence[Order], given_names: Sequence[str]) -> list[Order]:
    """Return those of `orders` that are under one of `given_names`."""
    return await asyncio.to_thread(lambda: [order for order in orders if has_matching_name(given_names, order.name)])


class _AttemptLimiter:
    """Limits the distinct values (order numbers or names) that a session and a client may try.

    An attempt is stored only when its speculative response is committed: a cancelled one, such as for half a number,
    reveals nothing to the caller. Until then it is reserved in memory, so that concurrent sessions cannot each use a
    client's last attempt.
    """

    def __init__(self, store: ConversationStore, kind: str, per_session: int, per_client: int) -> None:
        self._attempt_log = OrderAttemptLog(store, kind, _ATTEMPT_WINDOW_S)
        self._per_session, self._per_client = per_session, per_client
        # Session ID to (expiry time, client key, digests).
        self._reservations: dict[str, tuple[float, str, list[str]]] = {}

    async def try_acquire(self, context: ToolContext, value: str) -> bool:
        """Reserve an attempt for `value`, or return False at a limit. A repeated value is not counted again."""
        digest, key = _hash_value(value), _hash_value(context.client)
        session_digests: list[str] = context.state.setdefault(f"order_{self._attempt_log.kind}_tried", [])
        if digest in session_digests:
            return True
        if len(session_digests) >= self._per_session:
            return False
        client_digests = await self._attempt_log.get_attempts(key)
        now, session_id = time.monotonic(), context.session.id
        self._reservations = {
            other_id: reservation
            for other_id, reservation in self._reservations.items()
            if reservation[0] > now and other_id != session_id
        }
        client_digests = client_digests.union(
            session_digests, *(digests for _, client_key, digests in self._reservations.values() if client_key == key)
        )
        if digest not in client_digests and len(client_digests) >= self._per_client:
            return False
        session_digests.append(digest)
        self._reservations[session_id] = (now + _RESERVATION_TTL_S, key, list(session_digests))
        context.on_commit.append(partial(self._attempt_log.record_attempt, key, digest))
        return True


def _hash_value(value: str) -> str:
    return hashlib.sha256(value.encode()).hexdigest()[:16]
