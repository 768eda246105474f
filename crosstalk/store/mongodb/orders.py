"""Orders in MongoDB.

A standalone server has no transactions, and a replica set limits their size, so an import is staged: its rows go to
`staged_orders`, one write to `imports` commits them all, and they are then merged into `orders`. Every read first
finishes any committed import, so an import is atomic even if its writer crashes.

Every write ends by incrementing a version, by which `dump_orders` detects that it overlapped one. It then reads again
under a lease that postpones order writes, so that it finishes even while imports follow one another.
"""

import asyncio
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import IO

from bson import ObjectId
from pymongo import IndexModel, timeout

from crosstalk.errors import StoreError
from crosstalk.store.desk_models import Order, OrderStatus, normalize_lookup_key, normalize_order_number
from crosstalk.store.interface import ConflictError, check_unchanged
from crosstalk.store.models import Page
from crosstalk.store.mongodb.connection import BULK_TIMEOUT_S, MongoStorePart, Row
from crosstalk.store.queries import SEARCH_COUNT_LIMIT
from crosstalk.store.search_terms import build_order_search_text, extract_query_terms

INDEXES = {
    "orders": [
        IndexModel([("created", -1), "_id", "status", "text"], name="listed"),
        IndexModel("sample"),
        IndexModel("lookup_keys"),
    ],
    "staged_orders": [IndexModel(["batch", "part"]), IndexModel("order._id"), IndexModel("order.lookup_keys")],
}

_PART_SIZE = 1000
"""The orders that one operation stages or merges, so that none approaches the timeout."""
_VERSION_ROW = {"_id": "orders_version"}
_LEASE_MS = 2500
"""The lease is renewed for each part, so a killed reader postpones writes for at most this long."""
_KEEP_HIGHER_REVISION = [{"$replaceWith": {"$cond": [{"$gt": ["$$new.revision", "$revision"]}, "$$new", "$$ROOT"]}}]


class MongoOrderStore(MongoStorePart):
    """The methods of `MongoStore` that implement `OrderStore`."""

    async def save_orders(self, orders: Sequence[Order]) -> None:
        mongo, db = self._mongo, self._mongo.db
        rows = await asyncio.to_thread(
            lambda: list({row["_id"]: row for row in map(_build_order_row, orders)}.values())
        )
        starts = range(0, len(rows), _PART_SIZE)
        batch = ObjectId()
        await mongo.execute(db.command("ping"))  # with the short timeout, so that an outage is reported quickly
        with timeout(BULK_TIMEOUT_S):
            await mongo.execute(db.imports.insert_one({"_id": batch, "begun": time.time(), "parts": len(starts)}))
        for part, start in enumerate(starts):
            staged = [{"batch": batch, "part": part, "order": row} for row in rows[start : start + _PART_SIZE]]
            with timeout(BULK_TIMEOUT_S):
                await mongo.execute(db.staged_orders.insert_many(staged))
        await self._wait_for_lease()
        with timeout(BULK_TIMEOUT_S):
            revision = await mongo.increment_counter("orders")
            await mongo.execute(db.imports.update_one({"_id": batch}, {"$set": {"revision": revision}}))
        with suppress(StoreError):  # the orders are saved, and the next reader will finish this
            await self._finish_imports()

    async def compare_and_set_order(self, order: Order, expected: Order | None) -> None:
        subject, fields = f"order {order.id}", _build_order_row(order)
        key = fields.pop("_id")
        await self._wait_for_lease()
        stored = await self._read_order_body(key)
        check_unchanged(subject, stored, expected)
        # The row keeps its revision, so an import that commits concurrently is ordered after this write.
        if not await self._mongo.compare_and_set(self._db.orders, key, stored, fields):
            raise ConflictError(subject, creating=expected is None)
        with suppress(StoreError):  # the order is saved
            await self._increment_version()

    async def get_order(self, number: str) -> Order | None:
        body = await self._read_order_body(normalize_order_number(number))
        return Order.model_validate_json(body) if body else None

    async def _read_order_body(self, key: str) -> str | None:
        for committed in await self._list_committed_imports():  # a caller waits for one order, not for a whole import
            await self._merge_staged_orders(committed, {"order._id": key})
        row = await self._mongo.execute(self._db.orders.find_one({"_id": key}))
        return row["body"] if row else None

    async def find_orders(self, value: str, limit: int = 20) -> list[Order]:
        lookup_key = normalize_lookup_key(value)
        query = {"lookup_keys": lookup_key}
        for committed in await self._list_committed_imports():
            # The import may remove the lookup key from a stored order, as well as add it to one.
            stored_keys = await self._mongo.execute(self._db.orders.distinct("_id", query))
            await self._merge_staged_orders(
                committed, {"$or": [{"order.lookup_keys": lookup_key}, {"order._id": {"$in": stored_keys}}]}
            )
        rows = self._db.orders.find(query, sort=[("created", -1), "_id"], limit=limit, hint="lookup_keys_1")
        return [Order.model_validate_json(row["body"]) for row in await self._mongo.execute(rows.to_list())]

    async def list_orders(
        self, *, search: str = "", status: OrderStatus | None = None, offset: int = 0, limit: int = 50
    ) -> Page[Order]:
        await self._finish_imports()
        query: Row = {"status": status} if status else {}
        count_options: Row = {"hint": "listed"}
        if terms := extract_query_terms(search):
            query["$and"] = [{"text": {"$regex": re.escape(term)}} for term in terms]
            count_options["limit"] = offset + SEARCH_COUNT_LIMIT
        orders = self._db.orders
        # A covered query: it returns only keys, so it reads no order that the search or the offset excludes.
        page = orders.find(query, {"_id": 1}, sort=[("created", -1), "_id"], skip=offset, limit=limit, hint="listed")
        keys, total = await asyncio.gather(
            self._mongo.execute(page.to_list()), self._mongo.execute(orders.count_documents(query, **count_options))
        )
        rows = orders.find({"_id": {"$in": [key["_id"] for key in keys]}}, sort=[("created", -1), "_id"])
        items = [Order.model_validate_json(row["body"]) for row in await self._mongo.execute(rows.to_list())]
        return Page(items=items, total=total, more=total == count_options.get("limit"))

    async def list_orders_after(self, number: str = "", limit: int = 1000) -> list[Order]:
        await self._finish_imports()
        rows = self._db.orders.find({"_id": {"$gt": normalize_order_number(number)}}, sort=["_id"], limit=limit)
        return [Order.model_validate_json(row["body"]) for row in await self._mongo.execute(rows.to_list())]

    async def dump_orders(self, file: IO[bytes]) -> None:
        """Write every order to `file` as JSON lines, as the orders were at one instant."""
        if await self._try_dump(file, with_lease=False):
            return
        try:
            await self._renew_lease()
            while not await self._try_dump(file, with_lease=True):
                pass  # only writes that began before the lease can overlap
        finally:
            await self._mongo.execute(self._db.singles.update_one(_VERSION_ROW, {"$unset": {"leased_until": ""}}))

    async def _try_dump(self, file: IO[bytes], *, with_lease: bool) -> bool:
        """Overwrite `file` with every order, and return whether no write overlapped the dump."""
        file.seek(0)
        file.truncate()
        await self._finish_imports()
        version, last_key = await self._read_version(), ""
        while True:
            if with_lease:
                await self._renew_lease()
            part = self._db.orders.find({"_id": {"$gt": last_key}}, {"body": 1}, sort=["_id"], limit=_PART_SIZE)
            if not (rows := await self._mongo.execute(part.to_list())):
                # In this order, because an import increments the version before it leaves `imports`.
                return not await self._list_committed_imports() and await self._read_version() == version
            last_key = rows[-1]["_id"]
            file.writelines(f"{row['body']}\n".encode() for row in rows)

    async def _read_version(self) -> int:
        row = await self._mongo.execute(self._db.singles.find_one(_VERSION_ROW)) or {}
        return int(row.get("value", 0))

    async def _increment_version(self) -> None:
        await self._mongo.increment_counter(_VERSION_ROW["_id"])

    async def _renew_lease(self) -> None:
        renewal = [{"$set": {"leased_until": {"$add": ["$$NOW", _LEASE_MS]}}}]  # the server's clock, not each worker's
        await self._mongo.execute(self._db.singles.update_one(_VERSION_ROW, renewal, upsert=True))

    async def _wait_for_lease(self) -> None:
        leased = {**_VERSION_ROW, "$expr": {"$gt": ["$leased_until", "$$NOW"]}}
        while await self._mongo.execute(self._db.singles.find_one(leased)):  # noqa: ASYNC110 - another process holds it
            await asyncio.sleep(0.05)

    async def delete_order(self, number: str) -> bool:
        return await self._delete_orders({"_id": normalize_order_number(number)}) > 0

    async def has_sample_orders(self) -> bool:
        return bool(await self._mongo.execute(self._db.orders.find_one({"sample": True})))

    async def delete_sample_orders(self) -> int:
        return await self._delete_orders({"sample": True})

    async def _delete_orders(self, query: Row) -> int:
        await self._wait_for_lease()
        await self._finish_imports()
        result = await self._mongo.execute(self._db.orders.delete_many(query))
        with suppress(StoreError):  # the orders are deleted
            await self._increment_version()
        return result.deleted_count

    async def _delete_abandoned_imports(self, orphaned_before: datetime) -> None:
        query = {"revision": None, "begun": {"$lt": orphaned_before.timestamp()}}
        for abandoned in await self._mongo.execute(self._db.imports.find(query).to_list()):
            await self._delete_import(abandoned)

    async def _list_committed_imports(self) -> list[Row]:
        return await self._mongo.execute(self._db.imports.find({"revision": {"$gt": 0}}).to_list())

    async def _finish_imports(self) -> None:
        for committed in await self._list_committed_imports():
            for part in range(committed["parts"]):
                with timeout(BULK_TIMEOUT_S):
                    await self._merge_staged_orders(committed, {"part": part})
            await self._increment_version()
            await self._delete_import(committed)

    async def _merge_staged_orders(self, committed: Row, condition: Row) -> None:
        await self._mongo.aggregate(
            self._db.staged_orders,
            {"$match": {"batch": committed["_id"], **condition}},
            {"$replaceWith": "$order"},
            {"$set": {"revision": committed["revision"]}},
            {"$merge": {"into": "orders", "whenMatched": _KEEP_HIGHER_REVISION}},
        )

    async def _delete_import(self, batch: Row) -> None:
        for part in range(batch["parts"]):
            with timeout(BULK_TIMEOUT_S):
                await self._mongo.execute(self._db.staged_orders.delete_many({"batch": batch["_id"], "part": part}))
        await self._mongo.execute(self._db.imports.delete_one({"_id": batch["_id"]}))


def _build_order_row(order: Order) -> Row:
    return {
        "_id": normalize_order_number(order.id),
        "created": order.created.timestamp(),
        "status": order.status,
        "sample": order.sample,
        "text": build_order_search_text(order),
        "lookup_keys": order.list_lookup_keys(),
        "body": order.model_dump_json(),
    }
