"""Listing, searching and counting sessions and notes in SQLite."""

from datetime import datetime
from sqlite3 import Connection

from crosstalk.store.models import Note, NoteKind, Page, Session, get_utc_now
from crosstalk.store.queries import (
    COMMON_TERM_MATCH_COUNT,
    SEARCH_COUNT_LIMIT,
    ActivityCounts,
    ReplyCount,
    SessionCount,
    SessionFilter,
)
from crosstalk.store.search_terms import PREFIX_END, extract_query_terms
from crosstalk.store.sqlite.connection import Database


class SqliteSessionQueries:
    """The methods of `SqliteStore` that query many sessions."""

    _db: Database

    async def list_sessions(
        self, session_filter: SessionFilter | None = None, *, offset: int = 0, limit: int = 50
    ) -> Page[Session]:
        return await self._db.run_read(lambda db: _list_sessions(db, session_filter or SessionFilter(), offset, limit))

    async def list_unanalyzed_session_ids(self, before: datetime, limit: int = 100) -> list[str]:
        sql = "SELECT id FROM sessions WHERE unreviewed AND active < ? ORDER BY active LIMIT ?"
        return [session_id for (session_id,) in await self._db.fetch_rows(sql, before.timestamp(), limit)]

    async def count_activity(self, since: datetime, until: datetime) -> ActivityCounts:
        period = (since.timestamp(), until.timestamp())
        sessions = "SELECT mode, rating, resolved, count(*) FROM sessions WHERE started >= ? AND started < ?"
        replies = "SELECT gap_step, cut, count(*) FROM turns WHERE spoken_at >= ? AND spoken_at < ?"
        return await self._db.run_read(
            lambda db: ActivityCounts(
                [SessionCount(*row) for row in db.execute(f"{sessions} GROUP BY 1, 2, 3", period)],
                [ReplyCount(*row) for row in db.execute(f"{replies} GROUP BY 1, 2", period)],
            )
        )

    async def list_notes(
        self, kind: NoteKind | None = None, *, done: bool | None = None, offset: int = 0, limit: int = 50
    ) -> Page[Note]:
        equalities = {name: value for name, value in (("kind", kind), ("done", done)) if value is not None}
        from_clause = f"FROM notes WHERE at <= ?{''.join(f' AND {name} = ?' for name in equalities)}"
        values = (get_utc_now().timestamp(), *equalities.values())

        def read_page(db: Connection) -> Page[Note]:
            (total,) = db.execute(f"SELECT count(*) {from_clause}", values).fetchone()
            rows = db.execute(f"SELECT body {from_clause} ORDER BY at DESC LIMIT ? OFFSET ?", (*values, limit, offset))
            return Page(items=[Note.model_validate_json(body) for (body,) in rows], total=total)

        return await self._db.run_read(read_page)

    async def list_notes_after(self, note_id: str = "", limit: int = 1000) -> list[Note]:
        rows = await self._db.fetch_rows("SELECT body FROM notes WHERE id > ? ORDER BY id LIMIT ?", note_id, limit)
        return [Note.model_validate_json(body) for (body,) in rows]


def _list_sessions(db: Connection, session_filter: SessionFilter, offset: int, limit: int) -> Page[Session]:
    equalities = session_filter.get_equality_conditions()
    conditions = ["started >= ? AND started < ?", *(f"{name} = ?" for name in equalities)]
    values = [*session_filter.get_time_range(), *equalities.values()]
    source = "sessions INDEXED BY sessions_listed"

    has_prefix = "term >= ? AND term < ?"
    terms = extract_query_terms(session_filter.search)
    count_matches = f"SELECT count(*) FROM (SELECT 1 FROM terms WHERE {has_prefix} LIMIT {COMMON_TERM_MATCH_COUNT})"
    ranked = sorted((db.execute(count_matches, (term, term + PREFIX_END)).fetchone()[0], term) for term in terms)
    for match_count, term in ranked:
        # Reading ten matches from the term index costs as much as one lookup by session.
        if match_count < min(COMMON_TERM_MATCH_COUNT, 10 * ranked[0][0] + 1):
            source = "sessions NOT INDEXED"
            conditions.append(f"n IN (SELECT session FROM terms WHERE {has_prefix})")
        else:
            conditions.append(f"EXISTS (SELECT 1 FROM terms WHERE session = n AND {has_prefix})")
        values += [term, term + PREFIX_END]

    from_clause = f"FROM {source} WHERE {' AND '.join(conditions)}"
    count_limit = offset + SEARCH_COUNT_LIMIT if terms else -1
    (total_count,) = db.execute(
        f"SELECT count(*) FROM (SELECT 1 {from_clause} LIMIT ?)", (*values, count_limit)
    ).fetchone()
    # A limit that equals the number of remaining matches ends the scan at the last one.
    page = (limit if total_count == count_limit else min(limit, max(total_count - offset, 0)), offset)
    rows = db.execute(f"SELECT body {from_clause} ORDER BY started DESC LIMIT ? OFFSET ?", (*values, *page))
    return Page(
        items=[Session.model_validate_json(body) for (body,) in rows],
        total=total_count,
        more=total_count == count_limit,
    )
