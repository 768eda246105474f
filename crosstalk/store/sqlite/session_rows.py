"""The statements that read and write a session's rows. Each function runs inside its caller's transaction."""

import json
import time
from collections.abc import Iterable, Mapping, Sequence
from sqlite3 import Connection
from typing import Any

from crosstalk.store.models import Note, Session, Turn
from crosstalk.store.queries import build_turn_columns
from crosstalk.store.rows import (
    build_session_columns,
    decode_event_batches,
    encode_event_batches,
    get_last_activity_time,
)
from crosstalk.store.search_terms import extract_session_terms, extract_turn_terms

SELECT_ROW_ID = "(SELECT n FROM sessions WHERE id = ?)"


def select_session(db: Connection, session_id: str) -> Session | None:
    """Return the session, or None if it has no row or has not been saved."""
    row = db.execute("SELECT body FROM sessions WHERE id = ? AND body IS NOT NULL", (session_id,)).fetchone()
    return Session.model_validate_json(row[0]) if row else None


def select_turns(db: Connection, session_id: str, last_count: int = -1) -> list[Turn]:
    """Return the last `last_count` turns in order. A negative `last_count` selects all of them."""
    rows = db.execute(
        f"SELECT body FROM turns WHERE session = {SELECT_ROW_ID} ORDER BY position DESC LIMIT ?",
        (session_id, last_count),
    )
    return [Turn.model_validate_json(body) for (body,) in reversed(rows.fetchall())]


def select_events(db: Connection, session_id: str) -> list[dict[str, Any]]:
    """Return the session's event log."""
    rows = db.execute(f"SELECT body FROM events WHERE session = {SELECT_ROW_ID} ORDER BY rowid", (session_id,))
    return decode_event_batches(body for (body,) in rows)


def upsert_session_row(db: Connection, session_id: str, active_time: float, **columns: object) -> int:
    """Set `columns` in the session's row, raise its activity time to `active_time`, and return the row ID."""
    names, assignments = (
        "".join(f", {name}" for name in columns),
        "".join(f", {name} = excluded.{name}" for name in columns),
    )
    db.execute(
        f"INSERT INTO sessions (id, active{names}) VALUES (?, ?{', ?' * len(columns)}) "
        f"ON CONFLICT (id) DO UPDATE SET active = max(active, excluded.active){assignments}",
        (session_id, active_time, *columns.values()),
    )
    return int(db.execute(f"SELECT {SELECT_ROW_ID}", (session_id,)).fetchone()[0])


def get_or_create_row_id(db: Connection, session_id: str) -> int:
    """Return the session's row ID. An existing row keeps its activity time, so retention is not postponed."""
    return db.execute(f"SELECT {SELECT_ROW_ID}", (session_id,)).fetchone()[0] or upsert_session_row(
        db, session_id, time.time()
    )


def put_session_row(db: Connection, session: Session, turns: Sequence[Turn]) -> int:
    """Write the row of `session`, which was active during `turns`, and return the row ID."""
    return upsert_session_row(db, session.id, get_last_activity_time(session, turns), **build_session_columns(session))


def put_session(db: Connection, session: Session, turns: Sequence[Turn] = ()) -> int:
    """Do as `put_session_row`, and add the search terms of `session` itself."""
    row_id = put_session_row(db, session, turns)
    put_terms(db, {row_id: extract_session_terms(session, ())})
    return row_id


def put_turns(db: Connection, row_id: int, turns: Iterable[Turn]) -> None:
    """Insert or replace `turns`, without updating the search terms."""
    db.executemany(
        "INSERT OR REPLACE INTO turns VALUES (:n, :index, :spoken_at, :gap_step, :cut, :body)",
        [
            {"n": row_id, "index": turn.index, "body": turn.model_dump_json(), **build_turn_columns(turn)}
            for turn in turns
        ],
    )


def replace_turns(db: Connection, row_id: int, session_id: str, turns: Sequence[Turn]) -> None:
    """Store `turns` with their search terms, and remove the terms that only their earlier texts had."""
    if not turns:
        return
    sql = "SELECT body FROM turns WHERE session = ? AND position IN (SELECT value FROM json_each(?))"
    rows = db.execute(sql, (row_id, json.dumps([turn.index for turn in turns])))
    old_terms = {term for (body,) in rows for term in extract_turn_terms(Turn.model_validate_json(body))}
    new_terms = {term for turn in turns for term in extract_turn_terms(turn)}
    put_turns(db, row_id, turns)
    put_terms(db, {row_id: new_terms})
    if stale_terms := old_terms - new_terms:
        stale_terms -= extract_session_terms(
            select_session(db, session_id) or Session(id=session_id), select_turns(db, session_id)
        )
        db.executemany("DELETE FROM terms WHERE session = ? AND term = ?", [(row_id, term) for term in stale_terms])


def put_terms(db: Connection, terms_by_row_id: Mapping[int, set[str]]) -> None:
    """Add search terms to the sessions with the given row IDs."""
    # One statement, because `executemany` would reacquire the GIL from the event loop for each row.
    db.execute(
        "INSERT OR IGNORE INTO terms SELECT row.key, term.value FROM json_each(?) AS row, json_each(row.value) AS term",
        (json.dumps(terms_by_row_id, default=sorted),),
    )


def put_events(db: Connection, row_id: int, events: list[dict[str, Any]]) -> None:
    """Append `events` to the session's event log."""
    db.executemany(
        "INSERT INTO events (session, body) VALUES (?, ?)", [(row_id, body) for body in encode_event_batches(events)]
    )


def put_notes(db: Connection, notes: Iterable[Note]) -> None:
    """Insert or replace `notes`."""
    rows = [
        (note.id, note.session, note.kind, note.done, note.at.timestamp(), note.model_dump_json()) for note in notes
    ]
    db.executemany("INSERT OR REPLACE INTO notes VALUES (?, ?, ?, ?, ?, ?)", rows)
