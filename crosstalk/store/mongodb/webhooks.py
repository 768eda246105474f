"""Webhook deliveries in MongoDB. They are parts of their session, and are deleted with it."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pymongo import IndexModel
from pymongo.errors import DuplicateKeyError

from crosstalk.store.models import Page
from crosstalk.store.mongodb.connection import Row
from crosstalk.store.mongodb.session_deletion import MongoSessionDeletion
from crosstalk.store.webhooks import DeliveryStatus, WebhookDelivery, build_delivery_columns

INDEXES = {
    "webhook_deliveries": [IndexModel(["receiver", "due"]), IndexModel(["status", "queued"]), IndexModel("session")]
}


class MongoWebhookStore(MongoSessionDeletion):
    """The methods of `MongoStore` that implement `WebhookStore`."""

    async def add_deliveries(self, deliveries: Sequence[WebhookDelivery]) -> None:
        for delivery in deliveries:
            await self._mongo.execute(self._put_delivery(delivery))
            if await self._is_deleted(delivery.event.session.id):
                await self.delete_delivery(delivery.id)

    async def get_delivery(self, delivery_id: str) -> WebhookDelivery | None:
        return next(iter(await self._find_deliveries({"_id": delivery_id})), None)

    async def list_due_deliveries(self, receiver: str, limit: int) -> list[WebhookDelivery]:
        return await self._find_deliveries(
            {"receiver": receiver, "due": {"$lte": time.time()}}, sort=["due"], limit=limit
        )

    async def list_deliveries(
        self, statuses: Sequence[DeliveryStatus], *, offset: int = 0, limit: int = 50
    ) -> Page[WebhookDelivery]:
        query = {"status": {"$in": list(statuses)}}
        items = await self._find_deliveries(query, sort=[("queued", -1)], skip=offset, limit=limit)
        return Page(items=items, total=await self._mongo.execute(self._db.webhook_deliveries.count_documents(query)))

    async def compare_and_set_delivery(self, delivery: WebhookDelivery, expected_version: int) -> bool:
        unchanged = {"_id": delivery.id, "version": expected_version}
        replacement = self._db.webhook_deliveries.replace_one(unchanged, build_delivery_columns(delivery))
        return (await self._mongo.execute(replacement)).matched_count > 0

    async def delete_delivery(self, delivery_id: str) -> None:
        await self._mongo.execute(self._db.webhook_deliveries.delete_one({"_id": delivery_id}))

    async def _put_delivery(self, delivery: WebhookDelivery) -> None:
        with suppress(DuplicateKeyError):  # the stored record has been updated
            await self._db.webhook_deliveries.replace_one(
                {"_id": delivery.id, "version": 0}, build_delivery_columns(delivery), upsert=True
            )

    async def _find_deliveries(self, query: Row, **options: Any) -> list[WebhookDelivery]:
        rows = await self._mongo.execute(self._db.webhook_deliveries.find(query, {"body": 1}, **options).to_list())
        return [WebhookDelivery.model_validate_json(row["body"]) for row in rows]
