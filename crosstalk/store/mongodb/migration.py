"""Migrate a MongoDB database from an earlier format."""

import json
from collections import defaultdict

from pymongo import UpdateOne, timeout

from crosstalk.store.models import FORMAT_VERSION
from crosstalk.store.mongodb.connection import BULK_TIMEOUT_S, MongoConnection, Row
from crosstalk.store.search_terms import diff_format1_terms

_FORMAT_ROW = {"_id": "format"}
_BATCH_SIZE = 1000


async def migrate(mongo: MongoConnection) -> None:
    """Bring the database to `FORMAT_VERSION`.

    Workers share one cursor and need no lock: a batch is idempotent, and the cursor advances only after it is complete.
    """
    singles = mongo.db.singles
    while state := await mongo.execute(singles.find_one(_FORMAT_ROW | {"value": 1})):
        with timeout(BULK_TIMEOUT_S):
            last_id = await _reindex_batch(mongo, state.get("migrated_through", ""))
        change: Row = {"$max": {"migrated_through": last_id}}
        if last_id is None:
            change = {"$set": {"value": FORMAT_VERSION}, "$unset": {"migrated_through": ""}}
        await mongo.execute(singles.update_one(_FORMAT_ROW | {"value": 1}, change))


async def _reindex_batch(mongo: MongoConnection, after_id: str) -> str | None:
    """Migrate the next batch of sessions after `after_id`. Return the last one's ID, or None if none is left."""
    db = mongo.db
    heads = await mongo.execute(
        db.sessions.find({"_id": {"$gt": after_id}}, {"body": 1}, sort=["_id"], limit=_BATCH_SIZE).to_list()
    )
    if not heads:
        return None
    last_id: str = heads[-1]["_id"]
    parts = {"session": {"$gt": after_id, "$lte": last_id}}
    call_ids = {
        key
        for collection in (db.events, db.audio)
        for key in await mongo.execute(collection.distinct("session", parts))
    }
    texts = defaultdict(list)
    for row in await mongo.execute(db.turns.find(parts, {"_id": 0, "session": 1, "body": 1}).to_list()):
        turn = json.loads(row["body"])
        texts[row["session"]].append(turn["text"])
        if turn["mode"] == "voice":
            call_ids.add(row["session"])

    updates = []
    for head in heads:
        session = json.loads(head.get("body", "{}"))
        summary = (session.get("analysis") or {}).get("summary", "")
        removed, added = diff_format1_terms(head["_id"], summary, texts[head["_id"]])
        if removed or added:
            terms = {"$setUnion": [{"$setDifference": [{"$ifNull": ["$terms", []]}, removed]}, added]}
            updates.append(UpdateOne({"_id": head["_id"], "deleted": None}, [{"$set": {"terms": terms}}]))
        # Format 1 stored a call that began with a typed message as a chat.
        if session.get("mode") == "chat" and head["_id"] in call_ids:
            fields = {"mode": "voice", "body": json.dumps(session | {"mode": "voice"})}
            updates.append(UpdateOne({"_id": head["_id"], "body": head["body"]}, {"$set": fields}))
    if updates:
        await mongo.execute(db.sessions.bulk_write(updates, ordered=False))
    return last_id
