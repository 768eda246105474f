"""Deleting sessions from MongoDB, on request and on expiry.

Deletion first turns the session's head into a tombstone, and then removes its parts. Every writer of parts checks for a
tombstone after its write, so a concurrent write leaves nothing behind.
"""

import time
from datetime import datetime

from crosstalk.store.mongodb.connection import BULK_TIMEOUT_S, Row
from crosstalk.store.mongodb.session_queries import MongoSessionQueries
from crosstalk.store.ownership import TOMBSTONE_TTL

NOT_DELETED: Row = {"deleted": {"$exists": False}}

TOMBSTONE_FIELDS = {"deleted": "", "needs_purge": ""}
"""The operand of the `$unset` that makes a tombstone a live head again."""

_DELETE_BATCH_SIZE = 100

_PART_COLLECTIONS = ("turns", "events", "audio", "notes", "webhook_deliveries")


class MongoSessionDeletion(MongoSessionQueries):
    """The methods of `MongoStore` that delete sessions."""

    async def delete_session(self, session_id: str) -> bool:
        return await self._delete_sessions([session_id], {}) > 0

    async def _delete_expired_sessions(self, idle_before: datetime | None, orphaned_before: datetime) -> int:
        # A second purge, for a deleter that crashed and for a writer that crashed before it saw the tombstone.
        unpurged = {"needs_purge": True, "deleted": {"$lt": time.time() - BULK_TIMEOUT_S}}
        while ids := await self._find_ids(unpurged, _DELETE_BATCH_SIZE):
            await self._delete_parts(ids)
            await self._mongo.execute(
                self._db.sessions.update_many({"_id": {"$in": ids}}, {"$unset": {"needs_purge": ""}})
            )
        await self._mongo.execute(
            self._db.sessions.delete_many({"deleted": {"$lt": (orphaned_before - TOMBSTONE_TTL).timestamp()}})
        )

        queries: list[Row] = [{"started": None, "active": {"$lt": orphaned_before.timestamp()}}]
        if idle_before:
            queries.append({"active": {"$lt": idle_before.timestamp()}})
        total = 0
        for query in queries:
            while ids := await self._find_ids(query, _DELETE_BATCH_SIZE):
                total += await self._delete_sessions(ids, query)
        return total

    async def _is_deleted(self, session_id: str) -> bool:
        return bool(await self._find_ids({"_id": session_id, "deleted": {"$exists": True}}, 1))

    async def _delete_sessions(self, ids: list[str], condition: Row) -> int:
        """Replace the heads that match `condition` with tombstones, then remove the parts of every tombstone."""
        revision = {"$add": [{"$ifNull": ["$revision", 0]}, 1]}
        tombstone: list[Row] = [
            {"$project": {"revision": revision, "deleted_revision": revision}},
            {"$set": {"deleted": time.time(), "needs_purge": True}},
        ]
        selected = {"_id": {"$in": ids}}
        result = await self._mongo.execute(self._db.sessions.update_many(selected | condition | NOT_DELETED, tombstone))
        await self._delete_parts(await self._find_ids(selected | {"deleted": {"$exists": True}}, len(ids)))
        return result.modified_count

    async def _delete_parts(self, ids: list[str], condition: Row | None = None) -> None:
        for name in _PART_COLLECTIONS:
            await self._mongo.execute(self._db[name].delete_many({"session": {"$in": ids}} | (condition or {})))
