"""Rate limits on clients: token buckets in memory, and hourly credit quotas that all workers share in the store."""

import asyncio
import time
from ipaddress import IPv6Address, ip_address, ip_network

from starlette.requests import HTTPConnection

from crosstalk.config.sections import ServerSettings
from crosstalk.i18n import LocalizedError
from crosstalk.server import metrics
from crosstalk.store.expiring_sets import CreditCounter
from crosstalk.store.interface import ExpiringSetStore

MAX_TEXT_CHARACTERS = 4000
MAX_AUDIO_SPEED, AUDIO_BURST_S = 1.1, 20
"""A microphone's clock may run slightly fast, and a stalled network delivers its backlog at once."""
QUOTA_PERIOD_S = 3600
QUOTA_BLOCK_COUNT = 400
"""Workers reserve the global quota in this many blocks, so that most credits need no request to the store."""


class LimitError(LocalizedError):
    """A limit was reached. Creating the error counts a refusal under `limit_name`; `key` is that of its message."""

    def __init__(self, limit_name: str, key: str) -> None:
        super().__init__(key)
        metrics.REFUSALS.labels(limit_name).inc()


class BusyError(LimitError):
    """A concurrency limit was reached, so a retry can succeed as soon as a slot is free."""


def get_client_key(connection: HTTPConnection) -> str:
    """Return the key under which the client of `connection` is limited.

    The key of an IPv6 client is its /64 network, because one subscriber can use any address in it.
    """
    host = connection.client.host if connection.client else "unknown"
    try:
        address = ip_address(host)
    except ValueError:
        return host
    if isinstance(address, IPv6Address) and not address.is_loopback:
        return str(address.ipv4_mapped or ip_network((int(address), 64), strict=False).network_address)
    return host


class TokenBucket:
    """A rate limiter that allows `rate` tokens a second on average, and `burst` tokens at once."""

    def __init__(self, rate: float, burst: float) -> None:
        self._rate, self._burst = rate, burst
        self._tokens, self._updated_at = burst, time.monotonic()

    def try_consume(self, amount: float) -> bool:
        """Subtract `amount`, even if the balance becomes negative. Return whether the bucket covered it."""
        now = time.monotonic()
        self._tokens = min(self._burst, self._tokens + (now - self._updated_at) * self._rate) - amount
        self._updated_at = now
        return self._tokens >= 0


class CreditQuota:
    """The hourly quotas of each client and of the whole service.

    A credit is one typed message, or one started minute of a call.
    """

    def __init__(self, settings: ServerSettings, store: ExpiringSetStore) -> None:
        self._settings, self._counter = settings, CreditCounter(store, QUOTA_PERIOD_S)
        self._block_size = max(1, settings.credits_per_hour // QUOTA_BLOCK_COUNT)
        self._reserved_credits, self._reservation_expiry = 0, 0.0
        self._reservation_task: asyncio.Task[bool] | None = None

    def is_exempt(self, client: str) -> bool:
        """Return whether `client` is in `own_networks`, to which the per-client limits do not apply."""
        return self._settings.is_own_address(client)

    async def spend_credit(self, client: str) -> None:
        """Charge `client` one credit. Raises `LimitError` if a quota is exhausted, or `StoreError`."""
        client_limit = self._settings.client_credits_per_hour
        if not self.is_exempt(client) and not await self._counter.try_consume(client, client_limit):
            raise LimitError("client_credits", "limits.client_credits")
        while not self._reserved_credits or time.monotonic() > self._reservation_expiry:
            # All waiters share one reservation, so that they do not queue behind a store that hangs.
            if self._reservation_task is None or self._reservation_task.done():
                self._reservation_task = asyncio.create_task(self._reserve_block())
            if not await asyncio.shield(self._reservation_task):
                raise LimitError("credits", "limits.credits")
        self._reserved_credits -= 1

    async def _reserve_block(self) -> bool:
        if is_reserved := await self._counter.try_consume("*", self._settings.credits_per_hour // self._block_size):
            self._reserved_credits, self._reservation_expiry = self._block_size, time.monotonic() + QUOTA_PERIOD_S
        return is_reserved
