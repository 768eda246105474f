"""Reading and writing sessions in MongoDB.

A session's row in `sessions` is its head. Its turns, events, audio and notes are its parts, in other collections.
"""

import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from typing import Any

from pymongo import IndexModel, UpdateOne, timeout
from pymongo.errors import DuplicateKeyError

from crosstalk.store.models import Note, Session, SessionRecord, Turn
from crosstalk.store.mongodb.connection import BULK_TIMEOUT_S, Collection, Row
from crosstalk.store.mongodb.session_deletion import NOT_DELETED, TOMBSTONE_FIELDS, MongoSessionDeletion
from crosstalk.store.mongodb.session_queries import BODY_PROJECTION
from crosstalk.store.queries import build_turn_columns
from crosstalk.store.rows import (
    build_session_columns,
    decode_event_batches,
    encode_event_batches,
    get_last_activity_time,
)
from crosstalk.store.search_terms import extract_session_terms, extract_turn_terms

INDEXES = {
    "sessions": [
        IndexModel(["started", "mode", "rating", "resolved", "channel", "inquiry"], name="listed"),
        IndexModel(["mode", "channel", "rating", "resolved", "inquiry", "started"], name="filtered"),
        IndexModel("active"),
        IndexModel(["unreviewed", "active"], partialFilterExpression={"unreviewed": True}),
        IndexModel("terms", name="terms"),
        IndexModel("deleted", sparse=True),
        IndexModel("needs_purge", sparse=True),
    ],
    "turns": [
        IndexModel(["session", "position"], unique=True),
        IndexModel(["spoken_at", "gap_step", "cut"]),
    ],
    "events": [IndexModel(["session", "position"])],
    "audio": [IndexModel(["session", "position", "size"])],
}


class MongoSessionStore(MongoSessionDeletion):
    """The methods of `MongoStore` that read sessions and write them without a fence."""

    _position = 0

    async def update_session(self, session_id: str, modify: Callable[[Session], bool]) -> Session | None:
        while (
            head := await self._mongo.execute(self._db.sessions.find_one({"_id": session_id}, BODY_PROJECTION))
        ) and "body" in head:
            session = Session.model_validate_json(head["body"])
            if not modify(session):
                break
            if await self._update_head(head, build_head_update(session), upsert=False):
                return session
        return None

    async def save_session(self, session: Session) -> None:
        await self._update_unless_deleted(session.id, build_head_update(session))

    async def save_note(self, note: Note) -> None:
        if not await self._is_deleted(note.session):
            await self._put_note(note)
            if await self._is_deleted(note.session):
                await self._delete_parts([note.session])

    async def get_session(self, session_id: str) -> Session | None:
        row = await self._mongo.execute(self._db.sessions.find_one({"_id": session_id}, BODY_PROJECTION))
        return Session.model_validate_json(row["body"]) if row and "body" in row else None

    async def get_note(self, note_id: str) -> Note | None:
        row = await self._mongo.execute(self._db.notes.find_one({"_id": note_id}))
        return Note.model_validate_json(row["body"]) if row else None

    async def delete_note(self, note_id: str) -> None:
        await self._mongo.execute(self._db.notes.delete_one({"_id": note_id}))

    async def save_turn(self, session_id: str, turn: Turn) -> None:
        await self._put_turn(session_id, turn, None)
        await self._update_unless_deleted(
            session_id, _build_activity_update(turn.at.timestamp(), extract_turn_terms(turn))
        )

    async def list_turns(self, session_id: str, last_count: int | None = None) -> list[Turn]:
        if last_count == 0:
            return []
        rows = self._db.turns.find(
            {"session": session_id}, BODY_PROJECTION, sort=[("position", -1)], limit=last_count or 0
        )
        return [Turn.model_validate_json(row["body"]) for row in reversed(await self._mongo.execute(rows.to_list()))]

    async def add_events(self, session_id: str, events: Sequence[dict[str, Any]]) -> None:
        for body in encode_event_batches(events):
            await self._append_part(self._db.events, session_id, {"body": body})

    async def list_events(self, session_id: str) -> list[dict[str, Any]]:
        return decode_event_batches((await self._read_bodies(self._db.events, [session_id]))[session_id])

    async def add_audio(self, session_id: str, pcm: bytes) -> None:
        await self._append_part(self._db.audio, session_id, {"pcm": pcm, "size": len(pcm)})

    async def get_audio_size(self, session_id: str) -> int:
        rows = await self._mongo.aggregate(
            self._db.audio,
            {"$match": {"session": session_id}},
            {"$group": {"_id": None, "size": {"$sum": "$size"}}},
        )
        return sum(row["size"] for row in rows)

    async def read_audio(self, session_id: str) -> AsyncIterator[bytes]:
        query: Row = {"session": session_id}
        while rows := await self._mongo.execute(self._db.audio.find(query, sort=["position"], limit=16).to_list()):
            query["position"] = {"$gt": rows[-1]["position"]}
            for row in rows:
                yield row["pcm"]

    async def list_records(self, after_id: str = "", limit: int = 200) -> list[SessionRecord]:
        query = {"_id": {"$gt": after_id}, "body": {"$exists": True}}
        heads = await self._mongo.execute(
            self._db.sessions.find(query, BODY_PROJECTION, sort=["_id"], limit=limit).to_list()
        )
        ids = [head["_id"] for head in heads]
        with timeout(BULK_TIMEOUT_S):  # they may all be long calls
            turns = await self._read_bodies(self._db.turns, ids)
            events = await self._read_bodies(self._db.events, ids)
        return [
            SessionRecord(
                session=Session.model_validate_json(head["body"]),
                turns=[Turn.model_validate_json(body) for body in turns[head["_id"]]],
                events=decode_event_batches(events[head["_id"]]),
            )
            for head in heads
        ]

    async def save_records(self, records: Sequence[SessionRecord]) -> None:
        turns = [_build_turn_row(record.session.id, turn) for record in records for turn in record.turns]
        events = [
            {"session": record.session.id, "position": position, "body": body}
            for record in records
            for position, body in enumerate(encode_event_batches(record.events))
        ]
        # An interrupted restore may have left some of these parts.
        session_parts = {"session": {"$in": [record.session.id for record in records]}}
        tombstones = {"_id": session_parts["session"], "deleted": {"$exists": True}}
        with timeout(BULK_TIMEOUT_S):
            await self._mongo.execute(
                self._db.sessions.update_many(tombstones, {"$unset": TOMBSTONE_FIELDS, "$inc": {"revision": 1}})
            )
            for collection, rows in ((self._db.turns, turns), (self._db.events, events)):
                if rows:
                    await self._mongo.execute(collection.delete_many(session_parts))
                    await self._mongo.execute(collection.insert_many(rows))
            if heads := [
                UpdateOne({"_id": record.session.id}, build_head_update(record.session, record.turns), upsert=True)
                for record in records
            ]:
                await self._mongo.execute(self._db.sessions.bulk_write(heads))

    async def _read_bodies(self, collection: Collection, ids: list[str]) -> dict[str, list[str]]:
        rows = collection.find({"session": {"$in": ids}}, sort=["session", "position"])
        bodies = defaultdict(list)
        for row in await self._mongo.execute(rows.to_list()):
            bodies[row["session"]].append(row["body"])
        return bodies

    async def _put_turn(self, session_id: str, turn: Turn, revision: int | None) -> None:
        """Store `turn` unless the stored one has a higher `revision`, and remove the terms of the text it replaces."""
        query: Row = {"session": session_id, "position": turn.index}
        if revision is not None:
            query["revision"] = {"$not": {"$gt": revision}}
        row = _build_turn_row(session_id, turn) | {"revision": revision}

        async def replace_row() -> Row | None:
            with suppress(DuplicateKeyError):
                return await self._db.turns.find_one_and_replace(query, row, BODY_PROJECTION, upsert=True)
            return await self._db.turns.find_one_and_replace(query, row, BODY_PROJECTION)

        old_row = await self._mongo.execute(replace_row())
        if old_row and (
            stale_terms := extract_turn_terms(Turn.model_validate_json(old_row["body"])) - extract_turn_terms(turn)
        ):
            session = await self.get_session(session_id) or Session(id=session_id)
            stale_terms -= extract_session_terms(session, await self.list_turns(session_id))
            await self._update_head({"_id": session_id}, {"$pullAll": {"terms": list(stale_terms)}}, upsert=False)

    async def _put_note(self, note: Note) -> None:
        row = note.model_dump(include={"session", "kind", "done"})
        row |= {"at": note.at.timestamp(), "body": note.model_dump_json()}
        await self._mongo.execute(self._db.notes.replace_one({"_id": note.id}, row, upsert=True))

    def _build_part_row(self, session_id: str, fields: Row) -> Row:
        # Positions are wall-clock times, because a resumed session continues on another worker.
        self._position = max(self._position + 1, time.time_ns())
        return {"session": session_id, "position": self._position, **fields}

    async def _append_part(self, collection: Collection, session_id: str, row: Row) -> None:
        await self._mongo.execute(collection.insert_one(self._build_part_row(session_id, row)))
        await self._update_unless_deleted(session_id, {"$setOnInsert": {"active": time.time()}})

    async def _update_head(self, query: Row, update: Row, *, upsert: bool) -> bool:
        """Return False if the head does not match `query`."""

        async def write_head() -> bool:
            with suppress(DuplicateKeyError):
                result = await self._db.sessions.update_one(query, update, upsert=upsert)
                return bool(result.matched_count or result.did_upsert)
            return False

        return await self._mongo.execute(write_head())

    async def _update_unless_deleted(self, session_id: str, update: Row) -> None:
        """Upsert the head. If it is a tombstone, remove the parts that the caller wrote before this call."""
        while not await self._update_head({"_id": session_id} | NOT_DELETED, update, upsert=True):
            if await self._is_deleted(session_id):
                await self._delete_parts([session_id])
                return


def _build_activity_update(active_time: float, terms: set[str]) -> Row:
    return {"$max": {"active": active_time}, "$addToSet": {"terms": {"$each": list(terms)}}}


def build_head_update(session: Session, turns: Sequence[Turn] = ()) -> Row:
    """Return the update that writes `session` to its head, with the activity time and terms of `turns`."""
    return {"$set": build_session_columns(session)} | _build_activity_update(
        get_last_activity_time(session, turns), extract_session_terms(session, turns)
    )


def _build_turn_row(session_id: str, turn: Turn) -> Row:
    return {"session": session_id, "position": turn.index, "body": turn.model_dump_json(), **build_turn_columns(turn)}
