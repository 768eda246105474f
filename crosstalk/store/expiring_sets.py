"""The short-lived state that all workers share. Each class owns one key prefix of an `ExpiringSetStore`.

The prefixes are part of the stored format. Any method may raise `StoreError`.
"""

import secrets
from dataclasses import dataclass

from crosstalk.store.interface import ExpiringSetStore

_SIGNED_IN = "signed-in"


@dataclass(frozen=True, slots=True)
class OrderAttemptLog:
    """The distinct order numbers or names, as `kind` says, that each client has tried within `window_s`.

    Clients and values are passed as digests, so the store holds no personal data.
    """

    store: ExpiringSetStore
    kind: str
    window_s: float

    async def get_attempts(self, client_digest: str) -> set[str]:
        """Return the digests of the values that the client has tried."""
        return await self.store.get_set_members(self._build_key(client_digest))

    async def record_attempt(self, client_digest: str, value_digest: str) -> None:
        """Record that the client has tried the value."""
        await self.store.add_set_member(self._build_key(client_digest), value_digest, self.window_s)

    def _build_key(self, client_digest: str) -> str:
        return f"order {self.kind} {client_digest}"


@dataclass(frozen=True, slots=True)
class CreditCounter:
    """A sliding-window counter of the credits that each account has used within `window_s`."""

    store: ExpiringSetStore
    window_s: float

    async def try_consume(self, account: str, limit: int) -> bool:
        """Count one use for `account` and return True, or return False if it has reached `limit`.

        The check and the write are separate operations, so concurrent callers may exceed `limit` by one use each.
        """
        key = f"credits:{account}"
        if len(await self.store.get_set_members(key)) >= limit:
            return False
        await self.store.add_set_member(key, secrets.token_hex(6), self.window_s)
        return True


@dataclass(frozen=True, slots=True)
class CallDispositions:
    """How each recent telephone call ended. Twilio may ask any worker for this after the media stream has closed."""

    store: ExpiringSetStore

    async def save_disposition(self, call_sid: str, disposition: str, ttl_s: float) -> None:
        """Keep the `disposition` of the call for `ttl_s` seconds."""
        await self.store.add_set_member(f"phone:{call_sid}", disposition, ttl_s)

    async def get_disposition(self, call_sid: str) -> str | None:
        """Return the call's disposition, or None if none was saved or it has expired."""
        return next(iter(await self.store.get_set_members(f"phone:{call_sid}")), None)


@dataclass(frozen=True, slots=True)
class AdminSignIns:
    """The admin page's valid cookies. Each is identified by a signature, from which the cookie cannot be recovered."""

    store: ExpiringSetStore

    async def add_sign_in(self, signature: str, ttl_s: float) -> None:
        """Make the cookie with `signature` valid for `ttl_s` seconds."""
        await self.store.add_set_member(f"admin-cookie:{signature}", _SIGNED_IN, ttl_s)

    async def is_signed_in(self, signature: str) -> bool:
        """Return whether the cookie with `signature` is valid."""
        return _SIGNED_IN in await self.store.get_set_members(f"admin-cookie:{signature}")

    async def revoke_sign_in(self, signature: str) -> None:
        """Make the cookie with `signature` invalid on every worker."""
        await self.store.remove_set_member(f"admin-cookie:{signature}", _SIGNED_IN)


@dataclass(frozen=True, slots=True)
class WorkerDirectory:
    """The addresses at which the running workers receive one another's messages."""

    store: ExpiringSetStore

    async def add_worker(self, address: str, ttl_s: float) -> None:
        """List `address` for `ttl_s` seconds."""
        await self.store.add_set_member("workers", address, ttl_s)

    async def remove_worker(self, address: str) -> None:
        await self.store.remove_set_member("workers", address)

    async def list_workers(self) -> set[str]:
        return await self.store.get_set_members("workers")


async def probe_write_access(store: ExpiringSetStore) -> None:
    """Write a member that expires in a second. Raises `StoreError` if `store` cannot be written."""
    await store.add_set_member("doctor", "written", ttl_s=1)
