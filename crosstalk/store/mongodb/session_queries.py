"""Listing, searching and counting sessions and notes in MongoDB."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from datetime import datetime
from typing import Any, get_args

from crosstalk.store.models import RATINGS, Channel, Mode, Note, NoteKind, Page, Session, get_utc_now
from crosstalk.store.mongodb.connection import Collection, MongoStorePart, Row
from crosstalk.store.queries import (
    COMMON_TERM_MATCH_COUNT,
    SEARCH_COUNT_LIMIT,
    ActivityCounts,
    ReplyCount,
    SessionCount,
    SessionFilter,
)
from crosstalk.store.search_terms import PREFIX_END, extract_query_terms

BODY_PROJECTION = {"body": 1}
_NEWEST_FIRST = [("started", -1)]
_PARTITION_SIZE = 10_000
_MAX_SORTED_MATCHES = 2000
"""Up to this number, sorting a filter's matches is faster than a scan from the newest session."""

_ALL_FILTER_VALUES = {
    "mode": get_args(Mode),
    "channel": get_args(Channel),
    "rating": (None, *RATINGS),
    "resolved": (None, True, False),
}
"""Every value of each indexed field. MongoDB uses a later index field only if the earlier ones are enumerated."""


class MongoSessionQueries(MongoStorePart):
    """The methods of `MongoStore` that query many sessions."""

    async def list_sessions(
        self, session_filter: SessionFilter | None = None, *, offset: int = 0, limit: int = 50
    ) -> Page[Session]:
        session_filter = session_filter or SessionFilter()
        since, until = session_filter.get_time_range()
        query: Row = {"started": {"$gte": since, "$lt": until}, **session_filter.get_equality_conditions()}
        if terms := extract_query_terms(session_filter.search):
            count_limit = offset + max(limit, SEARCH_COUNT_LIMIT)
            matching_ids = await self._search_ids(query, terms, count_limit)
            items = await self._find_sessions({"_id": {"$in": matching_ids[offset : offset + limit]}})
            return Page(items=items, total=len(matching_ids), more=len(matching_ids) == count_limit)
        enumerated_query = {name: {"$in": values} for name, values in _ALL_FILTER_VALUES.items()} | query
        total = await self._mongo.execute(self._db.sessions.count_documents(enumerated_query, hint="filtered"))
        query, index = (enumerated_query, "filtered") if total <= _MAX_SORTED_MATCHES else (query, "listed")
        return Page(items=await self._find_sessions(query, skip=offset, limit=limit, hint=index), total=total)

    async def _find_sessions(self, query: Row, **options: Any) -> list[Session]:
        rows = await self._mongo.execute(
            self._db.sessions.find(query, BODY_PROJECTION, sort=_NEWEST_FIRST, **options).to_list()
        )
        return [Session.model_validate_json(row["body"]) for row in rows]

    async def _search_ids(self, query: Row, terms: list[str], count_limit: int) -> list[str]:
        """Return the IDs of the newest `count_limit` sessions that match `query` and have every one of `terms`."""
        conditions = [{"terms": {"$elemMatch": {"$gte": term, "$lt": term + PREFIX_END}}} for term in terms]
        for limit in (
            _MAX_SORTED_MATCHES,
            COMMON_TERM_MATCH_COUNT,
        ):  # a low limit first, to find a rare term quickly
            for condition in conditions:
                if await self._mongo.execute(self._db.sessions.count_documents(condition, limit=limit)) < limit:
                    # The double negation stops the query planner from scanning the index for another term.
                    other_terms = {"$nor": [{"$nor": [{"$and": conditions}]}]}
                    return await self._find_ids(query | condition | other_terms, count_limit, _NEWEST_FIRST, "terms")
        matching_ids: list[str] = []
        async for partition in self._partition_by_time(query):
            matching_ids += await self._find_ids(
                partition | {"$and": conditions}, count_limit - len(matching_ids), _NEWEST_FIRST, "listed"
            )
            if len(matching_ids) == count_limit:
                break
        return matching_ids

    async def _partition_by_time(self, query: Row) -> AsyncIterator[Row]:
        """Yield `query` restricted to successive periods, newest first, so that no scan approaches the timeout."""
        time_projection = {"_id": 0, "started": 1}
        while boundary := await self._mongo.execute(
            self._db.sessions.find_one(query, time_projection, sort=_NEWEST_FIRST, skip=_PARTITION_SIZE, hint="listed")
        ):
            yield query | {"started": query["started"] | {"$gte": boundary["started"]}}
            query = query | {"started": query["started"] | {"$lt": boundary["started"]}}
        yield query

    async def list_unanalyzed_session_ids(self, before: datetime, limit: int = 100) -> list[str]:
        return await self._find_ids({"unreviewed": True, "active": {"$lt": before.timestamp()}}, limit, [("active", 1)])

    async def count_activity(self, since: datetime, until: datetime) -> ActivityCounts:
        async def count_groups(collection: Collection, time_field: str, *names: str) -> list[list[Any]]:
            """Count index keys on the client, which takes a quarter of the time of `$group` for one day."""
            period = {time_field: {"$gte": since.timestamp(), "$lt": until.timestamp()}}
            keys = collection.find(period, {"_id": 0, **dict.fromkeys(names, 1)}, batch_size=_MAX_SORTED_MATCHES)
            counts = Counter(tuple(map(row.get, names)) for row in await self._mongo.execute(keys.to_list()))
            return [[*values, count] for values, count in counts.items()]

        sessions, replies = await asyncio.gather(
            count_groups(self._db.sessions, "started", "mode", "rating", "resolved"),
            count_groups(self._db.turns, "spoken_at", "gap_step", "cut"),
        )
        return ActivityCounts([SessionCount(*row) for row in sessions], [ReplyCount(*row) for row in replies])

    async def list_notes(
        self, kind: NoteKind | None = None, *, done: bool | None = None, offset: int = 0, limit: int = 50
    ) -> Page[Note]:
        equalities = {name: value for name, value in (("kind", kind), ("done", done)) if value is not None}
        query = {**equalities, "at": {"$lte": get_utc_now().timestamp()}}
        rows = await self._mongo.execute(
            self._db.notes.find(query, sort=[("at", -1)], skip=offset, limit=limit).to_list()
        )
        total = await self._mongo.execute(self._db.notes.count_documents(query))
        return Page(items=[Note.model_validate_json(row["body"]) for row in rows], total=total)

    async def list_notes_after(self, note_id: str = "", limit: int = 1000) -> list[Note]:
        rows = self._db.notes.find({"_id": {"$gt": note_id}}, sort=["_id"], limit=limit)
        return [Note.model_validate_json(row["body"]) for row in await self._mongo.execute(rows.to_list())]

    async def _find_ids(
        self, query: Row, limit: int, sort: list[tuple[str, int]] | None = None, hint: str | None = None
    ) -> list[str]:
        rows = self._db.sessions.find(
            query, {"_id": 1}, sort=sort, limit=limit, batch_size=min(limit, 100_000), hint=hint
        )
        return [row["_id"] for row in await self._mongo.execute(rows.to_list())]
