"""Webhook deliveries in SQLite."""

import json
import time
from collections.abc import Sequence
from sqlite3 import Connection

from crosstalk.store.models import Page
from crosstalk.store.sqlite.connection import Database
from crosstalk.store.webhooks import DeliveryStatus, WebhookDelivery, build_delivery_columns


class SqliteWebhookStore:
    """The methods of `SqliteStore` that implement `WebhookStore`."""

    _db: Database

    async def add_deliveries(self, deliveries: Sequence[WebhookDelivery]) -> None:
        await self._db.run_write(lambda db: put_deliveries(db, deliveries))

    async def get_delivery(self, delivery_id: str) -> WebhookDelivery | None:
        return next(iter(await self._select_deliveries("id = ?", delivery_id)), None)

    async def list_due_deliveries(self, receiver: str, limit: int) -> list[WebhookDelivery]:
        return await self._select_deliveries(
            "receiver = ? AND due <= ? ORDER BY due LIMIT ?", receiver, time.time(), limit
        )

    async def list_deliveries(
        self, statuses: Sequence[DeliveryStatus], *, offset: int = 0, limit: int = 50
    ) -> Page[WebhookDelivery]:
        condition, statuses_json = "status IN (SELECT value FROM json_each(?))", json.dumps(list(statuses))
        [(total,)] = await self._db.fetch_rows(
            f"SELECT count(*) FROM webhook_deliveries WHERE {condition}", statuses_json
        )
        items = await self._select_deliveries(
            f"{condition} ORDER BY queued DESC LIMIT ? OFFSET ?", statuses_json, limit, offset
        )
        return Page(items=items, total=total)

    async def compare_and_set_delivery(self, delivery: WebhookDelivery, expected_version: int) -> bool:
        sql = (
            "UPDATE webhook_deliveries SET status = :status, queued = :queued, due = :due, version = :version, "
            "body = :body WHERE id = :id AND version = :expected_version"
        )
        row = build_delivery_columns(delivery) | {"id": delivery.id, "expected_version": expected_version}
        return await self._db.run_write(lambda db: db.execute(sql, row).rowcount > 0)

    async def delete_delivery(self, delivery_id: str) -> None:
        await self._db.execute_write("DELETE FROM webhook_deliveries WHERE id = ?", delivery_id)

    async def _select_deliveries(self, clauses: str, *values: object) -> list[WebhookDelivery]:
        rows = await self._db.fetch_rows(f"SELECT body FROM webhook_deliveries WHERE {clauses}", *values)
        return [WebhookDelivery.model_validate_json(body) for (body,) in rows]


def put_deliveries(db: Connection, deliveries: Sequence[WebhookDelivery]) -> None:
    """Insert `deliveries` in the caller's transaction, except those of a session that is not stored."""
    for delivery in deliveries:
        db.execute(
            "INSERT INTO webhook_deliveries "
            "SELECT :id, n, :receiver, :status, :queued, :due, :version, :body FROM sessions WHERE id = :session "
            "ON CONFLICT (id) DO UPDATE SET queued = excluded.queued, due = excluded.due, body = excluded.body "
            "WHERE version = 0",
            build_delivery_columns(delivery) | {"id": delivery.id},
        )
