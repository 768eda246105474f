"""Reading and writing one session in SQLite. A commit is one transaction."""

import json
from collections.abc import AsyncIterator, Callable, Sequence
from sqlite3 import Connection
from typing import Any

from crosstalk.store.models import Note, Session, SessionRecord, Turn
from crosstalk.store.ownership import CommitStatus, LoadedSession, Ownership, SessionChanges, check_fence
from crosstalk.store.search_terms import extract_session_terms
from crosstalk.store.sqlite.connection import Database
from crosstalk.store.sqlite.session_rows import (
    SELECT_ROW_ID,
    get_or_create_row_id,
    put_events,
    put_notes,
    put_session,
    put_session_row,
    put_terms,
    put_turns,
    replace_turns,
    select_events,
    select_session,
    select_turns,
    upsert_session_row,
)
from crosstalk.store.sqlite.webhooks import put_deliveries


class SqliteSessionStore:
    """The methods of `SqliteStore` that read and write sessions and their parts."""

    _db: Database

    async def load_session(self, session_id: str, turn_count: int) -> LoadedSession:
        return await self._db.run_read(
            lambda db: LoadedSession(
                select_session(db, session_id),
                select_turns(db, session_id, turn_count),
                _get_ownerships(db, [session_id]).get(session_id),
            )
        )

    async def commit_session(self, changes: SessionChanges) -> CommitStatus:
        return await self._db.run_write(lambda db: _commit_changes(db, changes))

    async def update_session(self, session_id: str, modify: Callable[[Session], bool]) -> Session | None:
        def modify_row(db: Connection) -> Session | None:
            session = select_session(db, session_id)
            if not session or not modify(session):
                return None
            put_session(db, session)
            return session

        return await self._db.run_write(modify_row)

    async def get_ownerships(self, session_ids: Sequence[str]) -> dict[str, Ownership]:
        return await self._db.run_read(lambda db: _get_ownerships(db, session_ids))

    async def save_session(self, session: Session) -> None:
        # The caller may modify the session while the writer thread reads it.
        session = session.model_copy(deep=True)
        await self._write_unless_deleted(session.id, lambda db: put_session(db, session))

    async def save_note(self, note: Note) -> None:
        await self._write_unless_deleted(note.session, lambda db: put_notes(db, [note]))

    async def get_note(self, note_id: str) -> Note | None:
        rows = await self._db.fetch_rows("SELECT body FROM notes WHERE id = ?", note_id)
        return Note.model_validate_json(rows[0][0]) if rows else None

    async def delete_note(self, note_id: str) -> None:
        await self._db.execute_write("DELETE FROM notes WHERE id = ?", note_id)

    async def _write_unless_deleted(self, session_id: str, write: Callable[[Connection], object]) -> None:
        def write_guarded(db: Connection) -> None:
            if not db.execute("SELECT 1 FROM ownerships WHERE id = ? AND deleted", (session_id,)).fetchone():
                write(db)

        await self._db.run_write(write_guarded)

    async def get_session(self, session_id: str) -> Session | None:
        return await self._db.run_read(lambda db: select_session(db, session_id))

    async def save_turn(self, session_id: str, turn: Turn) -> None:
        turn = turn.model_copy()

        def write_turn(db: Connection) -> None:
            replace_turns(db, upsert_session_row(db, session_id, turn.at.timestamp()), session_id, [turn])

        await self._write_unless_deleted(session_id, write_turn)

    async def list_turns(self, session_id: str, last_count: int | None = None) -> list[Turn]:
        return await self._db.run_read(
            lambda db: select_turns(db, session_id, -1 if last_count is None else last_count)
        )

    async def add_events(self, session_id: str, events: Sequence[dict[str, Any]]) -> None:
        batch = list(events)
        await self._write_unless_deleted(
            session_id, lambda db: put_events(db, get_or_create_row_id(db, session_id), batch)
        )

    async def list_events(self, session_id: str) -> list[dict[str, Any]]:
        return await self._db.run_read(lambda db: select_events(db, session_id))

    async def add_audio(self, session_id: str, pcm: bytes) -> None:
        sql = "INSERT INTO audio (session, pcm) VALUES (?, ?)"
        await self._write_unless_deleted(
            session_id, lambda db: db.execute(sql, (get_or_create_row_id(db, session_id), pcm))
        )

    async def get_audio_size(self, session_id: str) -> int:
        return int(
            (
                await self._db.fetch_rows(
                    f"SELECT total(length(pcm)) FROM audio WHERE session = {SELECT_ROW_ID}", session_id
                )
            )[0][0]
        )

    async def read_audio(self, session_id: str) -> AsyncIterator[bytes]:
        sql = f"SELECT rowid, pcm FROM audio WHERE session = {SELECT_ROW_ID} AND rowid > ? ORDER BY rowid LIMIT 16"
        last_row_id = 0
        while rows := await self._db.fetch_rows(sql, session_id, last_row_id):
            last_row_id = rows[-1][0]
            for _, pcm in rows:
                yield pcm

    async def list_records(self, after_id: str = "", limit: int = 200) -> list[SessionRecord]:
        sql = "SELECT id, body FROM sessions WHERE id > ? AND body IS NOT NULL ORDER BY id LIMIT ?"
        return await self._db.run_read(
            lambda db: [
                SessionRecord(
                    session=Session.model_validate_json(body),
                    turns=select_turns(db, session_id),
                    events=select_events(db, session_id),
                )
                for session_id, body in db.execute(sql, (after_id, limit)).fetchall()
            ]
        )

    async def save_records(self, records: Sequence[SessionRecord]) -> None:
        def write_records(db: Connection) -> None:
            terms_by_row_id = {}
            for record in records:
                row_id = put_session_row(db, record.session, record.turns)
                terms_by_row_id[row_id] = extract_session_terms(record.session, record.turns)
                put_turns(db, row_id, record.turns)
                put_events(db, row_id, record.events)
            put_terms(db, terms_by_row_id)
            restored_ids = [(record.session.id,) for record in records]
            db.executemany("UPDATE ownerships SET deleted = NULL, revision = revision + 1 WHERE id = ?", restored_ids)

        await self._db.run_write(write_records)


def _get_ownerships(db: Connection, session_ids: Sequence[str]) -> dict[str, Ownership]:
    # A restored or migrated session has no row in `ownerships` until its first commit.
    rows = db.execute(
        "SELECT value, owner, coalesce(revision, 0), coalesce(deleted_revision, 0) FROM json_each(?) "
        "LEFT JOIN ownerships ON ownerships.id = value "
        "WHERE revision IS NOT NULL OR EXISTS (SELECT 1 FROM sessions WHERE sessions.id = value)",
        (json.dumps(list(session_ids)),),
    )
    return {session_id: Ownership(*values) for session_id, *values in rows}


def _commit_changes(db: Connection, changes: SessionChanges) -> CommitStatus:
    """Write `changes` if `check_fence` accepts them, and return the status."""
    session_id, fence = changes.session.id, changes.fence
    status = check_fence(fence, _get_ownerships(db, [session_id]).get(session_id))
    if status != "accepted":
        return status
    stored_rating, stored_batch_count = db.execute(
        "SELECT (SELECT rating FROM sessions WHERE id = :id), "
        "coalesce((SELECT event_batch_count FROM ownerships WHERE id = :id AND owner = :owner), 0)",
        {"id": session_id, "owner": fence.owner},
    ).fetchone()
    db.execute(
        "INSERT INTO ownerships (id, owner, revision, event_batch_count) VALUES (?, ?, ?, ?) "
        "ON CONFLICT (id) DO UPDATE SET owner = excluded.owner, revision = excluded.revision, "
        "event_batch_count = excluded.event_batch_count, deleted = NULL",
        (session_id, fence.owner, fence.revision, changes.first_batch_index + len(changes.event_batches)),
    )
    session = changes.merge_rating(stored_rating)
    row_id = put_session(db, session, changes.turns)
    replace_turns(db, row_id, session_id, changes.turns)
    put_notes(db, changes.notes)
    put_deliveries(db, changes.deliveries)
    db.executemany("DELETE FROM notes WHERE id = ?", [(note_id,) for note_id in changes.withdrawn_note_ids])
    for batch in changes.event_batches[stored_batch_count - changes.first_batch_index :]:
        put_events(db, row_id, batch)
    return status
