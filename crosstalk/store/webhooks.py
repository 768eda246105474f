"""The queue of webhook deliveries: its record and its store protocol."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Literal, Protocol

from pydantic import BaseModel, Field

from crosstalk.config.webhooks import EventType
from crosstalk.store.models import Page, Session, get_utc_now

DeliveryStatus = Literal["queued", "retrying", "failed", "delivered"]
"""`queued` and `retrying` differ in whether an attempt has failed. `failed` gets no more attempts."""

DELIVERY_TTL = timedelta(days=14)
"""The age at which a delivery is deleted, whatever its status."""


class WebhookEvent(BaseModel):
    """An occurrence in a session. It holds no turn or message: those are read from the store for each attempt."""

    key: str
    """Identifies the occurrence, so that it is queued once however often it is detected."""
    type: EventType
    at: datetime = Field(default_factory=get_utc_now)
    session: Session
    """The session at that time, without its state or its resume hash."""
    note_id: str | None = None


class WebhookDelivery(BaseModel):
    """One event for one receiver."""

    id: str
    receiver: str
    """The receiver's `key`. Its URL is not stored, because it may contain a credential."""
    event: WebhookEvent
    status: DeliveryStatus = "queued"
    queued_at: datetime = Field(default_factory=get_utc_now)
    """When it was queued, or last resent."""
    due: datetime | None
    """The time of the next attempt, or None if there is none. During an attempt, the expiry of the worker's lease."""
    attempt_count: int = 0
    error: str = ""
    """The cause of the last failed attempt."""
    version: int = 0
    """The number of updates, for compare-and-set."""


class WebhookStore(Protocol):
    """The deliveries. Deleting a session deletes its deliveries, and `delete_expired` applies `DELIVERY_TTL`."""

    async def add_deliveries(self, deliveries: Sequence[WebhookDelivery]) -> None:
        """Insert `deliveries`. One whose ID is stored replaces that record only if it has never been updated."""

    async def get_delivery(self, delivery_id: str) -> WebhookDelivery | None:
        """Return the delivery, or None if it is not stored."""

    async def list_due_deliveries(self, receiver: str, limit: int) -> list[WebhookDelivery]:
        """Return the deliveries to `receiver` whose `due` time has passed, earliest first."""

    async def list_deliveries(
        self, statuses: Sequence[DeliveryStatus], *, offset: int = 0, limit: int = 50
    ) -> Page[WebhookDelivery]:
        """Return a page of the deliveries that have one of `statuses`, most recently queued first."""

    async def compare_and_set_delivery(self, delivery: WebhookDelivery, expected_version: int) -> bool:
        """Save `delivery` if the stored record has `expected_version`, and return whether it had."""

    async def delete_delivery(self, delivery_id: str) -> None:
        """Delete the delivery, if it is stored."""


async def update_delivery(store: WebhookStore, delivery: WebhookDelivery, **changes: object) -> WebhookDelivery | None:
    """Save and return `delivery` with `changes`. Return None if it has been updated or deleted since it was read."""
    updated = delivery.model_copy(update=changes | {"version": delivery.version + 1})
    return updated if await store.compare_and_set_delivery(updated, delivery.version) else None


def build_delivery_columns(delivery: WebhookDelivery) -> dict[str, object]:
    """Return the fields of the stored row of `delivery`, except its ID."""
    return {
        "session": delivery.event.session.id,
        "receiver": delivery.receiver,
        "status": delivery.status,
        "queued": delivery.queued_at.timestamp(),
        "due": delivery.due.timestamp() if delivery.due else None,
        "version": delivery.version,
        "body": delivery.model_dump_json(),
    }
