"""Fenced commits of a session in MongoDB.

A standalone server has no transactions, so the session's head is the commit point. A commit is one compare-and-set of
the head that also stores the changes in `pending`. They are then copied to their collections, by the writer or by the
next load.
"""

import asyncio
from collections.abc import Awaitable, Sequence

from pymongo import UpdateOne

from crosstalk.store.models import Session
from crosstalk.store.mongodb.connection import Row
from crosstalk.store.mongodb.session_deletion import TOMBSTONE_FIELDS
from crosstalk.store.mongodb.sessions import MongoSessionStore, build_head_update
from crosstalk.store.mongodb.webhooks import MongoWebhookStore
from crosstalk.store.ownership import CommitStatus, LoadedSession, Ownership, SessionChanges, check_fence
from crosstalk.store.rows import (
    encode_event_batches,
)

_OWNERSHIP_PROJECTION = {"owner": 1, "revision": 1, "deleted_revision": 1}


class MongoSessionCommits(MongoSessionStore, MongoWebhookStore):
    """The methods of `MongoStore` that load and commit a session under a fence."""

    async def load_session(self, session_id: str, turn_count: int) -> LoadedSession:
        head = await self._mongo.execute(self._db.sessions.find_one({"_id": session_id}, {"terms": 0}))
        if head is None:
            return LoadedSession(None, [], None)
        if "needs_purge" in head:  # the caller may use the id again, and must inherit nothing
            await self._delete_parts([session_id], {"revision": {"$not": {"$gt": head["revision"]}}})
        if "body" not in head:
            return LoadedSession(None, [], _parse_ownership(head))
        await self._apply_pending(head)
        turns = await self.list_turns(session_id, turn_count)
        return LoadedSession(Session.model_validate_json(head["body"]), turns, _parse_ownership(head))

    async def commit_session(self, changes: SessionChanges) -> CommitStatus:
        key, fence = {"_id": changes.session.id}, changes.fence
        claim = {"owner": fence.owner, "revision": fence.revision, "pending": changes.model_dump_json()}
        while True:
            head = await self._mongo.execute(
                self._db.sessions.find_one(key, _OWNERSHIP_PROJECTION | {"rating": 1, "pending": 1})
            )
            status = check_fence(fence, _parse_ownership(head) if head else None)
            if head and status == "superseded":
                await self._apply_pending(head)
            if status != "accepted":
                return status
            unchanged = {name: (head or {}).get(name) for name in ("owner", "revision", "rating")}
            update = build_head_update(changes.merge_rating(unchanged["rating"]), changes.turns) | {
                "$unset": TOMBSTONE_FIELDS
            }
            update["$set"] |= claim
            if await self._update_head(key | unchanged, update, upsert=head is None):
                return await self._apply_changes(changes)

    async def get_ownerships(self, session_ids: Sequence[str]) -> dict[str, Ownership]:
        heads = self._db.sessions.find({"_id": {"$in": list(session_ids)}}, _OWNERSHIP_PROJECTION)
        return {head["_id"]: _parse_ownership(head) for head in await self._mongo.execute(heads.to_list())}

    async def _apply_pending(self, head: Row) -> None:
        if "pending" in head:
            await self._apply_changes(SessionChanges.model_validate_json(head["pending"]))

    async def _apply_changes(self, changes: SessionChanges) -> CommitStatus:
        """Copy committed `changes` from the head to their collections. Repeating this has no effect."""
        db, session_id, fence = self._mongo.db, changes.session.id, changes.fence
        events = {
            f"{fence.owner}.{batch_index}.{part_index}": self._build_part_row(session_id, {"body": body})
            for batch_index, batch in enumerate(changes.event_batches, changes.first_batch_index)
            for part_index, body in enumerate(encode_event_batches(batch))
        }
        writes: list[Awaitable[object]] = [self._put_turn(session_id, turn, fence.revision) for turn in changes.turns]
        writes += map(self._put_note, changes.notes)
        if events:
            upserts = [UpdateOne({"_id": key}, {"$setOnInsert": row}, upsert=True) for key, row in events.items()]
            writes.append(self._mongo.execute(db.events.bulk_write(upserts)))
        if changes.withdrawn_note_ids:
            writes.append(self._mongo.execute(db.notes.delete_many({"_id": {"$in": changes.withdrawn_note_ids}})))
        await asyncio.gather(*writes)
        await self.add_deliveries(changes.deliveries)  # after the notes that they refer to

        current = {"_id": session_id, "owner": fence.owner, "revision": fence.revision}
        if await self._update_head(current, {"$unset": {"pending": ""}}, upsert=False):
            return "accepted"
        if check_fence(fence, (await self.get_ownerships([session_id])).get(session_id)) != "deleted":
            return "accepted"  # a later commit came after this one
        # Only these rows, because the id may be in use again.
        await self._mongo.execute(db.turns.delete_many({"session": session_id, "revision": fence.revision}))
        await self._mongo.execute(db.notes.delete_many({"_id": {"$in": [note.id for note in changes.notes]}}))
        await self._mongo.execute(db.events.delete_many({"_id": {"$in": list(events)}}))
        return "deleted"


def _parse_ownership(head: Row) -> Ownership:
    return Ownership(head.get("owner"), head.get("revision") or 0, head.get("deleted_revision", 0))
