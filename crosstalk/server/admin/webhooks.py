"""Admin routes for webhook deliveries: their status, and resending."""

from datetime import datetime
from typing import Annotated, Literal, get_args

from fastapi import Query
from pydantic import BaseModel

from crosstalk.config.webhooks import EventType
from crosstalk.server.admin.preconditions import retry_on_conflict
from crosstalk.server.admin.routing import Limit, Offset, RuntimeDependency, build_not_found_error, create_api_router
from crosstalk.store.models import Page
from crosstalk.store.webhooks import DeliveryStatus
from crosstalk.webhooks.outbox import Outbox

routes = create_api_router()

FAILING_STATUSES: tuple[DeliveryStatus, ...] = ("retrying", "failed")


class DeliveryView(BaseModel):
    """A delivery without its payload. `receiver` is None if its URL is no longer in the settings."""

    id: str
    event: EventType
    session: str
    receiver: str | None
    status: DeliveryStatus
    at: datetime
    next_attempt: datetime | None
    attempt_count: int
    error: str


@routes.get("/webhooks/deliveries")
async def list_deliveries(
    runtime: RuntimeDependency,
    status: Annotated[Literal[DeliveryStatus, "failing"] | None, Query()] = None,
    offset: Offset = 0,
    limit: Limit = 50,
) -> Page[DeliveryView]:
    statuses = FAILING_STATUSES if status == "failing" else (status,) if status else get_args(DeliveryStatus)
    page = await runtime.store.list_deliveries(statuses, offset=offset, limit=limit)
    origins = {receiver.key: receiver.origin for receiver in runtime.settings.webhooks}
    items = [
        DeliveryView(
            **delivery.model_dump(include={"id", "status", "attempt_count", "error"}),
            event=delivery.event.type,
            session=delivery.event.session.id,
            receiver=origins.get(delivery.receiver),
            at=delivery.event.at,
            next_attempt=delivery.due if delivery.receiver in origins else None,
        )
        for delivery in page.items
    ]
    return Page(items=items, total=page.total)


@routes.post("/webhooks/deliveries/{delivery_id}/resend", status_code=202)
async def resend_delivery(runtime: RuntimeDependency, delivery_id: str) -> None:
    async def queue_again() -> None:
        if not (delivery := await runtime.store.get_delivery(delivery_id)):
            raise build_not_found_error("delivery")
        await Outbox(runtime.store, runtime.settings.webhooks).resend_delivery(delivery)

    await retry_on_conflict(queue_again)
