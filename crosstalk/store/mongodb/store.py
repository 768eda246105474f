"""`MongoStore`, which combines the parts of the MongoDB store and holds the shop's settings and expiring sets."""

from contextlib import nullcontext
from datetime import datetime, timedelta

from pymongo import IndexModel

from crosstalk.store.desk_models import Shop
from crosstalk.store.interface import ConflictError, check_unchanged
from crosstalk.store.models import get_utc_now
from crosstalk.store.mongodb import documents, orders, sessions, webhooks
from crosstalk.store.mongodb.connection import MongoConnection
from crosstalk.store.mongodb.migration import migrate
from crosstalk.store.mongodb.operators import MongoOperatorStore
from crosstalk.store.mongodb.session_commits import MongoSessionCommits
from crosstalk.store.mongodb.snapshot import MongoSnapshot
from crosstalk.store.webhooks import DELIVERY_TTL

_INDEXES = {
    **sessions.INDEXES,
    **orders.INDEXES,
    **documents.INDEXES,
    **webhooks.INDEXES,
    "notes": [IndexModel(["kind", "done", "at"]), IndexModel("session"), IndexModel("at")],
    "tries": [IndexModel("_id.key"), IndexModel("expires", expireAfterSeconds=0)],
}


class MongoStore(MongoOperatorStore, MongoSessionCommits, orders.MongoOrderStore, documents.MongoDocumentStore):
    """Implements `Store` on the database at `url`."""

    def __init__(self, url: str) -> None:
        super().__init__(MongoConnection(url))

    async def open(self) -> None:
        await self._mongo.open(_INDEXES)
        await migrate(self._mongo)

    async def close(self) -> None:
        await self._mongo.close()

    async def get_local_host(self) -> str:
        return await self._mongo.get_local_host()

    async def get_format_version(self) -> int:
        row = await self._mongo.execute(self._db.singles.find_one({"_id": "format"}))
        return int(row["value"]) if row else 0

    def open_snapshot(self) -> nullcontext[MongoSnapshot]:
        return nullcontext(MongoSnapshot(self, self._mongo))

    async def delete_expired(self, idle_before: datetime | None, orphaned_before: datetime) -> int:
        await self._delete_abandoned_imports(orphaned_before)
        await self._delete_orphaned_parts(orphaned_before)
        expired = {"queued": {"$lt": (get_utc_now() - DELIVERY_TTL).timestamp()}}
        await self._mongo.execute(self._db.webhook_deliveries.delete_many(expired))
        return await self._delete_expired_sessions(idle_before, orphaned_before)

    async def get_shop(self) -> Shop:
        row = await self._mongo.execute(self._db.singles.find_one({"_id": "shop"}))
        return Shop.model_validate_json(row["body"]) if row else Shop()

    async def save_shop(self, shop: Shop) -> None:
        await self._mongo.execute(
            self._db.singles.replace_one({"_id": "shop"}, {"body": shop.model_dump_json()}, upsert=True)
        )

    async def compare_and_set_shop(self, shop: Shop, expected: Shop) -> None:
        stored = (await self._mongo.execute(self._db.singles.find_one({"_id": "shop"})) or {}).get("body")
        check_unchanged("the shop", stored or "{}", expected)
        if not await self._mongo.compare_and_set(self._db.singles, "shop", stored, {"body": shop.model_dump_json()}):
            raise ConflictError("the shop")

    async def get_set_members(self, key: str) -> set[str]:
        rows = await self._mongo.execute(
            self._db.tries.find({"_id.key": key, "expires": {"$gt": get_utc_now()}}).to_list()
        )
        return {row["_id"]["value"] for row in rows}

    async def add_set_member(self, key: str, member: str, ttl_s: float) -> None:
        row = {"expires": get_utc_now() + timedelta(seconds=ttl_s)}
        await self._mongo.execute(self._db.tries.replace_one({"_id": {"key": key, "value": member}}, row, upsert=True))

    async def remove_set_member(self, key: str, member: str) -> None:
        await self._mongo.execute(self._db.tries.delete_one({"_id": {"key": key, "value": member}}))
