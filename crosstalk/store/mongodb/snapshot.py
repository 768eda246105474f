"""A `Snapshot` of MongoDB.

A standalone server has no snapshot reads, and a replica set keeps a snapshot for five minutes only. Reads are therefore
optimistic: they are validated afterwards, and repeated if a write overlapped them.
"""

from collections import defaultdict
from collections.abc import AsyncIterator
from typing import IO, TYPE_CHECKING

from crosstalk.store.desk_models import Document, DocumentBody, Shop
from crosstalk.store.interface import SessionBundle
from crosstalk.store.models import Note, SessionRecord
from crosstalk.store.mongodb.connection import MongoConnection, MongoStorePart, Row

if TYPE_CHECKING:
    from crosstalk.store.mongodb.store import MongoStore

_BATCH_SIZE = 200
_ATTEMPT_COUNT = 5
"""A session that changes during every attempt is taken as last read: its parts only grow, so none has a gap."""
_VERSION_FIELDS = {"body": 1, "active": 1, "revision": 1, "pending": 1}


class MongoSnapshot(MongoStorePart):
    """Implements `Snapshot` by reading through `store`."""

    def __init__(self, store: MongoStore, mongo: MongoConnection) -> None:
        super().__init__(mongo)
        self._store = store

    async def dump_orders(self, file: IO[bytes]) -> None:
        await self._store.dump_orders(file)

    async def read_sessions(self) -> AsyncIterator[SessionBundle]:
        last_id = ""
        while heads := await self._read_heads({"$gt": last_id}):
            records = await self._store.list_records(last_id, len(heads))
            last_id = max(heads)
            for retries_left in reversed(range(_ATTEMPT_COUNT)):
                bundles = await self._build_bundles(records)
                current = await self._read_heads({"$in": list(heads)})
                for session_id, bundle in bundles.items():
                    head = current.get(session_id)
                    if head and ((head == heads[session_id] and "pending" not in head) or not retries_left):
                        del current[session_id]
                        yield bundle
                if not (heads := current):
                    break
                records = [record for session_id in heads if (record := await self._read_record(session_id))]

    async def copy_audio(self, bundle: SessionBundle, file: IO[bytes]) -> bool:
        session_id = bundle.record.session.id
        async for chunk in self._store.read_audio(session_id):
            file.write(chunk[: bundle.audio_size - file.tell()])
        return await self._store.get_session(session_id) is not None

    async def read_orphan_notes(self) -> AsyncIterator[Note]:
        last_id = ""
        while notes := await self._store.list_notes_after(last_id):
            last_id = notes[-1].id
            saved_or_deleted = {"$or": [{"body": {"$exists": True}}, {"deleted": {"$ne": None}}]}
            query = {"_id": {"$in": [note.session for note in notes]}, **saved_or_deleted}
            session_ids = set(await self._mongo.execute(self._db.sessions.distinct("_id", query)))
            for note in notes:
                if note.session not in session_ids:
                    yield note

    async def read_documents(self) -> AsyncIterator[tuple[Document, DocumentBody]]:
        visited: set[str] = set()
        # Listed again until nothing is new, so that a document that is renamed meanwhile is not missed.
        while names := [
            document.name for document in await self._store.list_documents() if document.name not in visited
        ]:
            visited.update(names)
            missing_count = 0
            for name in names:
                if found := await self._store.read_document(name):
                    yield found
                else:
                    missing_count += 1
            if not missing_count:
                return

    async def read_shop(self) -> Shop:
        return await self._store.get_shop()

    async def _read_heads(self, id_condition: Row) -> dict[str, Row]:
        query = {"_id": id_condition, "body": {"$exists": True}}
        rows = self._db.sessions.find(query, _VERSION_FIELDS, sort=["_id"], limit=_BATCH_SIZE)
        return {row["_id"]: row for row in await self._mongo.execute(rows.to_list())}

    async def _read_record(self, session_id: str) -> SessionRecord | None:
        store = self._store
        if not (session := await store.get_session(session_id)):
            return None
        return SessionRecord(
            session=session, turns=await store.list_turns(session_id), events=await store.list_events(session_id)
        )

    async def _build_bundles(self, records: list[SessionRecord]) -> dict[str, SessionBundle]:
        mongo, parts = self._mongo, {"session": {"$in": [record.session.id for record in records]}}
        notes = defaultdict(list)
        for row in await mongo.execute(mongo.db.notes.find(parts).to_list()):
            notes[row["session"]].append(Note.model_validate_json(row["body"]))
        sum_sizes = {"$group": {"_id": "$session", "size": {"$sum": "$size"}}}
        sizes = {row["_id"]: row["size"] for row in await mongo.aggregate(mongo.db.audio, {"$match": parts}, sum_sizes)}
        return {
            record.session.id: SessionBundle(record, notes[record.session.id], sizes.get(record.session.id, 0))
            for record in records
        }
